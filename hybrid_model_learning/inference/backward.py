"""The merged filter's backward pass: the adjoint of its log-likelihood L.

For each belief it carries γ = ∂L/∂log(weight), g = ∂L/∂mean and H = 2 ∂L/∂P. These are a smoother:
γ is the regime's smoothed probability, γ mean + P g its smoothed state and γ P + P H P that state's
spread. With one regime this is the exact Bryson-Frazier smoother. With several, the statistics
hold the gradient of the filter's own likelihood, so EM comes to rest where that likelihood peaks.
"""

import numpy as np

from hybrid_model_learning.arrays import Bools, Floats
from hybrid_model_learning.compiled import compact_kernel, lean_kernel, step
from hybrid_model_learning.inference.layout import (
    Moments,
    Parameters,
    mirror,
    moments_in,
    parameters_in,
)
from hybrid_model_learning.inference.merged import (
    CHANNELS,
    DISTANCE,
    SAMPLE,
    SHARE,
    SOURCE,
    TARGET,
    Pair,
    belief_before,
    read_belief,
    read_pair,
    write_belief,
)
from hybrid_model_learning.inference.small import (
    ONE,
    Matrix,
    Size,
    accumulate,
    inner,
    load,
    on_stack,
    store,
    view,
    zeros,
)
from hybrid_model_learning.inference.steps import (
    region_probabilities,
    switching_probability,
    tail_score,
    tail_weight,
)

# A pair that counts for less than this changes no statistic.
_NEGLIGIBLE = 1e-9
# The adjoint is first order, so a smoothed probability can stray below zero. It then keeps this
# share of its filtered value, since the future alone should not rule a regime out.
_LEAST_SHARE_OF_FILTERED = 0.02
_MOST_GAMMA, _MOST_DRIFT = 100.0, 1e-6


def no_gradients(regimes: int, n: int, p: int, q: int) -> tuple[Floats, Floats, Floats, Floats]:
    """Per regime: the sums x x', [u 1] [x u 1]', and the gradients of the two regressions.

    A regression's gradient has a row per regressor, then twice the gradient for its noise.
    """
    z = n + q + 1
    shapes = ((n, n), (q + 1, z), (z + n, n), (z + p, p))
    return tuple(np.zeros((regimes, *shape)) for shape in shapes)  # type: ignore[return-value]


@step
def _is_sound(adjoints: Floats, side: int) -> bool:
    """Whether γ still resembles probabilities. After a gross outlier, the pass must start again."""
    total, bounded = 0.0, True
    for regime in range(adjoints.shape[1]):
        total += adjoints[side, regime, 0]
        bounded &= abs(adjoints[side, regime, 0]) < _MOST_GAMMA
    return bounded and abs(total - 1.0) < _MOST_DRIFT


@step
def _unmerge(
    pair: Pair, share: float, mean: Matrix, P: Matrix, gamma: float, g: Matrix, H: Matrix
) -> tuple[float, Matrix, Matrix]:
    offset = pair.mean - mean
    tilt = H @ offset
    gamma += inner(offset, g + 0.5 * tilt) + 0.5 * inner(H, pair.P - P)
    return share * gamma, share * (g + tilt), share * H


@step
def _unupdate(
    pair: Pair, C: Matrix, weight: float, gamma: float, g: Matrix, H: Matrix
) -> tuple[Matrix, Matrix, Matrix, Matrix, Matrix]:
    """The predicted belief's g and H, and the gradients for the offset d, P C' and (twice) R."""
    trust, f = min(weight, 1.0), pair.pull
    gain = pair.cross @ pair.precision
    lifted, HK = trust * (gain.T @ g), trust * (H @ gain)
    for_offset = (gamma * weight) * f - lifted
    for_cross = trust * (g @ f.T) - HK
    for_noise = for_offset @ f.T - f @ lifted.T + gain.T @ HK - gamma * pair.precision
    half = (for_cross + 0.5 * (C.T @ for_noise)) @ C
    return g + C.T @ for_offset, H + half + half.T, for_offset, for_cross, for_noise


@step
def _gradient_for_C(
    pair: Pair, weight: float, for_offset: Matrix, for_cross: Matrix, for_noise: Matrix
) -> Matrix:
    """Transposed, as the model holds C. Only learning needs it."""
    trust, gain = min(weight, 1.0), pair.cross @ pair.precision
    mean, P = pair.mean - trust * (pair.cross @ pair.pull), pair.P + trust * (gain @ pair.cross.T)
    return mean @ for_offset.T + P @ for_cross + pair.cross @ for_noise


@step
def _smoothed_state(
    beliefs: Floats, row: int, adjoints: Floats, side: int, n: Size
) -> tuple[Matrix, Matrix]:
    centre, spread = zeros(n, ONE), zeros(n, n)
    for regime in range(adjoints.shape[1]):
        mean, P = read_belief(beliefs, row, regime, n)
        centre += adjoints[side, regime, 0] * mean + P @ read_belief(adjoints, side, regime, n)[0]
    for regime in range(adjoints.shape[1]):
        mean, P = read_belief(beliefs, row, regime, n)
        g, H = read_belief(adjoints, side, regime, n)
        spread += _second_moment(mean - centre, P, adjoints[side, regime, 0], P @ g, P @ H @ P)
    return centre, spread


@step
def _second_moment(mean: Matrix, P: Matrix, gamma: float, Pg: Matrix, PHP: Matrix) -> Matrix:
    return gamma * P + PHP + (gamma * mean + Pg) @ mean.T + mean @ Pg.T


@step
def _count_by_region(
    model: Parameters,
    moments: Moments,
    beliefs: Floats,
    row: int,
    table: Floats,
    k: int,
    flows: Floats,
) -> None:
    """Moves sample k's expected transitions from `flows` into the regions that explain them."""
    chances = on_stack((len(model.transitions),))
    for source in range(len(flows)):
        known, belief = False, view(beliefs, (row, source), (beliefs.shape[2],))
        for target in range(len(flows)):
            if flows[source, target] == 0.0:
                continue
            if not known:
                region_probabilities(model, source, belief, table, k, chances)
            scale = flows[source, target] / switching_probability(model, chances, source, target)
            known, flows[source, target], region = True, 0.0, 0
            while region < len(chances):
                likelihood = chances[region] * model.transitions[region, source, target]
                moments.transitions[region, source, target] += scale * likelihood
                region += 1


@step
def _count_start(
    moments: Moments, regime: int, gamma: float, first: Matrix, second: Matrix, n: Size
) -> None:
    """Adds to the lower triangle only, as `moments_from_gradients` mirrors it."""
    sums = on_stack((len(n) + 1, len(n)))
    store(sums, (0,), first)
    store(sums, (1,), second)
    moments.initial[regime, 0, 0] += gamma
    for a in range(len(n)):
        moments.initial[regime, 1 + a, 0] += sums[0, a]
        for b in range(len(n)):
            moments.initial[regime, 1 + a, 1 + b] += sums[1 + a, b]


@lean_kernel
def merged_backward(
    flat: Floats,
    table: Floats,
    fresh: Bools,
    start: int,
    stop: int,
    beliefs: Floats,
    tape: Floats,
    pairs: int,
    adjoints: Floats,
    probabilities: Floats,
    states: Floats,
    covariances: Floats,
    sums: Floats,
    gradients: tuple[Floats, Floats, Floats, Floats],
    n: Size,
    p: Size,
) -> None:
    """Walks a filtered block backwards. `adjoints[k % 2]` carries on to the block before it.

    Results go to whichever of `probabilities` (with the states) and `sums` is not empty.
    """
    model, moments = parameters_in(flat), moments_in(sums, flat)
    xx, uz, dynamics, observation = gradients
    regimes, regressors = len(model.R), model.dynamics.shape[1]
    flows = view(moments.transitions, (0,), (regimes, regimes))
    if len(model.guarded):  # They wait here to be shared out among the regions.
        flows = on_stack((regimes, regimes))
        for source in range(regimes):
            for target in range(regimes):
                flows[source, target] = 0.0
    at = pairs - 1
    for k in range(stop - 1, start - 1, -1):
        row, side = k - start, k % 2
        ends_here = k + 1 == len(table) or fresh[k + 1] or not _is_sound(adjoints, side)
        for regime in range(regimes):
            if ends_here:
                adjoints[side, regime, 0] = beliefs[row + 1, regime, 0]
                write_belief(adjoints, side, regime, zeros(n, ONE), zeros(n, n), n)
            adjoints[1 - side, regime, 0] = 0.0
            write_belief(adjoints, 1 - side, regime, zeros(n, ONE), zeros(n, n), n)
        if len(probabilities):
            total = 0.0
            for regime in range(regimes):
                least = _LEAST_SHARE_OF_FILTERED * beliefs[row + 1, regime, 0]
                probabilities[k, regime] = max(adjoints[side, regime, 0], least)
                total += probabilities[k, regime]
            for regime in range(regimes):
                probabilities[k, regime] /= total
            centre, spread = _smoothed_state(beliefs, row + 1, adjoints, side, n)
            store(states, (k,), centre)
            store(covariances, (k,), spread)

        while at >= 0 and tape[at, SAMPLE] == k:
            target = int(tape[at, TARGET])
            count, x_sum, b_sum, d_sum = 0.0, zeros(n, ONE), zeros(n, ONE), zeros(p, ONE)
            while at >= 0 and tape[at, SAMPLE] == k and tape[at, TARGET] == target:
                pair, source = read_pair(tape, at, n, p), int(tape[at, SOURCE])
                share, distance = tape[at, SHARE], tape[at, DISTANCE]
                channels = int(tape[at, CHANNELS])
                at -= 1
                # Loaded for each pair: held across the loop, large matrices would be spilled.
                merged_mean, merged_P = read_belief(beliefs, row + 1, target, n)
                merged_g, merged_H = read_belief(adjoints, side, target, n)
                gamma, g, H = _unmerge(
                    pair, share, merged_mean, merged_P,
                    adjoints[side, target, 0], merged_g, merged_H,
                )  # fmt: skip
                adjoints[1 - side, source, 0] += gamma
                if abs(gamma) < _NEGLIGIBLE:
                    continue
                weight = tail_weight(distance, channels, model.tail)
                A = load(model.dynamics, (target,), n, n).T
                C = load(model.observation, (target,), n, p).T
                g, H, for_offset, for_cross, for_noise = _unupdate(pair, C, weight, gamma, g, H)
                AH = A.T @ H
                earlier_g, earlier_H = A.T @ g, AH @ A
                earlier_H = 0.5 * (earlier_H + earlier_H.T)  # An unstable A would grow any skew.
                accumulate(adjoints, (1 - side, source, 1), earlier_g)
                accumulate(adjoints, (1 - side, source, 1 + len(n)), earlier_H)
                if not len(sums):
                    continue

                mean, P = belief_before(model, beliefs, row, source, fresh[k], n)
                Pg = P @ earlier_g
                first = gamma * mean + Pg
                second = _second_moment(mean, P, gamma, Pg, P @ earlier_H @ P)
                accumulate(xx, (target,), second)
                accumulate(dynamics, (target,), mean @ g.T + P @ AH)
                accumulate(dynamics, (target, regressors), H)
                for_C = _gradient_for_C(pair, weight, for_offset, for_cross, for_noise)
                accumulate(observation, (target,), for_C)
                accumulate(observation, (target, regressors), for_noise)
                count, x_sum = count + gamma, x_sum + first
                b_sum, d_sum = b_sum + g, d_sum + for_offset
                if fresh[k]:
                    _count_start(moments, target, gamma, first, second, n)
                else:
                    flows[source, target] += gamma
                if model.tail > 0 and channels:
                    moments.tail[0] += gamma * tail_score(distance, channels, model.tail)
                    moments.tail[1] += gamma
                    moments.tail[2] += gamma * channels
            if count != 0.0:
                for a in range(regressors - len(n)):
                    accumulate(uz, (target, a), table[k, a] * x_sum)
                    accumulate(dynamics, (target, len(n) + a), table[k, a] * b_sum)
                    accumulate(observation, (target, len(n) + a), table[k, a] * d_sum)
                    for b in range(a + 1):
                        uz[target, a, len(n) + b] += count * table[k, a] * table[k, b]
        if len(sums) and len(model.guarded):
            _count_by_region(model, moments, beliefs, row, table, k, flows)


@step
def _complete(gram: Floats, W: Floats, noise: Floats, gradient: Floats, count: float) -> None:
    """Fills in a regression's target rows, by Fisher's identity, given its regressors' block.

    With target = W' z + w: E[z w'] is gradient × noise, and E[w w'] follows from the noise's.
    """
    z, size = W.shape
    zw = on_stack((z + size, size))
    for a in range(z + size):
        for t in range(size):
            zw[a, t] = 0.0
            for s in range(size):
                zw[a, t] += gradient[a, s] * noise[s, t]
    for t in range(size):
        for a in range(z):
            gram[z + t, a] = zw[a, t]
            for b in range(z):
                gram[z + t, a] += W[b, t] * gram[max(a, b), min(a, b)]
        for s in range(t + 1):
            total = count * noise[t, s]
            for b in range(size):
                total += noise[t, b] * zw[z + b, s]
            for a in range(z):
                total += gram[z + t, a] * W[a, s] + W[a, t] * zw[a, s]
            gram[z + t, z + s] = total


@compact_kernel
def moments_from_gradients(
    flat: Floats, sums: Floats, gradients: tuple[Floats, Floats, Floats, Floats]
) -> None:
    """Turns gradients into moments, which no longer depend on the model that gave them."""
    model, moments = parameters_in(flat), moments_in(sums, flat)
    xx, uz, for_dynamics, for_observation = gradients
    z, n = model.dynamics.shape[1:]
    for regime in range(len(xx)):
        dynamics, observation = moments.dynamics[regime], moments.observation[regime]
        for a in range(z):
            for b in range(a + 1):
                dynamics[a, b] = xx[regime, a, b] if a < n else uz[regime, a - n, b]
        count = dynamics[z - 1, z - 1]
        _complete(dynamics, model.dynamics[regime], model.Q[regime], for_dynamics[regime], count)
        mirror(dynamics)
        # The observation's regressors are the dynamics' targets, and the same inputs.
        for a in range(z):
            for b in range(z):
                observation[a, b] = dynamics[z + a if a < n else a, z + b if b < n else b]
        W = model.observation[regime]
        _complete(observation, W, model.R[regime], for_observation[regime], count)
        mirror(observation)
        mirror(moments.initial[regime])
