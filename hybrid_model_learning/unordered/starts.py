"""Cheap guesses at a flow, from which the likelihood is climbed."""

import numpy as np
from scipy.spatial import KDTree

from hybrid_model_learning.arrays import Floats
from hybrid_model_learning.unordered.cloud import Cloud
from hybrid_model_learning.unordered.flows import Flows, cayley, plain_flows

_MOST_TURNING = 40.0  # Radians in a life.


def shoots(cloud: Cloud, starts: Floats, steps: int, rng: np.random.Generator) -> Flows:
    """Flows that leave each start towards a neighbour, at the pace that the density implies."""
    count, to_even = len(cloud.points), cloud.frame.to_even
    near = max(4, int(1.5 * count / steps))
    gaps, neighbours = KDTree(cloud.points @ to_even.T).query(starts @ to_even.T, near)
    ranks = rng.integers(near // 3, near, len(starts))
    targets = cloud.points[neighbours[np.arange(len(starts)), ranks]]
    strides = (targets - starts) * (count / steps / (ranks + 1))[:, None]
    noise = (0.3 * gaps[:, -1]) ** 2 * count / steps / near
    return plain_flows(cayley(_turning(starts, strides)), starts, noise)


def _turning(starts: Floats, strides: Floats) -> Floats:
    """Generators that move each start by its stride, and are as near to skew as that allows."""
    inverse = starts / (np.sum(starts**2, axis=1, keepdims=True) + 0.01)
    across = strides - np.sum(inverse * strides, axis=1, keepdims=True) * starts
    return strides[:, :, None] * inverse[:, None] - inverse[:, :, None] * across[:, None]


def whirls(cloud: Cloud, starts: Floats, steps: int, rng: np.random.Generator) -> Flows:
    """Random rotations, about an axis near the points' mean: whole turns average out to it."""
    count, size = starts.shape
    turns = rng.standard_normal((count, size, size))
    turns[:, 0] *= 0.3
    turns[:, :, 0] *= 0.3
    turns -= turns.transpose(0, 2, 1)
    rates = 2 * np.tan(rng.uniform(2, _MOST_TURNING, count) / steps / 2)
    turns *= (rates * np.sqrt(2) / (np.linalg.norm(turns, axis=(1, 2)) + 1e-12))[:, None, None]
    return plain_flows(cayley(turns), starts, 0.3 / np.trace(cloud.frame.noise_shape) / steps)
