"""Message definitions: the bag's own, then the user's `.msg` files, then the standard ones."""

import re
from collections.abc import Sequence
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from hybrid_model_learning.errors import InputError

MOST_DEPTH = 32
MOST_CHARACTERS = 2**20


class Field(NamedTuple):
    name: str
    element: "str | tuple[Field, ...]"  # a primitive's name, or a message's fields
    length: int | None  # None for a single value; 0 where the message gives the length


Fields = tuple[Field, ...]


class MessageTypes:
    def __init__(self, msg_paths: Sequence[Path | str] = ()) -> None:
        self._folders = [Path(folder) for folder in msg_paths]
        for folder in self._folders:
            if not folder.exists():
                raise InputError(f"{folder}: no such folder of .msg files")

    def fields(self, name: str, definition: str = "", *, ros1: bool = False) -> Fields:
        """The type's fields, with nested types filled in."""
        name = full_name(name)
        given = _parsed(definition, name) if definition.strip() else {}

        @cache
        def message(name: str, depth: int) -> Fields:
            if depth > MOST_DEPTH:
                raise InputError(f"{name} is nested deeper than the limit of {MOST_DEPTH}")
            _, described = given.get(name) or self._from_file(name) or _standard(name)
            fields = tuple(field(key, description, depth) for key, description in described)
            return fields or (() if ros1 else (Field("_padding", "uint8", None),))

        def field(name: str, description: Any, depth: int) -> Field:
            kind, detail = description
            if kind.name == "BASE":
                return Field(name, detail[0], None)
            if kind.name == "NAME":
                return Field(name, message(detail, depth + 1), None)
            length = detail[1] if kind.name == "ARRAY" else 0
            return Field(name, field(name, detail[0], depth).element, length)

        return message(name, 0)

    @cached_property
    def _files(self) -> list[Path]:
        found = ([path] if path.is_file() else path.rglob("*.msg") for path in self._folders)
        return [file.absolute() for files in found for file in sorted(files)]

    def _from_file(self, name: str) -> Any:
        package, stem = name.split("/")[0], name.split("/")[-1]
        files = [file for file in self._files if file.stem == stem]
        ours = [file for file in files if package in file.parts]
        if not ours and (not files or name in _standard_types()):
            return None
        text = (ours or files)[0].read_text(encoding="utf-8-sig", errors="replace")
        return _parsed(text, name).get(name)


def full_name(name: str) -> str:
    """Early bags, and people, leave out the `msg` in `sensor_msgs/msg/JointState`."""
    return name.replace("/", "/msg/") if name.count("/") == 1 else name


@lru_cache(maxsize=64)  # A fleet's logs all carry the same definitions.
def _parsed(text: str, name: str) -> dict[str, Any]:
    from rosbags.typesys import TypesysError, get_types_from_idl, get_types_from_msg

    if len(text) > MOST_CHARACTERS:
        raise InputError(f"the definition of {name} is over {MOST_CHARACTERS} characters")
    try:
        if not re.search(r"^\s*module \w+\s*\{", text, re.MULTILINE):
            return get_types_from_msg(text, name)
        parts = filter(str.strip, re.split(r"^=+\nIDL: .*\n", text, flags=re.MULTILINE))
        return {key: value for part in parts for key, value in get_types_from_idl(part).items()}
    except (TypesysError, RecursionError):
        raise InputError(f"the definition of {name} cannot be parsed") from None


def _standard(name: str) -> Any:
    if name not in _standard_types():
        raise InputError(f"the type {name} is not defined; give its .msg files with --msg-path")
    return _standard_types()[name]


@cache
def _standard_types() -> dict[str, Any]:
    from rosbags.typesys import Stores, get_typestore

    return get_typestore(Stores.ROS2_JAZZY).fielddefs
