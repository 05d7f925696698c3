"""A table as a log."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np

from hybrid_model_learning.arrays import Floats
from hybrid_model_learning.errors import InputError
from hybrid_model_learning.names import words
from hybrid_model_learning.telemetry.base_log import Log, Samples
from hybrid_model_learning.telemetry.pace import typical_interval
from hybrid_model_learning.telemetry.storage import Topic
from hybrid_model_learning.telemetry.tables import read_table

_MOST_DESCRIBED = 500  # columns; each takes a pass over the table
_SLOWEST = 1.9  # seconds between rows, from which times may well be in another unit
_TIME_WORDS = ("time", "timestamp", "stamp", "t", "datetime", "elapsed", "seconds", "secs", "date")
_UNIT_WORDS = ("s", "sec", "ms", "millis", "us", "micros", "ns", "nanos")


class TableLog(Log):
    is_bag = False

    def __init__(self, path: Path) -> None:
        self.path = path
        self.table = read_table(path)
        self.topics = [Topic(name, "column", len(self.table)) for name in self.table.columns]
        self.time_column = _time_column(self.table.columns)
        self._warnings: list[str] = []

    @property
    def warnings(self) -> list[str]:
        return list(dict.fromkeys(self._warnings))

    def _use_period(self, period: float) -> None:
        if self.time_column is None:
            self.time = period * np.arange(len(self.table))

    def close(self) -> None:
        """The file was read whole."""

    def received(self) -> dict[str, Floats]:
        times = {}
        is_timed = np.isfinite(self.time)
        for column in self.table.columns[:_MOST_DESCRIBED]:
            with suppress(InputError):  # Texts have no rate.
                times[column] = self.time[is_timed & np.isfinite(self.table.numbers(column))]
        return times | ({self.time_column: self.time[is_timed]} if self.time_column else {})

    def samples(self, signals: Sequence[str]) -> list[Samples]:
        values = np.column_stack([self.table.numbers(signal) for signal in signals])
        is_filled = np.isfinite(values).any(axis=1)
        rows = np.flatnonzero(is_filled & np.isfinite(self.time))
        if timeless := is_filled.sum() - len(rows):
            self._warnings.append(f"rows left out for having no time: {timeless}")
        if _is_shuffled(self.time[rows]):
            rows = rows[np.argsort(self.time[rows], kind="stable")]
        values, time = values[rows], self.time[rows]
        clashes = (np.diff(time) == 0) & (np.abs(np.diff(values, axis=0)) > 0).any(axis=1)
        if clashes.sum() > max(0.3 * len(rows), 2):
            raise InputError(
                f"{self.table.place(rows[np.argmax(clashes) + 1])}: {self.time_column} repeats with"
                " other values, as in most rows; save finer times, and one row for each time"
            )
        return [Samples(tuple(signals), values, time, time, np.arange(len(rows)))]

    @cached_property
    def time(self) -> Floats:
        """Each row's seconds."""
        if self.time_column is None:
            self._warnings.append("no column is named time, so rows count as one second apart")
            return np.arange(len(self.table), dtype=float)
        time = self.table.seconds(self.time_column)
        interval = typical_interval(time)
        if interval >= _SLOWEST and np.nanmax(time) < 1e9 and len(words(self.time_column)) == 1:
            self._warnings.append(
                f"{self.time_column} is read as seconds, so rows are {interval:.3g} s apart;"
                " if it is not, name it time_ms, time_us or time_ns"
            )
        # `ros2 topic echo` and its kin split a stamp in two.
        for whole, part in (("secs", "nsecs"), ("sec", "nanosec"), ("sec", "nsec")):
            fraction = self.time_column.removesuffix(whole) + part
            if self.time_column.endswith(whole) and fraction in self.table:
                return time + self.table.numbers(fraction) * 1e-9
        return time


def _is_shuffled(time: Floats) -> bool:
    """Newest first, or sorted by something else. Sorting a clock that was reset would crowd it."""
    steps = np.diff(time)
    if not (steps < 0).any():
        return False
    short = 0.6 * np.median(np.abs(steps))
    crowded = np.sum(np.diff(np.sort(time)) < short) - np.sum(np.abs(steps) < short)
    return bool(np.mean(steps < 0) > 0.2 or crowded <= np.sum(steps < 0))


def _time_column(columns: Sequence[str]) -> str | None:
    """The column whose name says most plainly that it is the time."""
    ranked = []
    for place, column in enumerate(columns):
        parts = words(column)
        rest = [part for part in parts if part not in (*_TIME_WORDS, *_UNIT_WORDS)]
        ranks = [_TIME_WORDS.index(part) for part in parts if part in _TIME_WORDS]
        if (ranks and (not rest or min(ranks) < 3)) or (parts and not rest and not place):
            ranked.append((bool(rest), min(ranks, default=len(_TIME_WORDS)), place, column))
    return min(ranked)[-1] if ranked else None
