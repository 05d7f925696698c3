"""Recursive EM with forgetting (stepwise EM): one E-step on each new block, and no old data."""

import numpy as np

from hybrid_model_learning.arrays import Floats
from hybrid_model_learning.inference.layout import (
    moments_of,
    no_moments,
    pack,
    parameters_of,
    unpack,
)
from hybrid_model_learning.inference.passes import expected_moments, labels_for
from hybrid_model_learning.learning.constraints import Frozen, frozen_mask
from hybrid_model_learning.learning.maximise import maximise
from hybrid_model_learning.model.automaton import Automaton
from hybrid_model_learning.model.series import Series

_PRIOR_SAMPLES = 20.0
_PRIOR_SWITCHES = 5.0


class RecursiveEM:
    """Each regime forgets by its own use, over `memory` samples, so a rare one is never lost.

    In a switching regression, a few imagined samples obey the starting model for ever. They hold
    the coefficients that the recent data say nothing about.
    """

    def __init__(
        self, start: Automaton, floors: Floats, memory: float, frozen: Frozen | None = None
    ) -> None:
        self._start, self._floors, self._memory = start, floors, memory
        self._flat, self._frozen = pack(start), frozen_mask(start, frozen or {})
        self._sums, self._prior = no_moments(self._flat), no_moments(self._flat)
        self._moments = moments_of(self._sums, self._flat)
        self._imagined = moments_of(self._prior, self._flat)
        self._fresh = no_moments(self._flat)
        self._new = moments_of(self._fresh, self._flat)
        self._one = len(start.states) + len(start.inputs)  # the constant's place in the moments

        first = parameters_of(self._flat.copy())
        leaving = 1 - np.einsum("rmm->rm", first.transitions)[..., None]
        samples = np.minimum(_PRIOR_SWITCHES / np.maximum(leaving, 1e-12), memory)
        self._imagined.transitions[:] = samples * first.transitions
        eye = np.tile(np.eye(self._one + 1), (start.regimes, 1, 1))
        self._lift, self._noise = np.concatenate([eye, first.observation], axis=2), first.R

    def update(self, block: Series) -> None:
        """A block whose statistics are not finite changes nothing."""
        labels = labels_for(self._start, block)
        log_likelihood, self._fresh[:] = expected_moments(self._flat, block, labels)
        if not (np.isfinite(log_likelihood) and np.isfinite(self._fresh).all()):
            return
        old, z = self._moments, self._one + 1
        measured = self._new.observation[:, self._one, self._one]
        for sums in (old.dynamics, old.observation, old.initial):
            sums *= np.exp(-measured / self._memory)[:, None, None]
        old.transitions[:] *= np.exp(-self._new.transitions.sum(2, keepdims=True) / self._memory)
        old.tail[:] *= np.exp(-len(block) / self._memory)
        self._sums += self._fresh
        spread = old.observation[:, :z, :z].sum(axis=0)
        if not self._start.states and spread[-1, -1] > 0:
            imagined = self._lift.transpose(0, 2, 1) @ (spread / spread[-1, -1]) @ self._lift
            imagined[:, z:, z:] += self._noise
            self._imagined.observation[:] = _PRIOR_SAMPLES * imagined
        maximise(self._flat, self._sums + self._prior, self._frozen, self._floors)

    @property
    def model(self) -> Automaton:
        return unpack(self._flat, self._start)
