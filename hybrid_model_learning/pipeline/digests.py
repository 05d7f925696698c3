"""Reduces one log, on its own, to its digest."""

import numpy as np

from hybrid_model_learning.arrays import Bools, Floats, Ints
from hybrid_model_learning.pipeline.analysis import Analysis, LogModes
from hybrid_model_learning.pipeline.models import Model, Subsystem
from hybrid_model_learning.pipeline.tracks import Track
from hybrid_model_learning.results.digest import (
    RESIDUAL_BINS,
    RESIDUAL_STEP,
    EventTable,
    GroundEvent,
    LogDigest,
    SubsystemDigest,
    outline,
)
from hybrid_model_learning.results.events import Events
from hybrid_model_learning.results.ground import find_ground
from hybrid_model_learning.wheels.kinds import KINDS

SIGNAL_BYTES = 3_000_000  # of all logs in a report together
_PERSISTENCE_LAG = 10
_MOST_LOAD = 1e4


def digests_of(analysis: Analysis) -> list[LogDigest]:
    share = SIGNAL_BYTES // len(analysis.logs)
    return [digest_log(analysis.model, log, share) for log in analysis.logs]


def digest_log(model: Model, log: LogModes, signal_bytes: int) -> LogDigest:
    """The signals are thinned to `signal_bytes`. The events never are."""
    recording, time = log.recording, log.recording.time
    kinds = {name: _kinds(model.subsystems[name], track) for name, track in log.tracks.items()}
    loads = {name: track.loads for name, track in log.tracks.items() if track.loads is not None}
    drawn = {name: _drawn_signals(model.subsystems[name]) for name in log.tracks}
    each = signal_bytes // (1 + sum(map(len, drawn.values())))
    together, ground, shared_load = np.zeros(len(time), bool), [], None
    if len(loads) > 1:
        found = find_ground([kinds[name] for name in loads], list(loads.values()), recording)
        together = found.together
        shared_load = outline("shared load", found.load, each, found.stride)
        ground = [
            GroundEvent(first, last, float(time[first]), float(time[last]), kind, ratio)
            for first, last, kind, ratio in found.stretches
        ]
    subsystems = {}
    for name, track in log.tracks.items():
        still = np.isin(kinds[name], [KINDS.index("idle"), KINDS.index("stalled")])
        subsystems[name] = SubsystemDigest(
            _event_table(model, log, name, together),
            [outline(label, _signal(model, log, name, s), each) for label, s in drawn[name]],
            *_residuals(track.misfit[~still]),
            track.log_likelihood,
        )
    edges = np.unique(recording.bounds)
    ends = np.column_stack([edges[:-1], edges[1:] - 1])
    received = np.nan if recording.received is None else recording.received[0]
    return LogDigest(
        log.name,
        recording.period,
        len(time),
        int(recording.arrived.sum()),
        float(received) if np.isfinite(received) else None,
        np.hstack([ends, time[ends]]),
        subsystems,
        ground,
        shared_load,
    )


def _kinds(subsystem: Subsystem, track: Track) -> Ints:
    """Each sample's index into KINDS, or -1."""
    kinds = [subsystem.kind(mode) for mode in track.names]
    return np.array([KINDS.index(k) if k in KINDS else -1 for k in kinds], np.int8)[track.modes]


def _drawn_signals(subsystem: Subsystem) -> list[tuple[str, str]]:
    signals = subsystem.signals
    if signals.current and signals.velocity:
        return [("current", signals.current), ("velocity", signals.velocity)]
    return [(signal, signal) for signal in signals.signals]


def _signal(model: Model, log: LogModes, name: str, signal: str) -> Floats:
    scale = model.subsystems[name].signals.scales.get(signal, 1.0)
    return log.recording.values[:, log.recording.signals.index(signal)] * scale


def _event_table(model: Model, log: LogModes, name: str, together: Bools) -> EventTable:
    events, loads, time = log.events[name], log.tracks[name].loads, log.recording.time
    load = heading = np.full(len(events.first), np.nan)
    if loads is not None and model.drivetrain:
        rolling = np.isfinite(loads[:, 0])
        count = _sums(rolling, events)
        count[count == 0] = np.nan
        way = np.sign(_signal(model, log, name, str(model.wheels[name].velocity)))
        load = _medians(loads[:, 0], events)
        heading = _sums(np.where(rolling, np.nan_to_num(way), 0), events) / count
        heading *= model.drivetrain.wheels[name].forward
    return EventTable(
        events.first,
        events.last,
        time[events.first],
        time[events.last],
        events.modes,
        events.probability,
        load,
        heading,
        2 * _sums(together, events) > events.samples,
    )


def _sums(values: Floats | Bools, events: Events) -> Floats:
    return np.add.reduceat(values, events.first, dtype=float)


def _medians(loads: Floats, events: Events) -> Floats:
    """One sort serves all events, as each one's values are lifted above the last one's."""
    lengths, measured = np.diff(events.first, append=len(loads)), np.isfinite(loads)
    lifts = 4 * _MOST_LOAD * np.arange(len(lengths))
    bounded = np.where(measured, loads.clip(-_MOST_LOAD, _MOST_LOAD), 2 * _MOST_LOAD)
    ordered = np.sort(bounded[events.first[0] :] + np.repeat(lifts, lengths))
    counts = _sums(measured, events).astype(int)
    return np.where(counts, ordered[events.first - events.first[0] + counts // 2] - lifts, np.nan)


def _residuals(misfit: Floats) -> tuple[Ints, float]:
    sizes = np.sqrt(misfit[misfit >= 0])
    bins = np.minimum(sizes / RESIDUAL_STEP, RESIDUAL_BINS - 1).astype(np.intp)
    centred = bins - (bins.mean() if len(bins) else 0.0)
    lagged = (centred[_PERSISTENCE_LAG:] * centred[:-_PERSISTENCE_LAG]).sum()
    return np.bincount(bins, minlength=RESIDUAL_BINS), float(
        lagged / (np.square(centred).sum() or 1)
    )
