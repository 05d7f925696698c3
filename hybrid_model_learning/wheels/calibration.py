"""Finds the drivetrain: its speeds, signs and sides, then its nominal balance and its levels."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hybrid_model_learning.arrays import Bools, Floats, Ints
from hybrid_model_learning.wheels.balance import (
    COMMAND,
    CURRENT,
    SHARED,
    VELOCITY,
)
from hybrid_model_learning.wheels.drivetrain import (
    MOST_WINDOW,
    Drivetrain,
    Mounting,
    WheelSignals,
)
from hybrid_model_learning.wheels.nominal import LEAST_ROLLING_ROWS, MAD, with_balance

STEP = 0.1  # seconds over which a wheel's noise is taken to be one draw
_HALF_WINDOW = 0.04  # seconds
_MOST_ROWS, _STRETCH = 6000, 50  # The balance is fitted to evenly spread stretches of rows.
_STICTION = 1.5  # breakaway over sliding friction, at most


class LearningRows(NamedTuple):
    rows: Ints
    stride: int
    weight: float  # of one row's current: below 1 where neighbours share their noise
    fresh: Bools


def learning_rows(signals: WheelSignals, period: float) -> LearningRows:
    """Rows about a `STEP` apart. A slow current has no sample to spare."""
    spacing = _spacing(signals, 0)
    stride = max(round(STEP / period), 1) if spacing < 1.5 else 1
    rows, fresh = sliced_rows(signals.bounds, slice(None, None, stride))
    return LearningRows(rows, stride, min(stride * spacing * period / STEP, 1.0), fresh)


def sliced_rows(bounds: Ints, part: slice) -> tuple[Ints, Bools]:
    """The rows of `part`, and which of those are its first of a sequence."""
    rows = np.arange(*part.indices(bounds[-1]))
    fresh = np.zeros(len(rows) + 1, bool)
    fresh[rows.searchsorted(bounds)] = True
    return rows, fresh[:-1]


def calibrate(signals: WheelSignals, sides: Mapping[str, str | None], period: float) -> Drivetrain:
    """`sides` has each wheel's name, in the order of `signals`, and its side where known."""
    window = max(round(_HALF_WINDOW / period), math.ceil(_spacing(signals, 1) - 0.5), 1)
    plain = Drivetrain(dict.fromkeys(sides, Mounting()), period, min(window, MOST_WINDOW))
    rows = learning_rows(signals, period).rows
    drivetrain = _with_speeds(plain, signals, rows)
    speeds = np.abs(drivetrain.rows(signals, rows).tables[..., VELOCITY])
    measured = np.isfinite(signals.values[rows[:, None], signals.columns[:, 0]]).any(axis=1)
    rows = rows[(speeds > drivetrain.still_speed).any(axis=0) & measured]
    rows = rows[np.arange(len(rows)) // _STRETCH % (1 + len(rows) // _MOST_ROWS) == 0]
    drivetrain = _with_mountings(drivetrain, signals, rows, list(sides.values()))
    # An unsigned current takes the sign that the balance expects, so the two are found in turn.
    for _ in range(1 if all(m.current_sign for m in drivetrain.wheels.values()) else 4):
        found = replace(drivetrain, turn_doubt=0.0).rows(signals, rows, terms=True)
        drivetrain = with_balance(drivetrain, found)
    return _with_levels(drivetrain, signals, rows)


def _spacing(signals: WheelSignals, role: int) -> float:
    """Rows from one measurement of the current (0) or the velocity (1) to the next."""
    some = signals.values[: 20 * _MOST_ROWS, signals.columns[:, role]]
    gaps = [np.diff(np.flatnonzero(np.isfinite(column))) for column in some.T]
    return max((float(np.median(each)) for each in gaps if len(each)), default=1.0)


def _with_speeds(drivetrain: Drivetrain, signals: WheelSignals, rows: Ints) -> Drivetrain:
    speeds = np.abs(drivetrain.rows(signals, rows).tables[..., VELOCITY])
    highest = np.partition(speeds, max(speeds.size - 20, 0), axis=None)[-20:].min()
    if not highest > 0:
        return replace(drivetrain, still_speed=float(speeds.max()) or 1e-9)
    top = float(np.quantile(speeds[speeds > 0.1 * highest], 0.98))
    later = np.minimum(rows + round(_spacing(signals, 1)), len(signals.values) - 1)
    wheels = range(len(speeds))
    steps = np.abs([signals.signal(w, 1, later) - signals.signal(w, 1, rows) for w in wheels])
    # Slow rows show the noise at rest, unless they are only the starts and stops.
    known = np.isfinite(steps)
    jitter = [
        np.median(steps[some]) for some in (known, known & (speeds < 0.1 * top)) if some.any()
    ]
    averaged = max(1.5 * drivetrain.window / _spacing(signals, 1), 1.0)
    noise = MAD * min(jitter, default=0.0) / math.sqrt(2 * averaged)
    return replace(drivetrain, top_speed=top, still_speed=float(max(0.01 * top, 4 * noise)))


def _with_mountings(
    drivetrain: Drivetrain, signals: WheelSignals, rows: Ints, named_sides: list[str | None]
) -> Drivetrain:
    if len(rows) < LEAST_ROLLING_ROWS:
        return replace(
            drivetrain, wheels=dict.fromkeys(drivetrain.wheels, Mounting(current_sign=0))
        )
    tables = drivetrain.rows(signals, rows).tables
    velocity, current, command = (tables[..., c] for c in (VELOCITY, CURRENT, COMMAND))
    direction = np.sign(velocity) * (np.abs(velocity) > 2 * drivetrain.still_speed)
    forward = _signs(np.linalg.eigh(direction @ direction.T)[1][:, -1])
    forward *= forward[0]
    sides, coupled = _sides(forward[:, None] * velocity, named_sides, drivetrain.still_speed)
    known = np.isfinite(current) & (direction != 0)
    signed = any(_changes_sign(each[rolls]) for each, rolls in zip(current, known, strict=True))
    # Driving draws power on the whole, which tells the current's sign.
    power = np.where(known, np.sign(current) * direction, 0.0).sum(axis=1)
    mountings = {}
    for w, name in enumerate(drivetrain.wheels):
        asked = known[w] & (command[w] != 0)
        gain = np.median(velocity[w, asked] / command[w, asked]) if asked.any() else 1.0
        signs: Any = (int(sides[w]), int(forward[w]), int(signed * _signs(power)[w]))
        mountings[name] = Mounting(*signs, command_gain=float(gain))  # type: ignore[misc]
    return replace(drivetrain, wheels=mountings, coupled=coupled)


def _signs(values: Floats) -> Floats:
    return np.where(values < 0, -1.0, 1.0)


def _sides(velocity: Floats, named: list[str | None], still: float) -> tuple[Floats, bool]:
    """Each wheel's side, and whether the wheels of a side turn together."""
    if len(velocity) < 2:
        return np.zeros(len(velocity)), False
    if None not in named:
        sides = np.array([1.0 if side == "left" else -1.0 for side in named])
    else:
        # In a turn the sides part ways. The median keeps one wheel's fault out of it.
        apart = np.sign(velocity - np.median(velocity, axis=0))
        apart *= np.abs(velocity - np.median(velocity, axis=0)) > 3 * still
        sides = _signs(np.linalg.eigh(apart @ apart.T)[1][:, -1])
        sides *= sides[0]
    agreement = []
    for a, b in zip(*np.nonzero(np.triu(sides[:, None] == sides, 1)), strict=True):
        faster = np.maximum(np.abs(velocity[a]), np.abs(velocity[b]))
        close = np.abs(velocity[a] - velocity[b]) < 0.3 * faster + still
        agreement.append(close[faster > 5 * still].mean() if (faster > 5 * still).any() else 0.0)
    return sides, bool(agreement and np.quantile(agreement, 0.75, method="higher") > 0.8)


def _changes_sign(current: Floats) -> bool:
    """If it is never seen to, only its magnitude is used, which suits either kind of sensor."""
    low, high = np.quantile(current, [0.02, 0.98]) if len(current) else (0.0, 0.0)
    return min(-low, high) > 0 and min(-low, high) > 0.2 * np.median(np.abs(current))


def _with_levels(drivetrain: Drivetrain, signals: WheelSignals, rows: Ints) -> Drivetrain:
    """How hard a still wheel must push to count as driven, and how rough healthy driving is."""
    found = drivetrain.rows(signals, rows)
    rolling = np.isfinite(found.loads[..., 0])
    if rolling.sum() < LEAST_ROLLING_ROWS:
        everything = drivetrain.rows(signals, learning_rows(signals, drivetrain.period).rows)
        current = np.abs(everything.tables[..., CURRENT])
        most = float(np.nanmax(current, initial=0.0)) or 1.0
        return replace(drivetrain, rolling_current=most, hard_current=2 * most)
    ground = np.abs(found.tables[..., SHARED][rolling])
    usual = drivetrain.rolling_current
    stride = np.median(np.diff(rows)) * drivetrain.period
    wander = [
        _wander(load[known], max(round(0.5 / stride), 1))
        for load, known in zip(found.loads[..., 0], rolling, strict=True)
        if known.any()
    ]
    # Of two wheels, one is always the reference and looks calm, so their extremes count too.
    extremes = min(extreme for _, extreme in wander) if len(wander) == 2 else 0.0
    roughness = float(max(np.median([spread for spread, _ in wander]), extremes))
    slope = np.quantile(ground, 0.98) + 2 * roughness * usual
    added = [
        np.quantile(load[k], 0.98) - 1.5 if k.any() else 0
        for load, k in zip(found.loads[..., 0], rolling, strict=True)
    ]
    wheels = {
        name: replace(mounting, grip=float(_STICTION * usual * max(excess, 0.0)))
        for (name, mounting), excess in zip(drivetrain.wheels.items(), added, strict=True)
    }
    hard = float(
        max(2.5 * usual + slope, np.quantile(np.abs(found.tables[..., CURRENT][rolling]), 0.9))
    )
    return replace(drivetrain, wheels=wheels, hard_current=hard, roughness=roughness)


def _wander(values: Floats, width: int) -> tuple[float, float]:
    """The deviation of short means, judged by their median and by their extremes."""
    width = min(width, len(values))
    means = values[: len(values) // width * width].reshape(-1, width).mean(axis=1)
    median, extreme = np.quantile(np.abs(means - np.median(means)), [0.5, 0.98])
    return MAD * median, extreme / 2.33
