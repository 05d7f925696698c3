import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.signal import lfilter

import hybrid_model_learning as library
from hybrid_model_learning.inference.free_run import free_run
from hybrid_model_learning.learning.run_error import Law, RunProblem
from hybrid_model_learning.model.features import Feature
from hybrid_model_learning.model.guards import parse_guard
from hybrid_model_learning.pipeline.models import Model, Subsystem
from hybrid_model_learning.settings.logs import SubsystemSignals
from hybrid_model_learning.simulation.motor import Motor, step_responses
from hybrid_model_learning.simulation.systems import thesis_wheel
from hybrid_model_learning.telemetry.tables import read_table, write_table

sys.path.append(str(Path(__file__).parents[2]))  # The linear rival is the benchmark's.

from benchmarks.predict import Case, best_linear_fit, fits, learned

MOTOR = Case("", ("velocity",), "voltage", *(step_responses(Motor(), 4000, s) for s in (40, 41)))


@pytest.fixture(scope="module")
def motor():
    return learned(MOTOR)


def system(automaton, features, inputs=("u",), **scales):
    signals = SubsystemSignals(outputs=automaton.outputs, inputs=inputs, scales=scales)
    return Model({"system": Subsystem(signals, automaton, features)}, 0.1)


def test_a_linear_model_runs_exactly_with_its_true_band():
    features = {"u": Feature("u", 2), "past": Feature("y", 1)}
    law = library.automaton(D=[[2, 0.8]], d=[1], R=[[0.09]], outputs=["y"], inputs=list(features))
    u = np.append(np.zeros(3), np.random.default_rng(0).normal(size=300))
    u[100:110] = u[99]
    expected = 5 + lfilter([0, 0, 2], [1, -0.8], u)
    u[100:110] = np.nan
    found = library.predict(system(law, features, y=-2.0), u)
    assert found.mean == pytest.approx(expected / -2)
    assert np.mean(found.high - found.low) == pytest.approx(2 * 1.645 * 0.5 / 2, rel=0.02)


def test_states_and_guards_match_many_draws_from_the_model():
    random = np.random.default_rng(0)
    guards = ["velocity > 0", "current > 1", "voltage >= 0", "current > -1"]
    model = thesis_wheel().with_guards(list(map(parse_guard, guards)))
    transitions = random.dirichlet([0.3, 0.3], model.transitions.shape[:2])
    model = replace(model, transitions=transitions, d=np.array([[0.0], [1.0]]), tail_dof=4.0)
    u = random.integers(-2, 3, 25).astype(float)
    draws = np.array([library.sample(model, u, seed=seed).outputs[:, 0] for seed in range(600)])
    run = free_run(model, {"voltage": Feature("voltage")}, {"voltage": u}, np.array([0, 25]))
    assert np.abs(run.mean[:, 0] - draws.mean(axis=0)).max() < 0.13
    assert np.mean((draws >= run.low.T) & (draws <= run.high.T)) == pytest.approx(0.9, abs=0.02)


def test_every_form_of_feedback_reads_the_prediction():
    forms = {"value": 1, "sign": 1, "magnitude": 3, "difference": 2}
    features = {"u": Feature("u")} | {f: Feature("y", lag, f) for f, lag in forms.items()}
    weights = [1, 0.4, 0.2, -0.1, 0.3]
    law = library.automaton(D=[weights], R=[[1e-20]], outputs=["y"], inputs=list(features))
    u, y = np.append(1.0, np.random.default_rng(1).normal(size=60)), [0.0] * 3
    for value in [1.0] * 200 + list(u):
        y.append(np.dot(weights, [value, y[-1], np.sign(y[-1]), abs(y[-3]), (y[-1] - y[-3]) / 2]))
    assert library.predict(system(law, features), u).mean == pytest.approx(y[-len(u) :], abs=1e-6)


def test_an_unstable_model_is_named():
    features = {"u": Feature("u"), "past": Feature("y", 1)}
    law = library.automaton(D=[[1, 3]], R=[[1]], outputs=["y"], inputs=list(features))
    found = library.predict(system(law, features), np.arange(2000.0), outputs=np.arange(2000.0))
    assert found.warnings == ("y runs away: the model is unstable on these inputs",)
    json.dumps(found.summary, allow_nan=False)


def test_the_slopes_of_a_run_are_its_derivatives():
    random = np.random.default_rng(2)
    y, u = random.normal(size=(2, 80))
    y[[0, 30]] = np.nan
    problem = RunProblem(y, {"u": u}, np.array([0, 50, 80]), {"u": 1}, 2)
    law = Law(0.2 * random.normal(size=(3, 6)), np.array([0.3, -0.2]))
    run = problem.run(law)
    nudged = [problem.run(law.moved(1e-7 * step)).errors for step in np.eye(law.size)]
    assert pytest.approx((run.errors - nudged) / 1e-7, abs=1e-4) == problem.slopes(run).T


def test_a_motor_with_friction_is_predicted_far_better_than_by_any_linear_model(motor):
    found = fits(MOTOR, motor)["velocity"]
    assert 1 - found["fit"] < (1 - best_linear_fit(MOTOR, "velocity")) / 2
    assert 0.75 < found["in_band"] < 0.98


def test_one_step_from_rest(motor):
    velocity = library.predict(motor, np.full(200, 4.0)).mean
    assert velocity[[0, -1]] == pytest.approx([0, (4 - Motor().friction) * Motor().gain], abs=1.5)


@pytest.mark.parametrize("split", [3000, 4000])
def test_pick_and_place_is_predicted_better_than_by_any_linear_model(real_data, split):
    table = read_table(real_data / "pick-and-place" / "head.csv")
    parts = [{s: table.numbers(s)[r] for s in "uy"} for r in (slice(split), slice(split, None))]
    case = Case("", ("y",), "u", *parts)
    assert fits(case, learned(case))["y"]["fit"] > best_linear_fit(case, "y") + 0.03


def test_no_predictor_where_the_automaton_does_as_well_or_one_mode_is_asked_for():
    run = library.sample(thesis_wheel(), np.random.default_rng(0).normal(0, 2, 2000))
    asked = {"outputs": MOTOR.training["velocity"], "inputs": MOTOR.training["voltage"], "modes": 1}
    for options in ({"outputs": run.outputs, "inputs": run.inputs}, asked):
        assert not library.learn(**options, states=0).model.subsystems["system"].predictors


@pytest.mark.parametrize("how", [(), ("--automaton",)])
def test_the_command_never_reads_the_measurement(motor, hml, tmp_path, how):
    library.save_model(motor, tmp_path / "model.yaml")
    inputs = {"time": np.arange(500.0), "voltage": MOTOR.held_out["voltage"][:500]}
    measured = MOTOR.held_out["velocity"][:500]
    logs = {"true": {"velocity": measured}, "wrong": {"velocity": 9 - measured}, "none": {}}
    said = {}
    for name, outputs in logs.items():
        write_table(log := tmp_path / f"{name}.csv", inputs | outputs)
        code, said[name], _ = hml("predict", tmp_path, log, "--out", tmp_path / name, *how)
        assert code == 0
    assert len({(tmp_path / name / "prediction.csv").read_text() for name in logs}) == 1
    assert "fit" in said["true"] and "no measurement" in said["none"]
    table = read_table(tmp_path / "true" / "prediction.csv")
    assert table.columns == ("time", "velocity", "velocity_low", "velocity_high")
    fit = json.loads((tmp_path / "true" / "prediction.json").read_text())["outputs"]["velocity"]
    assert fit["rmse"] == pytest.approx(
        np.sqrt(np.mean((table.numbers("velocity") - measured) ** 2))
    )
    assert how or fit["fit"] > 0.9

    write_table(log, {"time": inputs["time"], "velocity": measured})
    code, _, error = hml("predict", tmp_path, log, "--out", tmp_path / "lacking")
    assert code == 2 and "voltage" in error


def test_commands_that_are_logged_on_change_keep_their_value(motor, hml, tmp_path):
    held = {"system": replace(motor.subsystems["system"], held=("voltage",))}
    library.save_model(replace(motor, subsystems=held), tmp_path / "model.yaml")
    voltage = MOTOR.held_out["voltage"]
    changes = np.where(np.diff(voltage, prepend=np.inf), voltage, np.nan)
    write_table(tmp_path / "log.csv", {"time": np.arange(len(voltage)), "voltage": changes})
    assert hml("predict", tmp_path, tmp_path / "log.csv", "--out", tmp_path)[::2] == (0, "")
    found = read_table(tmp_path / "prediction.csv").numbers("velocity")
    assert found == pytest.approx(library.predict(motor, voltage).mean)


def test_a_damaged_predictor_is_refused(motor, tmp_path):
    library.save_model(motor, path := tmp_path / "model.yaml")
    text = path.read_text()
    for old, new in (("linear: [", "linear: [1, "), ("- [voltage,", "- [volts,")):
        path.write_text(text.replace(old, new))
        with pytest.raises(library.InputError, match="predictor"):
            library.load_model(path)


@pytest.mark.parametrize("rover", ["mirrored", "unsigned"])
def test_a_wheel_predicts_its_current_from_its_motion(rover):
    run, other = (library.simulate(rover=rover, duration=200, seed=seed) for seed in (0, 1))
    model = library.learn(
        current=-1e3 * run.current, velocity=run.velocity, period=run.period
    ).model
    found = library.predict(model, velocity=other.velocity, current=-1e3 * other.current)
    blind = library.predict(model, velocity=other.velocity)
    assert np.array_equal(found.mean, blind.mean)
    for fit in found.summary["outputs"].values():
        assert fit["fit"] > 0.2 and fit["in_band"] > 0.75
