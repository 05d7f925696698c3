"""How EM's answer would move if a stretch of the log were left out.

The expected moments add over stretches, so leaving one out takes an M-step and no refit.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hybrid_model_learning.arrays import Floats, Ints
from hybrid_model_learning.inference.layout import moments_of, pack, parameters_of
from hybrid_model_learning.inference.passes import (
    Labels,
    expected_moments,
    labels_for,
    smooth_modes,
)
from hybrid_model_learning.learning.constrained_step import MStep
from hybrid_model_learning.learning.em import noise_floors
from hybrid_model_learning.model.series import Series

FEWEST_BLOCKS, _MOST_BLOCKS = 4, 32
_RUN_UP = 150  # samples, for the filter to forget that it started in mid log


class Deletions(NamedTuple):
    """The log cut into blocks that hold equal shares of one regime's samples."""

    kept: Floats  # (blocks, moments): the moments without each block
    whole: Floats  # (blocks, parameters): the M-step's change without each block,
    halves: Floats  # (2 blocks, parameters) and without each half of one


class Jackknife:
    def __init__(self, m_step: MStep, data: Series) -> None:
        self._m_step, self._data, self._floors = m_step, data, noise_floors(data)
        self._labels, self.flat = labels_for(m_step.start, data), pack(m_step.start)
        self.log_likelihood, self.sums = expected_moments(self.flat, data, self._labels)
        self.target = self._maximised(self.flat, self.sums)

    def em_change(self, nudge: Floats) -> Floats:
        """How much further an EM iteration goes, from a nudged model."""
        flat = self.flat + nudge
        sums = expected_moments(flat, self._data, self._labels)[1]
        return self._maximised(flat, sums) - self.target

    def deletions(self, occupancy: Floats) -> list[Deletions]:
        """One set for each column of `occupancy`, which gives each sample's share."""
        cuts = [_equal_shares(shares) for shares in occupancy.T]
        edges = np.unique(np.concatenate(cuts))
        before = self._moments_before(edges)
        sets = []
        for own in cuts:
            marks = before[edges.searchsorted(own)]
            kept = [self.sums - np.diff(marks[::stride], axis=0) for stride in (2, 1)]
            whole, halves = (
                np.array([self._maximised(self.flat, sums) for sums in each]) - self.target
                for each in kept
            )
            sets.append(Deletions(kept[0], whole, halves))
        return sets

    def occupancy(self) -> Floats:
        """(samples, regimes): each regime's share of each measured sample."""
        shares = smooth_modes(self._m_step.start, self._data).regime_probabilities
        return shares * self._data.measured[:, None]

    def _maximised(self, flat: Floats, sums: Floats) -> Floats:
        target = flat.copy()
        self._m_step(target, sums, self._floors)
        return target

    def _moments_before(self, edges: Ints) -> Floats:
        """A stretch's moments are those that it adds to its run-up's."""
        flat = self.flat.copy()
        parameters_of(flat).initial_probability[:] = 1 / flat[0]
        sums = np.zeros((len(edges), len(self.sums)))
        for index, (start, stop) in enumerate(pairwise(edges), 1):
            first = max(start - _RUN_UP, 0)
            sums[index] = self._moments_within(flat, first, stop)
            if first < start:
                sums[index] -= self._moments_within(flat, first, start)
            moments_of(sums[index], flat).initial[:] = 0
        return sums.cumsum(axis=0)

    def _moments_within(self, flat: Floats, start: int, stop: int) -> Floats:
        data, fresh = self._data, self._data.fresh[start:stop].copy()
        fresh[0] = True
        labels = Labels(self._labels.rows[start:stop], self._labels.log_likelihood)
        window = Series(data.table[start:stop], data.input_count, fresh)
        return expected_moments(flat, window, labels)[1]


def _equal_shares(shares: Floats) -> Ints:
    """The edges of the half blocks. Blocks are few and long, to outlast correlated noise."""
    total = shares.cumsum()
    blocks = int(np.clip(0.7 * total[-1] ** (1 / 3), FEWEST_BLOCKS, _MOST_BLOCKS))
    inner = total.searchsorted(np.linspace(0, total[-1], 2 * blocks + 1)[1:-1])
    return np.concatenate([[0], inner, [len(shares)]])
