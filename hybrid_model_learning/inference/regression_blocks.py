"""A switching regression's densities, regions and statistics, a block of samples as one vector.

A sample's *pattern* has bit c set where output c is measured. Samples of one pattern share a
precision matrix.
"""

import math

from hybrid_model_learning.arrays import Floats
from hybrid_model_learning.compiled import compact_kernel, step
from hybrid_model_learning.inference.entrywise import Values, largest, summed, where_above
from hybrid_model_learning.inference.layout import Parameters, mirror, moments_in, parameters_in
from hybrid_model_learning.inference.small import inner, load, on_stack, store, view, zeros
from hybrid_model_learning.inference.steps import (
    ON_OUTPUT,
    invert_measured,
    tail_score,
    tail_weight,
)

BLOCK = 32
_NEGLIGIBLE = 1e-9  # a sample that counts for less in a regime changes no statistic


@step
def read_block(table: Floats, first: int, columns: Floats, p: int) -> tuple[Values, Values]:
    """Copies samples to `columns`, with zeros for NaN. Returns their patterns and channel counts.

    Places past the table's end hold samples with nothing measured.
    """
    size, width = min(BLOCK, len(table) - first), len(columns)
    rows = view(table, (first,), (size, width))
    patterns = channels = zeros(BLOCK, 1)
    for a in range(width):
        if size < BLOCK:
            store(columns, (a,), zeros(BLOCK, 1) + (0.0 if a < width - p else math.nan))
        for t in range(size):
            columns[a, t] = rows[t, a]
    for c in range(p):
        y = load(columns, (width - p + c,), BLOCK, 1)
        store(columns, (width - p + c,), where_above(y, -math.inf, y, 0.0))
        measured = where_above(y, -math.inf, 1.0, 0.0)
        patterns, channels = patterns + (1 << c) * measured, channels + measured
    return patterns, channels


@step
def fill_residuals(W: Floats, columns: Floats, residuals: Floats) -> None:
    regressors, p = W.shape
    for c in range(p):
        residual = load(columns, (regressors + c,), BLOCK, 1)
        for a in range(regressors):
            residual -= W[a, c] * load(columns, (a,), BLOCK, 1)
        store(residuals, (c,), residual)


@step
def fill_regions(model: Parameters, table: Floats, first: int, regions: Floats) -> None:
    """(BLOCK, sources): the guard region on the way into each sample. It is certain here."""
    regimes, regressors, _ = model.observation.shape
    signals, size, differs = len(model.guarded), min(BLOCK, len(table) - first), False
    values, before = on_stack((signals, BLOCK)), on_stack((regressors, BLOCK))
    found = on_stack((BLOCK,))
    for signal in range(signals):
        index, on_output = int(model.guarded[signal, 1]), model.guarded[signal, 0] == ON_OUTPUT
        differs |= on_output
        for t in range(0 if on_output else size):
            values[signal, t] = table[first + t, index]
    for t in range(size if differs else 0):
        row = view(table, (max(first + t - 1, 0),), (regressors,))
        for a in range(regressors):
            before[a, t] = row[a]
    for source in range(regimes):
        if source == 0 or differs:
            store(found, (0,), _regions_from(model, source, before, values))
        for t in range(size):
            regions[t, source] = found[t]


@step
def _regions_from(model: Parameters, source: int, before: Floats, values: Floats) -> Values:
    """`values` holds the guarded inputs. The guarded outputs follow from the rows `before`."""
    for signal in range(len(values)):
        if model.guarded[signal, 0] == ON_OUTPUT:
            mean, output = zeros(BLOCK, 1), int(model.guarded[signal, 1])
            for a in range(len(before)):
                mean += model.observation[source, a, output] * load(before, (a,), BLOCK, 1)
            store(values, (signal,), mean)
    found = zeros(BLOCK, 1)
    for region in range(1, len(model.limits)):
        inside = zeros(BLOCK, 1) + region
        for signal in range(len(values)):
            value = load(values, (signal,), BLOCK, 1)
            inside = where_above(value, model.limits[region, signal, 0], inside, 0.0)
            inside = where_above(value, model.limits[region, signal, 1], 0.0, inside)
        found += inside
    return found


@step
def fill_precision(R: Floats, pattern: float, precision: Floats) -> float:
    """The inverse of R's measured block, zero elsewhere. Returns the block's log determinant."""
    y = on_stack((len(R),))
    for a in range(len(R)):
        y[a] = 0.0 if int(pattern) >> a & 1 else math.nan
        for b in range(len(R)):
            precision[a, b] = R[a, b]
    return invert_measured(precision, y, len(R))


@step
def squared_distances(precision: Floats, residuals: Floats) -> Values:
    total = zeros(BLOCK, 1)
    for a in range(len(precision)):
        residual = load(residuals, (a,), BLOCK, 1)
        pull = precision[a, a] * residual
        for b in range(a):
            pull += 2.0 * precision[a, b] * load(residuals, (b,), BLOCK, 1)
        total += pull * residual
    return total


@step
def _fill_in(
    W: Floats, R: Floats, partial: Values, counts: Values, columns: Floats, gram: Floats
) -> None:
    """Puts each missing output's mean in `columns`, and adds its remaining spread to `gram`."""
    z, p = W.shape
    residuals, precision = on_stack((p, BLOCK)), on_stack((p, p))
    fill_residuals(W, columns, residuals)
    pattern = largest(partial)
    while pattern > 0:
        fill_precision(R, pattern, precision)
        here = where_above(pattern, partial, 0.0, 1.0)
        count = inner(here, counts)
        for a in range(p):
            if precision[a, a] != 0.0:
                continue
            change = -1.0 * load(residuals, (a,), BLOCK, 1)
            for b in range(p):
                gain = 0.0
                for c in range(p):
                    gain += R[a, c] * precision[c, b]
                change += gain * load(residuals, (b,), BLOCK, 1)
                for c in range(a + 1):
                    gram[z + a, z + c] += count * ((a == b) - gain) * R[b, c]
            store(columns, (z + a,), load(columns, (z + a,), BLOCK, 1) + here * change)
        partial *= 1.0 - here
        pattern = largest(partial)


@compact_kernel
def regression_moments(
    flat: Floats, table: Floats, probabilities: Floats, distances: Floats, sums: Floats
) -> None:
    """Adds each regime's weighted sums of z z'. `distances` is as the filter left it."""
    model, moments = parameters_in(flat), moments_in(sums, flat)
    regimes, regressors, p = model.observation.shape
    columns, shares = on_stack((regressors + p, BLOCK)), on_stack((regimes, BLOCK))
    for first in range(0, len(table), BLOCK):
        patterns, channels = read_block(table, first, columns, p)
        partial = where_above(p, channels, patterns, 0.0)
        for regime in range(regimes):
            for t in range(min(BLOCK, len(table) - first)):
                shares[regime, t] = probabilities[first + t, regime]
        for regime in range(regimes):
            counts = where_above(channels, 0.0, load(shares, (regime,), BLOCK, 1), 0.0)
            counts = weights = where_above(counts, _NEGLIGIBLE, counts, 0.0)
            if summed(counts) == 0.0:
                continue
            gram = moments.observation[regime]
            if model.tail > 0:
                distance = load(distances, (regime, first), BLOCK, 1)
                weights = counts * tail_weight(distance, channels, model.tail)
                moments.tail[0] += inner(counts, tail_score(distance, channels, model.tail))
                moments.tail[1] += summed(counts)
                moments.tail[2] += inner(counts, channels)
            if largest(partial) > 0:
                _fill_in(model.observation[regime], model.R[regime], partial, counts, columns, gram)
            for a in range(len(columns)):
                weighted = weights * load(columns, (a,), BLOCK, 1)
                for b in range(a + 1):
                    gram[a, b] += inner(weighted, load(columns, (b,), BLOCK, 1))
    for regime in range(regimes):
        mirror(moments.observation[regime])
