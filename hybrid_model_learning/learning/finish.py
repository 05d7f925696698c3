"""EM on all cores, with heavy tails where the data have them."""

import math
from dataclasses import replace

import numpy as np

from hybrid_model_learning.arrays import Floats
from hybrid_model_learning.inference.layout import pack
from hybrid_model_learning.inference.passes import NO_LABELS, expected_moments, filter_modes
from hybrid_model_learning.learning.constraints import Frozen
from hybrid_model_learning.learning.effort import Effort
from hybrid_model_learning.learning.em import Fit, climb
from hybrid_model_learning.learning.problem import shards
from hybrid_model_learning.model.automaton import Automaton
from hybrid_model_learning.model.series import Series

# Learned from a few sequences' first samples, these would mislead on any other log.
_START: Frozen = dict.fromkeys(["initial_probability", "initial_mean", "initial_covariance"], True)
_STRETCHES = 10
_TRIAL_TAIL, _TAIL_COST = 30.0, 3.0


class Climber:
    """Cuts the data into shards of a fixed size, so that the sums are the same on any cores."""

    def __init__(self, data: Series, floors: Floats, shard: int, effort: Effort) -> None:
        self.data, self._floors, self.effort = data, floors, effort
        self._shards = shards(data, shard)

    def on_part(self, samples: int) -> "Climber":
        """The same on a few long stretches: each one's start misleads a model with states."""
        count = len(self.data)
        if count <= 1.5 * samples:
            return self
        starts = np.linspace(0, count - samples // _STRETCHES, _STRETCHES).astype(int)
        kept = (starts[:, None] + np.arange(samples // _STRETCHES)).ravel()
        return Climber(self.data.take(kept), self._floors, samples // 2, self.effort)

    def fit(
        self, model: Automaton, iterations: int, tolerance: float, frozen: Frozen | None = None
    ) -> Fit:
        return climb(
            model, self.e_step, len(self.data), self._floors, frozen={**_START, **(frozen or {})},
            iterations=iterations, tolerance=tolerance, progress=self.effort.spent,
        )  # fmt: skip

    def moments(self, model: Automaton) -> Floats:
        return self.e_step(pack(model))[1]

    def with_tails_if_needed(self, model: Automaton) -> Automaton:
        """EM learns the weight of tails that start heavy, but leaves Gaussian ones as they are."""
        if model.tail_dof < _TRIAL_TAIL:
            return model
        light, heavy = (replace(model, tail_dof=dof) for dof in (math.inf, _TRIAL_TAIL))
        return (
            heavy
            if self._log_likelihood(heavy) > self._log_likelihood(light) + _TAIL_COST
            else light
        )

    def _log_likelihood(self, model: Automaton) -> float:
        posteriors = self.effort.map(lambda shard: filter_modes(model, shard), self._shards)
        return sum(posterior.log_likelihood for posterior in posteriors)

    def e_step(self, flat: Floats) -> tuple[float, Floats]:
        parts = self.effort.map(lambda data: expected_moments(flat, data, NO_LABELS), self._shards)
        likelihoods, sums = zip(*parts, strict=True)
        return sum(likelihoods), sum(sums[1:], sums[0])
