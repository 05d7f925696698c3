"""UM: every other point is equally likely to be a point's predecessor."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from hybrid_model_learning.arrays import Floats, Ints
from hybrid_model_learning.unordered.linear import Estimate, least_variance, nearest_predecessors
from hybrid_model_learning.unordered.mixture import expect, in_blocks

_TOLERANCE = 1e-5  # Nats a point.
_ALL_PAIRS = 4096  # Beyond this many points it pays to skip the pairs that lie far apart.
_NEGLIGIBLE = 25.0  # Nats below a point's likeliest predecessor.


def fit_um(points: Floats, starts: Sequence[Estimate], iterations: int = 300) -> list[Estimate]:
    """EM from each start. All run together, and each stops when it gains no more."""
    model = UnorderedModel(points)
    A = np.array([start.A for start in starts])
    variances = np.array([start.noise_variance for start in starts])
    heights, going = np.full(len(A), -np.inf), np.arange(len(A))
    for _ in range(iterations):
        before = heights[going]
        A[going], variances[going], heights[going] = model.iterate(A[going], variances[going])
        going = going[heights[going] - before >= _TOLERANCE]
        if not len(going):
            break
    return [Estimate(A[i], variances[i], heights[i], i not in going) for i in range(len(A))]


class UnorderedModel:
    def __init__(self, points: Floats) -> None:
        self._points = points
        # Distances are taken about the mean, for precision alone: the model is not centred.
        self._mean = points.mean(axis=0)
        self._targets = points - self._mean
        self._scatter = np.sum(self._targets**2)
        self._features = np.column_stack([np.ones(len(points)), self._targets])
        self._blocks = in_blocks(self._features)
        self._basis, root = np.linalg.qr(points)
        self._from_basis = np.linalg.pinv(root)
        self._floor = least_variance(points)
        self._patches = _patches(KDTree(points, 256).tree) if len(points) > _ALL_PAIRS else []

    def iterate(self, A: Floats, variances: Floats) -> tuple[Floats, Floats, Floats]:
        """A step of EM for a stack of estimates: the next ones, and the given ones' likelihoods."""
        count, size = self._points.shape
        images = self._points @ A.transpose(0, 2, 1) - self._mean
        weights = np.dstack([-0.5 * np.einsum("sji,sji->sj", images, images), images])
        weights /= variances[:, None, None]
        if self._patches:
            each = map(self._expect_nearby, A, variances, weights)
            totals, sums = map(np.array, zip(*each, strict=True))
        else:
            totals, sums = expect(weights, self._blocks, leave_out=True)
        heights = (totals - self._scatter / (2 * variances)) / count
        heights -= np.log(count - 1) + size / 2 * np.log(2 * np.pi * variances)

        # Each point regresses on its successors. An orthonormal basis keeps that well conditioned.
        shares, successors = sums[..., :1], sums[..., 1:]
        gram = self._basis.T @ (shares * self._basis) + 1e-14 * np.eye(size)
        fitted = np.linalg.solve(gram, self._basis.T @ (successors + shares * self._mean))
        images = self._basis @ fitted - self._mean
        residual = self._scatter + np.einsum("sji,sji->s", shares * images - 2 * successors, images)
        A = (self._from_basis @ fitted).transpose(0, 2, 1)
        return A, np.maximum(residual / (count * size), self._floor), heights

    def _expect_nearby(self, A: Floats, variance: float, weights: Floats) -> tuple[float, Floats]:
        """The E-step, patch by patch, over the predecessors that could matter to each."""
        points, images = self._points, self._points @ A.T
        gaps = np.sum((points - images[nearest_predecessors(points, A)]) ** 2, axis=1)
        total, sums, by_axis = 0.0, np.zeros(weights.shape), images.T.copy()
        for patch in self._patches:
            low, high = points[patch].min(axis=0)[:, None], points[patch].max(axis=0)[:, None]
            outside = np.sum((by_axis - np.clip(by_axis, low, high)) ** 2, axis=0)
            outside[patch] = np.inf  # These go first, so that each can be left out for itself.
            reach = gaps[patch].max() + 2 * variance * _NEGLIGIBLE
            near = np.concatenate([patch, np.flatnonzero(outside <= reach)])
            (part,), (own,) = expect(weights[None, near], in_blocks(self._features[patch]), True)
            total += part
            sums[near] += own
        return total, sums


def _patches(node: KDTree.node) -> list[Ints]:
    if isinstance(node, KDTree.leafnode):
        return [node.idx]
    return _patches(node.less) + _patches(node.greater)
