"""Serialised `ModeEstimates` messages, with no ROS installed."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from hybrid_model_learning.arrays import Floats, Ints

MESSAGE = "hybrid_model_learning/msg/ModeEstimates"
_STAMP = slice(4, 12)  # The header comes first, after the encoding's four bytes.
_MOST_ROWS = 4096  # serialised at once


@cache
def message_types() -> Any:
    from rosbags.typesys import Stores, get_types_from_msg, get_typestore

    store = get_typestore(Stores.ROS2_JAZZY)
    store.register(get_types_from_msg(_definition().read_text(encoding="utf-8"), MESSAGE))
    return store


def _definition() -> Path:
    """The link beside this file, which pip installs as a copy. colcon puts it under share/."""
    here = Path(__file__)
    places = [here.with_name("ModeEstimates.msg")]
    places += [folder / "share" / f"{MESSAGE}.msg" for folder in here.parents]
    return next(filter(Path.is_file, places), places[0])


def serialised(
    model_id: str,
    kinds: Mapping[str, Mapping[str, str]],
    mode_names: Sequence[str],
    stamps: Ints,
    modes: Ints,
    numbers: Mapping[str, Floats],
) -> Iterator[memoryview]:
    """A message for each stamp, in nanoseconds. `kinds` holds each subsystem's modes' kinds.

    `modes` is (samples, subsystems) indices into `mode_names`, or -1 for no data. `numbers` holds
    each float field as (samples, values). Between changes of mode the messages share a layout, so
    one is serialised and the rest are filled in.
    """
    store = message_types()
    message = store.types[MESSAGE]
    header = store.types["std_msgs/msg/Header"](
        store.types["builtin_interfaces/msg/Time"](0, 0), ""
    )
    # No text holds the byte 0xFF, so these show where the serialiser puts each field.
    markers = {
        name: np.full(values.shape[1], 0xFFFFFF80 + index, "<u4").view("<f4")
        for index, (name, values) in enumerate(numbers.items())
    }

    @cache
    def template(*chosen: int) -> bytes:
        names = [mode_names[mode] if mode >= 0 else "unknown" for mode in chosen]
        its = [kind.get(name, "unknown") for kind, name in zip(kinds.values(), names, strict=True)]
        statuses = [message.STATUS_OK if mode >= 0 else message.STATUS_STALE for mode in chosen]
        example = message(
            header=header,
            model_id=model_id,
            subsystems=list(kinds),
            statuses=np.array(statuses, np.uint8),
            kinds=np.array([getattr(message, f"KIND_{kind.upper()}") for kind in its], np.uint8),
            modes=names,
            mode_names=list(mode_names),
            **markers,
        )
        return bytes(store.serialize_cdr(example, MESSAGE, little_endian=True))

    changes = np.flatnonzero((modes[1:] != modes[:-1]).any(axis=1)) + 1
    edges = np.union1d(changes, [*range(0, len(stamps), _MOST_ROWS), len(stamps)])
    for start, stop in pairwise(edges.tolist()):
        layout = template(*modes[start].tolist())
        rows = np.tile(np.frombuffer(layout, np.uint8), (stop - start, 1))
        stamp = np.column_stack(np.divmod(stamps[start:stop], 10**9))
        rows[:, _STAMP] = stamp.astype("<i4").view(np.uint8)
        for name, marker in markers.items():
            at = layout.index(marker.tobytes())
            values = np.ascontiguousarray(numbers[name][start:stop], "<f4")
            rows[:, at : at + marker.nbytes] = values.view(np.uint8)
        yield from (row.data for row in rows)
