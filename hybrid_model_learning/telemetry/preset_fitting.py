"""Moves a rover config onto the topics that a bag or a running rover really has."""

from collections.abc import Callable, Mapping
from itertools import takewhile
from operator import eq

from hybrid_model_learning.errors import InputError
from hybrid_model_learning.settings.logs import RoverConfig, SubsystemSignals
from hybrid_model_learning.telemetry.bags import Bag
from hybrid_model_learning.telemetry.paths import (
    MessagePath,
    Named,
    absolute,
    element_names,
    parse_path,
    pick,
)
from hybrid_model_learning.telemetry.wheel_names import side_of

Wheels = dict[str, SubsystemSignals]

_JOINT_STATE = "sensor_msgs/JointState"
_COMMON_PACKAGES = ("sensor_msgs/", "std_msgs/", "geometry_msgs/")


def on_topics(config: RoverConfig, types: Mapping[str, str]) -> Wheels:
    """The config's subsystems, given each real topic's type. Empty if this is another rover.

    Topics are found in any namespace, and an absent command is left out. A config of one motor
    stands for every motor that publishes its type.
    """
    anchor = _anchor(config)
    homes = _candidates(config, anchor, types)
    if len(homes) > 1 and len(config.subsystems) > 1:
        raise InputError(
            f"{' and '.join(homes)} may be different rovers; choose one with --config,"
            " or with --current and --velocity"
        )
    wheels = {}
    for home in homes:
        topics = {}
        for topic in config.types:
            others = _candidates(config, topic, types)
            own = [other for other in others if _is_nearest(home, other, homes)]
            if own:
                topics[topic] = max(own, key=lambda o: (_shared(home, o), o.endswith(topic)))
        topics[anchor] = home
        for name, signals in config.subsystems.items():
            moved = _changed(signals, _mover(config, topics))
            if not moved:
                return {}
            space = home.removesuffix(anchor).strip("/")
            if len(config.subsystems) == 1 and space and moved.is_wheel:
                name, moved = space, moved.model_copy(update={"side": side_of(space)})
            wheels[name] = moved
    return wheels


def is_among(config: RoverConfig, bag: Bag) -> bool:
    return bool(_candidates(config, _anchor(config), _types(bag)))


def reads_joint_states(config: RoverConfig) -> bool:
    speeds = (_topic(wheel.velocity or "") for wheel in config.subsystems.values())
    return any(_JOINT_STATE in _accepted(config, topic) for topic in speeds)


def wheels_of(config: RoverConfig, bag: Bag) -> Wheels:
    """As `on_topics`, and true to the bag's array lengths and joint names."""
    types = _types(bag)
    for array, length in config.lengths.items():
        path = parse_path(array)
        for topic in _candidates(config, path.topic, types):
            if all(len(pick(one, path.steps) or ()) != length for one in bag.skeletons(topic)):
                return {}
    wheels = on_topics(config, types)
    first, model = next(iter(wheels.items()), ("", None))
    if not model or not model.current or Named(first) not in parse_path(model.current).steps:
        return wheels

    # Each element of the message names its joint, so the first wheel is a pattern for them all.
    topic, steps = parse_path(model.current)
    steps = steps[: steps.index(Named(first))]
    arrays = [(pick(one, steps[:-1]), pick(one, steps) or ()) for one in bag.skeletons(topic)]
    joints = dict.fromkeys(joint for array in arrays for joint in element_names(*array))
    if wheels.keys() <= joints.keys() or _JOINT_STATE in _accepted(config, _anchor(config)):
        return wheels
    renamed = {joint: _changed(model, _renamer(first, joint)) for joint in joints}
    return {j: w.model_copy(update={"side": side_of(j)}) for j, w in renamed.items() if w}


def _types(bag: Bag) -> dict[str, str]:
    return {topic.name: topic.type for topic in bag.topics if topic.messages}


def _topic(signal: str) -> str:
    return signal.partition(".")[0]


def _anchor(config: RoverConfig) -> str:
    return _topic(next(iter(config.subsystems.values())).signals[0])


def _accepted(config: RoverConfig, topic: str) -> list[str]:
    return [kind.strip().replace("/msg/", "/") for kind in config.types.get(topic, "").split("|")]


def _candidates(config: RoverConfig, topic: str, types: Mapping[str, str]) -> list[str]:
    """Topics of the right type, preferably of the right name. A common type needs the name."""
    accepted = _accepted(config, topic)
    typed = [
        name for name, kind in types.items() if kind and kind.replace("/msg/", "/") in accepted
    ]
    named = [name for name in typed if absolute(name).endswith(absolute(topic))]
    return named if named or accepted[0].startswith(_COMMON_PACKAGES) else typed


def _shared(topic: str, other: str) -> int:
    return sum(takewhile(bool, map(eq, topic.split("/"), other.split("/"))))


def _is_nearest(home: str, topic: str, homes: list[str]) -> bool:
    """One motor must not take its neighbour's command."""
    return all(_shared(home, topic) > _shared(other, topic) for other in homes if other != home)


def _mover(config: RoverConfig, topics: Mapping[str, str]) -> Callable[[str], str | None]:
    def move(signal: str) -> str | None:
        topic = _topic(signal)
        if topic in topics:
            return topics[topic] + signal.removeprefix(topic)
        return None if topic in config.types else signal

    return move


def _renamer(old: str, new: str) -> Callable[[str], str]:
    def rename(signal: str) -> str:
        topic, steps = parse_path(signal)
        return str(MessagePath(topic, tuple(Named(new) if s == Named(old) else s for s in steps)))

    return rename


def _changed(
    subsystem: SubsystemSignals, change: Callable[[str], str | None]
) -> SubsystemSignals | None:
    """The subsystem with each signal changed. None if that loses any but the command."""
    new = {signal: change(signal) for signal in subsystem.signals}
    if any(not new[signal] for signal in new if signal != subsystem.command):
        return None
    return subsystem.model_copy(
        update={
            **{r: new.get(getattr(subsystem, r)) for r in ("current", "velocity", "command")},
            **{r: tuple(map(new.get, getattr(subsystem, r))) for r in ("outputs", "inputs")},
            "scales": {new[key]: scale for key, scale in subsystem.scales.items() if new[key]},
        }
    )
