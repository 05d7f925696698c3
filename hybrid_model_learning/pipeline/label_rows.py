"""Between labels, in a log's seconds, and answers, in rows of the logs end to end."""

import math
from collections.abc import Collection, Iterable, Sequence
from itertools import pairwise
from pathlib import PurePath

import numpy as np

from hybrid_model_learning.arrays import Floats
from hybrid_model_learning.errors import InputError, not_found
from hybrid_model_learning.names import positions
from hybrid_model_learning.pipeline.sources import Sources
from hybrid_model_learning.queries.answers import Answer
from hybrid_model_learning.results.labels import Label

_ROUNDING = 1e-5  # s
_OVERHANG = 1.0  # s past a log's end, as in "0 to 600" for a log that stops at 599.98


class LogClocks:
    """`unread` logs were given but left out, and `cut` says whether each end was trimmed."""

    def __init__(
        self,
        sources: Sources,
        unread: Collection[str] = (),
        cut: tuple[bool, bool] = (False, False),
    ) -> None:
        self._names = [*(log.name for log in sources.logs), *unread]
        self._subsystems, self._cut = list(sources.subsystems), cut
        self._times = [log.recording.time for log in sources.logs]
        self._period = sources.logs[0].recording.period
        self._offsets = np.cumsum([0, *map(len, self._times)])
        # A clock that jumps back starts a new run of rising times.
        self._runs = [
            list(pairwise([0, *(1 + np.flatnonzero(np.diff(time) < 0)).tolist(), len(time)]))
            for time in self._times
        ]
        self._found: dict[str | None, list[int]] = {None: list(range(len(self._times)))}

    def label(self, answer: Answer) -> Label:
        log = int(self._offsets.searchsorted(answer.first_row, "right")) - 1
        start, end = self._times[log][np.array(answer[1:3]) - self._offsets[log]].tolist()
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
            self._found[name] = [log for log in found if log < len(self._times)]
        return self._found[name]

    def _spans(self, label: Label, logs: Sequence[int]) -> list[tuple[int, int]]:
        if not logs:
            return []
        start = -math.inf if label.start is None else label.start
        end = math.inf if label.end is None else label.end
        runs = [(log, a, self._times[log][a:b]) for log in logs for a, b in self._runs[log]]
        earliest, latest = min(t[0] for *_, t in runs), max(t[-1] for *_, t in runs)
        spans, exact = [], []
        for log, at, time in runs:
            if rows := self._rows(time, start, end):
                spans.append(tuple(int(self._offsets[log]) + at + row for row in rows))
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
        first = int(time.searchsorted(start - _ROUNDING))
        last = int(time.searchsorted(end + _ROUNDING, "right")) - 1
        if first <= last:
            return first, last
        before = start - time[last] if last >= 0 else math.inf
        after = time[first] - end if first < len(time) else math.inf
        row = last if before < after else first
        return (row, row) if min(before, after) < 0.75 * self._period else None
