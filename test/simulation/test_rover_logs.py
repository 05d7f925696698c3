import csv

import numpy as np
import pytest
from rosbags.highlevel import AnyReader

from hybrid_model_learning.pipeline.simulated_logs import EPOCH
from hybrid_model_learning.settings.simulation import SimulateSettings
from hybrid_model_learning.simulation.rovers import ROVERS
from hybrid_model_learning.simulation.scenarios import SCENARIOS, simulate_rover
from hybrid_model_learning.wheels.kinds import KINDS


def read_bag(path):
    topics = {}
    with AnyReader([path]) as reader:
        for connection, _, data in reader.messages():
            message = reader.deserialize(data, connection.msgtype)
            topics.setdefault(connection.topic, []).append(message)
    return topics


def read_rows(path):
    with path.open() as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
def test_the_bag_and_its_labels_hold_the_run(hml, tmp_path, storage):
    bag, labels = tmp_path / "run.1", tmp_path / "run.1.labels.csv"
    options = "--duration", 60, "--seed", 2, "--storage", storage, "--command"
    code, out, _ = hml("simulate", "mixed", "--out", bag, *options)
    assert (code, out) == (0, f"log: {bag}\ntrue modes: {labels}\n")
    assert sorted(tmp_path.iterdir()) == [bag, labels]

    run, topics = simulate_rover("mixed", duration=60, seed=2), read_bag(bag)
    states = topics["/joint_states"]
    assert states[-1].name == [*run.names, "mast_pan_joint", "mast_tilt_joint"]
    assert not run.arrived.all()
    assert np.array_equal([m.effort[:6] for m in states], run.current[run.arrived])
    assert np.array_equal([m.velocity[:6] for m in states], run.velocity[run.arrived])
    assert np.array_equal([m.velocity for m in topics["/wheel_commands"]], run.command)
    time = np.array([m.header.stamp.sec + m.header.stamp.nanosec * 1e-9 for m in states])
    assert time - EPOCH == pytest.approx(run.time[run.arrived], abs=1e-6)

    modes = np.full((len(time), 6), -1)
    for row in read_rows(labels):
        assert list(row) == ["log", "subsystem", "start", "end", "mode"]
        assert row["log"] == "run.1"
        inside = (float(row["start"]) <= time) & (time <= float(row["end"]))
        modes[inside, run.names.index(row["subsystem"])] += 1 + KINDS.index(row["mode"])
    assert np.array_equal(modes, run.modes[run.arrived])


def test_commands_are_recorded_only_on_request(hml, tmp_path):
    hml("simulate", "healthy", "--out", tmp_path / "new" / "bag", "--duration", 1)
    assert list(read_bag(tmp_path / "new" / "bag")) == ["/joint_states"]


def test_a_csv_name_gives_a_table(hml, tmp_path):
    hml("simulate", "healthy", "--out", tmp_path / "run.csv", "--duration", 5, "--rover", "small")
    run = simulate_rover(rover="small", duration=5)
    written = [float(row[f"{run.names[1]}_current"]) for row in read_rows(tmp_path / "run.csv")]
    assert np.array_equal(written, run.current[run.arrived, 1])


@pytest.mark.parametrize("name", ["bag", "bag.labels.csv"])
def test_nothing_is_overwritten(hml, tmp_path, name):
    (tmp_path / name).write_text("mine")
    code, _, error = hml("simulate", "healthy", "--out", tmp_path / "bag")
    assert code == 2
    assert f"{name} already exists" in error
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["stiking"], "candidates: sticking"),
        (["healthy", "--rover", "smal"], "candidates: small"),
        (["healthy", "--duration", "1e9"], "duration"),
        (["healthy", "--duration", "0.001"], "duration"),
        (["healthy", "--seed", "-1"], "seed"),
        (["healthy", "--storage", "db"], "sqlite3"),
    ],
)
def test_bad_options_get_one_line(hml, tmp_path, arguments, cause):
    code, out, error = hml("simulate", *arguments, "--out", tmp_path / "bag")
    assert (code, out, error.count("\n")) == (2, "", 1)
    assert cause in error
    assert not list(tmp_path.iterdir())


def test_the_help_lists_every_scenario_and_rover():
    fields = SimulateSettings.model_fields
    assert all(name in fields["scenario"].description for name in SCENARIOS)
    assert all(name in fields["rover"].description for name in ROVERS)
