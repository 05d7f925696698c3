"""Where kMeans-EM starts next: the maxima of Gil's s, s_R and s_Q (section 3.3.4)."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.optimize import Bounds, minimize
from scipy.special import chdtr, gammaln

from hybrid_model_learning.arrays import Floats
from hybrid_model_learning.learning.kmeans_clusters import Gaussians

# From the clusters, the prior and a point, to the objective's logarithm and its gradient.
Objective = Callable[[Gaussians, Gaussians, Floats], tuple[float, Floats]]
# From the clusters, the prior, a first guess and the box, to a local maximum.
Maximiser = Callable[[Gaussians, Gaussians, Floats, Bounds], Floats]

_ITERATIONS = 40
_TINY = 1e-300


def log_s(clusters: Gaussians, prior: Gaussians, point: Floats) -> tuple[float, Floats]:
    """The prior's density, times the chance of belonging to no cluster (3.3)."""
    (distances, slopes), ((far,), (pull,)) = clusters.distances(point), prior.distances(point)
    half, x = len(point) / 2, np.maximum(distances, _TINY) / 2
    log_density = (half - 1) * np.log(x) - x - gammaln(half)
    outside = chdtr(len(point), distances)
    # Deep in a cluster the chance underflows, and the first term of its series stands in.
    log_outside = np.where(
        outside > _TINY, np.log(np.maximum(outside, _TINY)), log_density + np.log(x / half)
    )
    return log_outside.sum() - far / 2, (np.exp(log_density - log_outside) @ slopes - pull) / 2


def log_s_r(clusters: Gaussians, prior: Gaussians, point: Floats) -> tuple[float, Floats]:
    """1 / (1 + α₀²) × Π α / (1 + α), with α half a squared distance (3.20, corrected)."""
    (distances, slopes), ((far,), (pull,)) = clusters.distances(point), prior.distances(point)
    alpha, alpha_0 = np.maximum(distances, 1e-100) / 2, far / 2
    value = -np.log1p(1 / alpha).sum() - np.log1p(alpha_0**2)
    return value, (1 / (alpha * (1 + alpha))) @ slopes / 2 - alpha_0 / (1 + alpha_0**2) * pull


def _ascend(
    objective: Objective, clusters: Gaussians, prior: Gaussians, guess: Floats, box: Bounds
) -> Floats:
    def loss(point: Floats) -> tuple[float, Floats]:
        value, gradient = objective(clusters, prior, point)
        return -value, -gradient

    options = {"maxiter": _ITERATIONS, "ftol": 1e-6}
    return minimize(loss, guess, jac=True, method="L-BFGS-B", bounds=box, options=options).x


def maximise_s_q(clusters: Gaussians, _prior: Gaussians, guess: Floats, box: Bounds) -> Floats:
    """The furthest point of the box that is equally far from every cluster (3.23, 3.24)."""
    unit = clusters.distances(guess)[0].mean() / len(guess)

    def loss(point: Floats) -> tuple[float, Floats]:
        distances, slopes = clusters.distances(point)
        return -distances[0] / unit, -slopes[0] / unit

    def gaps(part: int, point: Floats) -> Floats:
        return np.diff(clusters.distances(point)[part], axis=0) / unit

    equal = {"type": "eq", "fun": partial(gaps, 0), "jac": partial(gaps, 1)}
    return minimize(
        loss,
        guess,
        jac=True,
        method="SLSQP",
        bounds=box,
        constraints=[equal] if 1 < len(clusters.means) <= len(guess) else [],
        options={"maxiter": _ITERATIONS, "ftol": 1e-3},
    ).x


MAXIMISERS: dict[str, Maximiser] = {
    "s": partial(_ascend, log_s),
    "s_R": partial(_ascend, log_s_r),
    "s_Q": maximise_s_q,
}
