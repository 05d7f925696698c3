"""Every method on one sample, with its scores."""

from typing import NamedTuple

import numpy as np

from hybrid_model_learning.arrays import Floats
from hybrid_model_learning.settings.unordered import UnorderedOptions
from hybrid_model_learning.unordered import cosine_score, learn_unordered, matrix_error
from hybrid_model_learning.unordered.linear import random_estimate
from hybrid_model_learning.unordered.partial_order import fit_pm
from hybrid_model_learning.unordered.slides import best_fit, random_starts, unfolding_starts
from hybrid_model_learning.unordered.unfolding import unfold
from hybrid_model_learning.unordered.unordered_model import fit_um

METHODS = "MVU", "UM", "PM", "UM+MVU", "PM+MVU", "Rand", "auto"
_RESTARTS = UnorderedOptions.model_fields["restarts"].default


class Scores(NamedTuple):
    ME: float
    CS: float


def score_methods(
    A: Floats, points: Floats, rng: np.random.Generator, unfolding: bool = True
) -> dict[str, Scores]:
    """No method is told the start, the ages or the oldest age."""
    starts = random_starts(points, _RESTARTS, rng)
    found = {
        "UM": best_fit(fit_um, points, starts, rng).A,
        "PM": best_fit(fit_pm, points, starts, rng).A,
        "Rand": random_estimate(points, rng).A,
        "auto": learn_unordered(points).A,
    }
    if unfolding:
        starts = unfolding_starts(points, unfold(points))
        found["MVU"] = starts[0].A
        found["UM+MVU"] = best_fit(fit_um, points, starts, rng).A
        found["PM+MVU"] = best_fit(fit_pm, points, starts, rng).A
    return {
        name: Scores(matrix_error(A, found[name]), cosine_score(A, found[name], points))
        for name in METHODS
        if name in found
    }


def by_method(samples: list[dict[str, Scores]]) -> dict[str, Floats]:
    """Each method's [sample, ME or CS]."""
    return {name: np.array([sample[name] for sample in samples]) for name in samples[0]}
