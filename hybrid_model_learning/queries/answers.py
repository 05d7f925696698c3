"""An operator's answers, as evidence about each sample's mode."""

from bisect import bisect
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from hybrid_model_learning.arrays import Bools, Floats, Ints
from hybrid_model_learning.errors import InputError
from hybrid_model_learning.model.automaton import LIMITS, UNKNOWN
from hybrid_model_learning.model.series import Evidence, Series
from hybrid_model_learning.names import folded
from hybrid_model_learning.queries import ANSWER_ERROR

_DONT_KNOW = ("", "?", UNKNOWN, "don't_know", "don\u2019t_know", "dont_know")
_RULED_OUT = -60.0  # Finite, so that no answer leaves a sample without a mode.


class Answer(NamedTuple):
    """Rows of a recording, both inclusive. A `mode` of "" or "unknown" is "don't know"."""

    subsystem: str | None  # None is every subsystem
    first_row: int
    last_row: int
    mode: str
    place: str = "an answer"  # names it in a warning

    def shifted(self, rows: int) -> "Answer":
        return self._replace(first_row=self.first_row + rows, last_row=self.last_row + rows)


def by_log(answers: Iterable[Answer], counts: Sequence[int]) -> list[tuple[Answer, ...]]:
    """From the rows of logs of these lengths, end to end, to each log's own."""
    starts = [0, *accumulate(counts)]
    parts: list[list[Answer]] = [[] for _ in counts]
    for each in answers:
        for log in range(bisect(starts, each.first_row) - 1, bisect(starts, each.last_row)):
            first, last = max(each.first_row, starts[log]), min(each.last_row, starts[log + 1] - 1)
            parts[log].append(each._replace(first_row=first, last_row=last).shifted(-starts[log]))
    return [tuple(part) for part in parts]


name_key = lru_cache(maxsize=4096)(folded)  # `High load` and `high_load` are one name.


def is_dont_know(mode: str) -> bool:
    return name_key(mode) in _DONT_KNOW


def meanings(name: str, modes: Sequence[str], kinds: Mapping[str, str]) -> list[str]:
    """The mode of that name or, failing that, those of that kind."""
    key, named = name_key(name), [mode for mode in modes if mode != UNKNOWN]
    return [mode for mode in named if name_key(mode) == key] or [
        mode for mode in named if name_key(kinds.get(mode, "")) == key
    ]


@dataclass(frozen=True, eq=False)
class Answered:
    """One subsystem's answers, laid over its rows. Make one with `answered`."""

    answers: tuple[Answer, ...]
    owner: Ints  # (samples,) the answer that holds for each row, or -1
    error: float = ANSWER_ERROR

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(each.mode for each in self.answers if each.mode != UNKNOWN))

    @cached_property
    def name_of(self) -> Ints:
        """Each answer's index into `names`, -1 for "don't know"; then -1, for no answer."""
        index = {name: number for number, name in enumerate(self.names)}
        return np.array([*(index.get(each.mode, -1) for each in self.answers), -1], np.int32)

    @cached_property
    def codes(self) -> Ints:
        """Each row's index into `names`, or -1."""
        return self.name_of[self.owner]

    def at(self, rows: Ints) -> "Answered":
        """On a rising choice of rows. An answer that falls between two takes the later."""
        ends = np.array([each[1:3] for each in self.answers], int).reshape(-1, 2)
        firsts = rows.searchsorted(ends[:, 0]).clip(max=len(rows) - 1)
        lasts = np.maximum(rows.searchsorted(ends[:, 1], "right") - 1, firsts)
        moved = [
            each._replace(first_row=first, last_row=last)
            for each, first, last in zip(self.answers, firsts.tolist(), lasts.tolist(), strict=True)
        ]
        return answered(moved, None, len(rows), self.error)

    def means(self, values: Floats) -> Floats:
        """(answers, columns): the mean over the rows that each holds; NaN if it holds none."""
        rows = np.flatnonzero(self.owner >= 0)
        owner, count = self.owner[rows], len(self.answers)
        sums = np.column_stack([np.bincount(owner, column, count) for column in values[rows].T])
        sizes = np.bincount(owner, minlength=count)
        return sums / np.where(sizes, sizes, np.nan)[:, None]

    def matches(self, modes: Sequence[str], kinds: Mapping[str, str]) -> Bools:
        """(names, modes): which modes each name means."""
        meant = [meanings(name, modes, kinds) for name in self.names]
        table = np.array([[mode in each for mode in modes] for each in meant], bool)
        return table.reshape(len(meant), len(modes))

    def given(self, data: Series, modes: Sequence[str], kinds: Mapping[str, str]) -> Series:
        """Adds the answers to whatever evidence `data` has.

        One sample on its own gets the thesis's b_i(q): right with probability 1 - error, and else
        any other mode. A stretch is taken as given, since it is how a wrong model is corrected.
        """
        if not self.names:
            return data
        named = np.pad(self.codes >= 0, 1)
        alone = named[1:-1] & ~named[:-2] & ~named[2:]
        rows = (1 + self.codes + len(self.names) * alone).astype(np.int32)
        matches = self.matches(modes, kinds)
        wrong = max(self.error / max(len(modes) - 1, 1), np.exp(_RULED_OUT))
        table = np.vstack(
            [
                np.zeros(len(modes)),
                np.where(matches, 0.0, _RULED_OUT * matches.any(axis=1, keepdims=True)),
                np.log(np.where(matches, 1 - self.error, wrong)),
            ]
        )
        if data.evidence:
            earlier = data.evidence.by_regime(modes)
            rows += len(table) * data.evidence.rows
            table = (earlier[:, None] + table).reshape(-1, len(modes))
        return data.given(Evidence(rows, np.pad(table, ((0, 0), (0, 1))), tuple(modes)))


def answered(
    answers: Iterable[Answer], subsystem: str | None, samples: int, error: float = ANSWER_ERROR
) -> Answered:
    """Where answers overlap, the shorter holds, and of equals the later. None takes them all."""
    spellings = dict.fromkeys(_DONT_KNOW, UNKNOWN)
    own = []
    for each in answers:
        mode = spellings.setdefault(name_key(each.mode), each.mode.strip())
        if not 0 <= each.first_row <= each.last_row < samples:
            raise InputError(
                f"{each.place}: rows {each.first_row} to {each.last_row} are not among {samples}"
            )
        if len(spellings) - len(_DONT_KNOW) > LIMITS["regimes"]:
            raise InputError(f"{each.place}: more than {LIMITS['regimes']} names of modes")
        if subsystem is None or each.subsystem in (None, subsystem):
            own.append(each if mode == each.mode else each._replace(mode=mode))
    owner = np.full(samples, -1, np.int32)
    order = [(each.mode != UNKNOWN, each.first_row - each.last_row) for each in own]
    for index in sorted(range(len(own)), key=order.__getitem__):
        owner[own[index].first_row : own[index].last_row + 1] = index
    return Answered(tuple(own), owner, error)
