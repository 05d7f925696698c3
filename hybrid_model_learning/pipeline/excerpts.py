"""Bounded parts of a recording, for a search that cannot hold every log."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from hybrid_model_learning.arrays import Bools
from hybrid_model_learning.model.automaton import UNKNOWN
from hybrid_model_learning.pipeline.analysis import LogModes
from hybrid_model_learning.pipeline.sources import Source
from hybrid_model_learning.telemetry.recording import Recording

_STRETCH, _LEAST_ROWS = 30.0, 200  # seconds, and rows, of one piece
_PARKED = 0.05  # × the log's top speed
_PARKED_SHARE = 0.1
_LASTING, _AROUND = 0.5, 3.0  # seconds of an unknown event, and of context to either side


def stretch_rows(period: float) -> int:
    return max(round(min(_STRETCH / period, 100 * _LEAST_ROWS)), _LEAST_ROWS)


def spread_rows(recording: Recording, rows: int, speeds: Iterable[str]) -> Bools:
    """About `rows` rows in evenly spread stretches. Those where `speeds` rest count for less."""
    count, length = len(recording.values), stretch_rows(recording.period)
    if count <= max(rows, length):
        return np.ones(count, bool)
    starts = np.arange(0, count, length)
    pace = np.zeros(len(starts))
    for speed in speeds:
        column = np.nan_to_num(np.abs(recording.values[:, recording.signals.index(speed)]))
        pace += np.add.reduceat(column, starts)
    weights = np.cumsum(np.where(pace >= _PARKED * pace.max(), 1.0, _PARKED_SHARE))
    wanted = max(rows // length, 1)
    chosen = np.zeros(len(starts), bool)
    chosen[weights.searchsorted((np.arange(wanted) + 0.5) * weights[-1] / wanted)] = True
    return chosen.repeat(length)[:count]


def unknown_rows(log: LogModes, rows: int) -> Bools:
    """The first `rows` rows in and around what the model cannot explain."""
    recording = log.recording
    kept, around = np.zeros(len(recording.values), bool), round(_AROUND / recording.period) + 1
    longest = stretch_rows(recording.period)
    for name, events in log.events.items():
        unknown = events.modes == log.tracks[name].names.index(UNKNOWN)
        unknown &= events.seconds(recording.period) >= _LASTING
        for first, last in zip(events.first[unknown], events.last[unknown], strict=True):
            kept[max(first - around, 0) : min(last, first + longest) + around] = True
    return kept & (np.cumsum(kept) <= rows)


def excerpt(log: Source, kept: Bools) -> Source:
    """The kept rows, and what the answers say of those."""
    if kept.all():
        return log
    recording, rows = log.recording, np.flatnonzero(kept)
    fresh = (np.diff(rows, prepend=-2) > 1) | np.isin(rows, recording.bounds)
    part = replace(
        recording,
        values=recording.values[rows],
        time=recording.time[rows],
        arrived=recording.arrived[rows],
        bounds=np.append(np.flatnonzero(fresh), len(rows)),
        received=None,
    )
    answers = []
    for each in log.answers:
        first, stop = rows.searchsorted([each.first_row, each.last_row + 1]).tolist()
        if first < stop:
            answers.append(each._replace(first_row=first, last_row=stop - 1))
    return log._replace(recording=part, answers=tuple(answers))
