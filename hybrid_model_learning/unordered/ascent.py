"""BFGS on many starts at once. scipy's takes one, and would spend its time in the interpreter."""

from collections.abc import Callable

import numpy as np

from hybrid_model_learning.arrays import Bools, Floats

Objective = Callable[[Floats], tuple[Floats, Floats]]

_LONGEST_STEP = 4.0


def ascend(
    objective: Objective, starts: Floats, rounds: int, tolerance: float
) -> tuple[Floats, Floats]:
    """The best point that each row reaches in `rounds` evaluations, and its value.

    Variables should be scaled so that a curvature of 1 is a fair guess. A row stops once the gain
    that it expects is below `tolerance`. A value that is not finite counts as −∞.
    """
    best = starts.copy()
    values, slopes = _finite(*objective(best))
    rows = np.arange(len(best))
    inverse = np.tile(np.eye(best.shape[1]), (len(best), 1, 1))
    reach = np.ones(len(best))
    for _ in range(rounds):
        moves = (inverse @ slopes[..., None])[..., 0]
        going = (_dot(moves, slopes) > tolerance) & (reach > 1e-7)
        if not going.all():
            rows, inverse, reach = rows[going], inverse[going], reach[going]
            moves, slopes = moves[going], slopes[going]
        if not len(rows):
            break
        moves *= np.minimum(1, reach / np.sqrt(_dot(moves, moves)))[:, None]
        tried, new_slopes = _finite(*objective(best[rows] + moves))
        gains, expected = tried - values[rows], _dot(moves, slopes)
        better = gains > 0
        # A failed step is cut back to the top of the parabola through what is now known.
        cut = np.clip(0.5 * expected / (expected - np.minimum(gains, 0)), 0.1, 0.5)
        length = np.sqrt(_dot(moves, moves))
        reach = np.where(
            better, np.minimum(np.maximum(reach, 2.5 * length), _LONGEST_STEP), cut * length
        )
        _update(inverse, moves, slopes - new_slopes, gains > -4 * expected - 1)
        best[rows[better]] += moves[better]
        values[rows[better]], slopes[better] = tried[better], new_slopes[better]
    return best, values


def _update(inverse: Floats, moves: Floats, changes: Floats, trusted: Bools) -> None:
    curvature = _dot(moves, changes)
    weight = np.where(trusted & (curvature > 1e-12), 1 / curvature, 0)[:, None]
    mapped = (inverse @ changes[..., None])[..., 0] * weight
    half = moves * weight * (1 + _dot(mapped, changes))[:, None] / 2 - mapped
    inverse += np.stack([half, moves], axis=2) @ np.stack([moves, half], axis=1)


def _finite(values: Floats, slopes: Floats) -> tuple[Floats, Floats]:
    sound = np.isfinite(values + _dot(slopes, slopes))
    return np.where(sound, values, -np.inf), np.where(sound[:, None], slopes, 0.0)


def _dot(left: Floats, right: Floats) -> Floats:
    return np.einsum("fi,fi->f", left, right)
