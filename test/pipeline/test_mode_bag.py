import numpy as np
import pytest
from rosbags.highlevel import AnyReader

import hybrid_model_learning as library
from hybrid_model_learning.cli.main import main
from hybrid_model_learning.pipeline.mode_bags import bag_paths
from hybrid_model_learning.pipeline.simulated_logs import write_run
from hybrid_model_learning.telemetry.tables import read_table, write_table


@pytest.fixture(scope="module")
def day(tmp_path_factory):
    folder = tmp_path_factory.mktemp("day")
    write_run(library.simulate("sticking", rover="small", duration=100), folder / "drive")
    assert main(["learn", str(folder / "drive"), "--out", str(folder)]) == 0
    return folder


def read(bag):
    """With no more than the bag's own definitions."""
    with AnyReader([bag]) as reader:
        return [(t, reader.deserialize(raw, c.msgtype)) for c, t, raw in reader.messages()]


@pytest.mark.parametrize("how", [(), ("--causal",)])
def test_the_bag_says_what_modes_csv_says_on_the_originals_clock(day, hml, tmp_path, how):
    assert hml("estimate", day, day / "drive", "--out", tmp_path, "--bag", *how)[0] == 0
    logged, messages = zip(*read(tmp_path / "drive_modes"), strict=True)
    table, first = read_table(tmp_path / "modes.csv"), messages[0]
    wheels, count = len(first.subsystems), len(messages)
    assert first.subsystems == table.texts("subsystem")[::count]
    assert np.transpose([m.modes for m in messages]).ravel().tolist() == table.texts("mode")
    best = np.array([m.probabilities for m in messages])
    assert best.T.ravel() == pytest.approx(table.numbers("probability"), abs=1e-4)
    stamps = [m.header.stamp.sec + m.header.stamp.nanosec / 1e9 for m in messages]
    assert stamps == pytest.approx(table.numbers("time")[:count], abs=1e-6, rel=0)
    assert np.abs(np.subtract(logged, [t for t, _ in read(day / "drive")])).max() < 1000

    beliefs = np.array([m.mode_probabilities.reshape(wheels, -1) for m in messages])
    assert np.allclose(beliefs.sum(axis=2), 1, atol=1e-5) and np.allclose(beliefs.max(axis=2), best)
    kinds = np.array([m.kinds for m in messages])
    loads = np.array([m.load_ratios for m in messages])
    assert np.nanmedian(loads[kinds == first.KIND_HIGH_LOAD]) > 1.5
    dwells = np.array([m.times_in_mode for m in messages])
    assert np.array_equal(dwells[1:] == 0, kinds[1:] != kinds[:-1])
    assert f"causal: '{str(bool(how)).lower()}'" in (
        (tmp_path / "drive_modes" / "metadata.yaml").read_text()
    )


def test_only_our_own_earlier_bag_is_replaced(day, hml, tmp_path):
    command = ("estimate", day, day / "drive", "--bag", "--out")
    assert hml(*command, tmp_path / "a")[0] == hml(*command, tmp_path / "a")[0] == 0
    (tmp_path / "a" / "drive_modes" / "notes.txt").write_text("mine")
    write_run(library.simulate(duration=1), tmp_path / "b" / "drive_modes")
    (tmp_path / "c").mkdir()
    (tmp_path / "c" / "drive_modes").write_text("mine")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    for folder in "abc":
        code, _, error = hml(*command, tmp_path / folder)
        assert code == 2 and "drive_modes is in the way" in error
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before


def test_every_log_gets_its_own_bag_inside_the_folder(tmp_path):
    paths = bag_paths(tmp_path, ["a/run", "a_run", "A.run", "../x", "<é>\udcff"])
    assert len({path.name.casefold() for path in paths}) == 5
    assert {path.parent for path in paths} == {tmp_path}


def test_a_dead_wheel_is_stale_and_a_table_may_start_before_zero(day, hml, tmp_path):
    run, model = library.simulate(rover="small", duration=10), library.load_model(day)
    columns = {"time": run.time - 2}
    for w, wheel in enumerate(model.wheels.values()):
        columns |= {wheel.current: run.current[:, w] * bool(w), wheel.velocity: run.velocity[:, w]}
    write_table(tmp_path / "t.csv", columns)
    assert hml("estimate", day, tmp_path / "t.csv", "--out", tmp_path, "--bag")[0] == 0
    _, message = read(tmp_path / "t_csv_modes")[0]
    assert message.statuses.tolist() == [message.STATUS_STALE] + 3 * [message.STATUS_OK]
    assert message.modes[0] == "unknown" and message.header.stamp.sec < 0
