"""What bags and tables share: from a log's samples to a `Recording`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hybrid_model_learning.arrays import Bools, Floats, Ints
from hybrid_model_learning.errors import InputError
from hybrid_model_learning.telemetry.columns import Columns
from hybrid_model_learning.telemetry.pace import stamps_advance, typical_interval
from hybrid_model_learning.telemetry.recording import Recording
from hybrid_model_learning.telemetry.storage import Topic

_BLOCK = 8192  # messages


class Samples(NamedTuple):
    """Signals as they were logged: one topic's messages, or a table's rows."""

    signals: tuple[str, ...]
    values: Floats  # (messages, signals), NaN where a message lacks the signal
    stamps: Floats  # seconds, NaN for none
    received: Floats  # seconds
    places: Ints  # the order in which the messages of all topics were written

    def interval(self, signal: str) -> float:
        """The usual seconds between the signal's samples. NaN if it has fewer than two."""
        present = np.isfinite(self.values[:, self.signals.index(signal)])
        stamps, received = self.stamps[present], self.received[present]
        return typical_interval(stamps if stamps_advance(stamps, received) else received)


class Log(ABC):
    """A bag or a table."""

    path: Path
    topics: Sequence[Topic]  # for a table, its columns
    is_bag: bool

    @property
    @abstractmethod
    def warnings(self) -> list[str]:
        """The damage found so far."""

    @abstractmethod
    def samples(self, signals: Sequence[str]) -> list[Samples]:
        """The signals before any alignment, grouped by topic."""

    @abstractmethod
    def received(self) -> dict[str, Floats]:
        """When each topic's messages, or each column's numbers, came, in seconds."""

    @abstractmethod
    def close(self) -> None: ...

    def period(self, signals: Sequence[str], held: Collection[str] = ()) -> float:
        """The period that `read` would choose."""
        return _fastest(self.samples(list(dict.fromkeys(signals))), held)

    def read(
        self,
        signals: Sequence[str],
        held: Collection[str] = (),
        period: float | None = None,
        start: float | None = None,
        end: float | None = None,
        check_period: Callable[[float], None] | None = None,
    ) -> Recording:
        """The signals on one regular clock, by default at the rate of the fastest measurement.

        `held` names the commands, which keep their last value. `start` and `end` are seconds on
        the log's own clock, or from the log's start if they lie before that clock's first time.
        `check_period` is told the period that the log has itself, and may raise.
        """
        from hybrid_model_learning.telemetry.alignment import Aligner

        signals = tuple(signals)
        if not signals:
            raise InputError(f"{self.path}: no signals to read")
        if period is not None:
            self._use_period(period)
        sources = self.samples(list(dict.fromkeys(signals)))
        if check_period:
            check_period(_fastest(sources, held))
        period = _fastest(sources, held) if period is None else period
        aligner = Aligner(signals, period, held)
        fields = attrgetter("time", "values", "received", "arrived", "first")
        rows = Columns(fields(aligner.flush()), max(len(source.places) for source in sources))
        for messages in _in_order(sources, signals):
            rows.add(fields(aligner.push(messages)))
        rows.add(fields(aligner.flush()))
        del sources

        time, *rest = rows.finish()
        kept = self._between(time, start, end)
        follows = np.diff(np.flatnonzero(kept), prepend=-2) == 1
        time, values, received, arrived, first = (
            a if kept.all() else a[kept] for a in (time, *rest)
        )
        return Recording(
            signals=signals,
            values=values,
            period=period,
            time=time,
            arrived=arrived,
            bounds=np.append(np.flatnonzero(first | ~follows), len(time)),
            received=received if self.is_bag else None,
            warnings=(*self.warnings, *aligner.warnings()),
        )

    def _use_period(self, period: float) -> None:  # noqa: B027
        """Lets a log that has no times of its own count in the model's."""

    def _between(self, time: Floats, start: float | None, end: float | None) -> Bools:
        given = [limit for limit in (start, end) if limit is not None]
        if not given or not len(time):
            return np.ones(len(time), bool)
        first, last = time.min(), time.max()
        is_relative = max(given) < first and max(given) <= max(last - first, first / 2)
        origin = time[0] if is_relative else 0.0
        slack = 2 * np.spacing(abs(last))
        kept = time >= (-np.inf if start is None else origin + start - slack)
        kept &= time <= (np.inf if end is None else origin + end + slack)
        if not kept.any():
            raise InputError(
                f"{self.path}: no samples between the start and the end; the log runs for"
                f" {last - first:.1f} s, from {first:.3f} to {last:.3f}"
            )
        return kept


def _fastest(sources: Sequence[Samples], held: Collection[str]) -> float:
    found = [(name in held, source, name) for source in sources for name in source.signals]
    for commands in (False, True):
        intervals = [
            source.interval(name) for is_held, source, name in found if is_held == commands
        ]
        if known := [interval for interval in intervals if interval > 0]:
            # Of signals at one rate, the first decides, whichever others are read with it.
            return float(f"{next(i for i in known if i < 1.02 * min(known)):.5g}")
    return 1.0


def _in_order(sources: Sequence[Samples], signals: Sequence[str]) -> Iterator[Floats]:
    """Blocks of messages for the aligner, in the order in which they were received."""
    received = np.concatenate([source.received for source in sources])
    order = np.argsort(np.concatenate([source.places for source in sources]), kind="stable")
    owners = np.repeat(np.arange(len(sources), dtype=np.int16), [len(s.places) for s in sources])
    # Sorting by a clock that was set back would shuffle two runs together.
    written, owner = received[order], owners[order]
    if all(np.all(np.diff(written[owner == i]) > -1) for i in range(len(sources))):
        order = order[np.argsort(written, kind="stable")]
    del written, owner, received
    firsts = np.cumsum([0, *(len(source.places) for source in sources)])
    for begin in range(0, len(order), _BLOCK):
        chosen = order[begin : begin + _BLOCK]
        messages = np.full((len(chosen), 2 + len(signals)), np.nan)
        for i, source in enumerate(sources):
            where = np.flatnonzero(owners[chosen] == i) if len(sources) > 1 else slice(None)
            rows = chosen[where] - firsts[i]
            messages[where, 0], messages[where, 1] = source.stamps[rows], source.received[rows]
            values = source.values.take(rows, axis=0)
            for column, name in enumerate(signals, start=2):
                if name in source.signals:
                    messages[where, column] = values[:, source.signals.index(name)]
        yield messages
