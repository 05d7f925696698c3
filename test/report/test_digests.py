import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hybrid_model_learning as hml
from hybrid_model_learning.model.features import Feature
from hybrid_model_learning.pipeline.digests import digest_log
from hybrid_model_learning.pipeline.mode_figures import mode_figures
from hybrid_model_learning.pipeline.models import Model, Subsystem
from hybrid_model_learning.results.digest import MISSING, outline
from hybrid_model_learning.settings.logs import SubsystemSignals
from hybrid_model_learning.simulation.physics import GEAR_LOSS
from hybrid_model_learning.simulation.rovers import GRAVITY, Rover
from hybrid_model_learning.wheels.kinds import KINDS

FLAT = Rover(slope=0.0)


def learned(scenario, rover=FLAT):
    run = hml.simulate(scenario, rover=rover, duration=300, seed=1)
    return run, hml.learn(current=run.current, velocity=run.velocity, period=run.period)


def ground_rows(run, result, kind):
    rows = np.zeros(len(run.time), bool)
    for each in result.summary["ground"]:
        rows[round(each["start"] / run.period) : round(each["end"] / run.period)] |= (
            each["kind"] == kind
        )
    return rows


@pytest.fixture(scope="module")
def sticking():
    return learned("sticking")[1]


@given(st.integers(1, 3000), st.integers(0, 4000), st.integers(0, 99))
def test_an_outline_holds_each_bins_extremes_within_its_budget(count, budget, seed):
    random = np.random.default_rng(seed)
    values = np.where(random.random(count) < 0.3, np.nan, random.normal(5, 2, count))
    found = outline("x", values, budget)
    assert found.levels.nbytes <= max(budget, 64)
    assert found.missing == pytest.approx(np.isnan(values).mean())
    shown = found.low + found.levels / (MISSING - 1) * (found.high - found.low)
    for index, start in enumerate(range(0, count, found.stride)):
        part = [value for value in values[start : start + found.stride] if not np.isnan(value)]
        if part:
            assert shown[[0, -1], index] == pytest.approx([min(part), max(part)], abs=1e-3)
        else:
            assert found.levels[0, index] == MISSING


def test_a_wild_value_does_not_flatten_the_rest():
    values = np.linspace(-1, 1, 5000)
    values[7] = 1e30
    assert len(np.unique(outline("x", values, 10**6).levels)) > 500


def test_a_digest_is_small_and_has_every_event_with_its_load(sticking):
    log = sticking.logs[0]
    packed = pickle.dumps(digest_log(sticking.model, log, 5000))
    assert len(packed) < 50_000
    for name, digest in pickle.loads(packed).subsystems.items():
        assert np.array_equal(digest.events.first, log.events[name].first)
        for first, last, load in zip(*digest.events[:2], digest.events.load, strict=True):
            loads = log.tracks[name].loads[first : last + 1, 0]
            loads = np.sort(loads[np.isfinite(loads)])
            expected = loads[len(loads) // 2] if len(loads) else np.nan
            assert load == pytest.approx(expected, abs=1e-5, nan_ok=True)


def test_one_wheels_fault_is_not_the_ground(sticking):
    assert sticking.summary["ground"] == []


def test_soft_ground_is_one_finding_and_no_wheels_fault():
    run, result = learned("soft_ground")
    found = ground_rows(run, result, "high_load")
    assert run.ground[found].mean() > 0.9
    assert found[run.ground & (run.modes[:, 0] != KINDS.index("idle"))].mean() > 0.6
    assert "all wheels  soft ground or a climb" in repr(result)
    assert "high_load" not in repr(result)


def test_hills_are_climbs_and_descents():
    run, result = learned("healthy", Rover(slope=5.0))
    rising = run.slope * np.sign(run.velocity.sum(axis=1))
    assert (rising[ground_rows(run, result, "high_load")] > 0).mean() > 0.9
    assert (rising[ground_rows(run, result, "low_load")] < 0).mean() > 0.9


def test_a_fault_on_all_wheels_at_once_is_reported_once(sticking):
    faulty = next(s for s in sticking.model.subsystems.values() if "high_load" in s.names)
    log, tracks, subsystems = sticking.logs[0], {}, {}
    for name, track in log.tracks.items():
        modes = np.zeros_like(track.modes)
        modes[1000:1200] = modes[5000 : 5000 + 50 * (name == "wheel_1")] = faulty.names.index(
            "high_load"
        )
        tracks[name] = track._replace(names=faulty.names, modes=modes)
        subsystems[name] = replace(faulty, signals=sticking.model.subsystems[name].signals)
    model = replace(sticking.model, subsystems=subsystems)
    result = hml.Result(model, [replace(log, tracks=tracks)], causal=False)
    assert [(each["start"], each["seconds"]) for each in result.summary["ground"]] == [(20, 4)]
    assert repr(result).count("no fault") == 5
    assert "wheel_1  high_load once, 1.0 s in all" in repr(result)


def test_a_learned_faults_friction_stands_clear_of_nominal(sticking):
    found = next(s for s in sticking.summary["subsystems"].values() if "high_load" in s["modes"])
    frictions = [each for each in found["figures"] if each["name"] == "friction" and "low" in each]
    assert all(each["low"] < each["value"] < each["high"] for each in frictions)
    usual = max(each["high"] for each in frictions if each["mode"] == "nominal")
    assert max(each["low"] for each in frictions if each["mode"] == "high_load") > usual


def test_figures_close_the_loop_through_lagged_outputs():
    features = {"u": Feature("u"), "a": Feature("y", 1), "b": Feature("y", 2), "c": Feature("u", 1)}
    # Its poles are 0.9 and 0.5.
    law = hml.automaton(D=[[1, 1.4, -0.45, 2]], R=[[4]], outputs=["y"], inputs=list(features))
    system = Subsystem(SubsystemSignals(outputs=("y",), inputs=("u",)), law, features)
    found = {f["name"]: f["value"] for f in mode_figures(Model({"s": system}, 0.1), [])["s"]}
    expected = {"gain of y per u": 60, "time constant": -0.1 / np.log(0.9), "noise of y": 2}
    assert found == pytest.approx(expected, rel=1e-5)


def test_a_wheels_figures_on_level_ground_are_the_physical_ones():
    rover = Rover(slope=0, roughness=0.002, wheel_spread=0, stiction=1.0, velocity_noise=0.006)
    run = hml.simulate(rover=rover, seed=1)
    result = hml.learn(current=run.current, velocity=run.velocity, period=run.period)
    per_weight = rover.weight_torque / rover.torque_constant / (1 - GEAR_LOSS)
    truth = {
        "friction": (rover.gear_friction + rover.rolling_resistance) * per_weight,
        "viscous friction": rover.viscous_friction * per_weight / rover.top_wheel_speed,
        "inertia": (1 + rover.rotor_inertia) * rover.wheel_radius / GRAVITY * per_weight,
    }
    figures = [f for wheel in result.summary["subsystems"].values() for f in wheel["figures"]]
    for (name, value), tolerance in zip(truth.items(), (0.05, 0.25, 0.05), strict=True):
        found = np.median([f["value"] for f in figures if f["name"] == name])
        assert found == pytest.approx(value, rel=tolerance)
