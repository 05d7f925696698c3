"""Gaussian clusters of converged models: the map of the hills that EM has found."""

import math
import warnings
from typing import NamedTuple

import numpy as np
from scipy.cluster.vq import kmeans2
from scipy.spatial.distance import cdist
from scipy.special import chdtrc

from hybrid_model_learning.arrays import Floats, Ints

_IMAGINED_MEMBERS = 2.0
_LEAST_VARIANCE = 0.03  # A hill has width even if every run on it ends at the same point.


class Gaussians(NamedTuple):
    means: Floats  # (clusters, dimensions)
    precisions: Floats  # (clusters, dimensions, dimensions)

    def distances(self, point: Floats) -> tuple[Floats, Floats]:
        """The squared Mahalanobis distance from each, and its gradient."""
        offsets = point - self.means
        pulls = (self.precisions @ offsets[:, :, None])[:, :, 0]
        return (pulls * offsets).sum(axis=1), 2 * pulls

    def membership(self, point: Floats) -> Floats:
        """q: the chance that a member of each lies further out than `point`."""
        return chdtrc(len(point), self.distances(point)[0])


def gaussians_of(points: Floats, labels: Ints) -> Gaussians:
    """A few members cannot fill a covariance, so each is shrunk towards a sphere.

    The sphere is as wide as all the points' scatter.
    """
    size = points.shape[1]
    sphere = max(points.var(axis=0).mean(), _LEAST_VARIANCE) * np.eye(size)
    means, covariances = [], []
    for label in np.unique(labels):
        members = points[labels == label]
        means.append(members.mean(axis=0))
        scatter = (members - means[-1]).T @ (members - means[-1]) + _IMAGINED_MEMBERS * sphere
        covariances.append(scatter / (len(members) - 1 + _IMAGINED_MEMBERS))
    return Gaussians(np.array(means), np.linalg.inv(covariances))


def k_means(points: Floats, count: int) -> Ints:
    """Lloyd's algorithm from far-apart points. There are fewer clusters if points coincide."""
    apart = cdist(points, points)
    seeds = [int(apart.sum(axis=1).argmax())]
    while len(seeds) < count and apart[seeds].min(axis=0).max() > 0:
        seeds.append(int(apart[seeds].min(axis=0).argmax()))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "One of the clusters is empty")
        labels = kmeans2(points, points[seeds], minit="matrix")[1]
    return np.unique(labels, return_inverse=True)[1]


def silhouette(points: Floats, labels: Ints) -> float:
    """Rousseeuw's mean silhouette, in which a lone member counts 0. NaN for one cluster."""
    members = np.eye(labels.max() + 1)[labels]
    sizes, totals = members.sum(axis=0), cdist(points, points) @ members
    if len(sizes) < 2:
        return math.nan
    within = totals[members > 0] / np.maximum(sizes[labels] - 1, 1)
    nearest = np.where(members > 0, np.inf, totals / sizes).min(axis=1)
    values = (nearest - within) / np.maximum(np.maximum(nearest, within), 1e-300)
    return float(np.mean(values * (sizes[labels] > 1)))


def best_separated(points: Floats) -> Ints:
    """The clustering, into any number from 2, with the highest silhouette."""
    choices = [k_means(points, count) for count in range(2, len(points))] or [k_means(points, 1)]
    return max(choices, key=lambda labels: silhouette(points, labels))
