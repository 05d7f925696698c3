"""kMeans-EM (Gil, figure 3-6): restarts of EM, steered away from the hills already climbed."""

import math
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
from scipy.optimize import Bounds

from hybrid_model_learning.arrays import Floats, Ints
from hybrid_model_learning.errors import InputError, not_found
from hybrid_model_learning.inference.passes import expected_moments, labels_for
from hybrid_model_learning.learning.em import Fit, climb, noise_floors
from hybrid_model_learning.learning.kmeans_clusters import (
    Gaussians,
    best_separated,
    gaussians_of,
    k_means,
    silhouette,
)
from hybrid_model_learning.learning.kmeans_objectives import MAXIMISERS, Maximiser
from hybrid_model_learning.learning.kmeans_space import ModelSpace
from hybrid_model_learning.model.automaton import Automaton, automaton, check_sizes
from hybrid_model_learning.model.guards import Guard
from hybrid_model_learning.model.series import Series

MOST_PARAMETERS = 1000  # Each cluster has a dense covariance.
_PRIOR_WIDTH = 100.0  # × the converged models' covariance
_KNOWN = 0.05  # A start that belongs to a cluster with a greater chance is rejected.
_ATTEMPTS = 5


class Run(NamedTuple):
    """One run of EM. Its start and end are points of the `ModelSpace`."""

    fit: Fit
    start: Floats
    end: Floats
    seconds: float  # of CPU, with the choice of the start
    labels: Ints | None = None  # the earlier runs' clusters, from which the start was chosen
    silhouette: float = math.nan  # of those clusters
    rejected: int = 0  # starts that probably belonged to one of them


class Search(NamedTuple):
    runs: tuple[Run, ...]

    @property
    def best(self) -> Fit:
        return max((run.fit for run in self.runs), key=lambda fit: fit.log_likelihood)


def shape_for(
    data: Series, *, states: int, modes: int = 1, guards: Sequence[Guard | str] = ()
) -> Automaton:
    """A model that gives a search its sizes. The signals are y1, y2, … and u1, u2, …"""
    outputs, inputs = data.outputs.shape[1], data.input_count
    check_sizes(regimes=modes, states=states, outputs=outputs, inputs=inputs)
    return automaton(B=np.zeros((modes, states, inputs)), R=np.eye(outputs), guards=guards)


def kmeans_em(
    like: Automaton,
    data: Series,
    *,
    objective: str = "s",
    runs: int = 20,
    first: int | Sequence[Run] = 5,
    clusters: Literal["grow", "silhouette"] = "grow",
    iterations: int = 200,
    seed: int = 0,
    progress: Callable[[Run], bool | None] | None = None,
) -> Search:
    """Searches the models with the sizes, names and guards of `like`, in `runs` runs of EM.

    The `first` runs start at random, or are taken from an earlier search. `clusters` grow by one
    a run, or are as many as gives the best silhouette. `progress` stops the search with True.
    """
    if objective not in MAXIMISERS:
        raise not_found("objective named", objective, MAXIMISERS)
    if clusters not in ("grow", "silhouette"):
        raise not_found("rule for clusters named", clusters, ("grow", "silhouette"))
    done, at_random = ([], first) if isinstance(first, int) else (list(first), len(first))
    if min(runs, at_random) < 1:
        raise InputError("a search needs at least one run, and at least one first run")
    for guard in like.guards:
        if guard.signal in like.states:
            raise InputError(f"guard '{guard}' reads a state, whose meaning a restart changes")
    space, floors = ModelSpace(like, data), noise_floors(data)
    e_step = partial(expected_moments, data=data, labels=labels_for(like, data))
    if runs > at_random and len(space.low) > MOST_PARAMETERS:
        raise InputError(f"kMeans-EM takes {MOST_PARAMETERS} parameters, not {len(space.low)}")

    while len(done) < runs:
        began, random = time.thread_time(), np.random.default_rng([seed, len(done)])
        labels, separation, rejected = None, math.nan, 0
        if len(done) < at_random:
            start = space.random_point(random)
        else:
            # Map the known hills, then pick a likely model that is on none of them.
            ends, count = np.array([run.end for run in done]), len(done) - at_random + 1
            labels = k_means(ends, count) if clusters == "grow" else best_separated(ends)
            separation = silhouette(ends, labels)
            start, rejected = _next_start(MAXIMISERS[objective], ends, labels, space, random)
        fit = climb(space.start_at(start), e_step, len(data), floors, iterations=iterations)
        end = space.point_of(fit.model, fit.moments)
        done.append(Run(fit, start, end, time.thread_time() - began, labels, separation, rejected))
        if progress and progress(done[-1]):
            break
    return Search(tuple(done))


def random_restarts(
    like: Automaton,
    data: Series,
    *,
    runs: int = 20,
    iterations: int = 200,
    seed: int = 0,
    progress: Callable[[Run], bool | None] | None = None,
) -> Search:
    """The baseline: every start is uniform in the box."""
    return kmeans_em(
        like, data, runs=runs, first=runs, iterations=iterations, seed=seed, progress=progress
    )


def _next_start(
    maximiser: Maximiser, ends: Floats, labels: Ints, space: ModelSpace, random: np.random.Generator
) -> tuple[Floats, int]:
    """Each rejection widens the prior. If all are rejected, the least known start is taken."""
    hills, (centre, precision) = gaussians_of(ends, labels), gaussians_of(ends, 0 * labels)
    box, tried = Bounds(space.low, space.high), []
    for rejected in range(_ATTEMPTS):
        prior = Gaussians(centre, precision / (_PRIOR_WIDTH * 4**rejected))
        start = maximiser(hills, prior, space.random_point(random), box)
        tried.append((hills.membership(start).max(), start))
        if tried[-1][0] <= _KNOWN:
            return start, rejected
    return min(tried, key=lambda each: each[0])[1], _ATTEMPTS
