"""How close an estimate is to the true A, whatever its rate and direction of time."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import fractional_matrix_power

from hybrid_model_learning.arrays import Floats


def matrix_error(A: ArrayLike, estimate: ArrayLike) -> float:
    """ME: the least ‖A − estimate^t‖ over t = ±1, …, ±10, ±1/2, …, ±1/10. Smaller is better.

    Roots are principal ones, and may be complex. A singular estimate has no negative powers.
    """
    truth, guess = np.asarray(A, float), np.asarray(estimate, float)
    powers = [np.linalg.matrix_power(guess, n) for n in range(1, 11)]
    roots = [fractional_matrix_power(guess, 1 / n) for n in range(2, 11)]
    if np.linalg.matrix_rank(guess) == len(guess):
        powers += [np.linalg.matrix_power(guess, -n) for n in range(1, 11)]
        roots += [np.linalg.inv(root) for root in roots]
    return float(np.nanmin([np.linalg.norm(truth - power) for power in powers + roots]))


def cosine_score(A: ArrayLike, estimate: ArrayLike, points: ArrayLike) -> float:
    """CS: the size of the mean cosine between true and estimated steps. 1 is best.

    A point that either matrix leaves in place counts as 0.
    """
    x = np.asarray(points, float)
    cosines = np.sum(_directions(A, x) * _directions(estimate, x), axis=1)
    return min(abs(float(cosines.mean())), 1.0)


def _directions(A: ArrayLike, points: Floats) -> Floats:
    steps = points @ np.asarray(A, float).T - points
    lengths = np.linalg.norm(steps, axis=1, keepdims=True)
    return steps / np.where(lengths > 0, lengths, 1.0)
