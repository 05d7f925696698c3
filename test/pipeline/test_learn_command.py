import csv
import json

import numpy as np
import pytest
import yaml
from scipy.signal import lfilter

from hybrid_model_learning.pipeline.simulated_logs import write_run
from hybrid_model_learning.simulation.scenarios import simulate_rover

FILES = {"model.yaml", "modes.csv", "events.csv", "run.yaml", "summary.json", "report.html"}


def rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(scope="module")
def run():
    return simulate_rover("sticking", duration=90, rover="small")


@pytest.fixture(scope="module")
def bag(run, tmp_path_factory):
    path = tmp_path_factory.mktemp("logs") / "drive"
    write_run(run, path)
    return path


def write_table(path, **columns):
    np.savetxt(
        path,
        np.column_stack(list(columns.values())),
        delimiter=",",
        header=",".join(columns),
        comments="",
    )
    return path


def test_learn_writes_every_file_and_estimate_agrees(hml, run, bag, tmp_path):
    code, out, _ = hml("learn", bag, "--out", tmp_path / "learned")
    assert code == 0
    assert "high_load" in out
    assert set(contents(tmp_path / "learned")) >= FILES
    assert list(summary(tmp_path / "learned")["subsystems"]) == list(run.names)
    modes = rows(tmp_path / "learned" / "modes.csv")
    assert list(modes[0]) == ["log", "subsystem", "time", "mode", "probability"]
    assert len(modes) == run.arrived.sum() * len(run.names)
    events = rows(tmp_path / "learned" / "events.csv")
    assert list(events[0]) == [
        "log",
        "subsystem",
        "start",
        "end",
        "mode",
        "probability",
        "received",
    ]
    assert events[0]["received"].startswith("2023-11-14T22:13:20")
    assert hml("score", f"{bag}.labels.csv", tmp_path / "learned" / "events.csv")[0] == 0

    model = tmp_path / "learned" / "model.yaml"
    assert hml("estimate", model, bag, "--out", tmp_path / "again")[0] == 0
    assert rows(tmp_path / "again" / "modes.csv") == modes
    code, out, _ = hml("estimate", model, bag, "--out", tmp_path / "live", "--causal", "--json")
    assert json.loads(out)["causal"] is True
    assert summary(tmp_path / "again")["causal"] is False


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (
            ["--current", "/joint_states.effort[nope]", "--velocity", "/joint_states.velocity[0]"],
            "left_front_wheel_joint",
        ),
        (["--current", "a"], "current and velocity"),
        (["--guard", "speed>0"], "velocity"),
        (["--guard", "__import__('os')"], "compare a signal with a number"),
        (["--modes", "many"], "whole number or auto"),
        (["--modes", "100000"], "128"),
        (["--states", "2"], "no hidden state"),
        (["--rover", "jakal"], "jackal"),
        (["--from", "absent.yaml"], "absent.yaml"),
        (["--start", "5000"], "no samples"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_results_whole(hml, bag, tmp_path, options, cause):
    (tmp_path / "model.yaml").write_text("earlier")
    code, out, error = hml("learn", bag, "--out", tmp_path, *options)
    assert (code, out) == (2, "")
    assert cause in error.splitlines()[-1]
    assert contents(tmp_path) == {"model.yaml": b"earlier"}


def test_a_dead_channel_is_named_and_never_fitted(hml, run, tmp_path):
    signals = {"time": run.time}
    for wheel, name in enumerate(run.names):
        signals[f"{name}_current"] = run.current[:, wheel] * (wheel != 1)
        signals[f"{name}_velocity"] = run.velocity[:, wheel]
    code, _, error = hml(
        "learn", write_table(tmp_path / "a.csv", **signals), "--out", tmp_path / "out"
    )
    assert code == 0
    assert f"{run.names[1]}_current is always zero" in error
    assert set(summary(tmp_path / "out")["subsystems"]) == set(run.names) - {run.names[1]}

    log = write_table(
        tmp_path / "b.csv", time=run.time, current=0 * run.time, velocity=run.velocity[:, 0]
    )
    code, _, error = hml("learn", log, "--out", tmp_path / "none")
    assert code == 2
    assert "current is always zero" in error


def test_an_unreadable_log_does_not_cost_the_rest(hml, bag, tmp_path):
    (tmp_path / "broken.mcap").write_bytes(b"not a bag")
    code, _, error = hml("learn", tmp_path / "broken.mcap", bag, "--out", tmp_path / "out")
    assert code == 0
    assert "broken.mcap" in error
    assert summary(tmp_path / "out")["logs"] == ["drive"]


@pytest.mark.parametrize(
    ("rover", "cause"), [("default", "different wheels"), ("fast", "different rates")]
)
def test_different_rovers_are_not_pooled(hml, bag, tmp_path, rover, cause):
    write_run(simulate_rover("healthy", duration=10, rover=rover), tmp_path / "other")
    code, _, error = hml("learn", bag, tmp_path / "other", "--out", tmp_path / "out")
    assert code == 2
    assert cause in error


def test_a_given_guard_reaches_the_summary(hml, bag, tmp_path):
    assert hml("learn", bag, "--out", tmp_path, "--guard", "velocity>0.5")[0] == 0
    for wheel in summary(tmp_path)["subsystems"].values():
        assert [(g["signal"], g["threshold"]) for g in wheel["guards"]] == [("velocity", 0.5)]


def test_from_refits_a_written_model_under_its_constraints(hml, tmp_path):
    u = np.random.default_rng(0).normal(size=500)
    y = 3 * u + 1 + 0.1 * np.random.default_rng(1).normal(size=500)
    log = write_table(tmp_path / "log.csv", time=np.arange(500) / 10, u=u, y=y)
    system = {
        "signals": {"outputs": ["y"], "inputs": ["u"]},
        "automaton": {"regimes": [{"D": 1, "d": 0.5, "R": 1}]},
        "constraints": {"fixed": ["d"]},
    }
    (tmp_path / "start.yaml").write_text(
        yaml.safe_dump({"format": 1, "subsystems": {"rig": system}})
    )
    assert hml("learn", log, "--from", tmp_path / "start.yaml", "--out", tmp_path / "out")[0] == 0
    fitted = yaml.safe_load((tmp_path / "out" / "model.yaml").read_text())["subsystems"]["rig"]
    assert fitted["constraints"] == {"fixed": ["d"]}
    assert fitted["automaton"]["regimes"][0]["d"] == [0.5]
    assert fitted["automaton"]["regimes"][0]["D"][0][0] == pytest.approx(u @ (y - 0.5) / (u @ u))


def test_the_demo_runs_twice_into_one_folder(hml, tmp_path):
    assert hml("demo", "--out", tmp_path)[0] == 0
    code, out, _ = hml("demo", "--out", tmp_path)
    assert code == 0
    assert all(kind in out for kind in ("high_load", "low_load", "stalled"))


def test_abitobot_has_four_healthy_wheels(hml, real_data, tmp_path):
    assert hml("learn", real_data / "bags" / "abitobot", "--out", tmp_path)[0] == 0
    wheels = summary(tmp_path)["subsystems"]
    assert len(wheels) == 4
    for wheel in wheels.values():
        assert set(wheel["modes"]) == {"nominal", "idle"}
        assert wheel["use"]["idle"]["seconds"] > 80


def test_the_husky_runs_as_two_wheels_have_no_fault_mode(hml, real_data, tmp_path):
    assert hml("learn", real_data / "husky-terrain", "--out", tmp_path)[0] == 0
    wheels = summary(tmp_path)["subsystems"].values()
    assert [set(wheel["modes"]) for wheel in wheels] == [{"nominal", "idle"}] * 2


def test_edits_and_strangers_files_are_never_lost(hml, bag, tmp_path):
    (tmp_path / "report.html").write_text("mine")
    assert "report.html.1.bak" in hml("learn", bag, "--out", tmp_path)[2]
    assert ".bak" not in hml("learn", bag, "--out", tmp_path)[2]
    corrected = (tmp_path / "events.csv").read_text().replace("idle", "parked")
    (tmp_path / "events.csv").write_text(corrected)
    assert "events.csv.1.bak" in hml("estimate", tmp_path, bag, "--out", tmp_path)[2]
    copies = {path.name: path.read_text() for path in tmp_path.glob("*.bak")}
    assert copies == {"report.html.1.bak": "mine", "events.csv.1.bak": corrected}


def test_a_brief_log_and_a_lone_wheel_say_what_they_cannot_show(hml, bag, tmp_path):
    current, velocity = (
        f"/joint_states.{field}[left_rear_wheel_joint]" for field in ("effort", "velocity")
    )
    _, out, error = hml(
        "learn", bag, "--end", 5, "--current", current, "--velocity", velocity, "--out", tmp_path
    )
    assert "no other wheel to compare" in out
    assert "too little to show a fault" in error


@pytest.fixture
def lagging(tmp_path):
    """A first-order system with a gain of 2, three samples late, far from zero."""
    random = np.random.default_rng(0)
    u = random.normal(size=3000)
    y = lfilter([0, 0, 0, 0.2], [1, -0.9], u + 0.1 * random.normal(size=3000)) + 101325
    log = write_table(tmp_path / "log.csv", time=np.arange(3000) / 50, u=u, y=y)
    return "learn", log, "--output", "y", "--input", "u"


def test_the_delay_is_stated_and_an_offset_costs_no_interval(hml, lagging, tmp_path):
    assert "u acts 3 samples late" in hml(*lagging, "--out", tmp_path / "out")[1]
    found = summary(tmp_path / "out")["subsystems"]["system"]
    assert found["delays"] == {"u": 3}
    gain = next(each for each in found["figures"] if each["name"].startswith("gain"))
    assert 1.9 < gain["low"] < gain["value"] < gain["high"] < 2.1


def test_what_cannot_be_done_to_a_regression_is_refused(hml, lagging, tmp_path):
    code, _, error = hml(*lagging, "--guard", "u>100", "--out", tmp_path / "out")
    assert (code, "never crossed" in error) == (2, True)
    hml(*lagging, "--out", tmp_path / "out")
    document, start = yaml.safe_load((tmp_path / "out/model.yaml").read_text()), tmp_path / "a.yaml"
    document["subsystems"]["system"]["constraints"] = {"stable": 0.8}
    start.write_text(yaml.safe_dump(document))
    code, _, error = hml(*lagging[:2], "--from", start, "--out", tmp_path / "out")
    assert (code, "lagged outputs" in error) == (2, True)


def test_labels_of_a_log_that_is_left_out_are_reported(hml, bag, tmp_path):
    (tmp_path / "broken.mcap").write_bytes(b"no bag")
    (tmp_path / "said.csv").write_text("log,mode\nbroken.mcap,gravel\n")
    options = "--labels", tmp_path / "said.csv", "--out", tmp_path / "out"
    code, _, error = hml("learn", bag, tmp_path / "broken.mcap", *options)
    assert (code, "broken.mcap: labels not used" in error) == (0, True)


def test_a_malformed_scheduler_address_is_refused(hml, bag, tmp_path):
    code, _, error = hml("learn", bag, "--scheduler", "nonsense:abc", "--out", tmp_path)
    assert (code, "no address" in error) == (2, True)
