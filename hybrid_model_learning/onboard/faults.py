"""From modes to faults to act on: debounced, and held until the wheel rolls well again."""

import math
from typing import NamedTuple

import numpy as np

from hybrid_model_learning.arrays import Floats, Ints
from hybrid_model_learning.compiled import lean_kernel, step
from hybrid_model_learning.model.automaton import UNKNOWN
from hybrid_model_learning.onboard.clarity import clarity, scales_of
from hybrid_model_learning.onboard.ground import HeavyGround
from hybrid_model_learning.onboard.kinds import KIND_NAMES
from hybrid_model_learning.pipeline.live import Estimates, LiveModel
from hybrid_model_learning.settings.nodes import EstimatorSettings
from hybrid_model_learning.telemetry.grid import FIRST, TIME
from hybrid_model_learning.wheels.balance import DRIVEN, MOVING, STILL, TURNING, WAITING

NEW_MODES, NEW_FAULTS = 1, 2  # what a push has changed

_NOMINAL, _IDLE, _STALLED, _UNKNOWN = map(KIND_NAMES.index, ("nominal", "idle", "stalled", UNKNOWN))
_JUDGED, _ROW, _MODE, _DWELL, _DOUBT, _WELL, _ONSET, _FAULT, _SINCE, _AGE, _LOAD, _SLOTS = range(12)
_FASTEST, _HELD_UP = 1.5, 0.6  # paces: at most, and of a wheel that stands while others roll
_HARD_TURN = 0.6  # × the rolling current
_GROUND_TIME = 1.0  # s over which the shared load is averaged
_HEAVY, _LIGHT = (1.7, 1.4), (0.3, 0.6)  # shared loads at which a ground is suspected, and no more


class Fault(NamedTuple):
    subsystem: str
    kind: str
    mode: str
    since: float
    load_ratio: float
    held: bool


class FaultMonitor:
    """Times are counted in samples, so a jump of the clock neither raises nor clears a fault."""

    def __init__(
        self, live: LiveModel, period: float, settings: EstimatorSettings, provisional: bool
    ) -> None:
        self._subsystems, self._names = list(live.model.subsystems), live.names
        each = live.model.subsystems.values()
        self.kinds = np.array([[KIND_NAMES.index(s.kind(m)) for m in live.names] for s in each])
        self._state = np.zeros((len(each), _SLOTS))
        self._state[:, [_MODE, _FAULT]] = -1
        self._state[:, _JUDGED] = [subsystem.signals.is_wheel for subsystem in each]
        self._times = np.array([period, settings.fault_time, settings.clear_time])
        self._live = live
        self._scales: Floats = np.ones(4)
        if drivetrain := live.model.drivetrain:
            self._scales = scales_of(drivetrain, provisional=provisional)
        for row, name in enumerate(live.model.wheels):
            self._state[self._subsystems.index(name), _ROW] = row
        self._ground = np.array([0.0, 1.0])  # its suspected index, and the shared load
        self._heavy = HeavyGround()

    def take_over(self, older: "FaultMonitor") -> None:
        """A new model clears no fault."""
        self._ground, self._heavy = older._ground, older._heavy
        for s, name in enumerate(self._subsystems):
            if name in older._subsystems:
                row = self._state[s]
                row[_MODE:] = older._state[older._subsystems.index(name), _MODE:]
                for slot in (_MODE, _FAULT):
                    if row[slot] >= 0:
                        was = older._subsystems.index(name), int(row[slot])
                        row[slot] = self._heir(s, older._names[was[1]], older.kinds[was])

    def _heir(self, s: int, mode: str, kind: int) -> int:
        """The wheel's mode of that name or, since it may have been renamed, of that kind."""
        alike = np.flatnonzero(self.kinds[s] == kind).tolist()
        return next((m for m in alike if self._names[m] == mode), alike[0] if alike else 0)

    def push(self, estimates: Estimates, dwells: Floats) -> int:
        """Fills `dwells` with the seconds in each mode, and returns the NEW_* flags."""
        features, before, ground = self._live.features, self._state.copy(), self.ground
        changes = _monitor(
            estimates.rows.table, estimates.modes, estimates.loads, features.tables,
            features.motions, self.kinds, self._scales, self._times, self._state, self._ground,
            dwells,
        )  # fmt: skip
        self._heavy.follow(self._ground.item(1), len(dwells) * self._times.item(0))
        if changes & NEW_FAULTS:
            self._keep_kinds(before)
            if _listed(before) == _listed(self._state):
                changes &= ~NEW_FAULTS
        return changes | NEW_FAULTS * (ground != self.ground)

    def _keep_kinds(self, before: Floats) -> None:
        """A fault of a known kind keeps it until another known mode has lasted."""
        for kinds, old, new in zip(self.kinds, before, self._state, strict=True):
            had, has = int(old[_FAULT]), int(new[_FAULT])
            if min(had, has) >= 0 and old[_SINCE] == new[_SINCE] and kinds[had] != _UNKNOWN:
                lasted = new[_MODE] == has and new[_DWELL] >= self._times[1]
                new[_FAULT] = has if lasted and kinds[has] != _UNKNOWN else had

    def judge(self, subsystem: str, usable: bool, dead_for: float = 0.0) -> None:
        """A fault that began while a channel was already dead is withdrawn."""
        row = self._state[self._subsystems.index(subsystem)]
        row[_JUDGED] = usable
        if not usable:
            row[_DOUBT] = 0.0
            row[_FAULT] = -1 if row[_AGE] <= dead_for else row[_FAULT]

    def acknowledge(self, subsystem: str = "") -> list[str]:
        cleared = [f.subsystem for f in self.faults if subsystem in ("", f.subsystem)]
        for name in cleared:
            self._state[self._subsystems.index(name), [_FAULT, _DOUBT]] = -1, 0
        return cleared

    @property
    def faults(self) -> list[Fault]:
        found = []
        for s, row in enumerate(self._state.tolist()):
            if (mode := int(row[_FAULT])) >= 0:
                names = self._subsystems[s], KIND_NAMES[self.kinds[s, mode]], self._names[mode]
                found.append(Fault(*names, row[_SINCE], row[_LOAD], row[_DOUBT] == 0))
        return found

    @property
    def ground(self) -> int:
        """As the GROUND_* constants of WheelFaults: normal, high load or low load."""
        suspected = int(self._ground.item(0))
        return int(self._heavy.found) if suspected == 1 else suspected


def _listed(state: Floats) -> list[tuple[float, float, bool] | None]:
    rows = state.tolist()
    return [(r[_FAULT], r[_SINCE], r[_DOUBT] == 0) if r[_FAULT] >= 0 else None for r in rows]


@step
def _debounce(
    wheel: Floats, kind: int, pace: float, time: float, load: float, times: Floats
) -> None:
    period, fault_time, clear_time = times[0], times[1], times[2]
    wheel[_AGE] += period
    if kind in (_NOMINAL, _IDLE):
        wheel[_DOUBT] = max(wheel[_DOUBT] - period, 0.0)
        wheel[_WELL] += period * (kind == _NOMINAL)
        if wheel[_WELL] >= clear_time:
            wheel[_FAULT] = -1
        return
    if wheel[_DOUBT] == 0:
        wheel[_ONSET] = time
    wheel[_DOUBT] = min(max(wheel[_DOUBT] + pace * period, 0.0), fault_time)
    if wheel[_DOUBT] >= fault_time:
        if wheel[_FAULT] < 0:
            wheel[_SINCE], wheel[_AGE], wheel[_LOAD] = wheel[_ONSET], 0.0, math.nan
        wheel[_FAULT], wheel[_WELL] = wheel[_MODE], 0.0
        if math.isfinite(load) or kind == _STALLED:
            wheel[_LOAD] = load


@step
def _pace(kind: int, row: Floats, motion: int, load: float, suspects: int, scales: Floats) -> float:
    """How fast the time to a fault passes."""
    if math.isfinite(load):
        # A neighbour's fault may go unseen in a turn, and leave this wheel with an unknown load.
        clear = clarity(row, load, suspects > 1 or kind == _UNKNOWN, scales)
        if suspects > 1:  # In a hard turn, a side's wheels take up each other's load.
            return min(clear, 1.0 if abs(row[TURNING]) < _HARD_TURN * scales[0] else 0.0)
        return min(clear, _FASTEST)
    if motion == DRIVEN or (kind == _STALLED and motion != WAITING):
        return _FASTEST
    return 0.0 if motion in (MOVING, STILL, WAITING) else _HELD_UP


@step
def _follow_ground(ground: Floats, shared: float, period: float) -> None:
    ground[1] += (min(max(shared, -1.0), 4.0) - ground[1]) * min(period / _GROUND_TIME, 1.0)
    heavy = _HEAVY[1] if ground[0] == 1 else _HEAVY[0]
    light = _LIGHT[1] if ground[0] == 2 else _LIGHT[0]
    ground[0] = 1 if ground[1] > heavy else 2 if ground[1] < light else 0


@lean_kernel
def _monitor(
    rows: Floats,
    modes: Ints,
    loads: Floats,
    tables: Floats,
    motions: Ints,
    kinds: Ints,
    scales: Floats,
    times: Floats,
    state: Floats,
    ground: Floats,
    dwells: Floats,
) -> int:
    changes, period = 0, times[0]
    for k in range(len(rows)):
        shared, rolling, hauling, suspects = 0.0, 0, False, 0
        for s in range(len(state)):
            suspects += state[s, _JUDGED] > 0 and kinds[s, modes[k, s]] > _IDLE
        for s in range(len(state)):
            wheel, mode = state[s], modes[k, s]
            if mode != wheel[_MODE] or rows[k, -1] >= FIRST:
                wheel[_MODE], wheel[_DWELL] = mode, -period
                changes |= NEW_MODES
            wheel[_DWELL] += period
            dwells[k, s] = wheel[_DWELL]
            if wheel[_JUDGED]:
                before = wheel[_FAULT], wheel[_FAULT] >= 0 and wheel[_DOUBT] == 0
                w, load = int(wheel[_ROW]), loads[k, s, 0]
                pace = _pace(kinds[s, mode], tables[w, k], motions[w, k], load, suspects, scales)
                _debounce(wheel, kinds[s, mode], pace, rows[k, TIME], load, times)
                if before != (wheel[_FAULT], wheel[_FAULT] >= 0 and wheel[_DOUBT] == 0):
                    changes |= NEW_FAULTS
                hauling |= kinds[s, mode] == _STALLED or kinds[s, mode] == _UNKNOWN
                if math.isfinite(loads[k, s, 1]):
                    shared, rolling = shared + loads[k, s, 1], rolling + 1
        if rolling and not hauling:  # Hauling a locked wheel loads all the others.
            was = ground[0]
            _follow_ground(ground, shared / rolling, period)
            changes |= NEW_FAULTS * (was != ground[0])
    return changes
