"""The exact filter and smoother for a model without states: a switching regression.

Densities and statistics are computed a block of samples at a time, with time as the inner loop.
"""

import math

from hybrid_model_learning.arrays import Bools, Floats, Ints
from hybrid_model_learning.compiled import lean_kernel, step
from hybrid_model_learning.inference.backward import mirror
from hybrid_model_learning.inference.layout import Moments, Parameters, moments_in, parameters_in
from hybrid_model_learning.inference.small import on_stack, view
from hybrid_model_learning.inference.steps import (
    LEAST_PROBABILITY,
    fill_log_normalisers,
    invert_measured,
    log_kernel,
    region_probabilities,
    relative_likelihood,
    tail_score,
    tail_weight,
)

_BLOCK = 128
_NEGLIGIBLE = 1e-9  # a regime that counts for less in a block changes no statistic
_INPUT = 2


@step
def _transpose_block(
    table: Floats, start: int, size: int, columns: Floats, channels: Floats, p: int
) -> None:
    """Copies samples to `columns`, with zeros for NaN, and counts their measured channels."""
    for t in range(size):
        channels[t] = p
    for a in range(len(columns)):
        for t in range(size):
            value = table[start + t, a]
            columns[a, t] = 0.0 if math.isnan(value) else value
            channels[t] -= math.isnan(value)


@step
def _block_residuals(W: Floats, columns: Floats, size: int, residuals: Floats) -> None:
    regressors, p = W.shape
    for c in range(p):
        for t in range(size):
            residuals[c, t] = columns[regressors + c, t]
        for a in range(regressors):
            coefficient = W[a, c]
            for t in range(size):
                residuals[c, t] -= coefficient * columns[a, t]


@step
def _precision_of(R: Floats, y: Floats, precision: Floats) -> float:
    for a in range(len(R)):
        for b in range(len(R)):
            precision[a, b] = R[a, b]
    return invert_measured(precision, y, len(R))


@step
def _add_quadratic(
    precision: Floats, residuals: Floats, first: int, last: int, total: Floats
) -> None:
    for t in range(last - first):
        total[first + t] = 0.0
    for a in range(len(precision)):
        for b in range(a + 1):
            weight = precision[a, b] * (1.0 if a == b else 2.0)
            left, right = view(residuals, (a, first), (0,)), view(residuals, (b, first), (0,))
            out = view(total, (first,), (0,))
            for t in range(last - first):
                out[t] += weight * left[t] * right[t]


@step
def find_regions(
    model: Parameters, table: Floats, k: int, chances: Floats, regions: Floats
) -> None:
    """Each source's guard region on the way into sample k. With no state, it is certain."""
    region = 0
    for source in range(len(regions)):
        if len(chances) > 1 and (source == 0 or _depends_on_source(model)):
            region_probabilities(model, source, chances, table, k, chances)
            region = 0
            while chances[region] == 0.0 and region + 1 < len(chances):
                region += 1
        regions[source] = region


@step
def _depends_on_source(model: Parameters) -> bool:
    signal = 0
    while signal < len(model.guarded) and model.guarded[signal, 0] == _INPUT:
        signal += 1
    return signal < len(model.guarded)


@step
def filter_regression(
    model: Parameters,
    table: Floats,
    fresh: Bools,
    labels: Ints,
    log_evidence: Floats,
    start: int,
    probabilities: Floats,
    distances: Floats,
    misfit: Floats,
) -> float:
    """Filters from `start` to the end, going on from probabilities[start - 1].

    Returns the log-likelihood. `distances` (regimes, samples) keeps the squared Mahalanobis ones.
    """
    regimes, regressors, p = model.observation.shape
    columns, residuals = on_stack((regressors + p, _BLOCK)), on_stack((p, _BLOCK))
    fits, channels = on_stack((regimes, _BLOCK)), on_stack((_BLOCK,))
    precisions, log_determinants = on_stack((regimes + 1, p, p)), on_stack((regimes,))
    normalisers, prior = on_stack((p + 1,)), on_stack((regimes,))
    chances, regions = on_stack((len(model.transitions),)), on_stack((regimes,))
    fill_log_normalisers(0.0, normalisers)  # Any numbers do here, to mark all channels measured.
    for regime in range(regimes):
        log_determinants[regime] = _precision_of(model.R[regime], normalisers, precisions[regime])
    fill_log_normalisers(model.tail, normalisers)
    log_likelihood, product = 0.0, 1.0

    for first in range(start, len(table), _BLOCK):
        size = min(_BLOCK, len(table) - first)
        _transpose_block(table, first, size, columns, channels, p)
        for regime in range(regimes):
            distance = view(distances, (regime, first), (size,))
            _block_residuals(model.observation[regime], columns, size, residuals)
            _add_quadratic(precisions[regime], residuals, 0, size, distance)
            for t in range(size):
                log_determinant = log_determinants[regime]
                if channels[t] == 0:
                    distance[t] = log_determinant = 0.0
                elif channels[t] < p:
                    y = view(table, (first + t, regressors), (p,))
                    log_determinant = _precision_of(model.R[regime], y, precisions[regimes])
                    _add_quadratic(precisions[regimes], residuals, t, t + 1, distance)
                fit = log_kernel(distance[t], int(channels[t]), model.tail) - 0.5 * log_determinant
                fits[regime, t] = model.sample_weight * fit

        for t in range(size):
            k, best = first + t, -math.inf
            if not fresh[k]:
                find_regions(model, table, k, chances, regions)
            for target in range(regimes):
                prior[target] = (
                    model.initial_probability[target]
                    if fresh[k]
                    else _arriving(model, probabilities, k - 1, regions, target)
                )
                if len(labels):
                    fits[target, t] += log_evidence[int(labels[k]), target]
                if prior[target] > 0:
                    best = max(best, fits[target, t])
            total = distance_sum = 0.0
            for regime in range(regimes):
                if prior[regime] > 0:
                    prior[regime] *= relative_likelihood(fits[regime, t], best)
                total += prior[regime]
                distance_sum += prior[regime] * distances[regime, k]
            for regime in range(regimes):
                weight = prior[regime] / total
                probabilities[k, regime] = max(weight, LEAST_PROBABILITY) if weight > 0 else 0.0
            misfit[k] = distance_sum / (total * channels[t])
            log_likelihood += best + model.sample_weight * normalisers[int(channels[t])]
            product *= total  # One logarithm serves many samples.
            if product < 1e-100:
                log_likelihood, product = log_likelihood + math.log(product), 1.0
    return log_likelihood + math.log(product)


@step
def _arriving(
    model: Parameters, probabilities: Floats, k: int, regions: Floats, target: int
) -> float:
    total, source = 0.0, 0
    while source < len(regions):  # A `for` would be vectorised, at a loss for so few regimes.
        total += probabilities[k, source] * model.transitions[int(regions[source]), source, target]
        source += 1
    return total


@lean_kernel
def regression_filter(
    flat: Floats,
    table: Floats,
    fresh: Bools,
    labels: Ints,
    log_evidence: Floats,
    probabilities: Floats,
    distances: Floats,
    misfit: Floats,
) -> float:
    model = parameters_in(flat)
    return filter_regression(
        model, table, fresh, labels, log_evidence, 0, probabilities, distances, misfit
    )


@lean_kernel
def regression_backward(
    flat: Floats, table: Floats, fresh: Bools, probabilities: Floats, sums: Floats
) -> None:
    """Turns filtered probabilities into smoothed ones in place, and counts the transitions."""
    model, moments = parameters_in(flat), moments_in(sums, flat)
    regimes = len(model.R)
    chances, regions = on_stack((len(model.transitions),)), on_stack((regimes,))
    ratio = on_stack((regimes,))
    for k in range(len(table) - 1, -1, -1):
        if fresh[k]:
            for regime in range(regimes):
                moments.initial[regime, 0, 0] += probabilities[k, regime]
            continue
        find_regions(model, table, k, chances, regions)
        for target in range(regimes):
            prior = _arriving(model, probabilities, k - 1, regions, target)
            ratio[target] = probabilities[k, target] / prior if prior > 0 else 0.0
        for source in range(regimes):
            filtered, smoothed, region = probabilities[k - 1, source], 0.0, int(regions[source])
            for target in range(regimes):
                pair = filtered * model.transitions[region, source, target] * ratio[target]
                moments.transitions[region, source, target] += pair
                smoothed += pair
            probabilities[k - 1, source] = smoothed if smoothed > LEAST_PROBABILITY else 0.0


@step
def _add_partial_sample(
    model: Parameters, moments: Moments, regime: int, row: Floats, weight: float, count: float
) -> None:
    """Adds a sample whose missing channels are filled in from its measured ones."""
    regressors, p = model.observation.shape[1:]
    R, gram = model.R[regime], moments.observation[regime]
    precision, gain, z = on_stack((p, p)), on_stack((p, p)), on_stack((regressors + p,))
    error, y = on_stack((p,)), view(row, (regressors,), (p,))
    _precision_of(R, y, precision)
    for a in range(regressors):
        z[a] = row[a]
    for c in range(p):
        z[regressors + c] = 0.0
        for a in range(regressors):
            z[regressors + c] += model.observation[regime, a, c] * row[a]
        error[c] = 0.0 if math.isnan(y[c]) else y[c] - z[regressors + c]
    for a in range(p):
        for b in range(p):
            gain[a, b] = 0.0
            for c in range(p):
                gain[a, b] += R[a, c] * precision[c, b]
            z[regressors + a] += gain[a, b] * error[b]
        for b in range(a + 1):
            remaining = R[a, b]
            for c in range(p):
                remaining -= gain[a, c] * R[c, b]
            gram[regressors + a, regressors + b] += count * remaining
    for a in range(len(z)):
        for b in range(a + 1):
            gram[a, b] += weight * z[a] * z[b]


@lean_kernel
def regression_moments(
    flat: Floats, table: Floats, probabilities: Floats, distances: Floats, sums: Floats
) -> None:
    """Adds each regime's weighted sums of z z'."""
    model, moments = parameters_in(flat), moments_in(sums, flat)
    regimes, regressors, p = model.observation.shape
    columns, channels = on_stack((regressors + p, _BLOCK)), on_stack((_BLOCK,))
    weights, weighted = on_stack((_BLOCK,)), on_stack((_BLOCK,))
    for first in range(0, len(table), _BLOCK):
        size = min(_BLOCK, len(table) - first)
        _transpose_block(table, first, size, columns, channels, p)
        for regime in range(regimes):
            total = 0.0
            for t in range(size):
                count, measured = probabilities[first + t, regime], int(channels[t])
                weight = count if measured and count > _NEGLIGIBLE else 0.0
                if model.tail > 0 and weight > 0:
                    distance = distances[regime, first + t]
                    weight *= tail_weight(distance, measured, model.tail)
                    moments.tail[0] += count * tail_score(distance, measured, model.tail)
                    moments.tail[1] += count
                    moments.tail[2] += count * measured
                if measured < p and weight > 0:
                    _add_partial_sample(model, moments, regime, table[first + t], weight, count)
                    weight = 0.0
                weights[t] = weight
                total += weight
            for a in range(len(columns) if total > 0 else 0):
                for t in range(size):
                    weighted[t] = weights[t] * columns[a, t]
                for b in range(a + 1):
                    total = 0.0
                    for t in range(size):
                        total += weighted[t] * columns[b, t]
                    moments.observation[regime, a, b] += total
    for regime in range(regimes):
        mirror(moments.observation[regime])
