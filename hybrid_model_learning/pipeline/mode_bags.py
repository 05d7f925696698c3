"""`estimate --bag`: each log's modes as a bag, to be played or plotted beside the original."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import yaml

from hybrid_model_learning.arrays import Floats, Ints
from hybrid_model_learning.errors import InputError
from hybrid_model_learning.files import staged
from hybrid_model_learning.inference.passes import filter_modes, smooth_modes
from hybrid_model_learning.model.automaton import UNKNOWN
from hybrid_model_learning.pipeline.analysis import LogModes
from hybrid_model_learning.pipeline.model_file import model_id, model_text
from hybrid_model_learning.pipeline.models import Model
from hybrid_model_learning.results.mode_messages import MESSAGE, message_types, serialised

TOPIC = "/mode_estimates"
_MAKER = "hml estimate"
_LATEST_STAMP = 2**31 - 1  # s


def bag_paths(folder: Path, logs: Sequence[str]) -> list[Path]:
    """Where each log's bag goes. Anything in the way but an earlier such bag is refused."""
    names: dict[str, Path] = {}
    for log in logs:
        stem = name = re.sub(r"[^\w-]", "_", log)[-150:]
        while name.casefold() in names:
            name = f"{stem}_{len(names) + len(name)}"
        names[name.casefold()] = path = folder / f"{name}_modes"
        if os.path.lexists(path) and not _is_ours(path):
            raise InputError(f"{path} is in the way; move it, or choose another --out")
    return list(names.values())


def _is_ours(path: Path) -> bool:
    try:
        if path.is_symlink() or {p.name for p in path.iterdir()} != set(_files(path)):
            return False
        metadata = yaml.safe_load((path / "metadata.yaml").read_bytes())
        return metadata["rosbag2_bagfile_information"]["custom_data"]["made_by"] == _MAKER
    except (OSError, yaml.YAMLError, KeyError, TypeError):
        return False


def _files(bag: Path) -> tuple[str, str]:
    return "metadata.yaml", f"{bag.name}.mcap"


def write_mode_bag(model: Model, log: LogModes, path: Path, *, causal: bool) -> None:
    """Each message has its sample's stamp, and is logged when that sample was."""
    from rosbags.rosbag2 import StoragePlugin, Writer

    recording, arrived = log.recording, log.recording.arrived
    time = recording.time[arrived]
    if np.abs(time).max() > _LATEST_STAMP:
        raise InputError(f"{log.name}: its times are past what a ROS stamp holds")
    received = time if recording.received is None else recording.received[arrived]
    logged = _nanoseconds(np.where(np.isfinite(received), received, time)).clip(0)
    names = list(dict.fromkeys([UNKNOWN, *(m for s in model.subsystems.values() for m in s.names)]))
    messages = serialised(
        model_id(model_text(model)),
        {name: {m: each.kind(m) for m in each.names} for name, each in model.subsystems.items()},
        names,
        _nanoseconds(time),
        *_columns(model, log, names, causal),
    )
    with staged(path.parent) as scratch:
        draft = scratch / path.name
        with Writer(draft, version=8, storage_plugin=StoragePlugin.MCAP) as writer:
            writer.set_custom_data("made_by", _MAKER)
            writer.set_custom_data("causal", str(causal).lower())
            connection = writer.add_connection(TOPIC, MESSAGE, typestore=message_types())
            for moment, message in zip(logged.tolist(), messages, strict=True):
                writer.write(connection, moment, message)
        if _is_ours(path):  # Moving the draft in fails on any other folder that holds something.
            for name in _files(path):
                (path / name).unlink()


def _nanoseconds(seconds: Floats) -> Ints:
    whole = np.floor(seconds)
    return whole.astype(np.int64) * 10**9 + np.round((seconds - whole) * 1e9).astype(np.int64)


def _columns(
    model: Model, log: LogModes, names: list[str], causal: bool
) -> tuple[Ints, dict[str, Floats]]:
    """A track keeps only the best mode, so the beliefs in all of them are worked out again."""
    arrived, subsystems = log.recording.arrived, list(model.subsystems)
    time = log.recording.time[arrived]
    shape = len(time), len(subsystems)
    most_states = max(len(each.automaton.states) for each in model.subsystems.values())
    modes, beliefs = np.full(shape, -1, np.int16), np.zeros((*shape, len(names)), np.float32)
    best, dwells = np.zeros((2, *shape), np.float32)
    loads = np.full(shape, np.nan, np.float32)
    states = np.full((*shape, most_states), np.nan, np.float32)
    for data in model.data(log.recording, model.subsystems.keys() - log.tracks.keys()):
        s, track, events = subsystems.index(data.name), log.tracks[data.name], log.events[data.name]
        automaton = model.subsystems[data.name].automaton
        found = (filter_modes if causal else smooth_modes)(automaton, data.series)
        modes[:, s] = np.array([names.index(mode) for mode in track.names])[track.modes[arrived]]
        beliefs[:, s, [names.index(m) for m in automaton.modes]] = found.probabilities[arrived]
        best[:, s] = track.probability[arrived]
        beliefs[(modes[:, s] == 0) & (best[:, s] == 1), s] = np.arange(len(names)) == 0
        dwells[:, s] = time - np.repeat(log.recording.time[events.first], events.samples)
        states[:, s, : len(automaton.states)] = found.states[arrived]
        if track.loads is not None:
            loads[:, s] = track.loads[arrived, 0]
    return modes, {
        "probabilities": best,
        "load_ratios": loads,
        "times_in_mode": dwells,
        "mode_probabilities": beliefs.reshape(len(time), -1),
        "states": states.reshape(len(time), -1),
    }
