"""Finding the wheels in a log, with no options."""

from collections.abc import Sequence

import numpy as np

from hybrid_model_learning.errors import InputError
from hybrid_model_learning.settings.logs import MOST_SUBSYSTEMS, RoverConfig, SubsystemSignals
from hybrid_model_learning.telemetry.bags import Bag
from hybrid_model_learning.telemetry.base_log import Log, Samples
from hybrid_model_learning.telemetry.definitions import full_name
from hybrid_model_learning.telemetry.preset_fitting import is_among, reads_joint_states, wheels_of
from hybrid_model_learning.telemetry.presets import load_preset, preset_names
from hybrid_model_learning.telemetry.recording import why_dead
from hybrid_model_learning.telemetry.wheel_names import (
    is_command,
    is_undriven,
    joint_signals,
    named_wheels,
    wheels_from_columns,
    wheels_from_joints,
)

__all__ = ["find_wheels", "fit_config", "wheels_from_joints"]

JOINT_STATE = "sensor_msgs/msg/JointState"
_LEAST_TRAVEL = 3 * np.pi  # rad; further than a joint with limits can turn

Wheels = dict[str, SubsystemSignals]


def find_wheels(log: Log) -> Wheels:
    """Each wheel's signals, by the wheel's name. Dead channels are not left out."""
    if isinstance(log, Bag):
        return _in_bag(log)
    found = wheels_from_columns([column.name for column in log.topics])
    driven = [name for name in found if not is_undriven(name)]
    chosen = named_wheels(found) or driven
    # An export of a whole `JointState` has every joint in it.
    speeds = {n: str(found[n].velocity) for n in driven if "effort" in str(found[n].current)}
    if not named_wheels(found) and len(speeds) > 1:
        chosen = _rolling(log, speeds) or driven
    return {name: found[name] for name in chosen}


def _in_bag(bag: Bag) -> Wheels:
    """A `JointState` with efforts is preferred, unless a known rover's preset reads past them."""
    joints = _in_joint_states(bag)
    presets = [preset for preset in map(load_preset, preset_names()) if is_among(preset, bag)]
    if not presets:
        return joints
    efforts = bag.samples([str(wheel.current) for wheel in joints.values()])
    has_efforts = any(not why_dead("", samples.values) for samples in efforts)
    for preset in sorted(presets, key=lambda preset: bool(preset.lengths)):  # The surest first.
        reads_joints = reads_joint_states(preset)
        if (reads_joints or not has_efforts) and (wheels := wheels_of(preset, bag)):
            return wheels
    return joints


def fit_config(config: RoverConfig, log: Log) -> RoverConfig:
    """The config on this log's own topics, where it has `types` to find them by."""
    wheels = wheels_of(config, log) if isinstance(log, Bag) and is_among(config, log) else {}
    return config.model_copy(update={"subsystems": wheels}) if wheels else config


def _in_joint_states(bag: Bag) -> Wheels:
    topics = sorted(
        (t for t in bag.topics if full_name(t.type) == JOINT_STATE), key=lambda t: -t.messages
    )
    joints = {topic.name: _joints(bag, topic.name) for topic in topics}
    states = [topic for topic in joints if not is_command(topic)]
    wheels = {topic: named_wheels(joints[topic]) for topic in states}
    if not any(wheels.values()):
        wheels = {topic: _rolling(bag, _speeds(topic, joints[topic])) for topic in states}

    found = {}
    for joint in dict.fromkeys(joint for names in wheels.values() for joint in names):
        topic = _best_topic(bag, joint, [topic for topic in states if joint in wheels[topic]])
        commands = [t for t in joints if t not in states and _has(bag, t, "velocity", joint)]
        found[joint] = joint_signals(joint, topic, commands[0] if commands else None)
    return found


def _joints(bag: Bag, topic: str) -> list[str]:
    joints = list(dict.fromkeys(name for shape in bag.skeletons(topic) for name in shape.name))
    if len(joints) > MOST_SUBSYSTEMS:
        raise InputError(
            f"{bag.path}: {topic}: {len(joints)} joints; the limit is {MOST_SUBSYSTEMS}"
        )
    return joints


def _has(bag: Bag, topic: str, field: str, joint: str) -> bool:
    return any(joint in one.name[: len(getattr(one, field))] for one in bag.skeletons(topic))


def _best_topic(bag: Bag, joint: str, topics: Sequence[str]) -> str:
    """The busiest topic on which the joint has an effort: others only repeat its position."""
    if len(topics) == 1:
        return topics[0]
    efforts = bag.samples([str(joint_signals(joint, topic).current) for topic in topics])
    alive = [t for t, e in zip(topics, efforts, strict=True) if not why_dead(t, e.values)]
    spaces = [topic.rpartition("/")[0] + "/" for topic in alive]
    if any(not max(spaces, key=len).startswith(space) for space in spaces):
        raise InputError(
            f"{bag.path}: {joint} is on {' and '.join(alive)}, which may be different rovers;"
            " choose with --current and --velocity, or --config"
        )
    return (alive or topics)[0]


def _speeds(topic: str, joints: Sequence[str]) -> dict[str, str]:
    return {j: str(joint_signals(j, topic).velocity) for j in joints if not is_undriven(j)}


def _rolling(log: Log, speeds: dict[str, str]) -> list[str]:
    """The joints that turn on and on."""
    if not speeds:
        return []
    (samples,) = log.samples(list(speeds.values()))
    return [joint for joint, speed in speeds.items() if _travel(samples, speed) > _LEAST_TRAVEL]


def _travel(samples: Samples, speed: str) -> float:
    values = samples.values[:, samples.signals.index(speed)]
    angle = np.cumsum(values[np.isfinite(values)]) * samples.interval(speed)
    return float(np.ptp(angle)) if len(angle) else 0.0
