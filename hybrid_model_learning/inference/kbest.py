"""The thesis's inference: follow the k likeliest regime trajectories, each with a Kalman filter."""

import math
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from hybrid_model_learning.arrays import Floats, Ints
from hybrid_model_learning.compiled import kernel, step
from hybrid_model_learning.errors import InputError
from hybrid_model_learning.inference.layout import pack, parameters_in
from hybrid_model_learning.inference.merged import belief_before, write_belief
from hybrid_model_learning.inference.passes import (
    Labels,
    Posterior,
    expected_moments,
    labels_for,
    posterior,
)
from hybrid_model_learning.inference.small import ONE, Size, load, sized
from hybrid_model_learning.inference.steps import (
    compare,
    driven,
    fill_log_normalisers,
    log_kernel,
    logarithm,
    measured_part,
    predict,
    region_probabilities,
    switching_probability,
    tail_weight,
    update,
)
from hybrid_model_learning.model.automaton import REGIME_ARRAYS, Automaton, normalised
from hybrid_model_learning.model.series import Series

MOST_HYPOTHESES = 10_000
MOST_HYPOTHESIS_SAMPLES = 100_000_000
_NEGLIGIBLE = 1e-12  # a trajectory with less weight is not smoothed


class Trajectories(NamedTuple):
    """One sequence's likeliest trajectories, best first."""

    regimes: Ints  # (hypotheses, samples)
    log_joint: Floats  # log p(y, trajectory)

    @property
    def lower_bound(self) -> float:
        """Of log p(y). It is tight once every trajectory is kept."""
        return float(np.logaddexp.reduce(self.log_joint))

    @property
    def weights(self) -> Floats:
        return normalised(np.exp(self.log_joint - self.log_joint[0]))


@step
def _add_evidence(evidence: Floats, origins: Ints, costs: Floats) -> None:
    """Evidence that would rule out every hypothesis is set aside."""
    heeded = False
    for at in range(len(costs)):
        heeded |= evidence[origins[at, 1]] > -math.inf
    for at in range(len(costs) if heeded else 0):
        costs[at] -= evidence[origins[at, 1]]


@kernel
def _search(
    flat: Floats,
    table: Floats,
    labels: Ints,
    log_evidence: Floats,
    one_per_regime: bool,
    regimes: Ints,
    n: Size,
    p: Size,
) -> Floats:
    """Fills `regimes` (samples, hypotheses), and returns the log p(y, trajectory) of those used."""
    model, (samples, most) = parameters_in(flat), regimes.shape
    count, parents = len(model.R), np.empty_like(regimes)
    beliefs = np.empty((2, most * count, 1 + len(n) + len(n) ** 2))
    scores, origins = np.empty(most * count), np.empty((most * count, 2), np.int64)
    scratch, filled, normalisers = (
        np.empty((len(p), len(p))),
        np.empty(len(p)),
        np.empty(len(p) + 1),
    )
    chances, taken = np.empty(len(model.transitions)), np.empty(count, np.bool_)
    fill_log_normalisers(model.tail, normalisers)
    kept, log_joint = np.zeros(most, np.int64), np.zeros(most)
    alive, leader = 1, 0.0  # Scores are kept against the leader's, which an outlier makes huge.
    for k in range(samples):
        y, side, found = table[k, -len(p) :], k % 2, 0
        channels = measured_part(y, filled)
        for parent in range(alive):
            if k:
                source = regimes[k - 1, parent]
                belief = beliefs[1 - side, kept[parent]]
                region_probabilities(model, source, belief, table, k, chances)
            for target in range(count):
                chance = model.initial_probability[target]
                if k:
                    chance = switching_probability(model, chances, source, target)
                if chance == 0:
                    continue
                at = kept[parent] if k else target
                mean, P = belief_before(model, beliefs, 1 - side, at, k == 0, n)
                drive = driven(model.dynamics, target, table, k, n, n)
                mean, P = predict(model, target, mean, P, drive, n)
                direct = driven(model.observation, target, table, k, n, p)
                cross, precision, pull, distance, determinant = compare(
                    model, target, mean, P, load(filled, (0,), p, ONE) - direct, y, scratch, n, p
                )
                trust = min(1.0, tail_weight(distance, channels, model.tail))
                mean, P = update(mean, P, cross, precision, pull, trust)
                write_belief(beliefs, side, found, mean, P, n)
                fit = log_kernel(distance, channels, model.tail) - 0.5 * logarithm(determinant)
                fit = model.sample_weight * (fit + normalisers[channels])
                scores[found] = -(log_joint[parent] + math.log(chance) + fit)
                origins[found, 0], origins[found, 1] = parent, target
                found += 1
        if len(labels):
            _add_evidence(log_evidence[labels[k]], origins, scores[:found])
        order = np.argsort(scores[:found], kind="mergesort")
        alive, taken[:], least = 0, False, scores[order[0]]
        leader -= least
        for best in order:
            if not alive or (
                alive < most and scores[best] < math.inf and not taken[origins[best, 1]]
            ):
                parents[k, alive], regimes[k, alive] = origins[best, 0], origins[best, 1]
                kept[alive], log_joint[alive] = best, least - scores[best]
                taken[origins[best, 1]] = one_per_regime
                alive += 1

    row = np.empty(most, np.int16)
    for h in range(alive):
        kept[h] = h
    for k in range(samples - 1, -1, -1):
        for h in range(alive):
            row[h], kept[h] = regimes[k, kept[h]], parents[k, kept[h]]
        for h in range(alive):
            regimes[k, h] = row[h]
    for h in range(alive):
        log_joint[h] += leader
    return log_joint[:alive]


def k_best(model: Automaton, data: Series, hypotheses: int) -> list[Trajectories]:
    """Each sequence's likeliest trajectories, by a forward search that keeps `hypotheses`."""
    most = min(MOST_HYPOTHESES, MOST_HYPOTHESIS_SAMPLES // len(data))
    if not 1 <= hypotheses <= most:
        raise InputError(f"hypotheses must be 1 to {most} on {len(data)} samples")
    return _trajectories(model, data, hypotheses, one_per_regime=False)


def most_probable_modes(model: Automaton, data: Series) -> Ints:
    """The likeliest whole sequence, by Viterbi's search. It is exact in a model without states."""
    found = _trajectories(model, data, model.regimes, one_per_regime=True)
    return model.mode_of_regime[np.concatenate([each.regimes[0] for each in found])]


def k_best_smooth(model: Automaton, data: Series, hypotheses: int) -> Posterior:
    """The weighted mixture of the trajectories' Kalman smoothers. Its likelihood is their bound."""
    count, n = len(data), len(model.states)
    probabilities, misfit = np.zeros((count, model.regimes)), np.zeros(count)
    states, squares = np.zeros((count, n)), np.zeros((count, n, n))
    bound, followed = _followed(model, data, hypotheses)
    for rows, sequence, labels, weight in followed:
        one = posterior(model, sequence, labels, causal=False)
        probabilities[rows] += weight * one.regime_probabilities
        misfit[rows] += weight * one.misfit
        states[rows] += weight * one.states
        squares[rows] += weight * one.states[:, None] * one.states[..., None]
        squares[rows] += weight * np.asarray(one.covariances)
    covariances = squares - states[:, None] * states[..., None]
    by_mode = model.by_mode(probabilities)
    return Posterior(by_mode, probabilities, states, covariances, misfit, bound, causal=False)


def k_best_moments(model: Automaton, data: Series, hypotheses: int) -> tuple[float, Floats]:
    """The thesis's E-step: its lower bound, and the moments pooled over the trajectories."""
    flat, (bound, followed) = pack(model), _followed(model, data, hypotheses)
    moments = [
        w * expected_moments(flat, sequence, labels)[1] for _, sequence, labels, w in followed
    ]
    return bound, np.sum(moments, axis=0)


def _followed(
    model: Automaton, data: Series, hypotheses: int
) -> tuple[float, list[tuple[slice, Series, Labels, float]]]:
    """Each trajectory as evidence that rules out every other."""
    only = np.where(np.eye(model.regimes, dtype=bool), 0.0, -np.inf)
    found, followed = k_best(model, data, hypotheses), []
    for (start, stop), each in zip(pairwise(data.bounds), found, strict=True):
        sequence = data.take(np.arange(start, stop))
        followed += [
            (slice(start, stop), sequence, Labels(regimes.astype(np.int32), only), weight)
            for regimes, weight in zip(each.regimes, each.weights, strict=True)
            if weight > _NEGLIGIBLE
        ]
    return sum(each.lower_bound for each in found), followed


def _trajectories(
    model: Automaton, data: Series, hypotheses: int, *, one_per_regime: bool
) -> list[Trajectories]:
    rows, log_evidence = labels_for(model, data)
    model = model if model.states else _with_unused_state(model)
    flat, sizes, found = pack(model), (sized(len(model.states)), sized(len(model.outputs))), []
    for start, stop in pairwise(data.bounds):
        regimes = np.empty((stop - start, hypotheses), np.int16)
        sequence = (data.table[start:stop], rows[start:stop], log_evidence)
        log_joint = _search(flat, *sequence, one_per_regime, regimes, *sizes)
        found.append(Trajectories(regimes.T[: len(log_joint)], log_joint))
    return found


def _with_unused_state(model: Automaton) -> Automaton:
    padded: dict[str, Any] = {
        name: np.pad(getattr(model, name), [(0, 0), *((0, int(axis == "n")) for axis in axes)])
        for name, axes in REGIME_ARRAYS.items()
    }
    return replace(model, **padded, states=("",))
