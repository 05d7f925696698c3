"""Where a serialised message keeps its numbers.

Messages of a topic nearly always share their array lengths and names. So one is walked field by
field, and the numbers of all that match it are sliced out by position.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, NamedTuple

from hybrid_model_learning.telemetry.definitions import Field, Fields
from hybrid_model_learning.telemetry.paths import NAME_FIELDS, Named, Step, element_names

_CODES = {
    "bool": "B", "byte": "B", "octet": "B", "char": "B", "int8": "b", "uint8": "B",
    "int16": "h", "uint16": "H", "int32": "i", "uint32": "I", "int64": "q", "uint64": "Q",
    "float32": "f", "float64": "d",
}  # fmt: skip
_MOST_LISTED = 256  # elements of one array, so that an image is not listed pixel by pixel


@dataclass(frozen=True)
class Slot:
    """One number's place."""

    offset: int
    code: str  # for `struct` and numpy, with the byte order


@dataclass(frozen=True)
class Slots:
    """An array of numbers' places."""

    offsets: range
    code: str

    def __len__(self) -> int:
        return len(self.offsets)

    def __getitem__(self, index: int) -> Slot:
        return Slot(self.offsets[index], self.code)


class Layout(NamedTuple):
    skeleton: Any  # the message, with a `Slot` for each number
    shape: list[slice]  # the bytes that another message of this size must share


class UndecodableError(ValueError):
    """The bytes are not a message of this type."""


def layout_of(data: bytes, fields: Fields, *, ros1: bool = False) -> Layout:
    walk = _Walk(data, ros1)
    skeleton = walk.message(fields)
    if len(data) - walk.position > (0 if ros1 else 3):
        raise UndecodableError
    return Layout(skeleton, walk.shape)


def numbers_in(value: Any, parent: Any = None) -> Iterator[tuple[Step, ...]]:
    """The steps to every number in a skeleton."""
    if isinstance(value, Slot):
        yield ()
    elif isinstance(value, SimpleNamespace):
        for field, inner in vars(value).items():
            yield from ((field, *steps) for steps in numbers_in(inner, value))
    elif isinstance(value, Slots | list):
        names = element_names(parent, value)
        for i in range(min(len(value), _MOST_LISTED)):
            step = Named(names[i]) if i < len(names) and names[i] else i
            yield from ((step, *steps) for steps in numbers_in(value[i]))


class _Walk:
    """Reads CDR, or ROS 1's format, which has no preamble and no padding."""

    def __init__(self, data: bytes, ros1: bool) -> None:
        if not ros1 and data[:2] not in (b"\0\0", b"\0\1"):
            raise UndecodableError
        self.data = data
        self.ros1 = ros1
        self.order = "<" if ros1 or data[1] else ">"
        self.position = 0 if ros1 else 4
        self.shape = [] if ros1 else [slice(0, 2)]
        self.budget = 8 * len(data) + 1000  # Empty types take no bytes, and could repeat for ever.

    def message(self, fields: Fields) -> Any:
        self.budget -= 1
        if self.budget < 0:
            raise UndecodableError
        return SimpleNamespace(**{field.name: self._field(field) for field in fields})

    def _field(self, field: Field) -> Any:
        count = 1 if field.length is None else field.length or self._length()
        values: Any
        if isinstance(field.element, tuple):
            values = [self.message(field.element) for _ in range(count)]
        elif field.element == "string":
            values = [self._text(field.name in NAME_FIELDS) for _ in range(count)]
        elif field.element in _CODES:
            code = self.order + _CODES[field.element]
            size = struct.calcsize(code)
            values = Slots(range(self._take(size, count), self.position, size), code)
        else:
            raise UndecodableError
        return values[0] if field.length is None else values

    def _text(self, is_name: bool) -> str:
        start = self._take(1, self._length())
        if is_name:
            self.shape.append(slice(start, self.position))
        return self.data[start : self.position].rstrip(b"\0").decode(errors="replace")

    def _length(self) -> int:
        start = self._take(4, 1)
        self.shape.append(slice(start, self.position))
        length: int = struct.unpack_from(self.order + "I", self.data, start)[0]
        return length

    def _take(self, size: int, count: int) -> int:
        start = self.position + (0 if self.ros1 or not count else (4 - self.position) % size)
        self.position = start + size * count
        if self.position > len(self.data):
            raise UndecodableError
        return start
