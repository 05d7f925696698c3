"""The rate and the direction of time, which snapshots leave open and the user may know."""

from typing import Literal, NamedTuple

import numpy as np

from hybrid_model_learning.arrays import Floats, Ints

LIFE = 100  # The oldest age, where nothing says otherwise.
_CONVINCING = 5.0  # Nats.

Rate = Literal["known ages", "oldest age", "whole steps", "unknown"]
Direction = Literal["known ages", "known start", "growing spread", "unknown"]


class Reading(NamedTuple):
    """A method's answer in one direction of time, counted in the method's own steps."""

    A: Floats
    noise_variance: float
    start: Floats
    ages: Floats
    age_deviations: Floats  # NaN where the method gives none.
    life: float
    whole_steps: bool = False
    handicap: float = 0.0  # Nats by which the points prefer the other direction.
    predecessors: Ints | None = None


class Clock(NamedTuple):
    """A reading's age is `offset + pace ×` the user's."""

    reading: Reading
    pace: float
    offset: float
    rate: Rate
    direction: Direction
    misfit: float = 0.0  # The known ages' χ².


def set_clock(readings: list[Reading], known: Floats | None, max_age: float | None) -> Clock:
    """`readings` has both directions, the likelier first, or the one from a known start."""
    first = readings[0]
    direction: Direction = "growing spread" if readings[-1].handicap > _CONVINCING else "unknown"
    direction = "known start" if len(readings) == 1 else direction
    if known is not None:
        clocks = [_fit_ages(reading, known, direction) for reading in readings]
        # The user's facts outweigh the model's leaning, however strong.
        costs = [c.misfit / 2 + min(c.reading.handicap, _CONVINCING) for c in clocks]
        best = clocks[int(np.argmin(costs))]
        told = abs(clocks[0].misfit - clocks[-1].misfit) / 2 > _CONVINCING
        if told or best.reading is not first:
            return best._replace(direction="known ages" if told else "unknown")
        return best
    if max_age is not None:
        return Clock(first, first.life / max_age, 0.0, "oldest age", direction)
    return Clock(first, 1.0, 0.0, "whole steps" if first.whole_steps else "unknown", direction)


def _fit_ages(reading: Reading, known: Floats, direction: Direction) -> Clock:
    """Weighted least squares. Age 0 is the start, unless the known ages clearly say otherwise."""
    rows = np.isfinite(known)
    deviations = np.nan_to_num(reading.age_deviations[rows], nan=0.1 * reading.life)
    deviations = np.hypot(deviations, 0.02 * reading.life)
    found, given = reading.ages[rows] / deviations, known[rows] / deviations
    pace = max(float(found @ given / (given @ given)), 1e-3 * reading.life / known[rows].max())
    misfit = float(np.sum((found - pace * given) ** 2))
    if np.ptp(known[rows]) > 0:
        design = np.column_stack([given, 1 / deviations])
        line = np.linalg.lstsq(design, found, rcond=None)[0]
        shifted = float(np.sum((found - design @ line) ** 2)) + _CONVINCING
        if line[0] > 0 and shifted < misfit:
            return Clock(reading, line[0], line[1], "known ages", direction, shifted)
    return Clock(reading, pace, 0.0, "known ages", direction, misfit)
