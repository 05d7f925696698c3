import math
import signal
import time
from pathlib import Path

import numpy as np
import pytest
from geometry_msgs.msg import Twist, TwistStamped
from hybrid_model_learning.msg import ModeEstimates, TrueModes
from hybrid_model_learning.srv import SetFault
from sensor_msgs.msg import JointState

from hybrid_model_learning.nodes.messages import to_nanoseconds
from hybrid_model_learning.onboard.kinds import KIND_NAMES
from hybrid_model_learning.results.labels import read_labels
from hybrid_model_learning.simulation.rovers import ROVERS
from hybrid_model_learning.simulation.scenarios import simulate_rover

WHEELS = ROVERS["default"].names


def stamps(messages):
    return np.array([to_nanoseconds(message.header.stamp) for message in messages])


def until_kinds(ros, truth, **kinds):
    """`w2="stalled"` means the third wheel; all that are not named are as `rest`."""
    wanted = [KIND_NAMES.index(kinds.get(f"w{i}", kinds["rest"])) for i in range(len(WHEELS))]
    return ros.next(truth, lambda message: list(message.kinds) == wanted, timeout=20)


def test_a_seeded_run_is_the_librarys_run_and_ends_by_itself(ros, tmp_path):
    states = ros.listen(JointState, "/rover/joint_states")
    truth = ros.listen(TrueModes, "/rover/true_modes")
    labels = tmp_path / "new" / "truth.csv"
    parameters = {"seed": 2, "duration": 40, "speed": 20, "wait_for_subscribers": 1}
    node = ros.start("rover_simulator", parameters | {"truth_file": labels}, namespace="rover")
    run = simulate_rover("mixed", duration=40, seed=2)
    modes, times = run.modes[run.arrived], run.time[run.arrived]
    ros.until(lambda: len(states) == len(modes))
    ros.until(lambda: truth and truth[-1].header.stamp == states[-1].header.stamp)
    node.expect_exit()

    assert tuple(states[0].name) == WHEELS
    np.testing.assert_allclose([state.effort for state in states], run.current[run.arrived])
    np.testing.assert_allclose([state.velocity for state in states], run.velocity[run.arrived])
    np.testing.assert_allclose(np.diff(stamps(states)) / 1e9, np.diff(times), atol=2e-6)
    np.testing.assert_array_equal([message.kinds for message in truth], modes[-len(truth) :])
    labelled, seconds = np.full(modes.shape, -1), stamps(states) / 1e9
    for label in read_labels(labels):
        during = (label.start <= seconds) & (seconds <= label.end)
        labelled[during, WHEELS.index(label.subsystem)] = KIND_NAMES.index(label.mode)
    np.testing.assert_array_equal(labelled, modes)
    assert modes.max() > ModeEstimates.KIND_IDLE


def test_it_needs_no_parameters_and_never_runs_ahead_of_the_clock(ros):
    states = ros.listen(JointState, "joint_states")
    commands = ros.listen(JointState, "wheel_commands")
    ros.start("rover_simulator")
    ros.until(lambda: len(states) > 25 and commands)
    assert stamps(states)[-1] < time.time_ns() + 30_000_000
    assert np.median(np.diff(stamps(states))) == pytest.approx(20e6, rel=0.05)
    assert len(commands[0].velocity) == len(WHEELS)


@pytest.mark.parametrize("kind", [Twist, TwistStamped])
def test_it_follows_cmd_vel_and_stops_without(ros, kind):
    def drive(speed):
        message = kind()
        getattr(message, "twist", message).linear.x = speed
        publisher.publish(message)

    states = ros.listen(JointState, "joint_states")
    parameters = {"drive": "cmd_vel", "stamped_cmd_vel": kind is TwistStamped, "speed": 4}
    node = ros.start("rover_simulator", parameters)
    publisher = ros.publisher(kind, "cmd_vel")
    wanted = pytest.approx([0.65 / 0.13] * 6, rel=0.05)
    ros.next(states, lambda state: drive(0.65) or list(state.velocity) == wanted, timeout=20)
    drive(math.nan)
    ros.until_output(node, "not finite")
    drive(1e308)
    ros.next(states, lambda state: not any(state.velocity), timeout=20)
    assert np.isfinite([state.effort for state in states]).all()


def test_faults_are_scheduled_and_switched_while_it_runs(ros):
    truth = ros.listen(TrueModes, "true_modes")
    scheduled = {"fault": "stalled", "wheel": WHEELS[1], "start": 1}
    parameters = {"drive": "cmd_vel", "cmd_vel_timeout": 600, "speed": 4}
    ros.start("rover_simulator", parameters | {"faults": {"rock": scheduled}})
    publisher, forward = ros.publisher(Twist, "cmd_vel"), Twist()
    forward.linear.x = 0.5
    ros.next(truth, lambda message: publisher.publish(forward) or 0 in message.kinds)
    until_kinds(ros, truth, w1="stalled", rest="nominal")

    assert ros.call(SetFault, "set_fault", fault="none").success
    until_kinds(ros, truth, rest="nominal")
    reply = ros.call(SetFault, "set_fault", fault="slipping", wheel=WHEELS[4], duration=2)
    until_kinds(ros, truth, w4="low_load", rest="nominal")
    until_kinds(ros, truth, rest="nominal")
    slipping = stamps(m for m in truth if m.kinds[4] == ModeEstimates.KIND_LOW_LOAD)
    assert slipping[0] == min(s for s in stamps(truth) if s > to_nanoseconds(reply.stamp))
    assert np.ptp(slipping) / 1e9 == pytest.approx(2, abs=0.15)

    ros.call(SetFault, "set_fault", fault="soft_ground")
    assert until_kinds(ros, truth, rest="high_load").soft_ground
    ros.call(SetFault, "set_fault", fault="none", wheel=WHEELS[0])
    until_kinds(ros, truth, w0="nominal", rest="high_load")

    for request, cause in [
        ({"fault": "stuck"}, "candidates: sticking"),
        ({"fault": "stalled", "wheel": "left_rear"}, "candidates: left_rear_wheel_joint"),
        ({"fault": "stalled", "duration": math.nan}, "duration"),
        ({"fault": "slipping", "strength": 3}, "strength"),
    ]:
        reply = ros.call(SetFault, "set_fault", **request)
        assert not reply.success
        assert cause in reply.message
    ros.next(truth)


def test_sigterm_keeps_the_truth_so_far(ros, tmp_path):
    states = ros.listen(JointState, "joint_states")
    node = ros.start("rover_simulator", {"truth_file": tmp_path / "truth.csv", "rate": 1000})
    ros.until(lambda: len(states) > 200)
    node.stop(signal.SIGTERM)
    assert np.median(np.diff(stamps(states))) == pytest.approx(1e6, rel=0.05)
    assert {label.subsystem for label in read_labels(tmp_path / "truth.csv")} == set(WHEELS)


def test_a_signal_during_the_imports_is_clean(ros):
    node = ros.start("rover_simulator")
    ros.until(lambda: "numpy/core" in Path(f"/proc/{node.pid}/maps").read_text().replace("_c", "c"))
    node.stop()


def test_bad_parameters_are_named_and_nothing_is_overwritten(ros, tmp_path):
    (tmp_path / "kept.csv").write_text("mine")
    cases = [
        ({"scenario": "stuck"}, "no scenario 'stuck'"),
        ({"faults.rock.fault": "stalled", "faults.rock.wheel": "x"}, "faults.rock: no wheel 'x'"),
        ({"truth_file": tmp_path / "kept.csv"}, "already exists"),
        ({"truth_file": tmp_path / "kept.csv" / "truth.csv"}, "parameter: truth_file"),
    ]
    started = [(ros.start("rover_simulator", parameters), cause) for parameters, cause in cases]
    for node, cause in started:
        assert cause in node.expect_exit(2)
    assert (tmp_path / "kept.csv").read_text() == "mine"
