"""From a table of snapshots to A, σ², and each point's age and predecessor."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from hybrid_model_learning.arrays import Bools, Floats, Ints
from hybrid_model_learning.errors import InputError
from hybrid_model_learning.settings.base import checked
from hybrid_model_learning.settings.unordered import Init, Method, UnorderedOptions
from hybrid_model_learning.unordered.auto import find_peak, read_peak
from hybrid_model_learning.unordered.checks import (
    checked_ages,
    checked_start,
    complete_rows,
    numbers,
    ordinary_rows,
)
from hybrid_model_learning.unordered.clock import Clock, Direction, Rate, set_clock
from hybrid_model_learning.unordered.evidence import Evidence, weigh_evidence
from hybrid_model_learning.unordered.linear import matrix_power, younger_predecessors
from hybrid_model_learning.unordered.slides import read_by_slides

_ROUND_NOISE = "the columns' noise differs in size, which only the method auto allows for"
_UNEVEN_NOISE = (
    "the columns' noise differs in size: it is taken to be in proportion to their spreads, "
    "and noise_variance is the mean over columns"
)


@dataclass(frozen=True)
class SnapshotDynamics:
    """x[t] = A x[t−1] + ε, in the points' raw coordinates. Each array has a row per point given."""

    A: Floats
    noise_variance: float
    method: Method
    generator: Floats  # log A: the flow's velocity at x is `generator @ x`.
    start: Floats
    ages: Floats  # NaN for a row that was left out.
    age_deviations: Floats
    predecessors: Ints  # Row numbers from 0; −1 for none.
    path: Floats  # [place, column]: the noise-free path from the start to the oldest age.
    rate: Rate  # What fixed the rate of time.
    direction: Direction  # What fixed its direction.
    dynamics_found: bool
    evidence: float  # Nats a point by which a flow beats every density that needs none.
    incomplete_rows: int
    warnings: tuple[str, ...]


def learn_unordered(
    points: ArrayLike,
    *,
    method: Method = "auto",
    start: ArrayLike | None = None,
    ages: ArrayLike | None = None,
    max_age: float | None = None,
    init: Init = "random",
    restarts: int = 20,
    seed: int = 0,
    names: Sequence[str] | None = None,
) -> SnapshotDynamics:
    """Learns from `points` [row, column], each from its own trajectory at an unknown time.

    A known `start` fixes the direction of time, and `max_age` its rate. A few known `ages`, with
    NaN for the rest, fix both. `names` are the columns', for messages.
    """
    given = {"method": method, "init": init, "restarts": restarts, "max_age": max_age, "seed": seed}
    options = checked(UnorderedOptions, given)
    table = numbers(points, "the points")
    if table.ndim != 2 or (names is not None and len(names) != table.shape[1]):
        raise InputError(f"the points need a row each and a column per name, not {table.shape}")
    if ages is not None and max_age is not None:
        raise InputError("known ages and the oldest age both set the rate; give one of them")
    names = [f"x{i}" for i in range(table.shape[1])] if names is None else names
    usable, left_out = _usable_rows(table, names)
    origin = None if start is None else checked_start(start, names)
    known = None if ages is None else checked_ages(ages, usable)
    x, rng = table[usable], np.random.default_rng(options.seed)

    with threadpool_limits(1):  # The matrices are tiny, and threads would only wait for each other.
        peak = find_peak(x, origin, rng)
        evidence = weigh_evidence(peak)
        warnings = [*left_out, *filter(None, [evidence.doubt])]
        if method == "auto":
            readings = read_peak(x, peak, trusted=not evidence.doubt)
        else:
            readings, limits = read_by_slides(x, origin, options, rng)
            warnings += limits
    if evidence.doubt and origin is not None:
        warnings.append("only flows from the given start were tried: check it, or leave it out")
    if np.ptp(peak.cloud.frame.units) > 0:
        warnings.append(_UNEVEN_NOISE if method == "auto" else _ROUND_NOISE)
    clock = set_clock(readings, known, options.max_age)
    if known is not None and clock.misfit > 9 * np.isfinite(known).sum():
        warnings.append("the known ages disagree with the order of the points along the flow")
    return _on_clock(clock, table, usable, method, evidence, warnings)


def _usable_rows(table: Floats, names: Sequence[str]) -> tuple[Bools, list[str]]:
    complete = complete_rows(table, names)
    usable, warnings = complete.copy(), []
    usable[complete] = ordinary_rows(table[complete])
    for rows, reason in (~complete, "for missing values"), (complete & ~usable, "as far outliers"):
        if rows.any():
            warnings.append(f"left out {rows.sum()} of {len(table)} rows {reason}")
    return usable, warnings


def _on_clock(
    clock: Clock,
    table: Floats,
    usable: Bools,
    method: Method,
    evidence: Evidence,
    warnings: list[str],
) -> SnapshotDynamics:
    """The answer in the user's units of age, and by the user's rows."""
    reading, pace, rows = clock.reading, clock.pace, np.flatnonzero(usable)
    with np.errstate(all="ignore"):
        A = reading.A if pace == 1 else matrix_power(reading.A, pace)
        path = matrix_power(reading.A, np.linspace(0, reading.life, 400)) @ reading.start
    if not np.all(np.abs(A) < 1e100):
        raise InputError("one unit of age is so long that A overflows; give ages in smaller units")
    ages, deviations = np.full((2, len(table)), np.nan)
    ages[rows], deviations[rows] = (
        (reading.ages - clock.offset) / pace,
        reading.age_deviations / pace,
    )
    before, predecessors = reading.predecessors, np.full(len(table), -1)
    before = younger_predecessors(table[rows], A, ages[rows]) if before is None else before
    predecessors[rows] = np.where(before < 0, -1, rows[before])
    return SnapshotDynamics(
        A=A,
        noise_variance=float(reading.noise_variance * pace),
        method=method,
        generator=(matrix_power(reading.A, 1e-4) - matrix_power(reading.A, -1e-4)) * pace / 2e-4,
        start=reading.start,
        ages=ages,
        age_deviations=deviations,
        predecessors=predecessors,
        path=path,
        rate=clock.rate,
        direction=clock.direction,
        dynamics_found=evidence.over_stillness > 0,
        evidence=evidence.over_stillness,
        incomplete_rows=int(np.sum(~np.isfinite(table).all(axis=1))),
        warnings=tuple(warnings),
    )
