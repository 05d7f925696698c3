"""Message paths, as Foxglove writes them, with joints picked by name."""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from hybrid_model_learning.errors import InputError

MOST_CHARACTERS = 1000
NAME_FIELDS = ("name", "joint_name", "joint_names", "names")

_TOPIC = re.compile(r"[^.\[\]{}\s]+")
_STEP = re.compile(
    r"""\.(?P<field>[A-Za-z]\w*)
    | \[(?P<index>-?[0-9]{1,9})\]
    | (?:\[:\])?\{\s*(?:joint_)?name\s*==\s*(?P<filter>"(?:[^"\\]|\\.)*"|'[^']*')\s*\}
    | \[(?P<quoted>"(?:[^"\\]|\\.)*"|'[^']*')\]
    | \[(?P<bare>[^\]"':][^\]]*)\]""",
    re.VERBOSE,
)


class Named(NamedTuple):
    """Picks an array's element by its joint's name."""

    name: str


Step = str | int | Named


class MessagePath(NamedTuple):
    topic: str
    steps: tuple[Step, ...]

    def __str__(self) -> str:
        return self.topic + "".join(map(_spelled, self.steps))


def parse_path(signal: str) -> MessagePath:
    if len(signal) > MOST_CHARACTERS:
        raise InputError(f"{signal[:40]!r}...: a signal has at most {MOST_CHARACTERS} characters")
    topic = _TOPIC.match(signal)
    steps: list[Step] = []
    position = topic.end() if topic else 0
    while topic and (found := _STEP.match(signal, position)):
        position = found.end()
        if found["field"]:
            steps.append(found["field"])
        elif found["index"]:
            steps.append(int(found["index"]))
        else:
            steps.append(Named(found["bare"] or _unquoted(found["quoted"] or found["filter"])))
    if not topic or position < len(signal) or not steps or not isinstance(steps[0], str):
        raise InputError(
            f"{signal!r} is not a message path such as /joint_states.effort[left_wheel]"
            " or /status.drivers[0].current"
        )
    return MessagePath(topic[0], tuple(steps))


def pick(message: Any, steps: Sequence[Step]) -> Any:
    """What the steps lead to, or None where this message lacks it."""
    return pick_all(message, [steps])[0]


def pick_all(message: Any, paths: Sequence[Sequence[Step]]) -> list[Any]:
    values = []
    names: dict[int, tuple[Any, list[str]]] = {}  # by array, which is kept so that its id holds
    for steps in paths:
        parent = value = message
        try:
            for step in steps:
                if type(step) is str:
                    parent, value = value, getattr(value, step)
                elif type(step) is Named:
                    if id(value) not in names:
                        names[id(value)] = value, element_names(parent, value)
                    value = value[names[id(value)][1].index(step.name)]
                else:
                    value = value[step]
        except (AttributeError, LookupError, TypeError, ValueError):
            value = None
        values.append(value)
    return values


def element_names(parent: Any, array: Any) -> list[str]:
    """The names in a list beside the array, as in `JointState`, or in its own elements."""
    for field in NAME_FIELDS:
        if len(array) and isinstance(getattr(array[0], field, None), str):
            return [getattr(element, field) for element in array]
        if isinstance(names := getattr(parent, field, None), list):
            return names
    return []


def stamp_of(message: Any) -> tuple[Any, Any] | None:
    """The seconds and nanoseconds of a header's stamp, or of a bare `stamp`."""
    stamp: Any = getattr(getattr(message, "header", message), "stamp", None)
    return (stamp.sec, stamp.nanosec) if hasattr(stamp, "nanosec") else None


def absolute(topic: str) -> str:
    return "/" + topic.removeprefix("/")


def _unquoted(text: str) -> str:
    try:
        return text[1:-1] if text[0] == "'" else json.loads(text)
    except ValueError:
        raise InputError(f"{text} is not a well quoted name") from None


def _spelled(step: Step) -> str:
    if isinstance(step, Named):
        is_plain = re.fullmatch(r"[^\W\d][\w./ -]*", step.name)
        return f"[{step.name if is_plain else json.dumps(step.name)}]"
    return f".{step}" if isinstance(step, str) else f"[{step}]"
