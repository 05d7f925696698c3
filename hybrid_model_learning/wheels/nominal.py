"""The nominal torque balance: the one that most of a rover's wheels obey."""

from dataclasses import replace
from typing import Any

import numpy as np

from hybrid_model_learning.arrays import Bools, Floats
from hybrid_model_learning.wheels.balance import ACCELERATION, CURRENT, DIRECTION, VELOCITY
from hybrid_model_learning.wheels.drivetrain import Drivetrain, WheelRows

LEAST_ROLLING_ROWS = 10
MAD = 1.4826  # a Gaussian's deviation over its median absolute one
_ALIKE = 0.25  # wheels whose load is this near the median wheel's define nominal
_SHARED_VARIANCE = 2.0  # of the load that all wheels feel, over that of a wheel's own
_SLOW_ROWS, _SLOW_SHARE = 15, 0.8
_COMMON = 0.3  # of the rolling time


def with_balance(drivetrain: Drivetrain, rows: WheelRows) -> Drivetrain:
    rolling = np.isfinite(rows.loads[..., 0])
    if rolling.sum() < LEAST_ROLLING_ROWS:
        return drivetrain
    current, direction = rows.tables[..., CURRENT], rows.tables[..., DIRECTION]
    few = len(current) < 3
    used = rolling if few else rolling & _alike(current * direction, rolling)[:, None]
    both = _apart(np.dstack([rows.terms, current]), used, 0.0 if few else _SLOW_SHARE)
    terms, target = both[:, :-1], both[:, -1]
    coefficients = _robust_fit(terms, target, drivetrain.top_speed)
    if coefficients[[DIRECTION, VELOCITY]].min() < 0:  # Then the ground differed between speeds.
        terms[:, VELOCITY] = 0.0
        coefficients = _robust_fit(terms, target, drivetrain.top_speed)
    errors = current - rows.terms @ coefficients
    friction, viscous, inertia, *turning = coefficients.tolist()
    friction += _lowest_level((errors * direction)[rolling]) if few else 0.0

    # Where the balance explains little, the current's size or its scatter must give the scale.
    speed = np.median(np.abs(rows.tables[..., VELOCITY][used]))
    scatter = np.ma.median(np.ma.masked_array(errors, ~rolling).std(axis=1))
    usual = max(friction + viscous * speed, 0.3 * np.median(np.abs(current[used])), 0.6 * scatter)
    turn = np.abs(rows.terms[..., ACCELERATION + 1 :] @ turning)
    turns = used & (turn > usual)
    doubt = MAD * np.median(np.abs(errors[turns]) / turn[turns]) if turns.any() else 0.0
    return replace(
        drivetrain,
        friction=friction,
        viscous=viscous,
        inertia=inertia,
        turning=tuple(turning),
        turn_doubt=float(doubt),
        rolling_current=float(usual or 1.0),
    )


def _alike(load: Floats, rolling: Bools) -> Bools:
    """The wheels near the median one. They are compared at the same moments, so slopes cancel."""
    level = np.ma.masked_array(load, ~rolling)
    excess = np.ma.median(level - level.mean(axis=0), axis=1)
    middle = np.sort(excess.compressed())[(excess.count() - 1) // 2]
    return np.ma.filled(abs(excess - middle) <= _ALIKE * abs(np.ma.median(level)), False)


def _lowest_level(excess: Floats) -> float:
    """With no wheels to outvote a fault, nominal is the lowest load that is common."""
    level = np.quantile(excess, _COMMON)
    for _ in range(10):
        distance = np.abs(excess - level)
        level = np.median(excess[distance <= 3 * np.quantile(distance, _COMMON)])
    return float(level)


def _apart(values: Floats, used: Bools, slow_share: float) -> Floats:
    """Takes off most of what slopes blur: the wheels' mean, and above all its slow part."""
    kept = np.where(used[..., None], values, 0.0)
    count = used.sum(axis=0)[:, None]
    totals = kept.sum(axis=0)
    mean = totals / np.maximum(count, 1)
    slow = running_sum(totals, _SLOW_ROWS) / np.maximum(running_sum(count, _SLOW_ROWS), 1)
    shared = (mean - slow_share * slow) / np.sqrt(1 + _SHARED_VARIANCE * count)
    return (kept - mean + shared)[used]


def running_sum(values: Any, reach: int) -> Floats:
    """Of each row and the `reach` rows to either side."""
    sums = np.cumsum(np.pad(values, ((reach + 1, reach), (0, 0))), axis=0)
    return sums[2 * reach + 1 :] - sums[: len(values)]


def _robust_fit(terms: Floats, current: Floats, top_speed: float) -> Floats:
    """Cauchy regression. A ridge keeps terms that the drive hardly showed near zero."""
    scale = np.ones(terms.shape[1])
    scale[[VELOCITY, ACCELERATION]] = top_speed
    scaled, weights = terms / scale, np.ones(len(terms))
    ridge = np.diag(np.where(np.arange(len(scale)) == DIRECTION, 1e-9, 3e-4))
    ridge *= np.square(scaled[:, DIRECTION]).sum()
    for _ in range(8):
        weighted = scaled.T * weights
        coefficients = np.linalg.solve(weighted @ scaled + ridge, weighted @ current)
        errors = np.abs(current - scaled @ coefficients)
        width = 2 * MAD * np.median(errors[:: 1 + len(errors) // 2000])
        weights = 1 / (1 + (errors / width) ** 2) if width else weights
    return coefficients / scale
