"""The learner's bounded memory of the drive, in which common things cannot push out rare ones."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from hybrid_model_learning.arrays import Bools, Floats, Ints
from hybrid_model_learning.telemetry.recording import Recording

CHUNK_TIME = 4.0  # s
PARKED, ORDINARY = -2, -1  # A chunk's other topics are 8 × a wheel's index + a fault's mark.
_MOST_BYTES, _CHUNKS = 8 * 2**20, (16, 160)
_RECENT = 0.15  # of the chunks: the newest stay whatever they hold, for an operator to label
_MOST_PARKED = 6
_ORDINARY_SHARE = 10  # × that of one fault of one wheel
_HELD_OUT = 4  # one chunk in so many


@dataclass(eq=False)
class Chunk:
    """A few seconds of rows. Rows are numbered on and on, whatever the clock does."""

    number: int  # of its first row
    time: Floats
    values: Floats
    arrived: Bools
    first: Bools
    marks: Ints  # (rows, wheels): the index of a lasting fault's kind, or 0
    driving: float = 0.0  # seconds
    held_out: bool = False

    def __len__(self) -> int:
        return len(self.time)

    def topics(self) -> list[int]:
        rows, wheels = np.nonzero(self.marks)
        faults = np.unique(8 * wheels + self.marks[rows, wheels]).tolist()
        return faults or [ORDINARY if self.driving else PARKED]


@dataclass(frozen=True)
class Stretch:
    """Numbered rows of one subsystem, both inclusive, with the chunks that hold them."""

    subsystem: str
    first: int
    last: int
    chunks: list[Chunk]

    @property
    def times(self) -> tuple[float, float]:
        head, tail = self.chunks[0], self.chunks[-1]
        return float(head.time[self.first - head.number]), float(tail.time[self.last - tail.number])


def stretch_of(subsystem: str, first: int, last: int, chunks: Iterable[Chunk]) -> Stretch:
    own = [chunk for chunk in chunks if chunk.number <= last and first < chunk.number + len(chunk)]
    return Stretch(subsystem, first, last, own)


def in_order(chunks: Iterable[Chunk]) -> list[Chunk]:
    return [chunk for _, chunk in sorted({chunk.number: chunk for chunk in chunks}.items())]


def row_numbers(chunks: Sequence[Chunk]) -> Ints:
    return np.concatenate([chunk.number + np.arange(len(chunk)) for chunk in chunks])


def recording_of(chunks: Sequence[Chunk], signals: tuple[str, ...], period: float) -> Recording:
    time, arrived, first = (
        np.concatenate([getattr(chunk, part) for chunk in chunks])
        for part in ("time", "arrived", "first")
    )
    values = np.concatenate([chunk.values for chunk in chunks], dtype=float)
    starts = np.flatnonzero(first | (np.diff(row_numbers(chunks), prepend=-2) != 1))
    return Recording(signals, values, period, time, arrived, np.append(starts, len(time)))


class Buffer:
    """When full, it forgets from the commonest topic, and never that topic's oldest third."""

    def __init__(self, signals: int, period: float) -> None:
        size = CHUNK_TIME / period * (4.5 * signals + 10)
        self.capacity = int(np.clip(_MOST_BYTES // size, *_CHUNKS))
        self._topics: dict[Chunk, list[int]] = {}
        self._seen: Counter[int] = Counter()
        self._random = np.random.default_rng(0)

    @property
    def chunks(self) -> list[Chunk]:
        return list(self._topics)

    def restore(self, chunks: Iterable[Chunk]) -> None:
        """Also after the chunks' marks have changed."""
        self._topics = {chunk: chunk.topics() for chunk in chunks}
        self._seen = self._sizes()

    def add(self, chunk: Chunk, *, novel: bool = False) -> None:
        """What is new is never held out, since it may be the only case to learn from."""
        self._topics[chunk] = topics = chunk.topics()
        self._seen.update(topics)
        chunk.held_out = not novel and min(self._seen[t] for t in topics) % _HELD_OUT == 0
        older = self.chunks[: -round(_RECENT * self.capacity)]
        parked = [each for each in older if self._topics[each] == [PARKED]]
        if len(parked) > _MOST_PARKED:
            self._forget(parked)
        elif len(self._topics) > self.capacity:
            sizes = self._sizes()
            sizes[ORDINARY] //= _ORDINARY_SHARE
            plenty = [min(sizes[topic] for topic in self._topics[each]) for each in older]
            most = max(plenty)
            self._forget([each for each, size in zip(older, plenty, strict=True) if size == most])

    def _sizes(self) -> Counter[int]:
        return Counter(topic for topics in self._topics.values() for topic in topics)

    def _forget(self, among: list[Chunk]) -> None:
        del self._topics[among[self._random.integers(len(among) // 3, len(among))]]
