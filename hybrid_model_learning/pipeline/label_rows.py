"""Between labels, in a log's seconds, and answers, in rows of the logs end to end."""

import math
from collections.abc import Collection, Iterable, Sequence
from itertools import pairwise
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np

from hybrid_model_learning.arrays import Floats, Ints
from hybrid_model_learning.errors import InputError, not_found
from hybrid_model_learning.names import positions
from hybrid_model_learning.pipeline.sources import Source
from hybrid_model_learning.queries.answers import Answer
from hybrid_model_learning.results.labels import Label

_ROUNDING = 1e-5  # s
_OVERHANG = 1.0  # s past a log's end, as in "0 to 600" for a log that stops at 599.98


class Clock(NamedTuple):
    """A log's times: at all its rows, or at the few that decide where some labels fall."""

    name: str
    period: float
    rows: Ints  # rising, from its first to its last
    time: Floats

    @property
    def runs(self) -> list[tuple[int, int]]:
        """A clock that jumps back starts a new run of rising times."""
        jumps = 1 + np.flatnonzero(np.diff(self.time) < 0)
        return list(pairwise([0, *jumps.tolist(), len(self.time)]))

    def around(self, times: Floats) -> "Clock":
        """Enough for the labels that start and end at these times."""
        kept = np.zeros(len(self.time), bool)
        for start, stop in self.runs:
            run = self.time[start:stop]
            edges = [0, len(run)], *_edges(run, times, times)
            after = start + np.concatenate(edges)
            kept[after.clip(max=stop - 1)] = kept[(after - 1).clip(min=start)] = True
        return self._replace(rows=self.rows[kept], time=self.time[kept])


def clock_of(log: Source) -> Clock:
    time = log.recording.time
    return Clock(log.name, log.recording.period, np.arange(len(time)), time)


def _edges(time: Floats, start: Any, end: Any) -> tuple[Any, Any]:
    """The first row from `start` on, and the first after `end`."""
    return time.searchsorted(start - _ROUNDING), time.searchsorted(end + _ROUNDING, "right")


class LogClocks:
    """`unread` logs were given but left out, and `cut` says whether each end was trimmed."""

    def __init__(
        self,
        clocks: Iterable[Clock],
        subsystems: Iterable[str],
        unread: Collection[str] = (),
        cut: tuple[bool, bool] = (False, False),
    ) -> None:
        self._clocks, self._subsystems, self._cut = list(clocks), list(subsystems), cut
        self._names = [*(clock.name for clock in self._clocks), *unread]
        self._period, self._runs = self._clocks[0].period, [clock.runs for clock in self._clocks]
        self.counts = [int(clock.rows[-1]) + 1 for clock in self._clocks]
        self._offsets = np.cumsum([0, *self.counts])
        self._found: dict[str | None, list[int]] = {None: list(range(len(self._clocks)))}

    def label(self, answer: Answer) -> Label:
        log = int(self._offsets.searchsorted(answer.first_row, "right")) - 1
        _, _, rows, time = self._clocks[log]
        start, end = time[rows.searchsorted(np.array(answer[1:3]) - self._offsets[log])].tolist()
        return Label(self._names[log], answer.subsystem, start, end, answer.mode, answer.place)

    def answers(self, labels: Iterable[Label]) -> list[Answer]:
        """An error names the row of the first label that fits no log, subsystem or time."""
        found = []
        for label in labels:
            try:
                subsystem = label.subsystem and self._subsystem(label.subsystem)
                spans = self._spans(label, self._logs(label.log))
            except InputError as error:
                raise InputError(f"{label.place}: {error}") from None
            found += [Answer(subsystem, *span, label.mode, label.place) for span in spans]
        return found

    def is_about_unread(self, label: Label) -> bool:
        return not self._logs(label.log)

    def _subsystem(self, name: str) -> str:
        if len(found := positions(name, self._subsystems)) != 1:
            raise not_found("subsystem", name, self._subsystems)
        return self._subsystems[found[0]]

    def _logs(self, name: str | None) -> list[int]:
        """By its name, by a path that ends in that, or by the name without its extension."""
        if name not in self._found:
            assert name is not None
            path = name.replace("\\", "/").rstrip("/")
            found = (
                positions(path, self._names)
                or [i for i, each in enumerate(self._names) if path.endswith(f"/{each}")]
                or positions(path, [str(PurePath(each).with_suffix("")) for each in self._names])
            )
            if len(found) != 1:
                raise not_found("log", name, self._names)
            self._found[name] = [log for log in found if log < len(self._clocks)]
        return self._found[name]

    def _spans(self, label: Label, logs: Sequence[int]) -> list[tuple[int, int]]:
        if not logs:
            return []
        start = -math.inf if label.start is None else label.start
        end = math.inf if label.end is None else label.end
        runs = [(log, a, self._clocks[log].time[a:b]) for log in logs for a, b in self._runs[log]]
        earliest, latest = min(t[0] for *_, t in runs), max(t[-1] for *_, t in runs)
        spans, exact = [], []
        for log, at, time in runs:
            if rows := self._rows(time, start, end):
                numbers = self._clocks[log].rows[at:]
                spans.append(tuple(int(self._offsets[log] + numbers[row]) for row in rows))
                if abs(time[rows[0]] - start) + abs(time[rows[1]] - end) < 2 * _ROUNDING:
                    exact.append(spans[-1])
        slack = max(_OVERHANG, self._period)
        early = -math.inf < start < earliest - slack and not self._cut[0]
        late = latest + slack < end < math.inf and not self._cut[1]
        trimmed = (self._cut[0] and end < earliest) or (self._cut[1] and start > latest)
        if early or late or not (spans or trimmed):
            where = self._names[logs[0]] if len(logs) == 1 else "the logs"
            given = " to ".join(f"{t:.15g}" for t in (start, end) if math.isfinite(t))
            fault = "in a gap of" if earliest <= start and end <= latest else "outside"
            raise InputError(f"{given} s is {fault} {where} ({earliest:.15g} to {latest:.15g} s)")
        # Where a log's clock repeats, stamps that were copied from it tell which pass is meant.
        return [(first, last) for first, last in (exact if len(logs) == 1 and exact else spans)]

    def _rows(self, time: Floats, start: float, end: float) -> tuple[int, int] | None:
        """Those within the times or, for times between two rows, the nearer."""
        first, stop = map(int, _edges(time, start, end))
        last = stop - 1
        if first <= last:
            return first, last
        before = start - time[last] if last >= 0 else math.inf
        after = time[first] - end if first < len(time) else math.inf
        row = last if before < after else first
        return (row, row) if min(before, after) < 0.75 * self._period else None
