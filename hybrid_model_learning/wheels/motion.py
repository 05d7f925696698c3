"""What a wheel's motion says of its mode: a second, discrete output beside the current."""

from collections.abc import Mapping

import numpy as np

from hybrid_model_learning.arrays import Bools, Floats, Ints
from hybrid_model_learning.model.series import Evidence, Series
from hybrid_model_learning.wheels.balance import ONE
from hybrid_model_learning.wheels.calibration import STEP
from hybrid_model_learning.wheels.kinds import KINDS

_NEVER = -25.0  # finite, so that an operator's answer can overrule it
# Log-likelihoods per `STEP` of each motion in `balance`, for the modes of each kind.
_BY_KIND = np.array(
    [
        # nominal, idle, high_load, low_load, stalled
        [0.0, _NEVER, 0.0, -0.1, _NEVER],  # moving: where a slip would look nominal, nominal wins
        [_NEVER, 0.0, _NEVER, _NEVER, _NEVER],  # still
        [-5.0, 0.0, -0.5, -5.0, -0.3],  # waiting
        [-8.0, -1.5, -0.7, -8.0, 0.0],  # held
        [-8.0, -2.5, -6.0, -8.0, 0.0],  # unpowered
        [_NEVER, -10.0, -6.0, _NEVER, 0.0],  # driven
        [0.0, 0.0, 0.0, 0.0, 0.0],  # unmeasured
    ]
)


def motion_evidence(motions: Ints, kinds: Mapping[str, str], period: float) -> Evidence:
    """`kinds` gives each mode's kind, and `period` the seconds between the rows."""
    table = np.where(_BY_KIND == _NEVER, _NEVER, _BY_KIND * min(period / STEP, 2.0))
    by_mode = table[:, [KINDS.index(kind) for kind in kinds.values()]]
    return Evidence(motions, np.pad(by_mode, ((0, 0), (0, 1))), tuple(kinds))


def wheel_series(
    table: Floats, motions: Ints, fresh: Bools, kinds: Mapping[str, str], period: float
) -> Series:
    return Series(table, ONE, fresh, motion_evidence(motions, kinds, period))
