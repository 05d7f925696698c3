"""MCAP files, read from the front so that a cut or damaged one gives all that is intact."""

import mmap
import re
import struct
import zlib
from array import array
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hybrid_model_learning.arrays import Ints
from hybrid_model_learning.telemetry.storage import (
    MOST_UNPACKED_BYTES,
    Batch,
    Packer,
    Topic,
    at_every_byte,
    unpacked,
)

MAGIC = b"\x89MCAP0\r\n"
_FOOTER, _SCHEMA, _CHANNEL, _MESSAGE, _CHUNK, _MESSAGE_INDEX = 2, 3, 4, 5, 6, 7
_LAST_OPCODE, _FIRST_PRIVATE_OPCODE = 0x0F, 0x80
_RECORD = struct.Struct("<BQ")  # opcode, length
_MESSAGE_HEAD = struct.Struct("<H4xQ8x")  # channel, receive time
_CHUNK_HEAD = struct.Struct("<16xQII")  # unpacked size, checksum, length of the compression's name
_CHUNK_START = re.compile(
    rb"\x06.{4}\0{4}.{20}\0{4}.{4}(\0{4}|\x03\0{3}lz4|\x04\0{3}zstd).{4}\0{4}[\x03-\x05\x28]",
    re.DOTALL,
)
_PAYLOAD = _RECORD.size + _MESSAGE_HEAD.size
_FEW_MESSAGES = 128  # Fewer than this in a chunk are cheaper to copy than to slice in place.
_LOOSE_BYTES = 2**22
_PARSE_ERRORS = (struct.error, UnicodeDecodeError)


class _Chunk(NamedTuple):
    start: int
    stop: int
    compression: str
    size: int  # unpacked
    checksum: int  # 0 for none
    messages: dict[int, Ints]  # by channel, each message's receive time and offset


class McapFile:
    def __init__(self, path: Path, name: str) -> None:
        with path.open("rb") as file:
            self._map = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        self._bytes = memoryview(self._map)[: _written_length(self._map)]
        self._name = name
        self._schemas: dict[int, tuple[str, str]] = {}
        self._channels: dict[int, tuple[str, int]] = {}
        self._chunks: list[_Chunk] = []
        self.warnings: list[str] = []
        self._scan()
        counts: Counter[int] = Counter()
        for chunk in self._chunks:
            counts.update({channel: len(index) for channel, index in chunk.messages.items()})
        self.topics = []
        for channel, (topic, schema) in self._channels.items():
            kind, definition = self._schemas.get(schema, ("", ""))
            self.topics.append(Topic(topic, kind, counts[channel], definition))

    def close(self) -> None:
        """The file is unmapped once the last batch that views it is gone."""
        self._chunks.clear()
        del self._bytes, self._map

    def received(self) -> dict[str, Ints]:
        parts = defaultdict(list)
        for chunk in self._chunks:
            for channel in chunk.messages.keys() & self._channels.keys():
                parts[self._channels[channel][0]].append(chunk.messages[channel][:, 0])
        return {topic: np.concatenate(times) for topic, times in parts.items()}

    def batches(self, topics: Collection[str]) -> Iterator[Batch]:
        wanted = {key: topic for key, (topic, _) in self._channels.items() if topic in topics}
        packer = Packer()
        lost = 0
        for number, chunk in enumerate(self._chunks):
            channels = [key for key in chunk.messages if key in wanted and len(chunk.messages[key])]
            records = self._records(chunk) if channels else b""
            for channel in channels:
                batch = _batch(wanted[channel], records, channel, chunk.messages[channel], number)
                lost += len(chunk.messages[channel]) - len(batch.starts)
                if len(batch.starts) >= _FEW_MESSAGES:
                    yield batch
                    continue
                columns = (column.tolist() for column in batch[2:])
                yield from packer.add(
                    (batch.topic, received, place, bytes(records[start : start + size]))
                    for start, size, received, place in zip(*columns, strict=True)
                )
            self._release(chunk.start, chunk.stop)
        yield from packer.flush()
        if lost:
            self.warnings.append(f"{self._name}: {lost} messages are lost in damaged chunks")

    def _scan(self) -> None:
        """Finds the chunks. Only those without a whole index, or with a new topic, are opened."""
        position, size = len(MAGIC), len(self._bytes)
        is_whole = self._bytes[-len(MAGIC) :] == MAGIC and size > len(MAGIC)
        while (position := self._scan_from(position)) < size:
            resumed = _CHUNK_START.search(self._map, position + 1)
            if not resumed and not is_whole:
                break
            stop = resumed.start() if resumed else size
            self.warnings.append(
                f"{self._name}: bytes {position} to {stop} are damaged and skipped"
            )
            position = stop
        for number, chunk in enumerate(self._chunks):
            is_cut = not is_whole and number == len(self._chunks) - 1
            if is_cut or not chunk.messages or not chunk.messages.keys() <= self._channels.keys():
                records = self._records(chunk)
                if not len(records) and chunk.size and not chunk.messages and not is_cut:
                    self.warnings.append(f"{self._name}: the chunk at byte {chunk.start} is lost")
                chunk.messages.update(self._walk(records)[0])
                self._release(chunk.start, chunk.stop)
        if not is_whole:
            self.warnings.append(
                f"{self._name} is truncated: its intact messages are read, and the rest are lost"
            )

    def _scan_from(self, position: int) -> int:
        """Reads top-level records, and returns where they stop making sense."""
        data, released = self._bytes, position
        while position + _RECORD.size <= len(data):
            opcode, length = _RECORD.unpack_from(data, position)
            start = position + _RECORD.size
            stop = start + length
            try:
                if opcode == _CHUNK:
                    self._chunks.append(self._chunk(start, stop))
                if stop > len(data) or not opcode or _LAST_OPCODE < opcode < _FIRST_PRIVATE_OPCODE:
                    break
                if opcode == _FOOTER and length == 20:
                    return len(data)
                if opcode == _MESSAGE_INDEX and self._chunks:
                    channel, size = struct.unpack_from("<HI", data, start)
                    entries = np.frombuffer(data[start + 6 : stop][:size], "<i8")
                    self._chunks[-1].messages[channel] = entries.reshape(-1, 2)
                elif opcode in (_SCHEMA, _CHANNEL, _MESSAGE):
                    index, length = self._walk(data[position:], _LOOSE_BYTES)
                    if not length:
                        break
                    stop = position + length
                    if index:
                        self._chunks.append(_Chunk(position, stop, "", length, 0, index))
            except (struct.error, ValueError):
                break
            position = stop
            if position - released > 2**26:
                self._release(released, released := position)
        return position

    def _chunk(self, start: int, stop: int) -> _Chunk:
        size, checksum, length = _CHUNK_HEAD.unpack_from(self._bytes, start)
        start += _CHUNK_HEAD.size
        compression = bytes(self._bytes[start : start + min(length, 8)]).decode()
        if compression not in ("", "lz4", "zstd") or size > MOST_UNPACKED_BYTES:
            raise ValueError("not a chunk")
        is_cut = stop > len(self._bytes)
        return _Chunk(start + length + 8, stop, compression, size, 0 if is_cut else checksum, {})

    def _records(self, chunk: _Chunk) -> Any:
        records: Any = self._bytes[chunk.start : chunk.stop]
        if chunk.compression:
            records = unpacked(records, chunk.compression, chunk.size)
        records = records[: chunk.size]
        return b"" if chunk.checksum and zlib.crc32(records) != chunk.checksum else records

    def _walk(self, records: Any, limit: int = MOST_UNPACKED_BYTES) -> tuple[dict[int, Ints], int]:
        """Indexes a run of schemas, channels and messages, and returns its length too."""
        index: dict[int, array[int]] = defaultdict(partial(array, "Q"))
        position, size = 0, len(records)
        try:
            while position < limit:
                opcode, length = _RECORD.unpack_from(records, position)
                start = position + _RECORD.size
                if start + length > size:
                    break
                if opcode == _MESSAGE:
                    channel, received = _MESSAGE_HEAD.unpack_from(records, start)
                    index[channel].extend((received, position))
                elif opcode in (_SCHEMA, _CHANNEL):
                    self._describe(opcode, records[start : start + length])
                elif opcode < _FIRST_PRIVATE_OPCODE:
                    break
                position = start + length
        except _PARSE_ERRORS:
            pass
        return {k: np.frombuffer(v, np.int64).reshape(-1, 2) for k, v in index.items()}, position

    def _describe(self, opcode: int, record: Any) -> None:
        key, schema = struct.unpack_from("<HH", record)
        if opcode == _CHANNEL:
            self._channels[key] = _texts(record[4:], 1)[0], schema
        else:
            name, _, definition = _texts(record[2:], 3)
            self._schemas[key] = name, definition

    def _release(self, start: int, stop: int) -> None:
        """Pages that were read would otherwise count as our memory."""
        start -= start % mmap.PAGESIZE
        if start < len(self._map):
            self._map.madvise(mmap.MADV_DONTNEED, start, min(stop, len(self._map)) - start)


def _written_length(file: mmap.mmap) -> int:
    """A file system may leave zeros where a power cut stopped the writing."""
    for stop in range(len(file), 0, -mmap.PAGESIZE):
        start = max(stop - mmap.PAGESIZE, 0)
        if kept := len(file[start:stop].rstrip(b"\0")):
            return start + kept
    return 0


def _texts(record: Any, count: int) -> list[str]:
    texts = []
    for _ in range(count):
        (length,) = struct.unpack_from("<I", record)
        texts.append(bytes(record[4 : 4 + length]).decode(errors="replace"))
        record = record[4 + length :]
    return texts


def _batch(topic: str, records: Any, channel: int, index: Ints, number: int) -> Batch:
    """The messages of a chunk's index that are really there."""
    data = np.frombuffer(records, np.uint8)
    offsets = index[:, 1]
    offsets = offsets[(offsets >= 0) & (offsets <= len(data) - _PAYLOAD)]
    heads = at_every_byte(data, "u1,<i8,<u2,<u4,<i8")[offsets]
    sizes = heads["f1"] - _MESSAGE_HEAD.size
    is_there = (heads["f0"] == _MESSAGE) & (heads["f2"] == channel)
    is_there &= (sizes >= 0) & (sizes <= len(data) - _PAYLOAD - offsets)
    offsets, sizes, received = offsets[is_there], sizes[is_there], heads["f4"][is_there]
    return Batch(topic, data, offsets + _PAYLOAD, sizes, received, offsets + (number << 31))
