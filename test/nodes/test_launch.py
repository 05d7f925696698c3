import json
import sys
from pathlib import Path

import pytest
import yaml
from harness import SHARE
from launch_files import read_launch
from sensor_msgs.msg import JointState
from std_msgs.msg import String

from hybrid_model_learning.nodes.topics import LATCHED
from hybrid_model_learning.settings import nodes as schemas

PROBE = Path(__file__).with_name("probe_node.py")
LAUNCHER = """
import sys, launch, launch.launch_description_sources as sources
given = [argument.split(":=") for argument in sys.argv[2:]]
source = sources.AnyLaunchDescriptionSource(sys.argv[1])
service = launch.LaunchService()
service.include_launch_description(launch.actions.IncludeLaunchDescription(source, launch_arguments=given))
sys.exit(service.run())
"""  # noqa: E501


def launched(name, **arguments):
    return read_launch(SHARE / "launch" / f"{name}.launch.xml", SHARE, arguments)


def probe_as(ros, node):
    """The settings that a node would get in this place, and the topics that it would use."""
    ros.until_output(ros.start_as(node, PROBE), "active")
    namespace = f"/{node.namespace}"
    heard = ros.listen(String, f"{namespace.rstrip('/')}/{node.name}/settings", LATCHED)
    settings = json.loads(ros.next(heard).data)
    ros.until(lambda: (node.name, namespace) in ros.node.get_node_names_and_namespaces())

    def topics():
        found = ros.node.get_subscriber_names_and_types_by_node(node.name, namespace)
        found += ros.node.get_publisher_names_and_types_by_node(node.name, namespace)
        return any(types == ["sensor_msgs/msg/JointState"] for _, types in found) and dict(found)

    return settings, set(ros.until(topics)) - {"/rosout", "/parameter_events"}


@pytest.fixture
def rover_parameters(tmp_path):
    mine = {"state_dir": "/rover/state", "model": "rover.yaml", "learning": "off"}
    (tmp_path / "rover.yaml").write_text(yaml.safe_dump({"/**": {"ros__parameters": mine}}))
    return tmp_path / "rover.yaml"


def test_the_parameter_file_shows_the_true_defaults():
    def fields(schema):
        below = (fields(child) for child in schema.__subclasses__())
        return schema.model_fields | {name: f for found in below for name, f in found.items()}

    shown = yaml.safe_load((SHARE / "config" / "onboard.yaml").read_text())["/**"]
    known = fields(schemas.ManagedSettings)
    assert shown["ros__parameters"] == {n: known[n].default for n in shown["ros__parameters"]}


def test_onboard_arguments_override_the_parameter_file_only_where_given(ros, rover_parameters):
    nodes = launched("onboard", params_file=rover_parameters, learning="shadow").nodes
    assert [node.executable for node in nodes] == ["mode_estimator", "model_learner"]
    settings, topics = probe_as(ros, nodes[1])
    assert [settings[name] for name in ("state_dir", "model", "learning")] == [
        "/rover/state",
        "rover.yaml",
        "shadow",
    ]
    assert {"/joint_states", "/diagnostics"} <= topics


@pytest.mark.parametrize(
    ("name", "arguments"),
    [("simulation", {}), ("replay", {"bag": "b", "topic": "/platform/joint_states"})],
)
def test_trials_keep_off_a_real_rovers_topics_and_state(ros, rover_parameters, name, arguments):
    estimator = launched(name, params_file=rover_parameters, **arguments).nodes[0]
    settings, topics = probe_as(ros, estimator)
    assert settings["state_dir"] == "temporary"
    assert all(topic.startswith(f"/{name}/") for topic in topics), topics


def test_replay_plays_only_the_named_topics_and_only_inside_its_namespace():
    launch = launched("replay", bag="b", second_topic="/status")
    (command,) = launch.commands
    topics, remap = command.index("--topics"), command.index("--remap")
    played = {"/clock", *command[topics + 1 : remap]}
    assert command[:4] == ["ros2", "bag", "play", "b"]
    assert played == {"/clock", "/joint_states", "/status"}
    assert set(command[remap + 1 :]) == {f"{topic}:=/replay{topic}" for topic in played}
    for node in launch.nodes:
        assert {(topic, f"/replay{topic}") for topic in played} <= set(node.remaps)
        assert {"use_sim_time": True} in node.parameters


def test_simulation_serves_a_users_own_simulator():
    nodes = launched("simulation", simulator="false", joint_states="/gazebo/joints").nodes
    assert [node.executable for node in nodes] == ["mode_estimator", "model_learner"]
    assert all(("joint_states", "/gazebo/joints") in node.remaps for node in nodes)


def test_simulation_starts_the_simulator_with_its_arguments(ros):
    states, _ = (ros.listen(JointState, "/simulation/joint_states") for _ in range(2))
    arguments = {"rover": "heavy", "duration": 5, "speed": 10}
    nodes = ros.launch("simulation.launch.xml", only=["rover_simulator"], **arguments)
    assert len(ros.next(states).name) == 8
    nodes["rover_simulator"].expect_exit()


def test_simulation_through_the_real_launch(ros, tmp_path):
    pytest.importorskip("launch_xml", reason="ROS 2's launch is not installed")
    states, _ = (ros.listen(JointState, "/simulation/joint_states") for _ in range(2))
    file, truth = SHARE / "launch" / "simulation.launch.xml", tmp_path / "truth.csv"
    launch = ros.run(sys.executable, "-c", LAUNCHER, file, "duration:=2", f"truth_file:={truth}")
    ros.next(states)
    launch.expect_exit()
    assert truth.exists()
