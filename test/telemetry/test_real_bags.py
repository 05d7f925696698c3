"""Bags that others recorded."""

import numpy as np
import pytest
from rosbags.highlevel import AnyReader
from telemetry.made_bags import fingerprint

from hybrid_model_learning.telemetry.logs import expand_logs, open_log
from hybrid_model_learning.telemetry.wheel_search import find_wheels

COUNTS = {
    "abitobot": 6578, "example.bag": 8647, "example-bz2.bag": 8647, "example-lz4.bag": 8647,
    "example-unsorted-chunks.bag": 3, "no-messages.bag": 0, "cdr_test": 7, "talker": 20,
    "wbag": 6074, "empty_bag": 0, "bag_with_topics_and_service_events": 10, "multiple_files": 3177,
    "compressed_bag": 0, "file_compression": 775, "message_compression": 1127,
}  # fmt: skip


def test_every_bag_gives_all_its_messages_and_is_left_as_it_was(real_data):
    before = fingerprint(real_data / "bags")
    bags = expand_logs([real_data / "bags"])
    assert {bag.name for bag in bags} == COUNTS.keys()
    for bag in bags:
        with open_log(bag) as log:
            assert sum(topic.messages for topic in log.topics) == COUNTS[bag.name], bag
            assert sum(map(len, log.received().values())) == COUNTS[bag.name], bag
            assert bool(find_wheels(log)) == (bag.name == "abitobot")
    assert fingerprint(real_data / "bags") == before


@pytest.mark.parametrize(
    "name",
    [
        "zstd/message_compression", "zstd/file_compression", "humble/talker",
        "zstd/file_compression/file_compression_1.db3.zstd",
        "rolling/mcap/bag_with_topics_and_service_events",
    ],
)  # fmt: skip
def test_standard_types_decode(real_data, name):
    with open_log(real_data / "bags" / "rosbag2" / name) as log:
        topics = [t.name for t in log.topics if t.messages and "_service_event" not in t.name]
        assert topics and all(log.skeletons(topic) for topic in topics)


@pytest.mark.parametrize(
    ("name", "signal", "value"),
    [
        ("abitobot", "/joint_states.effort[wheel_left_back_joint]",
         lambda message: message.effort[message.name.index("wheel_left_back_joint")]),
        ("abitobot", "/imu/data.angular_velocity.z", lambda message: message.angular_velocity.z),
        ("ros1/example-lz4.bag", "/turtle1/pose.theta", lambda message: message.theta),
        ("rosbag2/rolling/mcap/cdr_test", "/array_topic.int64_values_default[1]",
         lambda message: float(message.int64_values_default[1])),
    ],
)  # fmt: skip
def test_values_are_those_that_rosbags_decodes(real_data, name, signal, value):
    with AnyReader([real_data / "bags" / name]) as reader:
        links = [link for link in reader.connections if link.topic == signal.partition(".")[0]]
        expected = [value(reader.deserialize(d, c.msgtype)) for c, _, d in reader.messages(links)]
    with open_log(real_data / "bags" / name) as log:
        assert np.array_equal(log.samples([signal])[0].values[:, 0], expected)


def test_the_real_rovers_have_their_wheels_and_every_sample(real_data):
    with open_log(real_data / "bags" / "abitobot") as log:
        wheels = find_wheels(log)
        recording = log.read([wheel.current for wheel in wheels.values()])
    assert [wheel.side for wheel in wheels.values()] == ["left", "left", "right", "right"]
    assert (recording.values.shape, recording.period) == ((1866, 4), 0.05)
    assert recording.time[0] < 200 < 1e9 < recording.received[0]
    for path in expand_logs([real_data / "husky-terrain"])[::8]:
        with open_log(path) as log:
            assert find_wheels(log)["L"].signals == ("curL", "velL")
            assert np.array_equal(log.read(["curL"]).values[:, 0], log.table.numbers("curL"))
