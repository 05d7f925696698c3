"""Writes a simulated run as a log, with its true modes beside it."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hybrid_model_learning.arrays import Floats, Ints
from hybrid_model_learning.errors import InputError
from hybrid_model_learning.simulation.simulator import RoverRun
from hybrid_model_learning.telemetry.tables import write_table
from hybrid_model_learning.wheels.kinds import KINDS

EPOCH = 1_700_000_000  # A log's clock reads this plus `RoverRun.time`, in seconds.

_JOINT_STATE = "sensor_msgs/msg/JointState"
_OTHER_JOINTS = ("mast_pan_joint", "mast_tilt_joint")
_LATENCY = 1_500_000  # ns from a stamp to the recorder
_MARGIN = 1e-6  # s, so that a label holds its end samples however a reader rounds their stamps


def labels_path(log: Path) -> Path:
    return log.with_name(f"{log.name}.labels.csv")


def refuse_existing(log: Path) -> None:
    if os.path.lexists(log):
        raise InputError(f"{log} already exists; choose a new name")
    if os.path.lexists(labels_path(log)):
        raise InputError(f"{labels_path(log)} already exists; remove it or choose a new name")


def write_run(run: RoverRun, log: Path, *, command: bool = False, storage: str = "mcap") -> Path:
    """Writes a new bag, or a table if `log` ends in .csv. Returns the labels file's path."""
    refuse_existing(log)
    log.parent.mkdir(parents=True, exist_ok=True)
    stamps = EPOCH * 10**9 + np.round(run.time * 1e6).astype(np.int64) * 1000
    # An interrupted run leaves no half-written log under the user's name.
    with tempfile.TemporaryDirectory(dir=log.parent, prefix=".staging-") as scratch:
        draft = Path(scratch) / log.name
        if log.suffix.lower() == ".csv":
            write_table(draft, _signal_columns(run, stamps, command))
        else:
            _write_bag(draft, run, stamps, command, storage)
        write_table(labels_path(draft), _label_columns(run, stamps, log.name))
        refuse_existing(log)
        draft.rename(log)
        return labels_path(draft).rename(labels_path(log))


def _signal_columns(run: RoverRun, stamps: Ints, command: bool) -> dict[str, Any]:
    signals = ("current", "velocity", "command") if command else ("current", "velocity")
    columns = {"time": np.round(stamps[run.arrived] / 1e9, 6)}
    for wheel, name in enumerate(run.names):
        columns |= {f"{name}_{s}": getattr(run, s)[run.arrived, wheel] for s in signals}
    return columns


def _label_columns(run: RoverRun, stamps: Ints, log_name: str) -> dict[str, Any]:
    """A row for each stretch of one mode, among the messages that arrived."""
    time, modes = stamps[run.arrived] / 1e9, run.modes[run.arrived].T
    wheel, first = np.nonzero(np.diff(modes, prepend=-1))
    _, last = np.nonzero(np.diff(modes, append=-1))
    return {
        "log": np.full(len(wheel), log_name),
        "subsystem": np.array(run.names)[wheel],
        "start": np.round(time[first] - _MARGIN, 6),
        "end": np.round(time[last] + _MARGIN, 6),
        "mode": np.array(KINDS)[modes[wheel, first]],
    }


def _write_bag(path: Path, run: RoverRun, stamps: Ints, command: bool, storage: str) -> None:
    from rosbags.rosbag2 import StoragePlugin, Writer
    from rosbags.typesys import Stores, get_typestore

    store = get_typestore(Stores.ROS2_JAZZY)
    wheels = run.position, run.velocity, run.current
    joints = [np.hstack(both) for both in zip(wheels, _mast(run.time), strict=True)]
    states = _joint_states(store, (*run.names, *_OTHER_JOINTS), stamps, joints)
    topics = {"/joint_states": (states, run.arrived.tolist())}
    if command:
        empty = np.empty((len(stamps), 0))
        commands = _joint_states(store, run.names, stamps, [empty, run.command, empty])
        topics["/wheel_commands"] = commands, [True] * len(stamps)

    with Writer(path, version=8, storage_plugin=StoragePlugin[storage.upper()]) as writer:
        streams = [
            (writer.add_connection(topic, _JOINT_STATE, typestore=store), *contents)
            for topic, contents in topics.items()
        ]
        for sample, received in enumerate((stamps + _LATENCY).tolist()):
            for connection, messages, arrived in streams:
                if arrived[sample]:
                    writer.write(connection, received, messages[sample].data)


def _mast(time: Floats) -> tuple[Floats, Floats, Floats]:
    """Position, velocity and effort of a camera mast that pans to and fro and holds its tilt."""
    pan, steady = 0.3 * time, np.ones(len(time))
    return (
        np.column_stack([np.sin(pan), -0.2 * steady]),
        np.column_stack([0.3 * np.cos(pan), 0 * steady]),
        np.column_stack([0.05 * np.tanh(10 * np.cos(pan)), 0.12 * steady]),
    )


def _joint_states(store: Any, names: Sequence[str], stamps: Ints, arrays: list[Floats]) -> Ints:
    """Serialised messages, one a row. All share a layout, so one is made and the rest filled in."""
    # Distinct stand-in values show where the serialiser puts each field.
    stamp = np.array([0x01020304, 0x05060708], "<i4")
    markers = [np.full(values.shape[1], np.pi + i, "<f8") for i, values in enumerate(arrays)]
    header = store.types["std_msgs/msg/Header"](
        store.types["builtin_interfaces/msg/Time"](*stamp.tolist()), ""
    )
    message = store.types[_JOINT_STATE](header, list(names), *markers)
    template = bytes(store.serialize_cdr(message, _JOINT_STATE, little_endian=True))

    rows = np.tile(np.frombuffer(template, np.uint8), (len(stamps), 1))
    fields = [np.column_stack(np.divmod(stamps, 10**9)), *arrays]
    for marker, values in zip([stamp, *markers], fields, strict=True):
        start = template.index(marker.tobytes())
        packed = np.ascontiguousarray(values, marker.dtype).view(np.uint8)
        rows[:, start : start + marker.nbytes] = packed
    return rows
