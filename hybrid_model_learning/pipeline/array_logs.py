"""Arrays as logs, so that Python's verbs take the same way as the command's."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hybrid_model_learning.arrays import Floats
from hybrid_model_learning.errors import InputError
from hybrid_model_learning.model.series import as_columns
from hybrid_model_learning.pipeline.models import Model, signals_of
from hybrid_model_learning.pipeline.sources import Source, Sources, Subsystems, dead_subsystems
from hybrid_model_learning.settings.logs import SubsystemSignals
from hybrid_model_learning.telemetry.recording import Recording

# (samples,) or (samples, channels); a mapping from names to (samples,); or a list of such logs.
Signals = Any

_WHEEL_ROLES = ("current", "velocity", "command")
_PREFIXES = {"outputs": "y", "inputs": "u"}


def array_sources(given: Mapping[str, Signals], period: float, model: Model | None) -> Sources:
    """`given` maps each role to its arrays. Channels without names take the model's, in order."""
    roles = {role: _logs(role, value) for role, value in given.items() if value is not None}
    if not (np.isfinite(period) and period > 0):
        raise InputError("period must be a positive number of seconds")
    if roles.keys() - {"command"} != {"current", "velocity"} and roles.keys() - {"inputs"} != {
        "outputs"
    }:
        raise InputError("give current and velocity (and a command), or outputs (and inputs)")
    if len({len(logs) for logs in roles.values()}) > 1:
        raise InputError(f"{' and '.join(roles)} must hold the same number of logs")
    first = {role: list(logs[0]) for role, logs in roles.items()}
    subsystems = (
        {n: s.signals for n, s in model.subsystems.items()} if model else _subsystems(first)
    )
    signals, logs = signals_of(subsystems.values()), []
    for index, channels in enumerate(zip(*roles.values(), strict=True)):
        columns = _by_signal(dict(zip(roles, channels, strict=True)), subsystems)
        recording = _recording(signals, columns, period)
        name = f"log_{index + 1}"
        logs.append(Source(name, Path(name), recording, dead_subsystems(recording, subsystems)))
    return Sources(logs, subsystems, (), [line for log in logs for line in log.warnings])


def _logs(role: str, value: Signals) -> list[dict[Any, Floats]]:
    """Each log's channels, by name or by number."""
    several = isinstance(value, list | tuple) and any(
        isinstance(item, Mapping | np.ndarray) for item in value[:1]
    )
    logs: list[dict[Any, Floats]] = []
    for log in value if several else [value]:
        if hasattr(log, "keys") and np.ndim(log) != 1:
            logs.append({str(name): as_columns(role, log[name]).ravel() for name in log})
        else:
            logs.append(dict(enumerate(as_columns(role, log).T)))
    return logs


def _subsystems(channels: Mapping[str, Sequence[Any]]) -> Subsystems:
    if "outputs" in channels:
        names = {
            role: tuple(
                key if isinstance(key, str) else f"{_PREFIXES[role]}{key + 1}" for key in keys
            )
            for role, keys in channels.items()
        }
        if not names["outputs"]:
            raise InputError("outputs is empty")
        return {"system": SubsystemSignals.model_validate(names)}
    wheels = [key if isinstance(key, str) else f"wheel_{key + 1}" for key in channels["current"]]
    return {
        wheel: SubsystemSignals.model_validate({role: f"{wheel}_{role}" for role in channels})
        for wheel in wheels
    }


def _by_signal(
    log: Mapping[str, Mapping[Any, Floats]], subsystems: Subsystems
) -> dict[str, Floats]:
    columns = {}
    for role in (*_WHEEL_ROLES, *_PREFIXES):
        named = {
            name: getattr(each, role) for name, each in subsystems.items() if getattr(each, role)
        }
        if role in _PREFIXES:
            named = {signal: signal for signals in named.values() for signal in signals}
        channels = log.get(role, {})
        if len(channels) != len(named):
            raise InputError(f"{role} has {len(channels)} channels; expected {len(named)}")
        for position, (name, signal) in enumerate(named.items()):
            if name not in channels and position not in channels:
                raise InputError(f"{role} lacks {name!r}; it has {', '.join(channels)}")
            columns[signal] = channels[name if name in channels else position]
    return columns


def _recording(signals: tuple[str, ...], columns: Mapping[str, Floats], period: float) -> Recording:
    count = len(columns[signals[0]]) if signals else 0
    if not count:
        raise InputError("there are no samples")
    for signal in signals:
        if len(columns[signal]) != count:
            raise InputError(
                f"{signals[0]} has {count} samples but {signal} has {len(columns[signal])}"
            )
    values = np.column_stack([columns[signal] for signal in signals])
    values[np.isinf(values)] = np.nan
    time = period * np.arange(count)
    return Recording(signals, values, period, time, np.ones(count, bool), np.array([0, count]))
