"""PM: the points form a tree, in which each but the root has one predecessor."""

from collections.abc import Sequence

import numpy as np

from hybrid_model_learning.arrays import Floats, Ints
from hybrid_model_learning.unordered.arborescence import minimum_arborescence
from hybrid_model_learning.unordered.linear import Estimate, regress

_TOLERANCE = 1e-5  # Nats a point.


def best_tree(points: Floats, A: Floats, scratch: Floats | None = None) -> Ints:
    """Each point's predecessor in the likeliest tree, and −1 for its root."""
    # ‖x_i − A x_j‖² as one matrix product, taken about the mean for precision.
    mean, ones = points.mean(axis=0), np.ones(len(points))
    targets, images = points - mean, points @ A.T - mean
    left = np.column_stack([np.sum(targets**2, axis=1), ones, -2 * targets])
    right = np.vstack([ones, np.sum(images**2, axis=1), images.T])
    return minimum_arborescence(np.matmul(left, right, out=scratch), overwrite=True)


def fit_pm(points: Floats, starts: Sequence[Estimate], iterations: int = 300) -> list[Estimate]:
    """From each start, alternates the best tree for A with least squares along its edges."""
    scratch = np.empty((len(points), len(points)))
    return [_alternate(points, start.A, iterations, scratch) for start in starts]


def _alternate(points: Floats, A: Floats, iterations: int, scratch: Floats) -> Estimate:
    estimate = Estimate(A, np.inf)
    for _ in range(iterations):
        parents = best_tree(points, estimate.A, scratch)
        previous, estimate = estimate, regress(points[parents[parents >= 0]], points[parents >= 0])
        if estimate.log_likelihood - previous.log_likelihood < _TOLERANCE:
            return estimate
    return estimate._replace(converged=False)


def depths(parents: Ints) -> Ints:
    """Steps from the root, by pointer doubling."""
    steps, above = (parents >= 0).astype(int), np.where(parents < 0, parents.argmin(), parents)
    for _ in range(len(parents).bit_length()):
        steps, above = steps + steps[above], above[above]
    return steps
