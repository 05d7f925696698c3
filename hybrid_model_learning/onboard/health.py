"""Channels that have died: silent, or frozen while their wheel rolls on."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from hybrid_model_learning.arrays import Bools, Floats, Ints
from hybrid_model_learning.compiled import lean_kernel, step
from hybrid_model_learning.pipeline.models import wheel_signals
from hybrid_model_learning.settings.logs import SubsystemSignals
from hybrid_model_learning.telemetry.alignment import Rows
from hybrid_model_learning.telemetry.grid import VALUES
from hybrid_model_learning.wheels.drivetrain import Drivetrain

HEALTHY, SILENT, FROZEN = range(3)
_VERDICT, _VALUE, _AGE, _SILENCE, _SPACING, _STEADY, _REPEATS, _MARK, _SLOTS = range(9)
_SILENT_TIME, _SILENT_SPACINGS, _LONGEST_SPACING = 2.0, 3.0, 5.0  # s, of the channel's own, s
_LEAST_REPEATS = 20  # A coarse, slow sensor repeats itself for a while.
_BRISK = 0.05  # × the top speed
_PARTED = 0.3  # × the top speed


class ChannelWatch:
    """Watches each wheel's current and velocity, with a drivetrain or before there is one."""

    def __init__(
        self,
        wheels: Mapping[str, SubsystemSignals],
        signals: Sequence[str],
        period: float,
        frozen_time: float,
    ) -> None:
        self._wheels = wheels
        columns = ("",) * VALUES + tuple(signals)
        layout = wheel_signals(wheels, columns, np.empty((0, 0)), np.zeros(0, int))
        self._columns = layout.columns.reshape(-1, 3).astype(np.int64)  # There may be no wheels.
        self._scales = layout.scales.reshape(-1, 3)
        self._state = np.zeros((len(wheels), 2, _SLOTS))
        self._state[..., _VERDICT] = SILENT  # until it has been heard
        self._peers = np.full(len(wheels), -1)
        self._limits = np.array([period, frozen_time or math.inf, 0.0, math.inf])

    def use(self, drivetrain: Drivetrain | None) -> None:
        if not drivetrain:
            return
        top = drivetrain.top_speed
        self._limits[2:] = max(drivetrain.still_speed, _BRISK * top), _PARTED * top
        sides = [drivetrain.wheels[name].side * drivetrain.coupled for name in self._wheels]
        for w, side in enumerate(sides):
            peers = (p for p, other in enumerate(sides) if side and other == side and p != w)
            self._peers[w] = next(peers, -1)

    def push(self, rows: Rows) -> bool:
        """Whether a verdict has changed."""
        return _watch(
            rows.table, self._columns, self._scales, self._peers, self._limits, self._state
        )

    @property
    def dead(self) -> Bools:
        """(wheels, 2): current and velocity."""
        return self._state[..., _VERDICT] != HEALTHY

    @property
    def frozen(self) -> Bools:
        return self._state[..., _VERDICT] == FROZEN

    @property
    def ages(self) -> Floats:
        """(wheels, 2): seconds since each channel last changed."""
        return self._state[..., _AGE]

    @property
    def in_doubt(self) -> bool:
        """Whether a channel may be about to prove frozen."""
        return bool((self._state[..., _REPEATS][~self.dead] > _LEAST_REPEATS / 4).any())

    def complaints(self) -> dict[str, str]:
        """What is wrong, for each wheel with a dead channel. A first value may take a while."""
        found: dict[str, list[str]] = {}
        names = list(self._wheels)
        overdue = self._state[..., _SILENCE] > _SILENT_TIME
        for w, role in zip(*np.nonzero(self.frozen | (self.dead & overdue)), strict=True):
            wheel, channel = self._wheels[names[w]], self._state[w, role]
            what = "is absent or NaN"
            if channel[_VERDICT] == FROZEN:
                level = f"frozen at {channel[_VALUE]:g}" if channel[_VALUE] else "zero"
                what = f"stays {level} while the wheel moves"
            signal = wheel.velocity if role else wheel.current
            found.setdefault(names[w], []).append(f"{signal} {what}")
        return {name: " and ".join(lines) for name, lines in found.items()}


@step
def _hear(channel: Floats, value: float, period: float) -> bool:
    """Whether the channel has just repeated its last value."""
    channel[_AGE] += period
    channel[_SILENCE] += period
    if not math.isfinite(value):
        if channel[_SILENCE] > max(_SILENT_TIME, _SILENT_SPACINGS * channel[_SPACING]):
            channel[_VERDICT] = SILENT
        return False
    channel[_SPACING], channel[_SILENCE] = min(channel[_SILENCE], _LONGEST_SPACING), 0.0
    if value == channel[_VALUE] and channel[_VERDICT] != SILENT:
        return True
    channel[_VALUE], channel[_VERDICT], channel[_MARK] = value, HEALTHY, math.nan
    channel[_AGE] = channel[_STEADY] = channel[_REPEATS] = 0.0
    return False


@step
def _suspect(channel: Floats, suspicious: bool, frozen_time: float) -> None:
    channel[_STEADY] = channel[_STEADY] + channel[_SPACING] if suspicious else 0.0
    channel[_REPEATS] = channel[_REPEATS] + 1 if suspicious else 0.0
    if channel[_STEADY] >= frozen_time and channel[_REPEATS] >= _LEAST_REPEATS:
        channel[_VERDICT] = FROZEN


@lean_kernel
def _watch(
    table: Floats, columns: Ints, scales: Floats, peers: Ints, limits: Floats, state: Floats
) -> bool:
    period, frozen_time, brisk, parted = limits[0], limits[1], limits[2], limits[3]
    changed = False
    for k in range(len(table)):
        for w in range(len(state)):
            current, velocity = state[w, 0], state[w, 1]
            before, last_velocity = (current[_VERDICT], velocity[_VERDICT]), velocity[_VALUE]
            same_velocity = _hear(velocity, table[k, columns[w, 1]], period)
            speed = abs(velocity[_VALUE] * scales[w, 1])
            # Noise on a parked wheel keeps changing its sign.
            rolls = speed > brisk and velocity[_VALUE] * last_velocity > 0
            if _hear(current, table[k, columns[w, 0]], period):
                _suspect(current, rolls, frozen_time)
            # Some drives report their set point, so a steady speed alone proves nothing.
            if same_velocity and rolls and (peers[w] >= 0 or columns[w, 2] >= 0):
                witness = abs(state[peers[w], 1, _VALUE] * scales[peers[w], 1])
                if columns[w, 2] >= 0:
                    witness = abs(table[k, columns[w, 2]])
                if math.isnan(velocity[_MARK]):
                    velocity[_MARK] = witness
                moved = abs(witness - velocity[_MARK])
                if columns[w, 2] >= 0:  # A command has units of its own.
                    _suspect(velocity, moved > 0.5 * max(witness, velocity[_MARK]), frozen_time)
                else:
                    _suspect(velocity, moved > parted, frozen_time)
            changed |= before != (current[_VERDICT], velocity[_VERDICT])
    return changed
