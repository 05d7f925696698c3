import csv
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import yaml
from diagnostic_msgs.msg import DiagnosticStatus
from geometry_msgs.msg import Vector3
from hybrid_model_learning.msg import HybridModel, ModeEstimates, WheelFaults
from hybrid_model_learning.srv import AcknowledgeFault, GetMode
from rosbags.highlevel import AnyReader
from rosgraph_msgs.msg import Clock
from rover import (
    BEST_EFFORT,
    PATIENT,
    WHEELS,
    Driver,
    Health,
    drive,
    model_file,
    model_yaml,
    newest,
    state_at,
)
from sensor_msgs.msg import JointState
from std_msgs.msg import Bool

from hybrid_model_learning.cli.main import main
from hybrid_model_learning.nodes.messages import make, to_nanoseconds
from hybrid_model_learning.nodes.topics import LATCHED

DATA = Path(os.environ.get("HML_DATA", Path(__file__).parents[3] / "shared" / "data"))
ERROR = DiagnosticStatus.ERROR


def started(ros, parameters, **options):
    """The estimator, and its estimates once this test is sure to hear them."""
    node = ros.start("mode_estimator", parameters, **options)
    heard = ros.listen(ModeEstimates, f"{options.get('namespace', '')}/mode_estimates")
    faults = ros.listen(WheelFaults, f"{options.get('namespace', '')}/wheel_faults", LATCHED)
    ros.until(lambda: faults and all(s.get_publisher_count() for s in ros.node.subscriptions))
    return node, heard, faults


def stamps(estimates):
    return [to_nanoseconds(message.header.stamp) for message in estimates]


def until_stamp(ros, heard, stamp):
    return newest(ros, heard, lambda message: to_nanoseconds(message.header.stamp) >= stamp)


@pytest.mark.parametrize("source", ["simulated", "abitobot"])
def test_a_bag_replayed_live_gives_the_modes_of_hml_estimate(ros, tmp_path, source):
    bag, out = tmp_path / "bag", tmp_path / "out"
    if source == "simulated":
        assert main(["simulate", "mixed", "--duration", "90", "--out", str(bag)]) == 0
    elif not (bag := DATA / "bags" / "abitobot").exists():
        pytest.skip("the real logs are absent: set HML_DATA to their folder")
    assert main(["learn", str(bag), "--out", str(out)]) == 0
    assert (
        main(["estimate", str(out / "model.yaml"), str(bag), "--causal", "--out", str(out / "c")])
        == 0
    )
    with (out / "c" / "modes.csv").open() as file:
        expected = {
            (r["subsystem"], round(float(r["time"]), 4)): r["mode"] for r in csv.DictReader(file)
        }

    given = PATIENT | {"model": out / "model.yaml", "events_file": tmp_path / "events.csv"}
    node, heard, _ = started(ros, given)
    driver, health, count = Driver(ros), Health(ros), 0
    with AnyReader([bag]) as reader:
        for _, _, data in reader.messages(
            [c for c in reader.connections if c.topic == "/joint_states"]
        ):
            driver.publish(bytes(data))
            count += 1
            ros.until(lambda sent=count: len(heard) > sent - 500)
    health.until("mode_estimator: data", lambda _, values: int(values["messages"]) == count)
    assert ros.transition("mode_estimator", "deactivate")  # The last samples wait no longer.
    ros.until(lambda: len(heard) * len(heard[0].subsystems) >= len(expected))
    found = {
        (name, round(stamp / 1e9, 4)): mode
        for stamp, message in zip(stamps(heard), heard, strict=True)
        for name, mode in zip(message.subsystems, message.modes, strict=True)
    }
    assert list(found.values()) == [
        expected[key]
        for key in sorted(expected, key=lambda key: (key[1], heard[0].subsystems.index(key[0])))
    ]
    node.stop()
    if source == "simulated":
        score = ["score", f"{bag}.labels.csv", str(tmp_path / "events.csv"), "--min-f1"]
        assert (main([*score, "0.3"]), main([*score, "1"])) == (0, 1)


def test_estimates_faults_and_their_services(ros):
    _, heard, faults = started(ros, PATIENT | {"model": model_file(ros, "stalled")})
    locks, driver = ros.listen(Bool, "wheel_fault_lock", LATCHED), Driver(ros)
    assert "no estimate yet" in ros.call(GetMode, "get_mode").message
    run = drive(7, ("sticking", 5, 7))
    sent = driver.send(run)
    last = until_stamp(ros, heard, sent[-3])
    assert stamps(heard) == sent[:-2]  # to the nanosecond
    assert (last.subsystems, last.modes) == (WHEELS, ["nominal", "unknown", "nominal", "nominal"])
    assert list(last.kinds) == [0, ModeEstimates.KIND_UNKNOWN, 0, 0]
    assert set(last.statuses) == {ModeEstimates.STATUS_OK} and last.model_id
    assert last.load_ratios[1] > 1.7 > last.load_ratios[0] and 1.4 < last.times_in_mode[1] < 2
    table = np.reshape(last.mode_probabilities, (4, -1))
    np.testing.assert_allclose(table.sum(axis=1), 1, atol=1e-5)
    assert table.max(axis=1).tolist() == list(last.probabilities)

    assert ros.call(GetMode, "get_mode").estimates.header == last.header
    past = ros.call(GetMode, "get_mode", subsystem=WHEELS[1], stamp=sent[80] + 1000).estimates
    assert (stamps([past]), past.modes) == ([sent[80]], ["nominal"])
    assert "they run from" in ros.call(GetMode, "get_mode", stamp=5).message
    assert "no subsystem 'x'" in ros.call(GetMode, "get_mode", subsystem="x").message

    (fault,) = newest(ros, faults, lambda message: message.faults).faults
    assert fault.subsystem == WHEELS[1] and to_nanoseconds(fault.since) in sent[100:110]
    newest(ros, locks, lambda lock: lock.data)
    assert not ros.call(AcknowledgeFault, "acknowledge_fault", subsystem="x").success
    assert WHEELS[1] in ros.call(AcknowledgeFault, "acknowledge_fault").message
    newest(ros, locks, lambda lock: not lock.data)


STATES = """
    motor:
      signals:
        outputs: ['/joint_states.effort[{wheel}]']
      automaton:
        regimes: [{{A: [[0.9]], C: [[1]], Q: [[1]], R: [[1]]}}]
"""


def test_models_are_swapped_without_a_gap_and_bad_input_is_counted(ros):
    _, heard, _ = started(ros, PATIENT | {"model": model_file(ros)})
    driver, health, run = Driver(ros), Health(ros), drive(30)
    out = ros.publisher(HybridModel, "hybrid_model", LATCHED)
    sent = driver.send(run, 0, 10)
    for dropped, text in enumerate(
        ["format: 1\nsubsystems: [", model_yaml().replace("regimes", "regime")], 1
    ):
        out.publish(make(HybridModel, id="bad", yaml=text))
        health.until("mode_estimator: model", lambda _, v, n=dropped: v["dropped"] == str(n))
    driver.publish(b"\0\1\0\0" + b"\xff" * 60)
    out.publish(make(HybridModel, id="second", yaml=model_yaml("mixed"), provisional=True))
    sent += driver.send(run, 10, 20)
    health.until("mode_estimator: model", lambda _, values: values["id"] == "second")
    sent += driver.send(run, 20, 30)
    last = until_stamp(ros, heard, sent[-3])
    assert stamps(heard) == sent[:-2]
    assert (last.model_id, last.statuses[0]) == ("second", ModeEstimates.STATUS_LEARNING)
    health.until("mode_estimator: data", lambda _, values: values["malformed"] == "1")


def test_a_model_of_a_new_size_compiles_elsewhere_while_estimates_go_on(ros):

    document = yaml.safe_load(model_yaml())
    document["subsystems"] |= yaml.safe_load(STATES.format(wheel=WHEELS[0]))
    node, heard, _ = started(ros, PATIENT | {"model": model_file(ros)})
    driver, run = Driver(ros), drive(10)
    ros.publisher(HybridModel, "hybrid_model", LATCHED).publish(
        make(HybridModel, id="large", yaml=yaml.safe_dump(document, sort_keys=False))
    )
    (compiler,) = ros.until(node.children)
    os.kill(compiler, signal.SIGSTOP)  # The compilation now takes for ever.
    assert until_stamp(ros, heard, driver.send(run, 0, 5)[-3]).model_id != "large"
    assert ros.call(GetMode, "get_mode").success
    os.kill(compiler, signal.SIGCONT)
    Health(ros).until("mode_estimator: model", lambda _, values: values["id"] == "large")
    driver.send(run, 5, 10)
    last = newest(ros, heard, lambda message: "motor" in message.subsystems)
    assert np.isfinite(last.states).tolist() == [False] * 4 + [True]


def test_silence_and_a_dead_channel_are_errors_and_never_idle(ros):
    """The driver is best effort, as many are, and simulated time stands still."""
    health = Health(ros)
    _, heard, faults = started(ros, {"model": model_file(ros), "use_sim_time": True})
    status, _ = health.until("mode_estimator: data", lambda status, _: status.level == ERROR)
    assert "/joint_states has 0 publishers" in status.message
    out, run = ros.publisher(JointState, "joint_states", BEST_EFFORT), drive(600)
    run.current[:, 2], samples = 0.0, iter(range(len(run.time)))

    def dead():
        out.publish(state_at(run, next(samples)))
        time.sleep(0.002)
        return heard and list(heard[-1].statuses) == [2, 2, ModeEstimates.STATUS_STALE, 2]

    ros.until(dead)
    assert heard[-1].modes[2] == "unknown"
    status, _ = health.until(
        f"mode_estimator: {WHEELS[2]}", lambda s, _: (dead() or True) and "stays zero" in s.message
    )
    assert status.level == ERROR
    stale = newest(
        ros, heard, lambda message: set(message.statuses) == {ModeEstimates.STATUS_STALE}
    )
    assert set(stale.modes) == {"unknown"}
    assert set(ros.call(GetMode, "get_mode").estimates.statuses) == {ModeEstimates.STATUS_STALE}
    newest(ros, faults, lambda message: message.unmonitored == WHEELS)
    health.until("mode_estimator: data", lambda status, _: status.level == ERROR)


def test_estimates_follow_the_stamps_whatever_a_fast_clock_does(ros):
    _, heard, _ = started(ros, PATIENT | {"model": model_file(ros)})
    clock, driver, run = ros.node.create_publisher(Clock, "/clock", 10), Driver(ros), drive(5)
    sent = []
    for _ in range(2):  # A bag that loops
        for tick in range(500):
            clock.publish(make(Clock, clock=tick * 10**9))
        sent += driver.send(run)
    ros.until(lambda: len(heard) >= len(sent) - 2)
    assert stamps(heard) == sent[:-2] and clock.get_subscription_count() == 0


def test_any_fields_on_several_topics_in_a_namespace(ros):
    wheel = {
        "current": "amps.x",
        "velocity": "/joint_states.velocity[0]",
        "scales": {"current": -1},
    }
    remap = [("joint_states", "encoders")]
    _, heard, _ = started(ros, {"subsystems": {"only": wheel}}, namespace="/rover", remap=remap)
    amps = ros.publisher(Vector3, "/rover/amps")
    driver, run, health = Driver(ros, "/rover/encoders"), drive(600), Health(ros)
    samples = iter(range(len(run.time)))

    def heard_both():
        k = next(samples)
        driver.publish(state_at(run, k))
        amps.publish(make(Vector3, x=run.current[k, 0]))
        time.sleep(0.005)
        return sum(ModeEstimates.STATUS_NO_MODEL in each.statuses for each in heard[-100:]) == 100

    ros.until(heard_both)  # A current that was not read would be stale within 40 samples.
    assert (heard[-1].subsystems, heard[-1].modes) == (["only"], ["unknown"])
    assert health.until("rover/mode_estimator: only")[0].hardware_id == "/rover"


def test_a_bad_parameter_fails_by_name(ros):
    cases = [
        ("mode_estimator", {"model": "absent.yaml"}, "parameter: model: absent.yaml"),
        ("model_learner", {"time_budget": -1}, "parameter: time_budget"),
    ]
    for node, cause in [(ros.start(name, parameters), cause) for name, parameters, cause in cases]:
        assert cause in node.expect_exit(2)


def test_the_nodes_load_no_plotting_or_table_library():
    program = """
import sys
from hybrid_model_learning.nodes import mode_estimator, model_learner, operator_console, rover_simulator
from hybrid_model_learning.onboard import warm_up
from hybrid_model_learning.telemetry import preset_fitting
warm_up.warm_estimator(), warm_up.warm_learner(), warm_up.warm_worker()
print(*{"duckdb", "jinja2", "matplotlib", "plotly", "pandas", "sklearn"} & set(sys.modules))
"""  # noqa: E501
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, cwd="/")
    assert (done.returncode, done.stdout.strip()) == (0, ""), done.stderr
