"""The merged filter: second-order generalised pseudo-Bayesian estimation.

Each sample updates one Gaussian per pair of regimes, then merges those that end in the same regime.
"""

import math
from typing import NamedTuple

from hybrid_model_learning.arrays import Bools, Floats, Ints
from hybrid_model_learning.compiled import lean_kernel, step
from hybrid_model_learning.inference.layout import Parameters, parameters_in
from hybrid_model_learning.inference.small import (
    ONE,
    Matrix,
    Size,
    load,
    on_stack,
    store,
    view,
    zeros,
)
from hybrid_model_learning.inference.steps import (
    LEAST_PROBABILITY,
    compare,
    driven,
    fill_log_normalisers,
    log_kernel,
    measured_part,
    multiply_into,
    predict,
    region_probabilities,
    relative_likelihood,
    switching_probability,
    tail_weight,
    update,
)

# A way into a regime that is this much less likely than the likeliest one is not followed.
_NEGLIGIBLE = 1e-3
# Past this squared distance from every prediction, an update would leave no digit of the state.
_LOST = 1e16

# A pair's record on the tape: these numbers, then the matrices of `_offsets`.
SAMPLE, SOURCE, TARGET, SHARE, DISTANCE, CHANNELS, _LOG_LIKELIHOOD, _MATRICES = range(8)


class Pair(NamedTuple):
    """What the backward pass needs of one Kalman step."""

    mean: Matrix  # updated
    P: Matrix  # updated
    cross: Matrix
    precision: Matrix
    pull: Matrix


def record_width(n: int, p: int) -> int:
    return _MATRICES + n + n * n + n * p + p * p + p


@step
def _offsets(n: int, p: int) -> tuple[int, int, int, int]:
    covariance = _MATRICES + n
    cross = covariance + n * n
    return covariance, cross, cross + n * p, cross + n * p + p * p


@step
def _write_pair(tape: Floats, at: int, pair: Pair, n: Size, p: Size) -> None:
    covariance, cross, precision, pull = _offsets(len(n), len(p))
    store(tape, (at, _MATRICES), pair.mean)
    store(tape, (at, covariance), pair.P)
    store(tape, (at, cross), pair.cross)
    store(tape, (at, precision), pair.precision)
    store(tape, (at, pull), pair.pull)


@step
def read_pair(tape: Floats, at: int, n: Size, p: Size) -> Pair:
    covariance, cross, precision, pull = _offsets(len(n), len(p))
    return Pair(
        load(tape, (at, _MATRICES), n, ONE),
        load(tape, (at, covariance), n, n),
        load(tape, (at, cross), n, p),
        load(tape, (at, precision), p, p),
        load(tape, (at, pull), p, ONE),
    )


@step
def read_belief(beliefs: Floats, row: int, regime: int, n: Size) -> tuple[Matrix, Matrix]:
    """A belief is a weight, a mean and a covariance, one after the other."""
    return load(beliefs, (row, regime, 1), n, ONE), load(beliefs, (row, regime, 1 + len(n)), n, n)


@step
def write_belief(beliefs: Floats, row: int, regime: int, mean: Matrix, P: Matrix, n: Size) -> None:
    store(beliefs, (row, regime, 1), mean)
    store(beliefs, (row, regime, 1 + len(n)), P)


@step
def initial_belief(model: Parameters, regime: int, n: Size) -> tuple[Matrix, Matrix]:
    mean = load(model.initial_mean, (regime,), n, ONE)
    return mean, load(model.initial_covariance, (regime,), n, n)


@step
def belief_before(
    model: Parameters, beliefs: Floats, row: int, regime: int, fresh: bool, n: Size
) -> tuple[Matrix, Matrix]:
    return initial_belief(model, regime, n) if fresh else read_belief(beliefs, row, regime, n)


@step
def _fill_priors(
    model: Parameters,
    beliefs: Floats,
    row: int,
    table: Floats,
    k: int,
    fresh: bool,
    chances: Floats,
    priors: Floats,
) -> None:
    """The probability of each pair of regimes, before sample k is seen."""
    for source in range(len(priors)):
        weight = 0.0 if fresh else beliefs[row, source, 0]
        if weight > 0 and len(chances) > 1:
            belief = view(beliefs, (row, source), (beliefs.shape[2],))
            region_probabilities(model, source, belief, table, k, chances)
        for target in range(len(priors)):
            chance = switching_probability(model, chances, source, target) if weight > 0 else 0.0
            priors[target, source] = weight * chance
        if fresh:
            priors[source, source] = model.initial_probability[source]


@step
def _merge(
    beliefs: Floats, row: int, tape: Floats, first: int, last: int, n: Size, p: Size
) -> None:
    """Matches the moments of each regime's pairs. Their weights become shares of that regime."""
    while first < last:
        target, stop = int(tape[first, TARGET]), first
        weight, mean, P = 0.0, zeros(n, ONE), zeros(n, n)
        while stop < last and tape[stop, TARGET] == target:
            weight += tape[stop, SHARE]
            mean += tape[stop, SHARE] * read_pair(tape, stop, n, p).mean
            stop += 1
        mean = (1.0 / weight) * mean
        for at in range(first, stop):
            pair = read_pair(tape, at, n, p)
            tape[at, SHARE] /= weight
            offset = pair.mean - mean
            P += tape[at, SHARE] * (pair.P + offset @ offset.T)
        beliefs[row, target, 0] = weight
        write_belief(beliefs, row, target, mean, P, n)
        first = stop


@step
def _heeds(log_evidence: Floats, row: int, priors: Floats) -> bool:
    """Evidence that rules out every regime within reach is set aside."""
    for target in range(len(priors)):
        for source in range(len(priors)):
            if priors[target, source] > 0 and log_evidence[row, target] > -math.inf:
                return True
    return False


@step
def _start_afresh(model: Parameters, beliefs: Floats, row: int, priors: Floats, n: Size) -> None:
    """Returns every state to its initial belief. The regimes keep their priors."""
    for target in range(len(priors)):
        mean, P = initial_belief(model, target, n)
        write_belief(beliefs, row, target, mean, P, n)
        for source in range(len(priors)):
            beliefs[row, target, 0] += priors[target, source]


@step
def filter_samples(
    model: Parameters,
    table: Floats,
    fresh: Bools,
    labels: Ints,
    log_evidence: Floats,
    start: int,
    stop: int,
    beliefs: Floats,
    tape: Floats,
    probabilities: Floats,
    states: Floats,
    misfit: Floats,
    n: Size,
    p: Size,
) -> tuple[float, int]:
    """Filters from the belief in row 0 into the rows after it.

    Returns log p(y[start:stop] | earlier samples) and the number of pairs put on the tape.
    """
    regimes, first_output = len(model.R), table.shape[1] - len(p)
    scratch, filled = on_stack((len(p), len(p))), on_stack((len(p),))
    normalisers, chances = on_stack((len(p) + 1,)), on_stack((len(model.transitions),))
    priors = on_stack((regimes, regimes))
    fill_log_normalisers(model.tail, normalisers)
    chances[0] = 1.0
    log_likelihood, product, at = 0.0, 1.0, 0
    for k in range(start, stop):
        row, first, best, nearest, sound = k - start, at, -math.inf, math.inf, True
        y = view(table, (k, first_output), (len(p),))
        channels = measured_part(y, filled)
        _fill_priors(model, beliefs, row, table, k, fresh[k], chances, priors)
        heeded = len(labels) > 0 and _heeds(log_evidence, labels[k], priors)
        for target in range(regimes):
            beliefs[row + 1, target, 0] = 0.0
            write_belief(beliefs, row + 1, target, zeros(n, ONE), zeros(n, n), n)
            evidence = log_evidence[labels[k], target] if heeded else 0.0
            least = 0.0
            for source in range(regimes):
                least = max(least, _NEGLIGIBLE * priors[target, source])
            drive = driven(model.dynamics, target, table, k, n, n)
            direct = driven(model.observation, target, table, k, n, p)
            unexplained = load(filled, (0,), p, ONE) - direct
            for source in range(regimes):
                if priors[target, source] <= least or evidence == -math.inf:
                    continue
                mean, P = belief_before(model, beliefs, row, source, fresh[k], n)
                mean, P = predict(model, target, mean, P, drive, n)
                cross, precision, pull, distance, determinant = compare(
                    model, target, mean, P, unexplained, y, scratch, n, p
                )
                trust = min(1.0, tail_weight(distance, channels, model.tail))
                mean, P = update(mean, P, cross, precision, pull, trust)
                _write_pair(tape, at, Pair(mean, P, cross, precision, pull), n, p)
                fit = evidence + log_kernel(distance, channels, model.tail) - 0.5 * determinant[0]
                tape[at, SAMPLE], tape[at, SOURCE], tape[at, TARGET] = k, source, target
                tape[at, SHARE] = priors[target, source] / math.sqrt(determinant[1])
                tape[at, _LOG_LIKELIHOOD] = fit
                tape[at, DISTANCE], tape[at, CHANNELS] = distance, channels
                best, nearest = max(best, fit), min(nearest, distance)
                sound &= abs(fit) + determinant[1] < math.inf
                at += 1

        total = distance = 0.0
        if sound and nearest < _LOST:
            for pair in range(first, at):
                fit = tape[pair, _LOG_LIKELIHOOD]
                ratio = 1.0 if fit == best else relative_likelihood(fit, best)
                tape[pair, SHARE] = max(
                    tape[pair, SHARE] * ratio, LEAST_PROBABILITY * LEAST_PROBABILITY
                )
                total += tape[pair, SHARE]
                distance += tape[pair, SHARE] * tape[pair, DISTANCE]
            _merge(beliefs, row + 1, tape, first, at, n, p)
        else:  # With no pairs on the tape, the backward pass also starts afresh.
            _start_afresh(model, beliefs, row + 1, priors, n)
            at, best = first, log_kernel(_LOST, channels, model.tail)
            total, distance = 1.0, _LOST * channels
        log_likelihood += best + normalisers[channels]
        log_likelihood, product = multiply_into(log_likelihood, product, total)

        state = zeros(n, ONE)
        for regime in range(regimes):
            weight = beliefs[row + 1, regime, 0] / total
            weight = max(weight, LEAST_PROBABILITY) if weight > 0 else 0.0
            beliefs[row + 1, regime, 0] = weight
            state += weight * read_belief(beliefs, row + 1, regime, n)[0]
            if len(probabilities):
                probabilities[k, regime] = weight
        if len(probabilities):
            store(states, (k,), state)
            misfit[k] = distance / (total * channels)
    return log_likelihood + math.log(product), at


@lean_kernel
def merged_filter(
    flat: Floats,
    table: Floats,
    fresh: Bools,
    labels: Ints,
    log_evidence: Floats,
    start: int,
    stop: int,
    beliefs: Floats,
    tape: Floats,
    probabilities: Floats,
    states: Floats,
    misfit: Floats,
    n: Size,
    p: Size,
) -> tuple[float, int]:
    return filter_samples(
        parameters_in(flat), table, fresh, labels, log_evidence, start, stop,
        beliefs, tape, probabilities, states, misfit, n, p,
    )  # fmt: skip
