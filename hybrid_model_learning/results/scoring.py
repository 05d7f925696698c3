"""Scores found modes against true ones, by the time that they share."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import pairwise, product
from statistics import median
from typing import NamedTuple

import numpy as np

from hybrid_model_learning.arrays import Floats, Ints
from hybrid_model_learning.errors import InputError, not_found
from hybrid_model_learning.names import folded
from hybrid_model_learning.results.labels import Label

TOLERATED_FALSE_ALARMS = 0.01  # of a subsystem's time, for a mode that is never true of it
_LONGEST_PERIOD = 1.05  # s; a wider gap between stretches is never just the step between samples
_ROUNDING = 1e-5  # s

_folded = lru_cache(maxsize=4096)(folded)


class ModeScore(NamedTuple):
    subsystem: str
    mode: str
    true_seconds: float
    found_seconds: float
    shared_seconds: float
    judged: bool

    @property
    def f1(self) -> float:
        return 2 * self.shared_seconds / (self.true_seconds + self.found_seconds)

    @property
    def precision(self) -> float | None:
        return self.shared_seconds / self.found_seconds if self.found_seconds else None

    @property
    def recall(self) -> float | None:
        return self.shared_seconds / self.true_seconds if self.true_seconds else None

    def passes(self, min_f1: float) -> bool:
        return not self.judged or self.f1 >= min_f1 - 1e-9


class _Stretch(NamedTuple):
    start: float
    end: float
    label: Label


def score(truth: Sequence[Label], events: Sequence[Label]) -> list[ModeScore]:
    """Only the time that `truth` labels counts. Where `events` is silent there, it has missed."""
    modes = _spellings(label.mode for label in (*truth, *events))
    subsystems = _spellings(t.subsystem for t in truth)
    if any(label.subsystem is None for label in truth):
        subsystems = _spellings(e.subsystem for e in events) | subsystems
    true_rows, found_rows = _grouped(truth), _grouped(events)
    logs = _logs(truth, events)
    scores = []
    for key, subsystem in (subsystems or {"": "all"}).items():
        seconds: Counter[tuple[str, str | None]] = Counter()
        for log in logs:
            groups = set(product((log, ""), (key, "")))
            true, found = (
                [label for group in sorted(groups) for label in rows.get(group, ())]
                for rows in (true_rows, found_rows)
            )
            seconds.update(_confusion(true, found))
        scores += _mode_scores(subsystem, seconds, modes)
    if not scores:
        raise InputError("the truth labels no length of time")
    if events and not any(row.found_seconds for row in scores):
        raise InputError(
            "the files share no subsystem and time: are they of one run and one clock?"
        )
    return scores


def _spellings(names: Iterable[str | None]) -> dict[str, str]:
    spellings: dict[str, str] = {}
    for name in filter(None, dict.fromkeys(names)):
        spellings.setdefault(_folded(name), name)
    return spellings


def _grouped(labels: Iterable[Label]) -> dict[tuple[str, str], list[Label]]:
    groups = defaultdict(list)
    for label in labels:
        groups[label.log or "", _folded(label.subsystem or "")].append(label)
    return groups


def _logs(truth: Sequence[Label], events: Sequence[Label]) -> list[str]:
    true, found = ({label.log or "" for label in labels} for labels in (truth, events))
    if found and "" not in found and (absent := true - found - {""}):
        raise not_found("events for the log", min(absent), sorted(found))
    return sorted((true | found if "" in true else true) - {""}) or [""]


def _confusion(truth: list[Label], events: list[Label]) -> dict[tuple[str, str | None], float]:
    """Seconds for each pair of true and found mode, on one subsystem of one log."""
    if not truth:
        return {}
    known = [t for label in (*truth, *events) for t in (label.start, label.end) if t is not None]
    first, last = min(known, default=0.0), max(known, default=0.0)
    span = first, last if last > first else first + 1  # With no times, each log weighs the same.
    true, found = _stretches(truth, span), _stretches(events, span)
    period = min(filter(None, map(_period, (true, found))), default=0.0)
    true_ends, found_ends = _held_ends(true, period), _held_ends(found, period)
    edges = np.unique([*(s.start for s in (*true, *found)), *true_ends, *found_ends])
    pieces = _covering(true, true_ends, edges), _covering(found, found_ends, edges), np.diff(edges)
    seconds: dict[tuple[str, str | None], float] = defaultdict(float)
    for i, j, length in zip(*(piece.tolist() for piece in pieces), strict=True):
        if i >= 0:
            found_mode = _folded(found[j].label.mode) if j >= 0 else None
            seconds[_folded(true[i].label.mode), found_mode] += length
    return seconds


def _stretches(labels: list[Label], span: tuple[float, float]) -> list[_Stretch]:
    """In order and apart. Overlaps of one mode are joined; those of two are a contradiction."""
    closed = (
        _Stretch(span[0] if r.start is None else r.start, span[1] if r.end is None else r.end, r)
        for r in labels
    )
    stretches: list[_Stretch] = []
    for stretch in sorted(closed, key=lambda stretch: stretch[:2]):
        if not stretches or stretch.start >= stretches[-1].end - _ROUNDING:
            stretches.append(stretch)
            continue
        last, label = stretches[-1], stretch.label
        if _folded(label.mode) != _folded(last.label.mode):
            raise InputError(
                f"{label.place}: {label.mode} overlaps {last.label.mode} at {last.label.place}"
            )
        stretches[-1] = last._replace(end=max(last.end, stretch.end))
    return stretches


def _period(stretches: list[_Stretch]) -> float:
    """The usual step from one stretch's last sample to the next one's first; 0 if none shows."""
    gaps = [after.start - before.end for before, after in pairwise(stretches)]
    usual = median(gaps) if gaps else 0.0
    return usual if _ROUNDING < usual <= _LONGEST_PERIOD else 0.0


def _held_ends(stretches: list[_Stretch], period: float) -> Floats:
    """A sample lasts until the next, so that a stretch of one sample has a length too."""
    ends = np.array([stretch.end for stretch in stretches], float)
    following = np.array([*(stretch.start for stretch in stretches), math.inf][1:], float)
    return np.where(following - ends <= 1.5 * period, following, ends)


def _covering(stretches: list[_Stretch], ends: Floats, edges: Floats) -> Ints:
    """The stretch over each piece between two edges, or -1."""
    index = np.searchsorted([stretch.start for stretch in stretches], edges[:-1], "right") - 1
    return np.where(edges[:-1] < np.append(ends, -math.inf)[index], index, -1)


def _mode_scores(
    subsystem: str, seconds: Counter[tuple[str, str | None]], modes: dict[str, str]
) -> list[ModeScore]:
    true: dict[str | None, float] = defaultdict(float)
    found: dict[str | None, float] = defaultdict(float)
    for (true_mode, found_mode), length in seconds.items():
        true[true_mode] += length
        found[found_mode] += length
    tolerated = TOLERATED_FALSE_ALARMS * sum(true.values())
    return [
        ModeScore(
            subsystem,
            modes[key],
            true[key],
            found[key],
            float(seconds[key, key]),
            judged=true[key] > 0 or found[key] > tolerated,
        )
        for key in sorted(filter(None, {*true, *found}))
    ]
