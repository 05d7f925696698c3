"""The one way from numpy to messages. rclpy aborts on an int or a numpy scalar in a float field."""

import math
import re
from array import array
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import numpy as np
from builtin_interfaces.msg import Time

from hybrid_model_learning.errors import InputError

Message = TypeVar("Message")

_TYPE_CODES = {
    "float": "f", "double": "d", "int8": "b", "uint8": "B", "int16": "h", "uint16": "H",
    "int32": "i", "uint32": "I", "int64": "q", "uint64": "Q",
}  # fmt: skip
_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


def make(kind: Callable[[], Message], /, **fields: Any) -> Message:
    return fill(kind(), **fields)


def fill(message: Message, /, **fields: Any) -> Message:
    """Sets fields from Python or numpy values. Matrices are flattened row by row.

    A time is integer nanoseconds, and so is a header, of which only the stamp is set. Filling one
    message again is much cheaper than making a new one, and publishing copies it.
    """
    converters = _converters(type(message))  # type: ignore[arg-type]
    for name, value in fields.items():
        if name == "header":
            stamp = message.header.stamp  # type: ignore[attr-defined]
            stamp.sec, stamp.nanosec = divmod(int(value), 10**9)
        else:
            setattr(message, name, converters[name](value))
    return message


def replying(serve: Callable[[Any], dict[str, Any]]) -> Callable[[Any, Any], Any]:
    """A service's callback, from a function that returns the reply's fields or refuses."""

    def callback(request: Any, response: Any) -> Any:
        try:
            return fill(response, success=True, **serve(request))
        except (InputError, OSError) as error:
            return fill(response, success=False, message=error)

    return callback


def view(message: Any, field: str) -> np.ndarray:
    """A numeric array field's own memory, to write in place. Filling the field detaches it."""
    return np.asarray(getattr(message, field))


def to_time(nanoseconds: int) -> Time:
    seconds, rest = divmod(int(nanoseconds), 10**9)
    return Time(sec=seconds, nanosec=rest)


def to_nanoseconds(time: Time) -> int:
    return time.sec * 10**9 + time.nanosec


@cache
def _converters(kind: Any) -> dict[str, Callable[[Any], Any]]:
    return {name: _converter(type_) for name, type_ in kind.get_fields_and_field_types().items()}


def _converter(field_type: str) -> Callable[[Any], Any]:
    if sequence := re.fullmatch(r"sequence<([\w/]+).*>", field_type):
        if code := _TYPE_CODES.get(sequence[1]):
            return lambda values: array(code, np.asarray(values, code).tobytes())
        element = _converter(sequence[1])
        return lambda values: list(map(element, values))
    scalars: dict[str, Callable[[Any], Any]] = dict.fromkeys(_TYPE_CODES, int)
    scalars |= {"float": _float32, "double": float, "boolean": bool, "string": str}
    scalars["builtin_interfaces/Time"] = to_time
    return scalars.get(field_type, lambda message: message)


def _float32(value: Any) -> float:
    number = float(value)
    return math.copysign(math.inf, number) if abs(number) > _LARGEST_FLOAT32 else number
