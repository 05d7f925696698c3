"""The likelihood of snapshots with a common start: a mixture, over ages, of Gaussians.

    p(x) = 1/T Σ_t N(x; m[t], S[t]),   m[t] = A m[t−1],   S[t] = A S[t−1] A' + σ² I

Many flows are scored at once. Inside, they lie along the last axis, so that arithmetic on small
matrices vectorises whatever their size.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from hybrid_model_learning.arrays import Floats
from hybrid_model_learning.compiled import lean_kernel, step
from hybrid_model_learning.unordered.cloud import Cloud
from hybrid_model_learning.unordered.flows import Flows
from hybrid_model_learning.unordered.mixture import expect

_STRAYS = 1e-3  # The share of points that may belong to no age.
_SMEAR = 1 / 6  # Variance along a step, in steps², at which neighbouring ages blend evenly.


class Ages(NamedTuple):
    """How a life is cut into the mixture's components."""

    steps: int
    whole: bool = False  # Ages are whole steps. Otherwise each component covers all of its step.
    share: float = 1.0  # Of the points, those within these steps. The background has the rest.


class Mixture:
    """Each age's Gaussian, for each flow. Axes are [row, column, age, flow]."""

    def __init__(self, cloud: Cloud, flows: Flows, ages: Ages) -> None:
        self.cloud, self.ages = cloud, ages
        count, size = flows.start.shape
        self._blend = 0.0 if ages.whole else 1.0
        self._noise_by_age = np.ones(ages.steps + 1)
        self._noise_by_age[:2] = 0, 1 - self._blend / 2
        self._lived = np.arange(ages.steps) / ages.steps
        self._priors = np.exp(self._lived[:, None] * flows.tilt)
        self._priors /= self._priors.sum(axis=0)
        # With a border for the mean, one recursion carries both moments.
        self._A = np.zeros((size + 1, size + 1, count))
        self._A[:size, :size], self._A[size, size] = flows.A.transpose(1, 2, 0), 1
        variances = np.outer(self._noise_by_age, flows.noise_variance)
        variances[0] = flows.start_variance
        moments = np.zeros((size + 1, size + 1, ages.steps + 1, count))
        np.multiply.outer(cloud.frame.noise_shape, variances, out=moments[:size, :size])
        moments[:size, size, 0] = moments[size, :size, 0] = flows.start.T
        self._moved = np.empty_like(moments)
        _carry(self._A, moments, self._moved)

        path = moments[:size, size]
        self._strides = self._blend * (path[:, 1:] - path[:, :-1])
        self.means = path[:, 1:] - self._strides / 2
        smear = (_SMEAR * self._strides)[:, None] * self._strides
        self._precisions, self._log_determinants = _inverted(moments[:size, :size, 1:] + smear)

    def weights(self) -> Floats:
        """[flow, component, feature]: each log density in the cloud's features; background last."""
        size, steps, count = self.means.shape
        rows, columns = self.cloud.pairs
        share = self.ages.share * (1 - _STRAYS)
        pulls = np.einsum("ijtf,jtf->itf", self._precisions, self.means)
        constant = self._log_determinants + np.einsum("itf,itf->tf", pulls, self.means)
        weights = np.zeros((size + len(rows) + 2, steps + 1, count))
        weights[0, :-1] = np.log(share * self._priors) - (constant + size * np.log(2 * np.pi)) / 2
        weights[1 : size + 1, :-1] = pulls
        halves = np.where(rows == columns, -0.5, -1.0)[:, None, None]
        weights[size + 1 : -1, :-1] = halves * self._precisions[rows, columns]
        weights[0, -1], weights[-1, -1] = np.log(1 - share), 1
        return weights.T

    def score(self) -> tuple[Floats, Flows]:
        """Each flow's log likelihood, and its gradient."""
        totals, sums = expect(self.weights(), self.cloud.blocks)
        sums = np.ascontiguousarray(sums.T[:, :-1])
        size, precisions = len(self.means), self._precisions
        counts, first = sums[0], sums[1 : size + 1]
        offsets = first - counts * self.means
        scatter = sums[self.cloud.products] - first[:, None] * self.means
        scatter -= self.means[:, None] * offsets
        by_mean = np.einsum("ijtf,jtf->itf", precisions, offsets)
        by_covariance = np.einsum(
            "ijtf,jktf->iktf", np.einsum("ijtf,jktf->iktf", precisions, scatter), precisions
        )
        by_covariance -= counts * precisions
        by_tilt = self._lived @ (counts - counts.sum(axis=0) * self._priors)
        return totals, self._gradient(by_mean, by_covariance / 2, by_tilt)

    def posterior_ages(self) -> tuple[Floats, Floats]:
        """The mean and the deviation of each point's age under the first flow, in steps."""
        weights, features = self.weights()[0, :-1], self.cloud.features
        ages = np.arange(1, len(weights) + 1) - self._blend / 2
        powers = np.column_stack([ages, ages**2])
        parts = np.array_split(features, len(features) // 4096 + 1)
        mean, square = np.vstack([softmax(part @ weights.T, axis=1) @ powers for part in parts]).T
        return mean, np.sqrt(np.maximum(square - mean**2, 0) + self._blend / 12)

    def _gradient(self, by_mean: Floats, by_covariance: Floats, by_tilt: Floats) -> Flows:
        """The chain rule is the same recursion, run with A' from the oldest age down."""
        size = len(by_mean)
        by_stride = 2 * _SMEAR * np.einsum("ijtf,jtf->itf", by_covariance, self._strides)
        by_stride -= self._blend / 2 * by_mean
        reverse = np.zeros_like(self._moved)
        adjoint = reverse[:, :, ::-1]
        adjoint[:size, :size, 1:] = by_covariance
        adjoint[:size, size, 1:] = (by_mean + by_stride) / 2
        adjoint[:size, size, :-1] -= by_stride / 2
        adjoint[size, :size] = adjoint[:size, size]
        _carry(self._A.transpose(1, 0, 2).copy(), reverse, np.empty_like(reverse))
        by_A = 2 * np.einsum("ijtf,jktf->fik", adjoint[:size, :, 1:], self._moved[:, :size, :-1])
        by_variance = np.einsum("ij,ijtf->tf", self.cloud.frame.noise_shape, adjoint[:size, :size])
        by_start = 2 * adjoint[:size, size, 0].T
        return Flows(by_A, by_start, self._noise_by_age @ by_variance, by_variance[0], by_tilt)


def _inverted(matrices: Floats) -> tuple[Floats, Floats]:
    """Inverses and log determinants, by Gauss-Jordan in place. NaN unless positive definite."""
    log_determinants = np.zeros(matrices.shape[2:])
    for index in range(len(matrices)):
        column = matrices[:, index].copy()
        log_determinants += np.log(column[index])
        matrices[:, index], matrices[index, index] = 0, 1
        matrices[index] /= column[index]
        column[index] = 0
        matrices -= column[:, None] * matrices[index]
    return matrices, log_determinants


@lean_kernel
def _carry(A: Floats, moments: Floats, moved: Floats) -> None:
    """moved[t] = A moments[t], and moments[t + 1] += moved[t] A', which is symmetric."""
    size, _, ages, count = moments.shape
    for age in range(ages - 1):
        for i in range(size):
            for j in range(size):
                for flow in range(count):
                    moved[i, j, age, flow] = 0.0
                for k in range(size):
                    _add_product(moved[i, j, age], A[i, k], moments[k, j, age])
        for i in range(size):
            for j in range(i + 1):
                for k in range(size):
                    _add_product(moments[i, j, age + 1], moved[i, k, age], A[j, k])
                for flow in range(count if j < i else 0):
                    moments[j, i, age + 1, flow] = moments[i, j, age + 1, flow]


@step
def _add_product(total: Floats, left: Floats, right: Floats) -> None:
    for flow in range(len(total)):
        total[flow] += left[flow] * right[flow]
