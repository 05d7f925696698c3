"""The E-step of any mixture whose log densities are linear in the points' features."""

import numpy as np

from hybrid_model_learning.arrays import Floats
from hybrid_model_learning.compiled import lean_kernel, step

_LANES = 32  # Blocks are a multiple of this, so that the loops over points have no remainder.
_GROUP = 4  # Features taken in one pass. At these sizes that is three times as fast as BLAS.
_NEGLIGIBLE = -40.0


def in_blocks(features: Floats, most: int = 256) -> Floats:
    """Features [point, feature] as [block, feature, lane], padded with zeros.

    A block's densities stay in the cache, and no N × N matrix is ever held. The first feature
    must be the constant 1: it tells points from padding.
    """
    count, size = features.shape
    blocks = -(-count // most)
    lanes = -(-count // (blocks * _LANES)) * _LANES
    padded = np.zeros((blocks * lanes, size + -size % _GROUP))
    padded[:count, :size] = features
    return padded.reshape(blocks, lanes, -1).transpose(0, 2, 1).copy()


def expect(weights: Floats, blocks: Floats, leave_out: bool = False) -> tuple[Floats, Floats]:
    """For each mixture, Σ_i log Σ_k exp(weights[k] · features[i]), and its gradient.

    `weights` is [mixture, component, feature]. The gradient is also each component's sum of
    features, weighted by its responsibilities. With `leave_out`, component i never explains
    point i.
    """
    mixtures, components, size = weights.shape
    _, width, lanes = blocks.shape
    padded, sums = np.zeros((2, mixtures, components, width))
    padded[..., :size] = weights
    totals, scratch = np.zeros(mixtures), _aligned(components + width + 2, lanes)
    _expect(padded, blocks, leave_out, totals, sums, scratch[:components], scratch[components:])
    return totals, sums[..., :size]


def _aligned(rows: int, lanes: int) -> Floats:
    """Rows that start on cache lines, as numpy's need not."""
    memory = np.empty(rows * lanes + 8)
    return memory[-memory.ctypes.data % 64 // 8 :][: rows * lanes].reshape(rows, lanes)


@lean_kernel
def _expect(
    weights: Floats,
    blocks: Floats,
    leave_out: bool,
    totals: Floats,
    sums: Floats,
    densities: Floats,
    scratch: Floats,
) -> None:
    _, width, lanes = blocks.shape
    block, peak, mass = scratch[:width], scratch[width], scratch[width + 1]
    for mixture in range(len(weights)):
        for index in range(len(blocks)):
            for lane in range(lanes):
                peak[lane], mass[lane] = -np.inf, 0.0
            for feature in range(width):
                for lane in range(lanes):
                    block[feature, lane] = blocks[index, feature, lane]
            for component in range(len(densities)):
                _weigh(weights[mixture, component], block, densities[component])
                if leave_out and 0 <= component - index * lanes < lanes:
                    densities[component, component - index * lanes] = -np.inf
                _raise_peak(densities[component], peak)
            for component in range(len(densities)):
                _exponentiate(densities[component], peak, mass)
            totals[mixture] += _log_sum(block[0], peak, mass)
            for feature in range(width):
                for lane in range(lanes):
                    block[feature, lane] /= mass[lane]
            for component in range(len(densities)):
                _gather(densities[component], block, sums[mixture, component])


@step
def _weigh(weights: Floats, block: Floats, out: Floats) -> None:
    for group in range(len(block) // _GROUP):
        i = np.uint32(group * _GROUP)
        a, b, c, d = weights[i], weights[i + 1], weights[i + 2], weights[i + 3]
        for lane in range(len(out)):
            part = a * block[i, lane] + b * block[i + 1, lane] + c * block[i + 2, lane]
            out[lane] = part + d * block[i + 3, lane] + (out[lane] if group else 0.0)


@step
def _gather(densities: Floats, block: Floats, sums: Floats) -> None:
    for group in range(len(block) // _GROUP):
        i = np.uint32(group * _GROUP)
        a = b = c = d = 0.0
        for lane in range(len(densities)):
            a += densities[lane] * block[i, lane]
            b += densities[lane] * block[i + 1, lane]
            c += densities[lane] * block[i + 2, lane]
            d += densities[lane] * block[i + 3, lane]
        sums[i] += a
        sums[i + 1] += b
        sums[i + 2] += c
        sums[i + 3] += d


@step
def _raise_peak(densities: Floats, peak: Floats) -> None:
    for lane in range(len(peak)):
        peak[lane] = max(peak[lane], densities[lane])


@step
def _exponentiate(densities: Floats, peak: Floats, mass: Floats) -> None:
    """Turns log densities into densities relative to each lane's peak, and sums them."""
    for lane in range(len(peak)):
        density = _exp(densities[lane] - peak[lane])
        densities[lane] = density
        mass[lane] += density


@step
def _exp(x: float) -> float:
    """exp(x) for x ≤ 0, to within 1e-10. Unlike the C library's, it vectorises."""
    y = max(x, _NEGLIGIBLE) / 256
    value = 1 + y * (1 + y * (1 / 2 + y * (1 / 6 + y * (1 / 24 + y * (1 / 120)))))
    for _ in range(8):
        value *= value
    return value


@step
def _log_sum(present: Floats, peak: Floats, mass: Floats) -> float:
    # Masses lie between 1 and the number of components, so many of them share one logarithm.
    total = 0.0
    for first in range(0, len(peak), _LANES):
        product = 1.0
        for lane in range(first, first + _LANES):
            total += peak[lane] if present[lane] else 0.0
            product *= mass[lane] if present[lane] else 1.0
        total += np.log(product)
    return total
