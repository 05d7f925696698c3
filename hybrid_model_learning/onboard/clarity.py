"""How clearly a rolling wheel's own load shows a fault, whatever mode the filter prefers."""

import math

import numpy as np

from hybrid_model_learning.arrays import Floats
from hybrid_model_learning.compiled import lean_kernel, step
from hybrid_model_learning.wheels.balance import ACCELERATION, SHARED, TURNING, VELOCITY
from hybrid_model_learning.wheels.drivetrain import Drivetrain

_ABOVE, _BELOW = 0.45, 0.33  # departures from a load ratio of 1 that count, in easy driving
_STRAIN = 0.5  # by which they grow for each rolling load of slope, turn or acceleration
_SPAN = 0.3  # of that departure, from no sign of a fault to a clear one
_CREEP = 0.07  # × the top speed
_UNSETTLED = 1.15


def scales_of(drivetrain: Drivetrain, *, provisional: bool = False) -> Floats:
    sizes = drivetrain.rolling_current, drivetrain.inertia, _CREEP * drivetrain.top_speed
    return np.array([*sizes, _UNSETTLED if provisional else 1.0])


@step
def clarity(row: Floats, load: float, crowded: bool, scales: Floats) -> float:
    """1 or more for a clear fault, 0 at the edge of what healthy wheels show, and -1 well within.

    `crowded` says that another wheel is suspect too. In a turn, its side then shares its load.
    """
    turn = abs(row[TURNING]) / scales[0]
    others = turn + (abs(row[SHARED]) + abs(scales[1] * row[ACCELERATION])) / scales[0]
    strain = 1 + _STRAIN * others + 2 * turn * crowded + (abs(row[VELOCITY]) < scales[2])
    # A wheel can lose no more than its whole load. Beyond that, the balance is at fault.
    departure = (load - 1) / _ABOVE if load > 1 else min(1 - load, 1.0) / _BELOW
    return max((departure / (strain * scales[3]) - 1) / _SPAN, -1.0)


@lean_kernel
def clear_rows(table: Floats, loads: Floats, scales: Floats) -> int:
    count = 0
    for k in range(len(table)):
        count += math.isfinite(loads[k]) and clarity(table[k], loads[k], True, scales) > 0
    return count
