"""Small bags, serialised and written by rosbags so that our reader has an independent witness."""

from functools import cache

import numpy as np
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from hybrid_model_learning.telemetry.logs import open_log

EPOCH = 1_700_000_000
JOINT_STATE = "sensor_msgs/msg/JointState"
CURRENT, SPEED = "/joint_states.effort[left_wheel]", "/joint_states.velocity[left_wheel]"


@cache
def store():
    return get_typestore(Stores.ROS2_JAZZY)


def define(name, *fields):
    store().register(get_types_from_msg("\n".join(fields), name))
    return store().types[name]


def nanoseconds(seconds):
    return round(seconds * 1e6) * 1000


def stamp(seconds):
    return store().types["builtin_interfaces/msg/Time"](*divmod(nanoseconds(seconds), 10**9))


def header(seconds, frame=""):
    return store().types["std_msgs/msg/Header"](stamp(seconds), frame)


def joint_state(seconds, names, velocity=(), effort=(), frame=""):
    arrays = (np.array(values, float) for values in ((), velocity, effort))
    return store().types[JOINT_STATE](header(seconds, frame), list(names), *arrays)


def number(value):
    return store().types["std_msgs/msg/Float64"](float(value))


def wheel_messages(
    count, topic="/joint_states", names=("left_wheel", "right_wheel"), period=0.02, start=EPOCH
):
    """Message k has a velocity of k + 1 and an effort of -(k + 1), times each joint's number."""
    factors = np.arange(1, len(names) + 1)
    return [
        (topic, time, joint_state(time, names, (k + 1) * factors, -(k + 1) * factors))
        for k, time in enumerate(start + period * np.arange(count))
    ]


def serialised(message):
    return bytes(store().serialize_cdr(message, message.__msgtype__))


def write_bag(path, messages, storage="mcap", compression=None):
    """`messages` are (topic, receive time, message), with raw bytes as an optional fourth."""
    writer = Writer(path, version=8, storage_plugin=StoragePlugin[storage.upper()])
    if compression:
        writer.set_compression(CompressionMode[compression.upper()], CompressionFormat.ZSTD)
    links = {}
    with writer:
        for topic, received, message, *raw in messages:
            if topic not in links:
                links[topic] = writer.add_connection(topic, message.__msgtype__, typestore=store())
            writer.write(links[topic], nanoseconds(received), *(raw or [serialised(message)]))
    return path


def read(path, signals=(CURRENT, SPEED), **options):
    with open_log(path) as log:
        return log.read(signals, **options)


def fingerprint(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
