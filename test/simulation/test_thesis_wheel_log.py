import numpy as np
import pytest
from rosbags.highlevel import AnyReader

from hybrid_model_learning.pipeline.simulated_logs import EPOCH
from hybrid_model_learning.results.labels import read_labels
from hybrid_model_learning.simulation.systems import thesis_wheel, white_noise_run


def signals_in(log):
    if log.suffix == ".csv":
        table = np.genfromtxt(log, delimiter=",", names=True)
        return table["time"], table["voltage"], table["velocity"]
    with AnyReader([log]) as reader:
        rows = [
            (connection.topic, stamp / 1e9, reader.deserialize(data, connection.msgtype).data)
            for connection, stamp, data in reader.messages()
        ]
    voltage, velocity = (
        np.array([row[1:] for row in rows if row[0] == topic])
        for topic in ("/voltage", "/velocity")
    )
    return *voltage.T, velocity[:, 1]


@pytest.mark.parametrize("name", ["wheel.csv", "bag"])
def test_the_log_and_its_labels_hold_the_run(hml, tmp_path, name):
    code, *_ = hml(
        "simulate", "thesis_wheel", "--out", tmp_path / name, "--duration", 4, "--seed", 3
    )
    drawn = white_noise_run(thesis_wheel(), 200, 3, 2.0)
    time, voltage, velocity = signals_in(tmp_path / name)
    assert code == 0
    assert time - EPOCH == pytest.approx(np.arange(200) / 50, abs=1e-6)
    assert np.array_equal(voltage, drawn.inputs[:, 0])
    assert np.array_equal(velocity, drawn.outputs[:, 0])
    labels = read_labels(tmp_path / f"{name}.labels.csv")
    found = [[label.mode for label in labels if label.start <= at <= label.end] for at in time]
    assert found == [[("rolling", "stuck")[mode]] for mode in drawn.modes]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["thesis"], "candidates: thesis_wheel"),
        (["thesis_wheel", "--rover", "small"], "--rover"),
        (["thesis_wheel", "--duration", "1e9"], "duration"),
    ],
)
def test_bad_options_get_one_line(hml, tmp_path, arguments, cause):
    code, _, error = hml("simulate", *arguments, "--out", tmp_path / "bag")
    assert (code, error.count("\n")) == (2, 1)
    assert cause in error
    assert not list(tmp_path.iterdir())
