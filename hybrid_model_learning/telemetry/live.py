"""Live topics in, aligned rows out. Imports neither rclpy nor a table library.

    live = LiveSignals(model_signals, period, held=commands)
    for topic in live.topics:
        node.create_subscription(JointState, topic, partial(on_message, topic), qos, raw=True)

    def on_message(topic, message):
        rows = live.push(topic, message, node.get_clock().now().nanoseconds)
        for values, time, first in zip(rows.values, rows.time, rows.first):
            ...  # `first` starts a new sequence

Given the same messages and receive times, the rows are exactly those of `Log.read(period=...)`.
Memory is fixed. One thread at a time may use an instance.
"""

import struct
from collections.abc import Collection, Mapping, Sequence
from math import inf, nan
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from hybrid_model_learning.errors import InputError
from hybrid_model_learning.telemetry.alignment import Aligner, Rows
from hybrid_model_learning.telemetry.definitions import Fields, MessageTypes
from hybrid_model_learning.telemetry.extraction import slots_of
from hybrid_model_learning.telemetry.layouts import UndecodableError, layout_of
from hybrid_model_learning.telemetry.pace import gap_seconds
from hybrid_model_learning.telemetry.paths import Step, absolute, parse_path, pick_all, stamp_of
from hybrid_model_learning.telemetry.storage import seconds

_MOST_LAYOUTS = 16  # remembered for one topic


class LiveSignals:
    """Extracts signals from messages, and aligns them as they come.

    `signals` are message paths, `period` is the model's, and `held` names the commands. Raw CDR
    bytes need their topic's type: `types` gives it (the default is `JointState`), and `msg_paths`
    the folders with `.msg` files of types that are not standard. Message objects need neither.
    """

    def __init__(
        self,
        signals: Sequence[str],
        period: float,
        held: Collection[str] = (),
        *,
        types: Mapping[str, str] | None = None,
        msg_paths: Sequence[Path | str] = (),
    ) -> None:
        self.signals = tuple(signals)
        self._aligner = Aligner(signals, period, held)
        paths = [parse_path(signal) for signal in signals]
        self.topics = tuple(dict.fromkeys(absolute(path.topic) for path in paths))
        """What to subscribe to, each with a leading slash. `push` takes the same names."""
        known = MessageTypes(msg_paths)
        given = {absolute(topic): kind for topic, kind in (types or {}).items()}
        self._readers = {}
        for topic in self.topics:
            steps = [p.steps if absolute(p.topic) == topic else None for p in paths]
            kind = given.get(topic, "sensor_msgs/msg/JointState")
            self._readers[topic] = _Reader(steps, known.fields(kind))
        self._patience = max(gap_seconds(period), 1.0)
        self._message = np.empty((1, 2 + len(signals)))
        self._last_row = -inf
        self._undecodable = 0
        self._aligner.flush()  # Loads the kernel now, and not in the first callback.

    def push(self, topic: str, message: Any, received: int) -> Rows:
        """Takes a message object or its CDR bytes, and its receive time in nanoseconds.

        Returns the rows that are now finished: usually one for a message of the fastest topic.
        After a loss, rows wait for up to 0.1 s (three rows at least) and then come together; for
        a steady topic that lags the others or has just stopped, they wait up to a third of a gap.
        """
        reader = self._readers[topic]
        try:
            numbers = reader.from_bytes(message) if type(message) is bytes else reader.pick(message)
        except UndecodableError:
            self._undecodable += 1
            return self._aligner.push(self._message[:0])
        now = seconds(received)
        try:
            self._message[0] = (numbers[0] + numbers[1] * 1e-9, now, *numbers[2:])
        except (TypeError, ValueError):
            raise InputError(f"a signal on {topic} is not a single number") from None
        rows = self._aligner.push(self._message)
        if len(rows.table):
            self._last_row = now
        return rows

    def is_stale(self, now: int) -> bool:
        """Whether no row has come yet, or none for 1 s (ten rows at least). For a timer to ask."""
        return not abs(seconds(now) - self._last_row) <= self._patience

    def flush(self) -> Rows:
        """The rows that still wait, at shutdown or once stale. This ends the sequence."""
        return self._aligner.flush()

    @property
    def counts(self) -> dict[str, int]:
        """`Aligner.counts`, and the messages that were `undecodable`."""
        return {**self._aligner.counts, "undecodable": self._undecodable}

    def warnings(self) -> list[str]:
        """What was lost or dropped so far, in `Recording.warnings`' words."""
        return self._aligner.warnings()

    def unheard(self) -> list[str]:
        """The signals that no message has held a number for: misspelt, empty or NaN."""
        return self._aligner.unheard()


class _Reader:
    """From one topic's message to its stamp's two parts and every signal, NaN where absent."""

    def __init__(self, paths: Sequence[Sequence[Step] | None], fields: Fields) -> None:
        self._paths = [steps or ("",) for steps in paths]  # No message has a nameless field.
        self._fields = fields
        self._own = [steps for steps in paths if steps]
        places = iter(range(2, 2 + len(paths)))
        self._spread = itemgetter(0, 1, *(next(places) if steps else -1 for steps in paths))
        self._known: list[_Unpacker] = []

    def pick(self, message: Any) -> Sequence[Any]:
        return self._spread(
            [*(stamp_of(message) or (nan, nan)), *pick_all(message, self._own), nan]
        )

    def from_bytes(self, data: bytes) -> Sequence[Any]:
        for unpacker in self._known:
            if len(data) == unpacker.size and unpacker.shape_of(data) == unpacker.shape:
                break
        else:
            unpacker = _Unpacker(data, self._fields, self._paths)
            self._known = [unpacker, *self._known[: _MOST_LAYOUTS - 1]]
        return unpacker.arrange((*unpacker.unpack(data), nan))


class _Unpacker:
    """Reads the messages of one layout with `struct`."""

    def __init__(self, data: bytes, fields: Fields, paths: Sequence[Sequence[Step]]) -> None:
        layout = layout_of(data, fields)
        self.size = len(data)
        self.shape_of = _struct("<", [(s.start, f"{s.stop - s.start}s") for s in layout.shape])
        self.shape = self.shape_of(data)
        slots = slots_of(layout, paths)
        ordered = sorted({slot for slot in slots if slot}, key=lambda slot: slot.offset)
        order = ordered[0].code[0] if ordered else "<"
        self.unpack = _struct(order, [(slot.offset, slot.code[1]) for slot in ordered])
        self.arrange = itemgetter(*(ordered.index(slot) if slot else -1 for slot in slots))


def _struct(order: str, fields: Sequence[tuple[int, str]]) -> Any:
    """Unpacks the fields at the given offsets, and skips the bytes between."""
    pattern, position = order, 0
    for offset, code in fields:
        pattern += f"{offset - position}x{code}"
        position = offset + struct.calcsize(order + code)
    return struct.Struct(pattern).unpack_from
