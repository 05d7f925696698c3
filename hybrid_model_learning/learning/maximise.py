"""The M-step: the parameters that best explain a set of expected moments."""

import math

from hybrid_model_learning.arrays import Floats
from hybrid_model_learning.compiled import lean_kernel, step
from hybrid_model_learning.inference.layout import TAIL, moments_in, parameters_in
from hybrid_model_learning.inference.small import on_stack, view
from hybrid_model_learning.inference.steps import invert_measured

_PSEUDO_COUNT = 0.05
_LEAST_COUNT = 1e-3  # a regime that is seen less than this keeps its parameters
_RIDGE = 1e-9  # pulls toward the old value, so it moves no fixed point
_LEAST_STATE_VARIANCE = 1e-10  # of the state's second moment
_HEAVIEST_TAIL, _LIGHTEST_TAIL = 1 / 2, 1 / 60
_SWEEPS = 4


@step
def _solve_coefficients(gram: Floats, W: Floats, noise: Floats, frozen: Floats) -> None:
    """Least squares in place. Frozen entries couple the targets, which are then swept in turn."""
    z, size = W.shape
    inverse, mixing = on_stack((z, z)), on_stack((size, size))
    free, gradient = on_stack((max(z, size),)), on_stack((z,))
    coupled = False
    for t in range(size):
        free[t] = 0.0
        for a in range(z):
            coupled |= frozen[a, t] != frozen[a, 0]
        for s in range(size):
            mixing[t, s] = noise[t, s] * (1.0 + _RIDGE * (t == s))
    if coupled:
        invert_measured(mixing, free, size)
    for turn in range(size * (_SWEEPS if coupled else 1)):
        t = turn % size
        if coupled or turn == 0:
            for a in range(z):
                free[a] = math.nan if frozen[a, t] or not gram[a, a] > 0 else 0.0
                for b in range(z):
                    inverse[a, b] = gram[a, b] * (1.0 + _RIDGE * (a == b))
            invert_measured(inverse, free, z)
        for a in range(z):
            gradient[a] = 0.0
            for s in range(0 if coupled else t, size if coupled else t + 1):
                misfit = gram[a, z + s]
                for b in range(z):
                    misfit -= gram[a, b] * W[b, s]
                gradient[a] += misfit * (mixing[s, t] / mixing[t, t] if coupled else 1.0)
        for a in range(z):
            for b in range(z):
                W[a, t] += inverse[a, b] * gradient[b]


@step
def _residual_sums(gram: Floats, W: Floats, out: Floats) -> None:
    z, size = W.shape
    left = on_stack((z,))
    for t in range(size):
        for a in range(z):
            left[a] = gram[z + t, a]
            for b in range(z):
                left[a] -= W[b, t] * gram[b, a]
        for s in range(t + 1):
            total = gram[z + t, z + s]
            for a in range(z):
                total -= left[a] * W[a, s] + W[a, t] * gram[a, z + s]
            out[t, s] = out[s, t] = total


@step
def raise_to_floor(S: Floats, floors: Floats) -> None:
    """Adds to the diagonal until each channel's variance, given those before it, has its floor."""
    size = len(S)
    rest = on_stack((size, size))
    for a in range(size):
        for b in range(size):
            rest[a, b] = S[a, b]
    for c in range(size):
        least = floors[c]
        for a in range(c + 1, size):  # Nor may it explain more than all of a later channel.
            if rest[c, c] <= floors[c]:
                least = max(least, rest[a, c] ** 2 / max(rest[a, a], floors[a]))
        lift = max(least - rest[c, c], 0.0)
        S[c, c] += lift
        for a in range(c + 1, size):
            for b in range(c + 1, size):
                rest[a, b] -= rest[a, c] * rest[c, b] / (rest[c, c] + lift)


@step
def _regress(
    grams: Floats, W: Floats, noise: Floats, frozen_W: Floats, frozen_noise: Floats, floors: Floats
) -> None:
    """Every regime's regression. Without `floors`, they follow the targets' own size."""
    regimes, z, size = W.shape
    sums, pooled, least = on_stack((regimes, size, size)), on_stack((size,)), on_stack((size,))
    total = _LEAST_COUNT
    for t in range(size):
        pooled[t] = 0.0
    for m in range(regimes):
        if grams[m, z - 1, z - 1] > _LEAST_COUNT:
            _solve_coefficients(grams[m], W[m], noise[m], frozen_W[m])
            _residual_sums(grams[m], W[m], sums[m])
            total += grams[m, z - 1, z - 1]
            for t in range(size):
                pooled[t] += sums[m, t, t]
    for m in range(regimes):
        count, any_frozen = grams[m, z - 1, z - 1], False
        if not count > _LEAST_COUNT:
            continue
        for t in range(size):
            own = _LEAST_STATE_VARIANCE * (abs(grams[m, z + t, z + t]) / count + _RIDGE)
            # A regime with few samples could fit them exactly, and so cannot claim to be quiet.
            sparse = pooled[t] / total / (1.0 + (count / (z + size)) ** 2)
            least[t] = max(floors[t] if len(floors) else own, sparse)
            for s in range(size):
                any_frozen |= frozen_noise[m, t, s] != 0
                if not frozen_noise[m, t, s]:
                    noise[m, t, s] = sums[m, t, s] / count
        if not any_frozen:
            raise_to_floor(noise[m], least)
        for t in range(size):
            if not frozen_noise[m, t, t]:
                noise[m, t, t] = max(noise[m, t, t], least[t])


@step
def _share_out(row: Floats, counts: Floats, frozen: Floats) -> None:
    """Frozen and zero entries stay. The others share the rest by their counts."""
    rest = total = seen = 0.0
    for j in range(len(row)):
        if row[j] > 0 and not frozen[j]:
            rest += row[j]
            seen += max(counts[j], 0.0)
            total += max(counts[j], 0.0) + _PSEUDO_COUNT
    for j in range(len(row)):
        if row[j] > 0 and not frozen[j] and seen > _LEAST_COUNT:
            row[j] = rest * (max(counts[j], 0.0) + _PSEUDO_COUNT) / total


@step
def _next_tail(tail: float, score: float, samples: float, channels: float) -> float:
    """One step of Fisher scoring for 1 / tail_dof. A tail that is light enough becomes Gaussian."""
    dof, p, h = 1 / tail, channels / samples, 0.05
    low, middle, high = (
        _log_normaliser(dof - h, p),
        _log_normaliser(dof, p),
        _log_normaliser(dof + h, p),
    )
    gradient = score / samples + (high - low) / (2 * h)
    curvature = (2 * middle - high - low) / h**2 + p / (2 * dof**2)
    information = curvature - p * (dof + p + 4) / (2 * dof * (dof + p) * (dof + p + 2))
    tail = min(max(tail - gradient / information / dof**2, tail / 2), 2 * tail, _HEAVIEST_TAIL)
    return tail if tail > _LIGHTEST_TAIL else 0.0


@step
def _log_normaliser(dof: float, p: float) -> float:
    return math.lgamma((dof + p) / 2) - math.lgamma(dof / 2) - p / 2 * math.log(dof)


@lean_kernel
def maximise(flat: Floats, sums: Floats, frozen: Floats, floors: Floats) -> None:
    """Updates `flat` in place.

    `frozen` is laid out as `flat` is, with ones for the entries that stay (see `frozen_mask`).
    `floors` is each output's least noise variance.
    """
    model, moments, fixed = parameters_in(flat), moments_in(sums, flat), parameters_in(frozen)
    regimes, no_floors = len(model.R), view(floors, (0,), (0,))
    _regress(moments.observation, model.observation, model.R, fixed.observation, fixed.R, floors)
    if model.Q.shape[1]:
        _regress(moments.dynamics, model.dynamics, model.Q, fixed.dynamics, fixed.Q, no_floors)
        _regress(
            moments.initial, model.initial_mean, model.initial_covariance,
            fixed.initial_mean, fixed.initial_covariance, no_floors,
        )  # fmt: skip
    starts = on_stack((regimes,))
    for m in range(regimes):
        starts[m] = moments.initial[m, 0, 0]
        for region in range(len(model.transitions)):
            row = model.transitions[region, m]
            _share_out(row, moments.transitions[region, m], fixed.transitions[region, m])
    _share_out(model.initial_probability, starts, fixed.initial_probability)
    if model.tail > 0 and not fixed.tail and moments.tail[1] > 0:
        flat[TAIL] = _next_tail(model.tail, moments.tail[0], moments.tail[1], moments.tail[2])
