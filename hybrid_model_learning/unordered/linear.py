"""The system x[t] = A x[t−1] + ε, and what every method does with one."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from hybrid_model_learning.arrays import Floats, Ints


class Estimate(NamedTuple):
    A: Floats
    noise_variance: float
    log_likelihood: float = -np.inf  # Per point, by the method's own likelihood.
    converged: bool = True


def sample_snapshots(
    A: Floats, start: Floats, noise: float, count: int, max_age: int, rng: np.random.Generator
) -> tuple[Floats, Ints]:
    """One point from each of `count` trajectories, and its age. `noise` is σ."""
    ages = rng.integers(1, max_age + 1, count)
    points = np.broadcast_to(start, (count, len(A))).astype(float)
    for age in range(max_age):
        moving = points[ages > age]
        points[ages > age] = moving @ A.T + noise * rng.standard_normal(moving.shape)
    return points, ages


def subsample(points: Floats, most: int, rng: np.random.Generator) -> Floats:
    return points if len(points) <= most else points[rng.choice(len(points), most, replace=False)]


def moment_root(points: Floats) -> Floats:
    """A lower triangular L for which L L' is the points' second moment about the origin."""
    return np.transpose(np.linalg.qr(points / np.sqrt(len(points)), mode="r"))


def least_variance(points: Floats) -> float:
    """A floor for σ², so that points without noise keep a finite likelihood."""
    return 1e-12 * float(points.var(axis=0).mean())


def regress(before: Floats, after: Floats) -> Estimate:
    """Least squares on pairs of points that are taken to be one step apart."""
    A = np.linalg.lstsq(before, after, rcond=None)[0].T
    variance = max(float(np.mean((after - before @ A.T) ** 2)), least_variance(after))
    return Estimate(A, variance, -len(A) / 2 * (np.log(2 * np.pi * variance) + 1))


def random_estimate(points: Floats, rng: np.random.Generator) -> Estimate:
    """A guess near the identity, in the coordinates where the points' second moment is I."""
    size = points.shape[1]
    root = moment_root(points)
    change = rng.standard_normal((size, size)) * rng.uniform(0.05, 0.5)
    A = np.eye(size) + root @ change @ np.linalg.inv(root)
    return Estimate(A, float(points.var(axis=0).mean() * 10 ** rng.uniform(-2.5, -0.5)))


def matrix_power(A: Floats, exponent: float | Floats) -> Floats:
    """The real part of the principal power, of one matrix or of each in a stack."""
    values, vectors = np.linalg.eig(A)
    values = np.where(np.abs(values) > 1e-12, values, 1e-12)  # So that any power is finite.
    scaled = vectors * (values.astype(complex) ** np.asarray(exponent)[..., None])[..., None, :]
    return (scaled @ np.linalg.pinv(vectors)).real


def nearest_predecessors(points: Floats, A: Floats) -> Ints:
    """For each point i, the other point j with the least ‖x_i − A x_j‖."""
    first, second = KDTree(points @ A.T).query(points, k=2)[1].T
    return np.where(first == np.arange(len(points)), second, first)


def younger_predecessors(points: Floats, A: Floats, ages: Floats) -> Ints:
    """The same among younger points, which makes a tree. Failing one nearby, the next youngest."""
    order = np.argsort(ages, kind="stable")
    ranks = np.argsort(order)
    near = KDTree(points @ A.T).query(points, k=min(12, len(points)))[1]
    younger = ranks[near] < ranks[:, None]
    nearest = near[np.arange(len(points)), younger.argmax(axis=1)]
    return np.where(younger.any(axis=1), nearest, np.r_[-1, order][ranks])
