"""A run's modes with the operator's answers taken in, and the answers that do not fit."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from hybrid_model_learning.arrays import Bools
from hybrid_model_learning.model.automaton import UNKNOWN
from hybrid_model_learning.pipeline.analysis import Analysis, LogModes, modes_in
from hybrid_model_learning.pipeline.models import Model, Subsystem
from hybrid_model_learning.pipeline.sources import Source
from hybrid_model_learning.pipeline.tracks import Track, track_subsystem
from hybrid_model_learning.queries.answers import Answer, Answered, answered, by_log

_CONTRADICTED = 0.98  # the mean probability of other modes, by the signals alone
_MOST_CONFLICTS = 5


def with_answers(analysis: Analysis, answers: Sequence[Answer], error: float) -> Analysis:
    """`analysis` is of the signals alone, and `answers` are on the rows of its logs end to end."""
    logs, conflicts = [], []
    counts = [len(log.recording.values) for log in analysis.logs]
    for log, own in zip(analysis.logs, by_log(answers, counts), strict=True):
        tracks = dict(log.tracks)
        for name, track, found in _tracks(analysis.model, log, own, error) if own else ():
            tracks[name] = track
            conflicts += found
        logs.append(replace(log, tracks=tracks))
    conflicts = list(dict.fromkeys(conflicts))
    if (more := len(conflicts) - _MOST_CONFLICTS) > 0:
        conflicts[_MOST_CONFLICTS:] = [f"{more} more answers conflict"]
    return replace(analysis, logs=logs, warnings=(*analysis.warnings, *conflicts))


def answered_modes(
    log: Source, model: Model, error: float, *, causal: bool = False
) -> tuple[LogModes, tuple[str, ...]]:
    """One log's modes, given its own answers, and the warnings about those."""
    alone = Analysis(model, [modes_in(log, model, causal=causal)], causal)
    told = with_answers(alone, log.answers, error)
    return told.logs[0], told.warnings


def _tracks(
    model: Model, log: LogModes, answers: Sequence[Answer], error: float
) -> Iterator[tuple[str, Track, list[str]]]:
    for data in model.data(log.recording, model.subsystems.keys() - log.tracks.keys()):
        subsystem = model.subsystems[data.name]
        said = answered(answers, data.name, len(data.series), error)
        if not said.names:
            continue
        series = said.given(data.series, subsystem.automaton.modes, subsystem.kinds)
        track = track_subsystem(subsystem, data._replace(series=series), causal=False)
        meant = said.matches(track.names, subsystem.kinds)
        # What the operator has named is not unknown, however badly it fits.
        named = np.append(meant.any(axis=1), False)[said.codes]
        named &= track.modes == track.names.index(UNKNOWN)
        track.modes[named] = meant.argmax(axis=1)[said.codes[named]]
        found = _contradicted(said, subsystem, log.tracks[data.name], data.name)
        yield data.name, track, [*_overlaps(said), *_unlearned(said, meant, data.name), *found]


def _overlaps(said: Answered) -> Iterator[str]:
    for index, answer in enumerate(said.answers if len(said.names) > 1 else ()):
        rows = slice(answer.first_row, answer.last_row + 1)
        other = said.codes[rows] != said.name_of[index]
        if answer.mode != UNKNOWN and other.any():
            winner = said.answers[said.owner[rows][other.argmax()]]
            yield (
                f"{answer.place}: {answer.mode} conflicts with {winner.mode} at {winner.place},"
                " which holds where they overlap"
            )


def _unlearned(said: Answered, meant: Bools, name: str) -> Iterator[str]:
    """A name that no mode bears had nothing to be learned from."""
    for index in np.flatnonzero(~meant.any(axis=1)).tolist():
        answer = next(each for each in said.answers if each.mode == said.names[index])
        yield f"{answer.place}: {answer.mode} is not used, since {name} has no readings there"


def _contradicted(said: Answered, subsystem: Subsystem, blind: Track, name: str) -> Iterator[str]:
    meant = np.pad(said.matches(blind.names, subsystem.kinds), ((0, 1), (0, 0)))
    meant[:, blind.names.index(UNKNOWN)] = meant[-1] = True
    against = blind.probability * ~meant[said.codes, blind.modes]
    for index in np.flatnonzero(said.means(against[:, None]) > _CONTRADICTED).tolist():
        answer = said.answers[index]
        found = np.bincount(blind.modes[answer.first_row : answer.last_row + 1]).argmax()
        yield (
            f"{answer.place}: {answer.mode} conflicts with the signals of {name},"
            f" which say {blind.names[found]}"
        )
