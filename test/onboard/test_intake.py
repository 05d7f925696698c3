from types import SimpleNamespace

import numpy as np
import pytest
from rosbags.typesys import Stores, get_typestore

from hybrid_model_learning.errors import InputError
from hybrid_model_learning.onboard.intake import JOINT_STATE, Intake
from hybrid_model_learning.onboard.sources import Source
from hybrid_model_learning.settings.nodes import EstimatorSettings

TYPES = get_typestore(Stores.ROS2_JAZZY)
EPOCH = 1_700_000_000_123_456_789


def intake(**parameters):
    return Intake(Source(EstimatorSettings(**parameters)))


def joint_state(stamp, velocities):
    time = TYPES.types["builtin_interfaces/msg/Time"](*divmod(stamp, 10**9))
    values = np.array(list(velocities.values()), float)
    header = TYPES.types["std_msgs/msg/Header"](time, "")
    message = TYPES.types[JOINT_STATE](header, list(velocities), values[:0], values, values + 1)
    return bytes(TYPES.serialize_cdr(message, JOINT_STATE))


def feed(taker, *joints, count=300, step=20_000_000):
    stamps = [EPOCH + k * step for k in range(count)]
    found = [taker.push("/joint_states", joint_state(t, j), t) for t in stamps for j in joints]
    return stamps, [time for rows in found if rows for time in rows.time.tolist()]


def test_the_first_messages_show_the_wheels_and_the_rate_and_none_is_lost():
    taker = intake()
    stamps, times = feed(taker, {"left_wheel": 1, "left_wheel_steering": 0}, {"right_wheel": 2})
    assert (list(taker.subsystems), taker.period) == (["left_wheel", "right_wheel"], 0.02)
    assert [taker.stamp(time) for time in times] == [divmod(stamp, 10**9) for stamp in stamps]
    assert taker.strangers(joint_state(0, {"rear_wheel": 0, "arm": 0})) == ["rear_wheel"]


def test_joints_without_telling_names_are_found_once_they_roll():
    taker = intake()
    feed(taker, {"j1": 0, "j2": 0, "j3": 0.1})
    assert "joints: j1, j2, j3" in taker.problem
    feed(taker, {"j1": 5, "j2": -5, "j3": 0.1})
    assert (list(taker.subsystems), taker.problem) == (["j1", "j2"], "")


def test_malformed_messages_are_counted_before_and_after_the_survey():
    taker, good = intake(), joint_state(EPOCH, {"wheel": 1})
    for _ in range(2):
        for junk in (b"", good[:30], b"\0\1\0\0" + b"\xff" * 60, good * 2000):
            taker.push("/joint_states", junk, EPOCH)
        feed(taker, {"wheel": 1})
    assert taker.counts["malformed"] == 8 and taker.live


@pytest.mark.parametrize(
    ("joints", "step", "cause"),
    [
        (
            {f"wheel_{n}": 1 for n in range(33)},
            20_000_000,
            "33 subsystems; the limit onboard is 32",
        ),
        ({f"j{n}": 1 for n in range(257)}, 20_000_000, "257 joints; the limit is 256"),
        ({"wheel": 1}, 200_000, "5000 samples a second; the limit onboard is 2000"),
    ],
)
def test_limits(joints, step, cause):
    taker = intake()
    assert feed(taker, joints, count=151, step=step)[1] == []
    assert cause in taker.problem


def test_a_preset_is_found_in_any_namespace_and_read_from_message_objects():
    taker = intake(preset="leo")
    taker.see_topics({"/odom": "nav_msgs/msg/Odometry"})
    assert taker.topics == [] and "/firmware/wheel_states" in taker.problem
    taker.see_topics({"/leo/firmware/wheel_states": "leo_msgs/msg/WheelStates"})
    message = SimpleNamespace(torque=np.float32([1, 2, 3, 4]), velocity=np.float32([5, 6, 7, 8]))
    found = [taker.push(taker.topics[0], message, EPOCH + k * 50_000_000) for k in range(60)]
    assert taker.period == 0.05 and found[-1].values.tolist() == [[1, 5, 2, 6, 3, 7, 4, 8]]


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"preset": "loe"}, "preset: no rover preset 'loe'; candidates: leo"),
        ({"config": "absent.yaml"}, "config: absent.yaml"),
        ({"model": "absent.yaml"}, "model: absent.yaml"),
        ({"subsystems": {"w": {"current": "amps", "velocity": "/a.v"}}}, "subsystems: 'amps'"),
    ],
)
def test_a_bad_parameter_is_named(parameters, cause):
    with pytest.raises(InputError, match=f"parameter: {cause}"):
        intake(**parameters)
