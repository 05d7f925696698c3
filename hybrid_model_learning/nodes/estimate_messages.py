"""`ModeEstimates`: one message that is filled in place, and the recent past for `get_mode`."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from rclpy.serialization import deserialize_message, serialize_message

from hybrid_model_learning.errors import InputError, not_found
from hybrid_model_learning.model.automaton import UNKNOWN
from hybrid_model_learning.msg import ModeEstimates
from hybrid_model_learning.nodes.messages import fill, make, to_nanoseconds, view
from hybrid_model_learning.onboard.estimator import Estimator, Report
from hybrid_model_learning.onboard.revisions import Revision
from hybrid_model_learning.telemetry.grid import ARRIVED, FIRST, TIME

_HISTORY_TIME, _HISTORY_BYTES = 60.0, 16 * 2**20
_LONGEST_HOLD = 2 * 10**9  # ns for which an estimate still answers for a later time
_EACH = (
    "subsystems",
    "statuses",
    "kinds",
    "modes",
    "probabilities",
    "load_ratios",
    "times_in_mode",
)


def blank_estimates(subsystems: list[str], status: int, revision: Revision | None) -> Any:
    count = len(subsystems)
    return make(
        ModeEstimates,
        model_id=revision.id if revision else "",
        subsystems=subsystems,
        statuses=[status] * count,
        kinds=[ModeEstimates.KIND_UNKNOWN] * count,
        modes=[UNKNOWN] * count,
        probabilities=[0.0] * count,
        load_ratios=[np.nan] * count,
        times_in_mode=[0.0] * count,
    )


class EstimateWriter:
    """For one model. Strings are set only when a mode changes, and numbers are copied in."""

    def __init__(self, estimator: Estimator, revision: Revision | None) -> None:
        self._estimator, live = estimator, estimator.live
        self._status = ModeEstimates.STATUS_NO_MODEL
        if revision and live:
            settled = not revision.provisional
            self._status = ModeEstimates.STATUS_OK if settled else ModeEstimates.STATUS_LEARNING
        self.message = blank_estimates(list(estimator.subsystems), self._status, revision)
        self._names, count = live.names if live else (UNKNOWN,), len(estimator.subsystems)
        fill(
            self.message,
            mode_names=self._names,
            mode_probabilities=np.zeros((count, len(self._names))),
            states=np.zeros((count, live.states if live else 0)),
        )
        self._stamp = self.message.header.stamp
        self._best, self._loads, self._dwells, self._all, self._states = (
            view(self.message, name) for name in (*_EACH[4:], "mode_probabilities", "states")
        )
        self._table = self._all.reshape(count, -1)
        self._places = self._starts = np.arange(count) * len(self._names)
        self._modes: list[int] = []
        self._dead: list[int] = []

    def serialised(
        self, report: Report, stamp_at: Callable[[float], tuple[int, int]]
    ) -> Iterator[tuple[int, bytes]]:
        """The stamp and message of each sample that really arrived."""
        rows, modes, probabilities, loads, states = report.estimates
        for k, row in enumerate(rows.table.tolist()):
            if row[-1] % FIRST != ARRIVED:
                continue
            if modes[k].tolist() != self._modes or self._dead is not self._estimator.dead:
                self._rename(modes[k])
            self._table[:] = probabilities[k]
            if 0 in self._modes and self._estimator.live:  # `unknown` overrules the filter.
                self._table[modes[k] == 0] = np.arange(len(self._names)) == 0
                self._table[self._dead] = 0.0
            self._all.take(self._places, out=self._best)
            self._loads[:], self._dwells[:] = loads[k, :, 0], report.dwells[k]
            if len(self._states):
                self._states[:] = states[k].ravel()
            self._stamp.sec, self._stamp.nanosec = seconds, rest = stamp_at(row[TIME])
            yield seconds * 10**9 + rest, serialize_message(self.message)

    def _rename(self, modes: Any) -> None:
        estimator, count = self._estimator, len(modes)
        self._modes, self._dead, self._places = modes.tolist(), estimator.dead, self._starts + modes
        stale = ModeEstimates.STATUS_STALE
        statuses = [stale if s in self._dead else self._status for s in range(count)]
        fill(self.message, modes=[self._names[mode] for mode in self._modes], statuses=statuses)
        if estimator.monitor:
            fill(self.message, kinds=estimator.monitor.kinds[np.arange(count), modes])


class History:
    def __init__(self) -> None:
        self.entries: deque[tuple[int, bytes]] = deque(maxlen=1000)

    def resize(self, period: float, example: Any) -> None:
        most = _HISTORY_BYTES // (len(serialize_message(example)) + 200)
        self.entries = deque(self.entries, int(min(_HISTORY_TIME / period, most)) + 1)

    def find(self, stamp: Any, subsystem: str, stale: bytes) -> Any:
        """The last estimate at or before the stamp. `stale`, unless empty, stands for now."""
        if not self.entries:
            raise InputError("there is no estimate yet, since no data has come")
        wanted = to_nanoseconds(stamp)
        for time, data in [(0, stale)] if stale and not wanted else reversed(self.entries):
            if not wanted or 0 <= wanted - time <= _LONGEST_HOLD:
                message = deserialize_message(data, ModeEstimates)
                return _only(message, subsystem) if subsystem else message
        first, last = (self.entries[end][0] / 1e9 for end in (0, -1))
        raise InputError(
            f"no estimate at {wanted / 1e9:.3f}; they run from {first:.3f} to {last:.3f}"
        )


def _only(message: Any, subsystem: str) -> Any:
    names = list(message.subsystems)
    if subsystem not in names:
        raise not_found("subsystem", subsystem[:100], names)
    s = names.index(subsystem)
    parts = {name: list(getattr(message, name))[s : s + 1] for name in _EACH}
    tables = {
        n: np.array_split(view(message, n), len(names))[s] for n in ("mode_probabilities", "states")
    }
    return fill(message, **parts, **tables)
