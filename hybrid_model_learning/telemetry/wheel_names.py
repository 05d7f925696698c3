"""What joints' and columns' names say about wheels."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Literal

from hybrid_model_learning.names import folded, words
from hybrid_model_learning.settings.logs import SubsystemSignals
from hybrid_model_learning.telemetry.paths import MessagePath, Named

_NOT_DRIVEN = re.compile(
    "steer|swivel|cast[eo]r|pivot|suspension|flywheel|reaction|roller|wheel_?drop|passive|idler"
)
_OTHER_PARTS = {"rocker", "bogie", "corner", "arm", "mast", "pan", "tilt", "gripper", "finger"}
_OTHER_PARTS |= {"lidar", "laser", "camera", "propeller", "rotor", "fan"}
# These name the rolling joint on some rovers, and the steering joint beside it on others.
_MAYBE_STEERING = {"yaw", "turn", "rotation", "rotate", "hinge", "azimuth", "angle", "corner"}
_DRIVE_WORDS = {"drive", "traction", "track", "tire", "tyre", "sprocket"}
_SIDES: dict[Literal["left", "right"], set[str]] = {
    "left": {"left", "l", "fl", "rl", "ml", "bl", "cl", "lf", "lr", "lm", "lb", "port"},
    "right": {"right", "r", "fr", "rr", "mr", "br", "cr", "rf", "rm", "rb", "starboard"},
}
_COMMAND_WORDS = {"command", "commands", "commanded", "cmd", "setpoint", "target", "desired", "ref"}
_ROLE_WORDS = {  # best first
    "current": ("current", "cur", "curr", "amps", "iq", "effort", "torque"),
    "velocity": ("velocity", "vel", "speed", "omega", "rpm"),
}
_RUN_TOGETHER = re.compile("^(cur|current|vel|velocity|cmd)([fmr]?[lr]|left|right)$", re.IGNORECASE)
_UNIT = re.compile(r"\s*[(\[][^\d()\[\]]*[)\]]\s*$|[_ ](A|mA|Nm|rad_?s|rad_per_s)$", re.IGNORECASE)


def is_undriven(joint: str) -> bool:
    """Steering and suspension joints, casters, and an arm's or a mast's joints."""
    name = folded(joint.rpartition("/")[2])
    is_other = "wheel" not in name and _OTHER_PARTS & set(words(name))
    return bool(_NOT_DRIVEN.search(name) or is_other)


def named_wheels(joints: Iterable[str]) -> list[str]:
    """The joints that are called wheels or, if there are none, drives or tracks."""
    driven = [joint for joint in dict.fromkeys(joints) if not is_undriven(joint)]
    wheels = [joint for joint in driven if "wheel" in folded(joint.rpartition("/")[2])]
    wheels = wheels or [joint for joint in driven if _DRIVE_WORDS & set(words(joint))]
    plain = [joint for joint in wheels if not _MAYBE_STEERING & set(words(joint))]
    return plain if 2 * len(plain) >= len(wheels) else wheels


def side_of(name: str) -> Literal["left", "right"] | None:
    parts = set(words(name))
    spelled = [side for side in _SIDES if side in parts] or [s for s in _SIDES if s in folded(name)]
    sides = spelled or [side for side, spellings in _SIDES.items() if spellings & parts]
    return sides[0] if len(sides) == 1 else None


def is_command(name: str) -> bool:
    return bool(_COMMAND_WORDS & set(words(name)))


def joint_signals(joint: str, topic: str, command_topic: str | None = None) -> SubsystemSignals:
    def path(topic: str, field: str) -> str:
        return str(MessagePath(topic, (field, Named(joint))))

    return SubsystemSignals(
        current=path(topic, "effort"),
        velocity=path(topic, "velocity"),
        command=path(command_topic, "velocity") if command_topic else None,
        side=side_of(joint),
    )


def wheels_from_joints(
    joints: Iterable[str], topic: str = "/joint_states", command_topic: str | None = None
) -> dict[str, SubsystemSignals]:
    """The wheels among a `JointState`'s joint names, for a node that has no log to search."""
    return {joint: joint_signals(joint, topic, command_topic) for joint in named_wheels(joints)}


def wheels_from_columns(columns: Sequence[str]) -> dict[str, SubsystemSignals]:
    """Every set of columns whose names differ only by current, velocity and command."""
    apart = [_RUN_TOGETHER.sub(r"\1_\2", column) for column in columns]
    return max(_grouped(columns, columns), _grouped(columns, apart), key=len)


def _grouped(columns: Sequence[str], spellings: Sequence[str]) -> dict[str, SubsystemSignals]:
    found: dict[str, dict[str, tuple[int, str]]] = defaultdict(dict)
    names: dict[str, str] = {}
    for column, spelling in zip(columns, spellings, strict=True):
        if reading := _role_of(spelling):
            name, role, rank = reading
            key = " ".join(words(name))
            names.setdefault(key, name)
            if role not in found[key] or rank < found[key][role][0]:
                found[key][role] = rank, column
    return {
        names[key] or "wheel": SubsystemSignals(
            current=roles["current"][1],
            velocity=roles["velocity"][1],
            command=roles["command"][1] if "command" in roles else None,
            side=side_of(names[key]),
        )
        for key, roles in found.items()
        if {"current", "velocity"} <= roles.keys()
    }


def _role_of(column: str) -> tuple[str, str, int] | None:
    """The wheel's name, the column's role, and how good a spelling of that role it has."""
    bare = _UNIT.sub("", column)
    parts = words(bare)
    ranks = {
        role: min(spellings.index(part) for part in parts if part in spellings)
        for role, spellings in _ROLE_WORDS.items()
        if set(parts) & set(spellings)
    }
    if is_command(bare):
        if "current" in ranks or {"position", "pos"} & set(parts):
            return None
        ranks = {"command": 0}
    if not ranks:
        return None
    role = max(ranks, key=lambda role: role == "velocity")  # as in `current_speed`
    if bare.count("/") > 1:  # PlotJuggler: /joint_states/left_wheel/effort
        *_, joint, field = bare.split("/")
        if field in ("effort", "velocity"):
            return joint, role, ranks[role]
    dropped = {*_COMMAND_WORDS, *_ROLE_WORDS["current"], *_ROLE_WORDS["velocity"], "measured"}
    return _without(bare, dropped), role, ranks[role]


def _without(name: str, dropped: Collection[str]) -> str:
    piece = r"([A-Z]+(?![a-z])|[A-Z]?[a-z]+)([\W_]*)"
    return re.sub(piece, lambda m: "" if m[1].lower() in dropped else m[0], name).strip(" _-./:")
