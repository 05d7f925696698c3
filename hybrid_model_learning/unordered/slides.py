"""The slides' methods, each from its starts."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.spatial import KDTree

from hybrid_model_learning.arrays import Floats, Ints
from hybrid_model_learning.settings.unordered import UnorderedOptions
from hybrid_model_learning.unordered.clock import Reading
from hybrid_model_learning.unordered.linear import (
    Estimate,
    nearest_predecessors,
    random_estimate,
    subsample,
)
from hybrid_model_learning.unordered.partial_order import best_tree, depths, fit_pm
from hybrid_model_learning.unordered.unfolding import fit_mvu, unfold
from hybrid_model_learning.unordered.unordered_model import fit_um

Fit = Callable[[Floats, Sequence[Estimate], int], list[Estimate]]

_ITERATIONS = 300
_MOST_COMPARED = 400  # Points on which starts are compared.
_MOST_REFINED = 4000  # Points on which the best start runs to the end.
_MOST_FOR_UM = 100_000  # Points: its time grows with their square.
_MOST_PAIRS = 1e11  # Pairs of points in the last run, on all of them.


def random_starts(points: Floats, count: int, rng: np.random.Generator) -> list[Estimate]:
    return [random_estimate(points, rng) for _ in range(count)]


def unfolding_starts(points: Floats, positions: Floats) -> list[Estimate]:
    """The unfolding's order, read in each direction."""
    return [fit_mvu(points, positions), fit_mvu(points, -positions)]


def best_fit(
    fit: Fit, points: Floats, starts: Sequence[Estimate], rng: np.random.Generator
) -> Estimate:
    """Runs `fit` from each start, and takes the largest likelihood on to larger samples."""
    smaller = [count for count in (_MOST_COMPARED, _MOST_REFINED) if count < len(points)]
    for count in [*smaller, len(points)]:
        iterations = int(np.clip(_MOST_PAIRS / count**2, 2, _ITERATIONS))
        fits = fit(subsample(points, count, rng), starts, iterations)
        starts = [max(fits, key=lambda estimate: estimate.log_likelihood)]
    return starts[0]


def read_by_slides(
    points: Floats, start: Floats | None, options: UnorderedOptions, rng: np.random.Generator
) -> tuple[list[Reading], list[str]]:
    """UM, PM or MVU: its answer in each direction of time that is possible, and any warnings."""
    method, some = options.method, subsample(points, _MOST_REFINED, rng)
    if method == "mvu":
        positions = unfold(some)
        estimate = fit_mvu(some, positions)
        ages = np.argsort(np.argsort(positions)) + 1.0
        parents = np.r_[-1, np.argsort(positions)][ages.astype(int) - 1]
    else:
        unfolded = options.init == "mvu"
        starts = (
            unfolding_starts(some, unfold(some))
            if unfolded
            else random_starts(some, options.restarts, rng)
        )
        fitted = subsample(points, _MOST_FOR_UM, rng) if method == "um" else some
        estimate = best_fit(fit_um if method == "um" else fit_pm, fitted, starts, rng)
        parents = best_tree(some, estimate.A)
        ages = depths(parents) + 1.0

    warnings = [] if estimate.converged else [f"{method} stopped before it had converged"]
    predecessors: Ints | None = parents
    if some is not points:
        ages, predecessors = ages[KDTree(some).query(points)[1]], None
        what = "the ages come" if method == "um" else f"{method}'s answer comes"
        warnings.append(f"{what} from a random {len(some)} of the {len(points)} points")
    if method == "um" and len(points) > _MOST_FOR_UM:
        warnings.append(f"um's A comes from a random {_MOST_FOR_UM} of the {len(points)} points")
    if method == "um":
        predecessors = nearest_predecessors(points, estimate.A)
    return _both_ways(points, estimate, ages, predecessors, start), warnings


def _both_ways(
    points: Floats, estimate: Estimate, ages: Floats, parents: Ints | None, start: Floats | None
) -> list[Reading]:
    life = ages.max()

    def reading(A: Floats, ages: Floats, predecessors: Ints | None) -> Reading:
        origin = points[ages.argmin()] if start is None else start
        deviations = np.full(len(ages), np.nan)
        variance = estimate.noise_variance
        return Reading(A, variance, origin, ages, deviations, life, predecessors=predecessors)

    forward = reading(estimate.A, ages, parents)
    backward = reading(np.linalg.pinv(estimate.A), life + 1 - ages, None)
    if start is None:
        return [forward, backward]
    nearest = np.argsort(np.sum((points - start) ** 2, axis=1))[:5]
    return [forward if ages[nearest].mean() <= np.median(ages) else backward]
