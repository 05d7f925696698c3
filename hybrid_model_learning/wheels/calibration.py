"""Finds the drivetrain: signs, sides, speeds, and the torque balance that most wheels obey."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hybrid_model_learning.arrays import Bools, Floats, Ints
from hybrid_model_learning.wheels.balance import (
    ACCELERATION,
    COMMAND,
    CURRENT,
    DIRECTION,
    SHARED,
    VELOCITY,
)
from hybrid_model_learning.wheels.drivetrain import (
    MOST_WINDOW,
    Drivetrain,
    Mounting,
    WheelRows,
    WheelSignals,
)

STEP = 0.1  # seconds over which a wheel's noise is taken to be one draw
_HALF_WINDOW = 0.04  # seconds
_MOST_ROWS, _STRETCH = 6000, 50  # The balance is fitted to evenly spread stretches of rows.
_LEAST_ROLLING_ROWS = 10
_ALIKE = 0.25  # wheels whose load is this near the median wheel's define nominal
_SLOW_ROWS, _SLOW_SHARE = 15, 0.8
_SHARED_VARIANCE = 2.0  # of the load that all wheels feel, over that of a wheel's own
_STICTION = 1.5  # breakaway over sliding friction, at most
_COMMON = 0.3  # of the rolling time
_MAD = 1.4826


class LearningRows(NamedTuple):
    rows: Ints
    stride: int
    weight: float  # of one row's current: below 1 where neighbours share their noise
    fresh: Bools


def learning_rows(signals: WheelSignals, period: float) -> LearningRows:
    """Rows about a `STEP` apart. A slow current has no sample to spare."""
    spacing = _spacing(signals, 0)
    stride = max(round(STEP / period), 1) if spacing < 1.5 else 1
    rows = np.arange(0, len(signals.values), stride)
    fresh = np.diff(signals.bounds.searchsorted(rows, side="right"), prepend=0) != 0
    return LearningRows(rows, stride, min(stride * spacing * period / STEP, 1.0), fresh)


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
        drivetrain = _with_balance(drivetrain, drivetrain.rows(signals, rows, terms=True))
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
    jitter = []
    for wheel, speed in enumerate(speeds):
        slow = speed < 0.1 * top
        jitter.append(signals.signal(wheel, 1, later[slow]) - signals.signal(wheel, 1, rows[slow]))
    steps = np.abs(np.concatenate(jitter))
    steps = steps[np.isfinite(steps)]
    noise = _MAD * np.median(steps) / math.sqrt(2) if len(steps) else 0.0
    averaged = max(1.5 * drivetrain.window / _spacing(signals, 1), 1.0)
    still = max(0.01 * top, 4 * noise / math.sqrt(averaged))
    # With parking to show the noise, the limit is real. Without, it is only how speeds change.
    parked = np.mean(speeds < still) > 0.25
    return replace(
        drivetrain, top_speed=top, still_speed=float(still if parked else min(still, 0.04 * top))
    )


def _with_mountings(
    drivetrain: Drivetrain, signals: WheelSignals, rows: Ints, named_sides: list[str | None]
) -> Drivetrain:
    if len(rows) < _LEAST_ROLLING_ROWS:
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


def _with_balance(drivetrain: Drivetrain, rows: WheelRows) -> Drivetrain:
    rolling = np.isfinite(rows.loads[..., 0])
    if rolling.sum() < _LEAST_ROLLING_ROWS:
        return drivetrain
    current = rows.tables[..., CURRENT]
    # Wheels are compared at the same moments, so that slopes and turns cancel.
    level = np.ma.masked_array(current * rows.tables[..., DIRECTION], ~rolling)
    typical = abs(np.ma.median(level))
    excess = np.ma.median(level - level.mean(axis=0), axis=1)
    middle = np.sort(excess.compressed())[(excess.count() - 1) // 2]
    used = rolling & np.ma.filled(abs(excess - middle) <= _ALIKE * typical, False)[:, None]
    friction, viscous, inertia, *turning = _robust_fit(
        _apart(rows.terms, used), _apart(current[..., None], used)[:, 0]
    ).tolist()
    speed = np.median(np.abs(rows.tables[..., VELOCITY][used]))
    # Where the balance explains little, the current's scatter is the only scale that it has.
    errors = current - rows.terms @ [friction, viscous, inertia, *turning]
    if len(current) < 3:
        friction += _lowest_level((errors * rows.tables[..., DIRECTION])[rolling])
    scatter = np.ma.median(np.ma.masked_array(errors, ~rolling).std(axis=1))
    usual = max(friction + viscous * speed, 0.3 * np.median(np.abs(current[used])), 0.6 * scatter)
    return replace(
        drivetrain,
        friction=friction,
        viscous=viscous,
        inertia=inertia,
        turning=tuple(turning),
        rolling_current=float(usual or np.abs(current[used]).mean() or 1.0),
    )


def _lowest_level(excess: Floats) -> float:
    """With no wheels to outvote a fault, nominal is the lowest load that is common."""
    level = np.quantile(excess, _COMMON)
    for _ in range(10):
        distance = np.abs(excess - level)
        level = np.median(excess[distance <= 3 * np.quantile(distance, _COMMON)])
    return float(level)


def _apart(values: Floats, used: Bools) -> Floats:
    """Takes off most of what slopes blur: the wheels' mean, and above all its slow part."""
    kept = np.where(used[..., None], values, 0.0)
    count = used.sum(axis=0)[:, None]
    totals = kept.sum(axis=0)
    mean = totals / np.maximum(count, 1)
    slow = _running_sum(totals) / np.maximum(_running_sum(count), 1)
    shared = (mean - _SLOW_SHARE * slow) / np.sqrt(1 + _SHARED_VARIANCE * count)
    return (kept - mean + shared)[used]


def _running_sum(values: Any) -> Floats:
    sums = np.cumsum(np.pad(values, ((_SLOW_ROWS + 1, _SLOW_ROWS), (0, 0))), axis=0)
    return sums[2 * _SLOW_ROWS + 1 :] - sums[: len(values)]


def _robust_fit(terms: Floats, current: Floats) -> Floats:
    """Cauchy regression. A ridge keeps terms that the drive hardly showed near zero."""
    scale = np.ones(terms.shape[1])
    scale[[VELOCITY, ACCELERATION]] = np.abs(terms[:, VELOCITY]).max() or 1.0
    scaled, weights = terms / scale, np.ones(len(terms))
    ridge = np.diag(np.where(np.arange(len(scale)) == DIRECTION, 1e-9, 3e-4))
    ridge *= np.square(scaled[:, DIRECTION]).sum()
    for _ in range(8):
        weighted = scaled.T * weights
        coefficients = np.linalg.solve(weighted @ scaled + ridge, weighted @ current)
        errors = np.abs(current - scaled @ coefficients)
        width = 2 * _MAD * np.median(errors[:: 1 + len(errors) // 2000])
        weights = 1 / (1 + (errors / width) ** 2) if width else weights
    return coefficients / scale


def _with_levels(drivetrain: Drivetrain, signals: WheelSignals, rows: Ints) -> Drivetrain:
    """How hard a still wheel must push to count as driven, and how rough healthy driving is."""
    found = drivetrain.rows(signals, rows)
    rolling = np.isfinite(found.loads[..., 0])
    if rolling.sum() < _LEAST_ROLLING_ROWS:
        everything = drivetrain.rows(signals, learning_rows(signals, drivetrain.period).rows)
        current = np.abs(everything.tables[..., CURRENT])
        most = float(np.nanmax(current, initial=0.0)) or 1.0
        return replace(drivetrain, rolling_current=most, hard_current=2 * most)
    ground = np.abs(found.tables[..., SHARED][rolling])
    usual = drivetrain.rolling_current
    stride = np.median(np.diff(rows)) * drivetrain.period
    wander = [
        _spread_of_means(load[known], max(round(0.5 / stride), 1))
        for load, known in zip(found.loads[..., 0], rolling, strict=True)
        if known.any()
    ]
    roughness = float(np.median(wander))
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


def _spread_of_means(values: Floats, width: int) -> float:
    width = min(width, len(values))
    means = values[: len(values) // width * width].reshape(-1, width).mean(axis=1)
    return float(_MAD * np.median(np.abs(means - np.median(means))))
