"""A wheel's friction and inertia as physical figures, which the drive's slopes blur.

The model leaves to the shared load whatever all wheels feel alike, errors of the nominal balance
included. Slopes average out over a drive and those errors do not, so they can be put back.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from hybrid_model_learning.arrays import Floats
from hybrid_model_learning.inference.passes import smooth_modes
from hybrid_model_learning.model.automaton import Automaton
from hybrid_model_learning.model.series import Series
from hybrid_model_learning.wheels.balance import ACCELERATION, CURRENT, DIRECTION, SHARED
from hybrid_model_learning.wheels.kinds import ROLLING_KINDS

_POOLED_ROWS = 10  # A speed's noise, which would shrink the inertia, cancels in their sum.
_BLOCKS, _STUDENT_90 = 10, 1.833
_LEAST_SUMS = 3 * _BLOCKS


class Correction(NamedTuple):
    """For the coefficients of direction, velocity and acceleration, in every rolling mode."""

    shift: Floats
    reach: Floats  # half of a jackknife's 90% interval


def level_correction(model: Automaton, kinds: Mapping[str, str], data: Series) -> Correction | None:
    """None if the wheel has hardly rolled."""
    regimes, table = smooth_modes(model, data).regime_probabilities.argmax(axis=1), data.table
    rolls = np.array([kinds[mode] in ROLLING_KINDS for mode in model.regime_modes])
    rows = np.flatnonzero(rolls[regimes] & (table[:, DIRECTION] != 0) & data.measured)
    starts = np.arange(0, len(rows), _POOLED_ROWS)
    if len(starts) < _LEAST_SUMS:
        return None
    own = (table[rows, :SHARED] * model.D[regimes[rows], 0, :SHARED]).sum(axis=1)
    left = np.column_stack([table[rows, : ACCELERATION + 1], table[rows, CURRENT] - own])
    blocks = np.array_split(np.add.reduceat(left, starts), _BLOCKS)
    grams = np.array([block.T @ block for block in blocks])
    whole, *without = (
        np.linalg.lstsq(gram[:-1, :-1], gram[:-1, -1], rcond=None)[0]
        for gram in (grams.sum(axis=0), *(grams.sum(axis=0) - grams))
    )
    return Correction(whole, _STUDENT_90 * np.std(without, axis=0) * np.sqrt(_BLOCKS - 1))
