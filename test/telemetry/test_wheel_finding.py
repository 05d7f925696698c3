"""Wheels by name, by motion and by each vendor's message types."""

import numpy as np
import pytest
from telemetry.made_bags import (
    EPOCH,
    define,
    header,
    joint_state,
    number,
    stamp,
    wheel_messages,
    write_bag,
)

from hybrid_model_learning.errors import InputError
from hybrid_model_learning.telemetry.logs import open_log
from hybrid_model_learning.telemetry.presets import load_config, load_preset, preset_names
from hybrid_model_learning.telemetry.wheel_names import side_of, wheels_from_columns
from hybrid_model_learning.telemetry.wheel_search import find_wheels, fit_config, wheels_from_joints


def wheels_in(path):
    with open_log(path) as log:
        return find_wheels(log)


@pytest.mark.parametrize(
    ("wheels", "others"),
    [
        (
            ["LeftWheel", "RIGHT_WHEEL"],
            ["left_wheel_steering", "caster_wheel", "flywheel", "arm_1"],
        ),
        (["wheel_FL_joint", "rocker_left_wheel"], ["rocker_L_joint", "wheel_drop_left_joint"]),
        (["drive_left_front"], ["corner_left_front", "arm_drive"]),
        (["left_wheel_hinge", "right_wheel_hinge"], ["mast_pan"]),
        (["fl_wheel", "fr_wheel"], ["fl_wheel_yaw", "fr_wheel_rotation"]),
    ],
)
def test_wheels_by_name(wheels, others):
    assert list(wheels_from_joints(others + wheels)) == wheels


def test_sides():
    assert {side_of(n) for n in ("wheel_RL", "LeftRear", "lr_wheel", "leftwheel", "L")} == {"left"}
    assert {side_of(n) for n in ("wheel_RR", "frontRight", "rf_wheel", "wheel_r")} == {"right"}
    assert {side_of(n) for n in ("wheel_1", "rear_wheel", "left_right")} == {None}


def test_wheels_by_motion(tmp_path):
    names = ["m1", "m2", "j3", "lidar_spin"]
    times = np.arange(300) / 20
    states = [joint_state(EPOCH + t, names, [2, -2, np.cos(t), 9], [1] * 4) for t in times]
    bag = write_bag(
        tmp_path / "bag", [("/j", EPOCH + t, m) for t, m in zip(times, states, strict=True)]
    )
    assert list(wheels_in(bag)) == ["m1", "m2"]


def test_commands_and_a_topic_without_efforts(tmp_path):
    echoes = [("/joint_states", t, joint_state(t, m.name)) for _, t, m in wheel_messages(30)]
    messages = echoes + wheel_messages(9, "/base/states") + wheel_messages(40, "/wheel_commands")
    assert wheels_in(write_bag(tmp_path / "bag", messages))["left_wheel"].signals == (
        "/base/states.effort[left_wheel]",
        "/base/states.velocity[left_wheel]",
        "/wheel_commands.velocity[left_wheel]",
    )


def test_two_rovers_in_one_bag_are_not_mixed(tmp_path):
    messages = wheel_messages(9, "/a/joint_states") + wheel_messages(9, "/b/joint_states")
    with pytest.raises(InputError, match="different rovers"):
        wheels_in(write_bag(tmp_path / "bag", messages))


@pytest.mark.parametrize(
    ("name", "columns"),
    [
        ("left_wheel", ("left_wheel_current", "left_wheel_velocity", "left_wheel_command")),
        ("Left Wheel", ("Left Wheel Current (A)", "LEFT WHEEL SPEED [rad/s]")),
        ("R", ("CURR", "VELR")),
        ("wheel", ("curr", "vel")),
        ("L", ("curL", "velL", "cmdL")),
        ("wheel", ("current", "velocity", "cmd_vel")),
        ("m1", ("m1.current_mA", "m1.rpm")),
        ("a_wheel", ("/js/a_wheel/effort", "/js/a_wheel/velocity", "/cmd/a_wheel/velocity")),
    ],
)
def test_wheels_among_columns(name, columns):
    found = wheels_from_columns(["time", "battery_current", "/js/a_wheel/position", *columns])
    assert {key: wheel.signals for key, wheel in found.items()} == {name: columns}


def floats(*values):
    return np.array(values, np.float32)


# The vendors' types, cut down to the fields that we read and one that we must pass over. Each
# rover gives a tick's messages, and each wheel's current, velocity and command after scaling.
def power(t, *currents):
    fields = "std_msgs/Header header", "float32[] measured_voltages", "float32[] measured_currents"
    kind = define("clearpath_platform_msgs/msg/Power", *fields)
    return kind(header(t), floats(24), floats(*currents))


def jackal(t):
    package = "clearpath_platform_msgs/msg/"
    drive = define(package + "DriveFeedback", "float32 current", "float32 measured_velocity")
    feedback = define(package + "Feedback", "std_msgs/Header header", "DriveFeedback[2] drivers")
    command = define(package + "Drive", "int8 mode", "float32[2] drivers")
    return {
        "/j100_1/platform/motors/feedback": feedback(header(t), [drive(1, 2), drive(4, 5)]),
        "/j100_1/platform/motors/cmd_drive": command(0, floats(3, 6)),
        "/j100_1/platform/mcu/status/power": power(t, 9, 9, 9, 9),
        "/j100_1/platform/joint_states": joint_state(t, HUSKY_JOINTS, [9] * 4, [np.nan] * 4),
    }, {"left": [1, 2, 3], "right": [4, 5, 6]}


HUSKY_JOINTS = [
    f"{end}_{side}_wheel_joint" for end in ("front", "rear") for side in ("left", "right")
]


def husky_a200(t):
    return {
        "/a200_1/platform/mcu/status/power": power(t, 9, 1, 3),
        "/a200_1/platform/joint_states": joint_state(t, HUSKY_JOINTS, [2, 4, 2, 4], [np.nan] * 4),
    }, {"left": [1, 2], "right": [3, 4]}


def lynx(t):
    package = "clearpath_motor_msgs/msg/"
    fields = "uint8 can_id", "string joint_name", "float32 current", "float32 velocity"
    one = define(package + "LynxFeedback", *fields)
    many = define(package + "LynxMultiFeedback", "std_msgs/Header header", "LynxFeedback[] drivers")
    return {
        "/platform/motors/feedback": many(header(t), [one(2, "port", 1, 2), one(3, "sb", 4, 5)]),
        "/platform/motors/cmd": joint_state(t, ["sb", "port"], [6, 3]),
    }, {"port": [1, 2, 3], "sb": [4, 5, 6]}


def leo(t):
    fields = "builtin_interfaces/Time stamp", "float32[4] velocity", "float32[4] torque"
    states = define("leo_msgs/msg/WheelStates", *fields)(
        stamp(t), floats(2, 4, 6, 8), floats(1, 3, 5, 7)
    )
    expected = {
        "front_left": [1, 2],
        "rear_left": [3, 4],
        "front_right": [5, 6],
        "rear_right": [7, 8],
    }
    return {"/firmware/wheel_states": states}, expected


def jpl_osr(t):
    places = [f"{side}_{end}" for side in ("left", "right") for end in ("front", "middle", "back")]
    joints = [f"drive_{place}" for place in places]
    status = define("osr_interfaces/msg/Status", "string[3] error_status", "float32[6] current")
    command = define("osr_interfaces/msg/CommandDrive", *(f"float64 {p}_vel" for p in places))
    return {
        "/status": status(["0"] * 3, floats(1, 2, 6, 3, 4, 5)),
        "/drive_state": joint_state(t, joints, [7, 7, 7, -7, -7, -7], [1] * 6),
        "/cmd_drive": command(8, 8, 8, -8, -8, -8),
    }, {joint: [i + 1, 7, 8] for i, joint in enumerate(joints)}


def vesc(t):
    state = define("vesc_msgs/msg/VescState", "float64 current_motor", "float64 speed")
    stamped = define("vesc_msgs/msg/VescStateStamped", "std_msgs/Header header", "VescState state")
    return {
        "/left/sensors/core": stamped(header(t), state(1, 2)),
        "/left/commands/motor/speed": number(3),
        "/left/commands/motor/brake": number(9),
        "/right/sensors/core": stamped(header(t), state(4, 5)),
    }, {"left": [1, 2, 3], "right": [4, 5]}


def odrive(t):
    status = define(
        "odrive_can/msg/ControllerStatus", "float32 vel_estimate", "float32 iq_measured"
    )
    control = define("odrive_can/msg/ControlMessage", "uint32 control_mode", "float32 input_vel")
    return {
        "/odrive_axis0/controller_status": status(0.5, 2),
        "/odrive_axis0/control_message": control(2, 1),
    }, {"odrive_axis0": [2, np.pi, 2 * np.pi]}


def create3(t):
    def sided(name, field):
        fields = "std_msgs/Header header", f"{field}_left", f"{field}_right"
        return define(f"irobot_create_msgs/msg/{name}", *fields)

    return {
        "/wheel_status": sided("WheelStatus", "int16 current_ma")(header(t), 100, 300),
        "/wheel_vels": sided("WheelVels", "float32 velocity")(header(t), 2, 4),
    }, {"left": [0.1, 2], "right": [0.3, 4]}


@pytest.mark.parametrize("name", preset_names())
def test_a_known_rover_needs_no_option(tmp_path, name):
    rover = globals()[name]
    times = EPOCH + np.arange(6) / 10
    messages = [(topic, t, message) for t in times for topic, message in rover(t)[0].items()]
    with open_log(write_bag(tmp_path / "bag", messages)) as log:
        wheels, expected = find_wheels(log), rover(EPOCH)[1]
        assert wheels.keys() == expected.keys()
        assert fit_config(load_preset(name), log).subsystems == wheels
        for key, wheel in wheels.items():
            values = log.read(wheel.signals, [wheel.command]).values
            scales = [wheel.scales.get(signal, 1) for signal in wheel.signals]
            assert len(values) == 6 and values[-1] * scales == pytest.approx(expected[key])


def test_another_clearpath_is_not_taken_for_a_husky(tmp_path):
    others = {topic: m for topic, m in jackal(EPOCH)[0].items() if "motors" not in topic}
    bag = write_bag(tmp_path / "bag", [(topic, EPOCH, m) for topic, m in others.items()])
    assert all("effort" in wheel.current for wheel in wheels_in(bag).values())


def test_configs(tmp_path):
    file = tmp_path / "rover.yaml"
    file.write_text("subsystems: {a: {current: i, velocity: w, scales: {current: -1e-3}}}")
    assert load_config(file).subsystems["a"].scales == {"i": -0.001}
    assert load_preset("Husky-A200") is not None
    with pytest.raises(InputError, match="candidates: jackal"):
        load_preset("jakal")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("subsystems: {a: {current: i}}", "current and velocity"),
        ("subsystems: {a: {outputs: [y], scales: {y: 0}}}", "scaled by zero"),
        ("subsystems: {a: {outputs: [y], scales: {z: 2}}}", "none of y"),
        ("subsystems: {a: {outputs: [y]}, a: {outputs: [z]}}", "given twice"),
        ("subsystems: [", "line"),
        ("[" * 100, "nested deeper"),
        ("a: &a [1, *a]", "refers to nothing complete"),
    ],
)
def test_a_bad_config_names_its_fault(tmp_path, text, cause):
    (tmp_path / "rover.yaml").write_text(text)
    with pytest.raises(InputError, match=rf"rover\.yaml.*{cause}"):
        load_config(tmp_path / "rover.yaml")
