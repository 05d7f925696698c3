"""Signals out of well-formed bags."""

import sqlite3
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rosbags import rosbag1
from rosbags.typesys import Stores, get_typestore
from telemetry.made_bags import (
    CURRENT,
    EPOCH,
    JOINT_STATE,
    SPEED,
    define,
    header,
    joint_state,
    nanoseconds,
    number,
    read,
    serialised,
    store,
    wheel_messages,
    write_bag,
)

from hybrid_model_learning.errors import InputError
from hybrid_model_learning.telemetry.logs import expand_logs, log_names, open_log
from hybrid_model_learning.telemetry.paths import MessagePath, Named, parse_path

RIGHT_SPEED = "/joint_states.velocity[right_wheel]"


def ramp(count):
    return np.arange(1.0, count + 1)[:, None] * [-1, 1]


@pytest.mark.parametrize(
    ("storage", "compression"),
    [
        ("mcap", None),
        ("mcap", "storage"),
        ("mcap", "file"),
        ("sqlite3", None),
        ("sqlite3", "message"),
        ("sqlite3", "file"),
    ],
)
def test_every_storage_gives_the_same_rows(tmp_path, storage, compression):
    bag = write_bag(tmp_path / "bag", wheel_messages(300), storage, compression)
    recording = read(bag.rename(tmp_path / "a #1?"))
    assert np.array_equal(recording.values, ramp(300))
    assert recording.time - EPOCH == pytest.approx(0.02 * np.arange(300), abs=1e-6)
    assert (recording.period, recording.bounds.tolist(), recording.warnings) == (0.02, [0, 300], ())


def test_ros1(tmp_path):
    old = get_typestore(Stores.ROS1_NOETIC)
    with rosbag1.Writer(tmp_path / "old.bag") as writer:
        link = writer.add_connection("joint_states", JOINT_STATE, typestore=old)
        for _, time, message in wheel_messages(50):
            message.header = old.types["std_msgs/msg/Header"](7, message.header.stamp, "base")
            writer.write(link, nanoseconds(time + 1), old.serialize_ros1(message, JOINT_STATE))
    recording = read(tmp_path / "old.bag")
    assert np.array_equal(recording.values, ramp(50))
    assert (recording.time[0], recording.received[0]) == (EPOCH, EPOCH + 1)


def test_joints_are_matched_by_name_in_every_message(tmp_path):
    rng = np.random.default_rng(0)
    joints = np.array(["left_wheel", "right_wheel", "left_wheex", "mast"])
    messages, expected = [], np.full((400, 2), np.nan)
    for k in range(400):
        names = rng.permutation(joints)[: rng.integers(3, 5)].tolist()
        speeds, efforts = rng.random(len(names)), rng.random(rng.integers(2, len(names) + 1))
        if "left_wheel" in names:
            place = names.index("left_wheel")
            expected[k] = efforts[place] if place < len(efforts) else np.nan, speeds[place]
        message = joint_state(EPOCH + k / 50, names, speeds, efforts, frame="x" * (k % 3))
        data = store().serialize_cdr(message, JOINT_STATE, little_endian=k % 5 > 0)
        messages.append(("/joint_states", EPOCH + k / 50, message, bytes(data)))
    with open_log(write_bag(tmp_path / "bag", messages)) as log:
        assert np.array_equal(log.samples([CURRENT, SPEED])[0].values, expected, equal_nan=True)


def test_two_publishers_of_one_topic_share_rows(tmp_path):
    left, right = (wheel_messages(200, names=[name]) for name in ("left_wheel", "right_wheel"))
    right = [
        (topic, t + 0.004, joint_state(t + 0.004, m.name, m.velocity)) for topic, t, m in right
    ]
    messages = sorted(left + right, key=lambda message: message[1])
    recording = read(write_bag(tmp_path / "bag", messages), [SPEED, RIGHT_SPEED])
    assert recording.period == 0.02
    assert np.array_equal(recording.values, np.abs(ramp(200)))


def test_every_kind_of_field_is_where_rosbags_puts_it(tmp_path):
    part = define("made_msgs/msg/Part", "bool on", "string joint_name", "int16[] a", "float64 b")
    whole = define(
        "made_msgs/msg/Whole", "std_msgs/Header header", "int8 a", "float64[] none", "uint64 b",
        "string[2] notes", "Part[] parts", "float32[3] c", "uint16 d",
    )  # fmt: skip
    parts = [part(True, "x]", np.array([-3], "i2"), 0.25), part(False, "7", np.zeros(0, "i2"), 9.0)]
    fields = -5, np.zeros(0), 2**40, ["é", ""], parts, np.array([1, 2, 3.5], "f4"), 65535
    expected = {
        "a": -5, "b": 2**40, "parts[0].on": 1, 'parts["x]"].a[0]': -3, 'parts["7"].b': 9,
        'parts[:]{joint_name=="x]"}.b': 0.25, "c[-1]": 3.5, "d": 65535,
    }  # fmt: skip
    bag = write_bag(tmp_path / "bag", [("/all", EPOCH, whole(header(EPOCH, "base"), *fields))])
    assert read(bag, [f"/all.{path}" for path in expected]).values[0].tolist() == [
        *expected.values()
    ]


@pytest.mark.parametrize(
    ("effort", "cause"),
    [((), "empty or NaN"), ((np.nan, 1), "empty or NaN"), ((0, 1), "always zero")],
)
def test_a_dead_channel_is_named_by_its_field(tmp_path, effort, cause):
    messages = wheel_messages(20)
    for *_, message in messages:
        message.effort = np.array(effort, float)
    recording = read(write_bag(tmp_path / "bag", messages))
    assert cause in recording.dead(CURRENT) and "effort" in recording.dead(CURRENT)
    assert recording.dead(SPEED) is None


@pytest.mark.parametrize(
    ("signal", "message"),
    [
        ("/joint_state.effort[left_wheel]", "no topic '/joint_state'; candidates: /joint_states"),
        ("/joint_states.effort[left]", r"candidates: /joint_states.effort\[left_wheel\]"),
        ("/joint_states.efort[left_wheel]", r"candidates: /joint_states.effort\[left_wheel\]"),
        ("/joint_states.effort", "no signal"),
        ("/joint_states.effort[2]", "no signal"),
        ("/joint_states.name[0]", "no signal"),
        ("/joint_states", "no signal"),
        ("/joint_states.effort[", "not a message path"),
    ],
)
def test_an_unknown_signal_lists_candidates(tmp_path, signal, message):
    with pytest.raises(InputError, match=message):
        read(write_bag(tmp_path / "bag", wheel_messages(5)), [signal])


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
def test_camera_topics_are_never_decoded(tmp_path, storage):
    image = store().types["sensor_msgs/msg/CompressedImage"](header(0), "", np.zeros(0, "u1"))
    frames = [("/camera", EPOCH + k / 10, image, b"\xff" * 300_000) for k in range(12)]
    messages = sorted(wheel_messages(60) + frames, key=lambda message: message[1])
    recording = read(write_bag(tmp_path / "bag", messages, storage))
    assert np.array_equal(recording.values, ramp(60)) and not recording.warnings


def test_a_custom_type_comes_from_msg_path(tmp_path):
    kind = define("made_msgs/msg/Motor", "std_msgs/Header header", "float32 amps")
    messages = [("/motor", EPOCH + k, kind(header(EPOCH + k), k)) for k in range(3)]
    bag = write_bag(tmp_path / "bag", messages, "sqlite3")
    with sqlite3.connect(bag / "bag.db3") as database:
        database.execute("DROP TABLE message_definitions")
    with pytest.raises(InputError, match=r"made_msgs/msg/Motor is not defined.*--msg-path"):
        read(bag, ["/motor.amps"])
    file = tmp_path / "src" / "made_msgs" / "msg" / "Motor.msg"
    file.parent.mkdir(parents=True)
    file.write_text("std_msgs/Header header  # when\nfloat32 amps\n")
    with open_log(bag, [tmp_path / "src"]) as log:
        assert log.read(["/motor.amps"]).values[:, 0].tolist() == [0, 1, 2]
    file.write_text("float32 amps\n")
    with open_log(bag, [file.parent]) as log, pytest.raises(InputError, match="no message fits"):
        log.read(["/motor.amps"])


def test_a_recorder_whose_clock_is_reset_keeps_its_runs_apart(tmp_path):
    runs = [("/command", EPOCH, number(1)), *wheel_messages(100)]
    runs += [("/command", EPOCH, number(2)), *wheel_messages(100, start=EPOCH + 0.007)]
    bag = write_bag(tmp_path / "bag", runs)
    recording = read(bag, [SPEED, "/command.data"], held=["/command.data"])
    assert (recording.period, recording.bounds.tolist()) == (0.02, [0, 100, 200])
    assert recording.values[:, 1].tolist() == [1] * 100 + [2] * 100


@pytest.mark.parametrize("origin", [0, EPOCH])
def test_start_and_end_are_on_either_clock(tmp_path, origin):
    bag = write_bag(tmp_path / "bag", wheel_messages(200))
    recording = read(bag, start=origin + 1, end=origin + 2)
    assert recording.values[:, 1].tolist() == list(range(51, 102))
    assert recording.bounds.tolist() == [0, 51]
    with pytest.raises(InputError, match=r"no samples between.* runs for 4.0 s"):
        read(bag, start=origin + 10)


def test_a_folder_stands_for_its_logs(tmp_path):
    for day in ("monday", "tuesday"):
        (tmp_path / day).mkdir()
        bag = write_bag(tmp_path / day / "run", wheel_messages(2))
        (tmp_path / day / "run.labels.csv").write_text("mode\nidle\n")
    for name in ("run_1.mcap", "run_2.mcap"):
        (tmp_path / name).write_bytes((bag / "run.mcap").read_bytes())
    (tmp_path / "table.CSV").write_text("time,a\n")
    (tmp_path / "notes.txt").write_text("sunny")
    (tmp_path / "monday" / "loop").symlink_to(tmp_path)
    names = ["monday/run", "run_1.mcap", "run_2.mcap", "table.CSV", "tuesday/run"]
    assert log_names(expand_logs([tmp_path, bag / "metadata.yaml"])) == names
    assert expand_logs(sorted((tmp_path / "tuesday").iterdir())) == [bag]
    with pytest.raises(InputError, match="holds 5 logs"), open_log(tmp_path):
        pass
    with pytest.raises(InputError, match="no such file"):
        expand_logs([tmp_path / "absent"])


_FIELD = st.sampled_from(["a", "name", "drivers_2"])


@given(
    _FIELD,
    st.lists(
        _FIELD | st.integers(-9, 99) | st.text("aé7-[].\"'\\: \n", max_size=8).map(Named),
        max_size=4,
    ),
)
def test_a_path_reads_back_as_written(field, steps):
    path = MessagePath("/a/b", (field, *steps))
    assert parse_path(str(path)) == path


@given(st.text('/a.[]{}"\\0-:= name', max_size=20))
def test_any_text_is_a_path_or_a_clear_error(text):
    try:
        path = parse_path(text)
    except InputError:
        return
    assert parse_path(str(path)) == path


def test_reading_a_bag_loads_no_table_library(tmp_path):
    bag = write_bag(tmp_path / "bag", wheel_messages(5))
    script = f"""
import sys
from hybrid_model_learning.telemetry import live, logs, wheel_search
with logs.open_log({str(bag)!r}) as log:
    assert len(wheel_search.find_wheels(log)) == 2
assert not {{"duckdb", "pandas", "rclpy", "rosbags.rosbag2"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_serialised_padding_may_hold_anything(tmp_path):
    messages = []
    for k, (topic, time, message) in enumerate(wheel_messages(40)):
        data = serialised(message).replace(b"left_wheel\0\0", b"left_wheel\0" + bytes([k]))
        messages.append((topic, time, message, data))
    assert np.array_equal(read(write_bag(tmp_path / "bag", messages)).values, ramp(40))
