"""Writes a simulated run as a log, with its true modes beside it."""

import os
import sqlite3
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from hybrid_model_learning.arrays import Floats, Ints
from hybrid_model_learning.errors import InputError
from hybrid_model_learning.simulation.scenarios import LONGEST_DURATION
from hybrid_model_learning.simulation.simulator import RoverRun
from hybrid_model_learning.simulation.systems import (
    THESIS_INPUT_DEVIATION,
    thesis_wheel,
    white_noise_run,
)
from hybrid_model_learning.telemetry.tables import write_table
from hybrid_model_learning.wheels.kinds import KINDS

EPOCH = 1_700_000_000  # A log's clock reads this plus `RoverRun.time`, in seconds.

_THESIS_RATE = 50  # Hz; the thesis gives none
_NUMBER = "std_msgs/msg/Float64"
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
    stamps = _stamps(run.time)
    wheel, stretches = _stretches(stamps[run.arrived], run.modes[run.arrived].T, KINDS)
    return _write_log(
        log,
        lambda path: write_table(path, _signal_columns(run, stamps, command)),
        lambda path: _write_bag(path, run, stamps, command, storage),
        {"subsystem": np.array(run.names)[wheel]} | stretches,
    )


def write_thesis_wheel(log: Path, *, duration: float, seed: int = 0, storage: str = "mcap") -> Path:
    """As `write_run`, for the thesis's linear wheel under a white voltage."""
    if not 1 / _THESIS_RATE <= duration <= LONGEST_DURATION:
        limits = f"{1 / _THESIS_RATE:g} to {LONGEST_DURATION:g} s"
        raise InputError(f"the duration must be {limits}, not {duration:g}")
    model = thesis_wheel()
    drawn = white_noise_run(model, round(duration * _THESIS_RATE), seed, THESIS_INPUT_DEVIATION)
    stamps = _stamps(np.arange(len(drawn.modes)) / _THESIS_RATE)
    signals = {"voltage": drawn.inputs[:, 0], "velocity": drawn.outputs[:, 0]}
    return _write_log(
        log,
        lambda path: write_table(path, {"time": np.round(stamps / 1e9, 6), **signals}),
        lambda path: _write_numbers(path, signals, stamps, storage),
        _stretches(stamps, drawn.modes[None], model.modes)[1],
    )


def _stamps(time: Floats) -> Ints:
    return EPOCH * 10**9 + np.round(time * 1e6).astype(np.int64) * 1000


def _write_log(
    log: Path,
    as_table: Callable[[Path], None],
    as_bag: Callable[[Path], None],
    labels: dict[str, Any],
) -> Path:
    refuse_existing(log)
    log.parent.mkdir(parents=True, exist_ok=True)
    # An interrupted run leaves no half-written log under the user's name.
    with tempfile.TemporaryDirectory(dir=log.parent, prefix=".staging-") as scratch:
        draft = Path(scratch) / log.name
        (as_table if log.suffix.lower() == ".csv" else as_bag)(draft)
        write_table(labels_path(draft), {"log": np.full(len(labels["mode"]), log.name)} | labels)
        refuse_existing(log)
        draft.rename(log)
        return labels_path(draft).rename(labels_path(log))


def _signal_columns(run: RoverRun, stamps: Ints, command: bool) -> dict[str, Any]:
    signals = ("current", "velocity", "command") if command else ("current", "velocity")
    columns = {"time": np.round(stamps[run.arrived] / 1e9, 6)}
    for wheel, name in enumerate(run.names):
        columns |= {f"{name}_{s}": getattr(run, s)[run.arrived, wheel] for s in signals}
    return columns


def _stretches(stamps: Ints, modes: Ints, names: Sequence[str]) -> tuple[Ints, dict[str, Any]]:
    """Each stretch of one mode in `modes` (wheels, samples): its wheel, and its label's columns."""
    time = stamps / 1e9
    wheel, first = np.nonzero(np.diff(modes, prepend=-1))
    _, last = np.nonzero(np.diff(modes, append=-1))
    return wheel, {
        "start": np.round(time[first] - _MARGIN, 6),
        "end": np.round(time[last] + _MARGIN, 6),
        "mode": np.array(names)[modes[wheel, first]],
    }


@contextmanager
def _bag_writer(path: Path, storage: str) -> Iterator[Any]:
    from rosbags.rosbag2 import StoragePlugin, Writer

    try:
        with Writer(path, version=8, storage_plugin=StoragePlugin[storage.upper()]) as writer:
            yield writer
    except sqlite3.OperationalError as error:
        raise OSError(f"{path.name}: {error}") from None


def _write_numbers(path: Path, signals: dict[str, Floats], stamps: Ints, storage: str) -> None:
    """A topic for each signal. Such messages have no header, so each is received at its stamp."""
    from rosbags.typesys import Stores, get_typestore

    store = get_typestore(Stores.ROS2_JAZZY)
    with _bag_writer(path, storage) as writer:
        topics = [writer.add_connection(f"/{name}", _NUMBER, typestore=store) for name in signals]
        for stamp, *values in zip(stamps.tolist(), *signals.values(), strict=True):
            for topic, value in zip(topics, values, strict=True):
                writer.write(
                    topic, stamp, store.serialize_cdr(store.types[_NUMBER](value), _NUMBER)
                )


def _write_bag(path: Path, run: RoverRun, stamps: Ints, command: bool, storage: str) -> None:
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

    with _bag_writer(path, storage) as writer:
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
