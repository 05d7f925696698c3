"""The open questions, and the operator's answers with the rows that they are about."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hybrid_model_learning.errors import InputError
from hybrid_model_learning.onboard.buffer import Chunk, Stretch, row_numbers, stretch_of
from hybrid_model_learning.onboard.fitting import Label
from hybrid_model_learning.onboard.store import Store
from hybrid_model_learning.pipeline.questions import Question
from hybrid_model_learning.queries.answers import name_key

LONGEST_LABEL = 60.0  # s
_LONGEST_NAME, _MOST_NAMES, _MOST_LABELS = 64, 24, 1000
_ANSWERABLE = 30  # A question stays answerable after newer ones have replaced it.
_ROUNDING = 1e-6  # s


class Query(NamedTuple):
    id: str
    stretch: Stretch
    question: Question


class AnswerBook:
    """All answers stay on disk. Fits use the newest, whose rows fill up to `capacity` chunks."""

    def __init__(self, store: Store, capacity: int) -> None:
        self._store, self._capacity = store, capacity
        self.count = len(store.answer_files())
        self.labels: list[Label] = []
        self._replaced: set[str] = set()  # the names in answers that later ones have replaced
        self.damaged: list[Path] = []
        self.open: list[Query] = []
        self._asked: dict[str, Query] = {}
        for label in store.read_answers():
            if isinstance(label, Path):
                self.damaged.append(label)
                continue
            if any(_same_rows(label, later) for later in self.labels):
                self._replaced.add(label.mode)
                continue
            self.labels.insert(0, label)
            if self._trim():
                break

    @property
    def chunks(self) -> list[Chunk]:
        return [chunk for label in self.labels for chunk in label.stretch.chunks]

    @property
    def withdrawn(self) -> set[str]:
        """The names that only replaced answers gave."""
        standing = {name_key(label.mode) for label in self.labels}
        return {name for name in self._replaced if name_key(name) not in standing}

    def ask(self, questions: Sequence[Question], chunks: Sequence[Chunk]) -> None:
        self.open = []
        for question in questions:
            key = hashlib.sha256(repr(question[:3]).encode()).hexdigest()[:8]
            self._asked.pop(key, None)
            self._asked[key] = Query(key, stretch_of(*question[:3], chunks), question)
            self.open.append(self._asked[key])
        self._asked = dict(list(self._asked.items())[-_ANSWERABLE:])
        self._close_answered()

    def stretch_asked(self, key: str) -> Stretch:
        if key not in self._asked:
            raise InputError(f"no question {key[:40]!r}; it may have been replaced by newer ones")
        return self._asked[key].stretch

    def add(self, stretch: Stretch, mode: str) -> None:
        """Returns once the answer is on disk. It replaces an earlier one about the same rows."""
        mode = mode.strip()
        if len(mode) > _LONGEST_NAME or not mode.isprintable():
            raise InputError(f"a mode's name is printable, and {_LONGEST_NAME} characters at most")
        label = Label(stretch, mode)
        standing = [*(each for each in self.labels if not _same_rows(each, label)), label]
        if len({name_key(each.mode) for each in standing}) > _MOST_NAMES:
            raise InputError(f"the limit is {_MOST_NAMES} names of modes")
        try:
            self._store.write_answer(label)
        except OSError as error:
            raise InputError(f"the answer could not be saved: {error.strerror}") from None
        self._replaced.update(each.mode for each in self.labels if _same_rows(each, label))
        self.labels = standing
        self.count += 1
        self._trim()
        self._close_answered()

    def _trim(self) -> bool:
        before = len(self.labels)
        while len(self.labels) > _MOST_LABELS or (
            len(self.labels) > 1 and len({chunk.number for chunk in self.chunks}) > self._capacity
        ):
            del self.labels[0]
        # Labels that were read from disk each have their own copy of the rows.
        shared = {chunk.number: chunk for chunk in self.chunks}
        for label in self.labels:
            label.stretch.chunks[:] = [shared[chunk.number] for chunk in label.stretch.chunks]
        return len(self.labels) < before

    def _close_answered(self) -> None:
        done = {(s.subsystem, s.first, s.last) for s, _ in self.labels}
        self.open = [query for query in self.open if query.question[:3] not in done]


def _same_rows(one: Label, other: Label) -> bool:
    a, b = one.stretch, other.stretch
    return (a.first, a.last, a.subsystem) == (b.first, b.last, b.subsystem)


def stretch_between(subsystem: str, start: float, end: float, chunks: Sequence[Chunk]) -> Stretch:
    """The latest rows with these times, if the clock showed them twice. `end` 0 is the newest."""
    if not start:
        raise InputError("a label needs a start, on the clock of the samples' stamps")
    time = np.concatenate([chunk.time for chunk in chunks]) if chunks else np.zeros(0)
    end = end or float(time[-1] if len(time) else start)
    if not 0 <= end - start <= LONGEST_LABEL:
        raise InputError(f"a label must end 0 to {LONGEST_LABEL:g} s after its start")
    inside = np.flatnonzero((time >= start - _ROUNDING) & (time <= end + _ROUNDING))
    if not len(inside):
        raise InputError(f"the buffer holds no sample from {start:.3f} to {end:.3f}")
    breaks = np.flatnonzero((np.diff(inside) > 1) | (np.diff(time[inside]) < 0))
    rows = inside[[breaks[-1] + 1 if len(breaks) else 0, -1]]
    first, last = row_numbers(chunks)[rows].tolist()
    return stretch_of(subsystem, first, last, chunks)
