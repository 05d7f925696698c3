"""What every kind of bag file gives: topics, and their messages in batches."""

import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from hybrid_model_learning.arrays import Ints

MOST_UNPACKED_BYTES = 2**30  # of one chunk or message
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_BATCH_MESSAGES = 8192
_BATCH_BYTES = 2**23

Row = tuple[str, int, int, bytes]  # topic, receive time, place in the file, message


class Topic(NamedTuple):
    name: str
    type: str
    messages: int
    definition: str = ""


class Batch(NamedTuple):
    """Serialised messages of one topic."""

    topic: str
    data: Ints  # bytes, among which the messages lie
    starts: Ints
    sizes: Ints
    received: Ints  # nanoseconds
    places: Ints  # grow through the file, whatever the clocks do

    def message(self, row: int) -> bytes:
        return self.data[self.starts[row] : self.starts[row] + self.sizes[row]].tobytes()


class Storage(Protocol):
    """One file of a bag. Damage found while reading is added to `warnings`."""

    topics: list[Topic]
    warnings: list[str]

    def batches(self, topics: Collection[str]) -> Iterator[Batch]: ...

    def received(self) -> dict[str, Ints]:
        """Each topic's receive times in nanoseconds, without reading the messages."""

    def close(self) -> None: ...


class Packer:
    """Gathers single messages into batches."""

    def __init__(self) -> None:
        self._rows: list[Row] = []
        self._bytes = 0

    def add(self, rows: Iterable[Row]) -> Iterator[Batch]:
        for row in rows:
            self._rows.append(row)
            self._bytes += len(row[3])
            if self._bytes > _BATCH_BYTES or len(self._rows) == _BATCH_MESSAGES:
                yield from self.flush()

    def flush(self) -> Iterator[Batch]:
        rows, self._rows, self._bytes = self._rows, [], 0
        for topic in dict.fromkeys([row[0] for row in rows]):
            _, *columns = zip(*[row for row in rows if row[0] == topic], strict=True)
            yield _packed(topic, *columns)


def batched(rows: Iterable[Row]) -> Iterator[Batch]:
    packer = Packer()
    yield from packer.add(rows)
    yield from packer.flush()


def uncompressed(batch: Batch) -> Iterator[Batch]:
    """The batch, or its messages unpacked if the recorder compressed each one."""
    if not len(batch.starts) or not batch.message(0).startswith(ZSTD_MAGIC):
        yield batch
        return
    times = zip(batch.received.tolist(), batch.places.tolist(), strict=True)
    yield from batched(
        (batch.topic, received, place, unpacked(batch.message(row), "zstd"))
        for row, (received, place) in enumerate(times)
    )


def unpacked(data: Any, compression: str, limit: int = MOST_UNPACKED_BYTES) -> bytes:
    """As much as a frame gives, even if it is cut short; nothing if it is corrupt."""
    import lz4.frame

    decompressor = (
        lz4.frame.LZ4FrameDecompressor if compression == "lz4" else zstd().ZstdDecompressor
    )
    try:
        return decompressor().decompress(data, max_length=limit)
    except (RuntimeError, zstd().ZstdError):
        return b""


def seconds(nanoseconds: Any) -> Any:
    """The same float for an integer as for an array of them."""
    return nanoseconds // 10**9 + nanoseconds % 10**9 * 1e-9


def zstd() -> Any:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd


def at_every_byte(data: Ints, code: str) -> Any:
    """A view whose element i is the value that starts at byte i."""
    kind = np.dtype(code)
    return np.ndarray((max(len(data) - kind.itemsize + 1, 0),), kind, data, strides=(1,))


def _packed(topic: str, *columns: Sequence[Any]) -> Batch:
    received, places, messages = columns
    sizes = np.fromiter(map(len, messages), np.int64, len(messages))
    data = np.frombuffer(b"".join(messages), np.uint8)
    return Batch(topic, data, np.cumsum(sizes) - sizes, sizes, np.array(received), np.array(places))
