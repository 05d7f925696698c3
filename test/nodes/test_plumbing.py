import json
import signal
from pathlib import Path

import pytest
from lifecycle_msgs.msg import Transition
from rcl_interfaces.srv import DescribeParameters, SetParameters
from rclpy.parameter import Parameter
from rclpy.qos import ReliabilityPolicy
from std_msgs.msg import String

from hybrid_model_learning.nodes.topics import LATCHED

PROBE = Path(__file__).with_name("probe_node.py")


def settings_of(ros):
    return json.loads(ros.next(ros.listen(String, "probe/settings", LATCHED)).data)


def set_parameter(ros, name, value):
    change = Parameter(name, value=value).to_parameter_msg()
    return ros.call(SetParameters, "probe/set_parameters", parameters=[change]).results[0]


def test_a_node_starts_by_itself_and_saves_once_through_a_hail_of_signals(ros):
    probe = ros.start(PROBE, {"saving": 0.3})
    assert ros.state("probe") == "active"
    probe.popen.send_signal(signal.SIGINT)
    ros.until_output(probe, "saving")
    while probe.popen.poll() is None:
        probe.popen.send_signal(signal.SIGINT)
        probe.popen.send_signal(signal.SIGTERM)
        ros.until(iter([False, True]).__next__)
    assert probe.expect_exit().count("saved") == 1


def test_sigterm_saves(ros):
    probe = ros.start(PROBE)
    ros.until_output(probe, "active")
    assert "saved" in probe.stop(signal.SIGTERM)


def test_a_signal_does_not_wait_for_the_compiler(ros):
    probe = ros.start(PROBE, {"compiling": 600})
    ros.until_output(probe, "compiling")
    assert "active" not in probe.stop()


def test_parameters_as_people_write_them(ros, tmp_path):
    file = tmp_path / "mine.yaml"
    file.write_text(
        """
        /**:
          ros__parameters:
            gain: 2
            joints: []
            weights: [1, 2]
            learning: off
            model: 7
            seed: 3  # Another node's.
            wheels: [right, left]
            wheels.left: {current: /a.i, velocity: /a.v, scales: {/a.i: -1}}
            wheels.right.current: i
            wheels.right.velocity: v
        """
    )
    ros.start(PROBE, files=[file])
    settings = settings_of(ros)
    assert (settings["gain"], settings["joints"], settings["weights"]) == (2.0, [], [1.0, 2.0])
    assert (settings["learning"], settings["model"]) == ("off", "7")
    assert list(settings["wheels"]) == ["right", "left"]
    assert settings["wheels"]["left"]["scales"] == {"/a.i": -1.0}
    described = ros.call(DescribeParameters, "probe/describe_parameters", names=["learning"])
    assert "shadow" in described.descriptors[0].description


def test_a_bad_parameter_fails_by_name(ros):
    cases = [
        ({"gain": "much"}, "gain: Input should be a valid number"),
        ({"gain": True}, "gain: Input should be a valid number"),
        ({"gian": 1}, "no parameter 'gian'; candidates: gain"),
        ({"wheels.left.curent": "i"}, "wheels.left.curent"),
        ({"wheels": ["left"], "wheels.lft.current": "i"}, "'lft' is not listed in wheels"),
        ({"qos_overrides./joint_states.subscription.reliability": "firm"}, "qos_overrides"),
    ]
    started = [(ros.start(PROBE, parameters), cause) for parameters, cause in cases]
    for probe, cause in started:
        assert cause in probe.expect_exit(2)


def test_a_missing_parameter_file_is_named(ros):
    assert "absent.yaml" in ros.start(PROBE, files=["absent.yaml"]).expect_exit(2)


def test_a_manager_can_drive_every_transition(ros):
    def topics():
        node = ros.node
        return node.count_publishers("probe/settings"), node.count_subscribers("joint_states")

    probe = ros.start(PROBE, {"autostart": "false", "gain": "much", "refuse": True})
    assert ros.state("probe") == "unconfigured"
    assert not ros.transition("probe", "configure")
    assert set_parameter(ros, "gain", 3).successful
    assert not ros.transition("probe", "configure")
    assert "refused on request" in probe.output
    assert set_parameter(ros, "refuse", False).successful

    for _ in range(2):
        assert ros.transition("probe", "configure")
        assert "gain is read when" in set_parameter(ros, "gain", 4).reason
        assert ros.transition("probe", "activate")
        ros.until(lambda: topics() == (1, 1))
        assert not ros.transition("probe", number=Transition.TRANSITION_ACTIVATE)
        assert ros.transition("probe", "deactivate")
        ros.until(lambda: topics() == (1, 0))
        assert ros.transition("probe", "cleanup")
        ros.until(
            lambda: topics() == (0, 0) and not ros.node.count_publishers("learn/_action/status")
        )

    assert ros.transition("probe", "configure")
    assert settings_of(ros)["gain"] == 3.0
    assert ros.transition("probe", "shutdown")
    assert probe.stop().count("saved") == 3


@pytest.mark.parametrize("override", [None, "reliable"])
def test_sensors_are_heard_best_effort_unless_overridden(ros, override):
    name = "qos_overrides./rover/wheels.subscription.reliability"
    remap = [("joint_states", "wheels")]
    ros.start(PROBE, override and {name: override}, namespace="rover", remap=remap)
    (reader,) = ros.until(lambda: ros.node.get_subscriptions_info_by_topic("/rover/wheels"))
    assert reader.qos_profile.reliability == ReliabilityPolicy[(override or "best_effort").upper()]
