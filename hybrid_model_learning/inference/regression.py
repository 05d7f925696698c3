"""The exact filter and smoother for a model without states: a switching regression.

Densities come a block of samples at a time. The recursions take the regimes as vectors, padded
to whole lanes.
"""

import math
from typing import NamedTuple

import numpy as np

from hybrid_model_learning.arrays import Bools, Floats, Ints
from hybrid_model_learning.compiled import compact_kernel, step
from hybrid_model_learning.inference.entrywise import Values, largest, summed, where_above
from hybrid_model_learning.inference.layout import (
    LANES,
    REGIONS,
    Parameters,
    moments_in,
    parameters_in,
)
from hybrid_model_learning.inference.regression_blocks import (
    BLOCK,
    fill_precision,
    fill_regions,
    fill_residuals,
    read_block,
    squared_distances,
)
from hybrid_model_learning.inference.small import accumulate, load, on_stack, store, view, zeros
from hybrid_model_learning.inference.steps import (
    LEAST_PROBABILITY,
    fill_log_normalisers,
    log_kernel,
    multiply_into,
    relative_likelihood,
)

_LEAST_TOTAL = 1e-100


@step
def _clear(array: Floats) -> None:
    flat = view(array, (0,), (array.size,))
    for at in range(0, array.size, LANES):
        store(flat, (at,), zeros(LANES, 1))


@step
def _mixed(weights: Floats, rows: Floats, count: int, lane: int) -> Values:
    """Some lanes of weights @ rows."""
    total = zeros(LANES, 1)
    for row in range(count):
        total += weights[row] * load(rows, (row, lane), LANES, 1)
    return total


@step
def _prior(weights: Floats, transitions: Floats, regions: Floats, t: int, lane: int) -> Values:
    """Some lanes of the next regime's probability, with each source in its own region."""
    if len(transitions) == 1:
        return _mixed(weights, transitions[0], transitions.shape[1], lane)
    total = zeros(LANES, 1)
    for source in range(transitions.shape[1]):
        row = load(transitions, (int(regions[t, source]), source, lane), LANES, 1)
        total += weights[source] * row
    return total


class _Noise(NamedTuple):
    """Each regime's precision and log density at zero, for the last pattern that it met."""

    patterns: Floats
    precisions: Floats
    peaks: Floats
    normalisers: Floats


@step
def _fill_fits(
    model: Parameters, noise: _Noise, table: Floats, first: int, distances: Floats, fits: Floats
) -> None:
    """A block's squared distances and weighted log densities. `fits[-1]` counts its channels."""
    regimes, regressors, p = model.observation.shape
    columns, residuals = on_stack((regressors + p, BLOCK)), on_stack((p, BLOCK))
    patterns, channels = read_block(table, first, columns, p)
    store(fits, (regimes,), channels)
    highest = largest(patterns)
    for regime in range(regimes):
        fill_residuals(model.observation[regime], columns, residuals)
        distance = peak = zeros(BLOCK, 1)
        left, pattern, precision = patterns, highest, noise.precisions[regime]
        while pattern > 0:
            if noise.patterns[regime] != pattern:
                measured = int(largest(where_above(pattern, left, 0.0, channels)))
                log_determinant = fill_precision(model.R[regime], pattern, precision)
                noise.peaks[regime] = noise.normalisers[measured] - 0.5 * log_determinant
                noise.patterns[regime] = pattern
            distance = where_above(pattern, left, distance, squared_distances(precision, residuals))
            peak = where_above(pattern, left, peak, noise.peaks[regime])
            left = where_above(pattern, left, left, 0.0)
            pattern = largest(left)
        store(distances, (regime,), distance)
        fit = peak + log_kernel(distance, channels, model.tail)
        store(fits, (regime,), model.sample_weight * fit)


@step
def _fill_likelihoods(
    fits: Floats, labels: Ints, log_evidence: Floats, first: int, size: int, likelihoods: Floats
) -> Values:
    """Each sample's likelihoods, evidence included, against its best. Returns the best's log."""
    regimes = len(fits) - 1
    scores, best = on_stack((regimes, BLOCK)), zeros(BLOCK, 1) - 1e300
    for regime in range(regimes):
        store(scores, (regime,), zeros(BLOCK, 1))
    for t in range(size if len(labels) else 0):
        for regime in range(regimes):
            scores[regime, t] = log_evidence[int(labels[first + t]), regime]
    for regime in range(regimes):
        score = load(scores, (regime,), BLOCK, 1) + load(fits, (regime,), BLOCK, 1)
        store(scores, (regime,), score)
        best = where_above(score, best, score, best)
    for regime in range(regimes):
        store(scores, (regime,), relative_likelihood(load(scores, (regime,), BLOCK, 1), best))
    for regime in range(regimes):
        for t in range(size):
            likelihoods[t, regime] = scores[regime, t]
    return best


@step
def _update_in_logs(prior: Floats, fits: Floats, t: int, evidence: Floats, joint: Floats) -> float:
    """For a sample whose best regime is out of reach. Returns the log of `joint`'s scale."""
    regimes, best, heeded = len(fits) - 1, -math.inf, False
    for regime in range(len(evidence)):
        heeded |= prior[regime] > 0 and evidence[regime] > -math.inf
    for regime in range(regimes):
        joint[regime] = math.log(prior[regime]) + fits[regime, t]
        joint[regime] += evidence[regime] if heeded else 0.0
        best = max(best, joint[regime])
    for regime in range(regimes):
        joint[regime] = relative_likelihood(joint[regime], best) if prior[regime] > 0 else 0.0
    return best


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

    Returns the log-likelihood. `distances` (regimes, samples) keeps the squared Mahalanobis ones,
    of as many whole blocks as it has room for.
    """
    regimes, _, p = model.observation.shape
    width = -(-regimes // LANES) * LANES
    fits, bests = on_stack((regimes + 1, BLOCK)), on_stack((BLOCK,))
    distance = on_stack((regimes, BLOCK))
    likelihoods, regions = on_stack((BLOCK, width)), on_stack((BLOCK, width))
    prior, joint, initial = on_stack((width,)), on_stack((width,)), on_stack((width,))
    noise = _Noise(
        on_stack((regimes,)), on_stack((regimes, p, p)), on_stack((regimes,)), on_stack((p + 1,))
    )
    fill_log_normalisers(model.tail, noise.normalisers)
    _clear(likelihoods), _clear(initial)
    for regime in range(regimes):
        noise.patterns[regime], initial[regime] = 0.0, model.initial_probability[regime]
        joint[regime] = probabilities[max(start - 1, 0), regime]
    # `joint` times `scale` is the last posterior. The division stays off the recursion's path.
    log_likelihood, product, scale = 0.0, 1.0, 1.0

    for first in range(start, len(table), BLOCK):
        size = min(BLOCK, len(table) - first)
        _fill_fits(model, noise, table, first, distance, fits)
        for regime in range(regimes if first + BLOCK <= distances.shape[1] else 0):
            store(distances, (regime, first), load(distance, (regime,), BLOCK, 1))
        store(bests, (0,), _fill_likelihoods(fits, labels, log_evidence, first, size, likelihoods))
        if len(model.guarded):
            fill_regions(model, table, first, regions)
        for t in range(size):
            k, best = first + t, bests[t]
            scale = 1.0 if fresh[k] else scale
            for lane in range(0, width, LANES):
                if fresh[k]:
                    store(prior, (lane,), load(initial, (lane,), LANES, 1))
                else:
                    store(prior, (lane,), _prior(joint, model.transitions, regions, t, lane))
            totals = zeros(LANES, 1)
            for lane in range(0, width, LANES):
                chance = load(prior, (lane,), LANES, 1)
                weight = chance * load(likelihoods, (t, lane), LANES, 1) * scale
                least = where_above(chance, 0.0, LEAST_PROBABILITY, 0.0)
                store(joint, (lane,), where_above(least, weight, least, weight))
                totals += weight
            total = summed(totals)
            if total < _LEAST_TOTAL:
                row, count = (int(labels[k]), regimes) if len(labels) else (0, 0)
                evidence = view(log_evidence, (row,), (count,))
                best, total = (
                    _update_in_logs(prior, fits, t, evidence, joint) + math.log(scale),
                    0.0,
                )
                for regime in range(regimes):
                    total += joint[regime]

            scale, mean_distance = 1.0 / total, 0.0
            for regime in range(regimes):
                probabilities[k, regime] = scale * joint[regime]
                mean_distance += joint[regime] * distance[regime, t]
            misfit[k] = scale * mean_distance / fits[regimes, t]
            log_likelihood, product = multiply_into(log_likelihood + best, product, total)
    return log_likelihood + math.log(product)


@compact_kernel
def regression_filter(
    flat: Floats,
    table: Floats,
    fresh: Bools,
    labels: Ints,
    log_evidence: Floats,
    start: int,
    probabilities: Floats,
    distances: Floats,
    misfit: Floats,
) -> float:
    model = parameters_in(flat)
    return filter_regression(
        model, table, fresh, labels, log_evidence, start, probabilities, distances, misfit
    )


def regression_backward(
    flat: Floats, table: Floats, fresh: Bools, probabilities: Floats, sums: Floats
) -> None:
    """Turns filtered probabilities into smoothed ones in place, and counts the transitions."""
    regimes = probabilities.shape[1]
    padded = np.zeros((2, int(flat[REGIONS]), regimes, -(-regimes // LANES) * LANES))
    _backward(flat, table, fresh, probabilities, sums, padded[0], padded[1])


@step
def _step_back(
    transitions: Floats,
    arriving: Floats,
    regions: Floats,
    block: Floats,
    t: int,
    ratio: Floats,
    counts: Floats,
) -> None:
    """Smooths `block[t]` from `block[t + 1]`. `counts` still lack their transitions as factors."""
    regimes, width = arriving.shape[1:]
    filtered, lowest, highest = view(block, (t,), (width,)), len(transitions) - 1, 0
    for lane in range(0, width, LANES):
        prior = _prior(filtered, transitions, regions, t, lane)
        ratios = where_above(prior, 0.0, 1.0 / prior, 0.0) * load(block, (t + 1, lane), LANES, 1)
        store(ratio, (lane,), ratios)
        for source in range(regimes):
            region = int(regions[t, source]) if len(transitions) > 1 else 0
            accumulate(counts, (region, source, lane), filtered[source] * ratios)
            lowest, highest = min(lowest, region), max(highest, region)
    for lane in range(0, width, LANES):
        future = _mixed(ratio, arriving[lowest], regimes, lane)
        for region in range(lowest + 1, highest + 1):
            there = _mixed(ratio, arriving[region], regimes, lane)
            future = where_above(region, load(regions, (t, lane), LANES, 1), future, there)
        smoothed = load(filtered, (lane,), LANES, 1) * future
        store(filtered, (lane,), where_above(smoothed, LEAST_PROBABILITY, smoothed, 0.0))


@compact_kernel
def _backward(
    flat: Floats,
    table: Floats,
    fresh: Bools,
    probabilities: Floats,
    sums: Floats,
    arriving: Floats,
    counts: Floats,
) -> None:
    """`arriving` and `counts` are zeros of shape (regions, regimes, whole lanes)."""
    model, moments = parameters_in(flat), moments_in(sums, flat)
    areas, regimes, width = counts.shape
    block, regions = on_stack((BLOCK + 1, width)), on_stack((BLOCK, width))
    ratio = on_stack((width,))
    _clear(block), _clear(regions)
    for region in range(areas):
        for source in range(regimes):
            for target in range(regimes):
                arriving[region, target, source] = model.transitions[region, source, target]

    for last in range(len(table) - 1, -1, -BLOCK):
        first = max(last - BLOCK, 0)
        for regime in range(regimes):
            for t in range(last - first + 1):
                block[t, regime] = probabilities[first + t, regime]
        if areas > 1:
            fill_regions(model, table, first + 1, regions)
        for t in range(last - first - 1, -1, -1):
            if not fresh[first + t + 1]:
                _step_back(model.transitions, arriving, regions, block, t, ratio, counts)
        for regime in range(regimes):
            for t in range(last - first):
                probabilities[first + t, regime] = block[t, regime]
    for region in range(areas):
        for source in range(regimes):
            for target in range(regimes):
                chance = model.transitions[region, source, target]
                moments.transitions[region, source, target] += (
                    chance * counts[region, source, target]
                )
    for k in range(len(table)):
        for regime in range(regimes if fresh[k] else 0):
            moments.initial[regime, 0, 0] += probabilities[k, regime]
