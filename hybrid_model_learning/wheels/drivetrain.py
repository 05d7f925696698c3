"""What a rover's wheels have in common, and each wheel's features under it."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from hybrid_model_learning.arrays import Floats, Ints
from hybrid_model_learning.errors import InputError
from hybrid_model_learning.threads import in_parallel
from hybrid_model_learning.wheels.balance import COLUMNS, DIRECTION, TERMS, VELOCITY, fill_tables

MOST_WINDOW = 200
_TASK_ROWS = 16_384


class WheelSignals(NamedTuple):
    """Where each wheel's signals lie among a log's. A NaN scale stands for a dead channel."""

    values: Floats  # (samples, signals)
    columns: Ints  # (wheels, 3): current, velocity, and command or -1
    scales: Floats  # (wheels, 3)
    bounds: Ints  # sequence s is rows bounds[s] to bounds[s + 1]

    def signal(self, wheel: int, role: int, rows: Ints) -> Floats:
        return self.values[rows, self.columns[wheel, role]] * self.scales[wheel, role]


class WheelRows(NamedTuple):
    tables: Floats  # (wheels, rows, columns): each as a `Series` holds it
    motions: Ints  # (wheels, rows)
    loads: Floats  # (wheels, rows, 2): own and shared load over nominal; NaN unless it rolls
    terms: Floats  # (wheels, rows, terms) of the nominal balance, if asked for


@dataclass(frozen=True)
class Mounting:
    side: Literal[-1, 0, 1] = 0  # 1 and -1 are opposite sides; 0 is unknown
    forward: Literal[-1, 1] = 1  # the sign of its velocity as the rover goes forward
    current_sign: Literal[-1, 0, 1] = 1  # 0 where only the current's magnitude is used
    command_gain: float = 1.0  # velocity per unit of command
    grip: float = 0.0  # the current that its own added friction can hold, beyond `hard_current`


@dataclass(frozen=True)
class Drivetrain:
    """In the user's units of current and velocity, and in seconds."""

    wheels: dict[str, Mounting]
    period: float
    window: int  # samples to either side that a row is smoothed over
    still_speed: float = 0.0
    top_speed: float = 1.0
    rolling_current: float = 1.0  # what a nominal wheel typically draws
    hard_current: float = 1e300  # more than holding on a slope can explain
    coupled: bool = False  # whether the wheels of a side turn together
    friction: float = 0.0
    viscous: float = 0.0
    inertia: float = 0.0
    turning: tuple[float, ...] = (0.0,) * (TERMS - 3)
    turn_doubt: float = 0.0  # the usual error in the load of a turn, as a share of it
    roughness: float = 0.0  # how far a healthy wheel's load ratio wanders over half a second

    def __post_init__(self) -> None:
        for name in ("period", "top_speed", "rolling_current", "hard_current"):
            if not getattr(self, name) > 0:
                raise InputError(f"{name} must be above zero")
        if not 1 <= self.window <= MOST_WINDOW:
            raise InputError(f"window must be 1 to {MOST_WINDOW}")
        if len(self.turning) != TERMS - 3:
            raise InputError(f"turning must hold {TERMS - 3} numbers")

    @property
    def reach(self) -> int:
        """How many samples a row reads on either side. A live result is this late."""
        return self.window + 1

    @cached_property
    def _packed(self) -> tuple[Floats, Floats]:
        speeds = (self.period, self.window, self.still_speed, self.top_speed)
        currents = (self.rolling_current, self.hard_current, self.coupled, self.turn_doubt)
        nominal = (self.friction, self.viscous, self.inertia, *self.turning)
        mounts = np.array([astuple(mounting) for mounting in self.wheels.values()], float)
        return mounts, np.array([*speeds, *currents, *nominal], float)

    def excess(self, D: Floats, speed: float | None = None) -> Floats:
        """Each regime's current above nominal, straight and level; by default at half speed."""
        viscous = (D[:, 0, VELOCITY] - self.viscous) * (
            self.top_speed / 2 if speed is None else speed
        )
        return D[:, 0, DIRECTION] - self.friction + viscous

    def empty_rows(self, wheels: int, rows: int, *, terms: bool = False) -> WheelRows:
        return WheelRows(
            np.empty((wheels, rows, COLUMNS)),
            np.empty((wheels, rows), np.int32),
            np.empty((wheels, rows, 2), np.float32),
            np.empty((wheels, rows, TERMS * terms)),
        )

    def fill(self, signals: WheelSignals, rows: Ints, wheels: Ints, out: WheelRows) -> WheelRows:
        mounts, constants = self._packed

        def fill_from(begin: int) -> None:
            end = min(begin + _TASK_ROWS, len(rows))
            fill_tables(*signals, mounts, constants, rows, wheels, begin, end, *out)

        if len(rows) <= _TASK_ROWS:  # A live row cannot afford even to count the cores.
            fill_from(0)
        else:
            in_parallel(fill_from, range(0, len(rows), _TASK_ROWS))
        return out

    def rows(
        self,
        signals: WheelSignals,
        rows: Ints,
        wheels: Sequence[int] | None = None,
        *,
        terms: bool = False,
    ) -> WheelRows:
        """The features of these rising rows, for the given wheels or for all."""
        chosen = np.arange(len(self.wheels)) if wheels is None else np.array(wheels, np.int64)
        out = self.empty_rows(len(chosen), len(rows), terms=terms)
        return self.fill(signals, rows, chosen, out)
