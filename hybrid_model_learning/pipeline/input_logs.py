"""Reading a log that need hold only a model's inputs."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hybrid_model_learning.errors import InputError
from hybrid_model_learning.pipeline.models import Model
from hybrid_model_learning.settings.predict import PredictSettings
from hybrid_model_learning.telemetry.base_log import Log
from hybrid_model_learning.telemetry.recording import Recording

_MOST_ROWS = 20_000_000


def read_inputs(settings: PredictSettings, model: Model, outputs: Sequence[str]) -> Recording:
    """The `outputs` that the log lacks are NaN."""
    from hybrid_model_learning.telemetry.logs import open_log

    with open_log(settings.log, settings.msg_path) as log:
        options = model.held, model.period, settings.start, settings.end
        try:
            return log.read(model.signals, *options)
        except InputError:
            absent = [signal for signal in outputs if not _has(log, signal)]
            if len(absent) in (0, len(model.signals)):
                raise
        recording = log.read([s for s in model.signals if s not in absent], *options)
        if set(recording.signals) <= set(model.held):
            recording = _commands(log, recording, settings)
    values = np.pad(recording.values, ((0, 0), (0, len(absent))), constant_values=np.nan)
    return replace(recording, signals=(*recording.signals, *absent), values=values)


def _has(log: Log, signal: str) -> bool:
    try:
        log.samples([signal])
    except InputError:
        return False
    return True


def _commands(log: Log, read: Recording, settings: PredictSettings) -> Recording:
    """Commands that are logged on change set no pace, so they are held on the model's clock."""
    sources = log.samples(read.signals)
    clocks = [s.stamps if np.isfinite(s.stamps).all() else s.received for s in sources]
    first = min(map(np.nanmin, clocks)) if settings.start is None else read.time.min()
    last = max(map(np.nanmax, clocks)) if settings.end is None else read.time.max()
    if not (last - first) / read.period < _MOST_ROWS:
        raise InputError(f"{log.path}: its commands span over {_MOST_ROWS:,} samples")
    time = first + read.period * np.arange(round((last - first) / read.period) + 1)
    values = np.full((len(time), len(read.signals)), np.nan)
    for source, clock in zip(sources, clocks, strict=True):
        for name, column in zip(source.signals, source.values.T, strict=True):
            rows = np.flatnonzero(np.isfinite(column + clock))
            rows = rows[clock[rows].argsort(kind="stable")]
            latest = clock[rows].searchsorted(time + read.period / 2)
            values[:, read.signals.index(name)] = np.append(np.nan, column[rows])[latest]
    arrived, bounds = np.ones(len(time), bool), np.array([0, len(time)])
    return Recording(
        read.signals, values, read.period, time, arrived, bounds, None, (*log.warnings,)
    )
