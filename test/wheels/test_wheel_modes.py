from dataclasses import replace

import numpy as np
import pytest

import hybrid_model_learning as hml
from hybrid_model_learning.simulation.rovers import ROVERS
from hybrid_model_learning.wheels.kinds import FAULT_KINDS, KINDS

FAULTS = {
    "sticking": "high_load",
    "dragging": "high_load",
    "stalled": "stalled",
    "dead_motor": "stalled",
    "slipping": "low_load",
}


def measured(run, wheels=slice(None)):
    lost = np.where(run.arrived, 1.0, np.nan)[:, None]
    return {
        "current": (run.current * lost)[:, wheels],
        "velocity": (run.velocity * lost)[:, wheels],
    }


def learn(run, **signals):
    return hml.learn(**(measured(run) | signals), period=run.period)


def truth(run):
    return np.array(KINDS)[run.modes]


def f1(found, true, kind):
    return (
        2
        * np.sum((found == kind) & (true == kind))
        / (np.sum(found == kind) + np.sum(true == kind))
    )


def false_alarms(found, true):
    healthy = ~np.isin(true, FAULT_KINDS)
    return 1 - np.isin(found[healthy], ("nominal", "idle")).mean()


def modes_of(result):
    return [set(each["modes"]) for each in result.summary["subsystems"].values()]


@pytest.fixture(scope="module")
def sticking():
    run = hml.simulate("sticking", duration=300)
    return run, learn(run)


@pytest.mark.parametrize("rover", ["default", "small", "stiff"])
@pytest.mark.parametrize("scenario", FAULTS)
def test_each_fault_is_found(scenario, rover):
    run = hml.simulate(scenario, rover=rover)
    found = learn(run).modes
    assert f1(found, truth(run), FAULTS[scenario]) >= 0.95
    assert false_alarms(found, truth(run)) <= 0.005


@pytest.mark.parametrize("rover", ROVERS)
def test_a_healthy_rover_has_no_fault_mode(rover):
    run = hml.simulate("healthy", rover=rover, duration=300)
    result = learn(run)
    assert all(modes == {"nominal", "idle"} for modes in modes_of(result))
    assert false_alarms(result.modes, truth(run)) <= 0.005


def test_soft_ground_is_no_wheels_fault():
    run = hml.simulate("soft_ground", duration=300)
    result = learn(run)
    assert all(modes == {"nominal", "idle"} for modes in modes_of(result))
    shared = result.track("wheel_1").loads[:, 1]
    assert np.nanmedian(shared[run.ground]) > 1.5 * np.nanmedian(shared[~run.ground])


def test_a_wheel_that_always_drags_is_high_load():
    run = hml.simulate("dragging", duration=200)
    modes = modes_of(learn(run))[run.faults[0].wheel]
    assert modes - {"nominal"} == {"idle", "high_load"}


def test_modes_are_the_same_in_other_units_and_signs(sticking):
    run, result = sticking
    signals, mirror = measured(run), np.array([1, 1, 1, -1, -1, -1])
    other = learn(
        run,
        current=-1000 * mirror * signals["current"],
        velocity=9.55 * mirror * signals["velocity"],
    )
    assert np.mean(other.modes == result.modes) >= 0.995


def test_a_current_far_slower_than_the_velocity(sticking):
    run, _ = sticking
    current = np.full(run.current.shape, np.nan)
    current[::12] = run.current[::12]
    assert f1(learn(run, current=current).modes, truth(run), "high_load") >= 0.9


def test_a_command_shows_a_lone_dead_motor():
    run = hml.simulate("dead_motor")
    wheel = run.faults[0].wheel
    alone = measured(run, wheel)
    assert "stalled" not in hml.learn(**alone, period=run.period).modes
    found = hml.learn(**alone, command=60 * run.command[:, wheel], period=run.period).modes
    assert f1(found, truth(run)[:, wheel], "stalled") >= 0.95


def test_a_lone_wheel_on_level_ground():
    run = hml.simulate("sticking", rover=replace(ROVERS["default"], slope=0.0, scrub=0.0))
    wheel = run.faults[0].wheel
    found = hml.learn(**measured(run, wheel), period=run.period).modes
    assert f1(found, truth(run)[:, wheel], "high_load") >= 0.95


@pytest.mark.parametrize("noise", [0.0, 0.02])
def test_a_parked_rover_is_idle(noise):
    random = np.random.default_rng(0)
    velocity = noise * random.normal(size=(2000, 4))
    velocity[0] = 1e-3
    result = hml.learn(current=random.normal(0.4, 0.05, (2000, 4)), velocity=velocity, period=0.02)
    assert np.mean(result.modes == "idle") >= 0.995


def test_a_rover_that_hardly_stops_is_not_taken_for_noise():
    velocity = np.repeat(np.tile([0.0, 0.3, 0.6], 8), np.tile([2, 150, 150], 8))
    current = (velocity > 0) * (2 + velocity) + np.random.default_rng(0).normal(
        0, 0.1, len(velocity)
    )
    result = hml.learn(current=current, velocity=velocity, period=0.15)
    assert np.mean(result.modes[velocity > 0] == "nominal") >= 0.99


def test_a_fault_never_seen_is_unknown_and_a_refit_names_it(sticking):
    run, _ = sticking
    healthy = learn(hml.simulate("healthy", duration=300)).model
    stuck = truth(run) == "high_load"
    found = hml.estimate(healthy, **measured(run)).modes
    assert np.mean(found[stuck] == "unknown") >= 0.9
    assert false_alarms(found, truth(run)) <= 0.005
    refit = hml.learn(**measured(run), start=healthy)
    assert refit.model.drivetrain == healthy.drivetrain
    assert f1(refit.modes, truth(run), "high_load") >= 0.95


def test_a_refit_on_healthy_data_keeps_a_known_fault(sticking):
    run, result = sticking
    refit = hml.learn(**measured(hml.simulate("healthy", duration=120)), start=result.model)
    found = hml.estimate(refit.model, **measured(run)).modes
    assert f1(found, truth(run), "high_load") >= 0.95


def test_sticking_that_depends_on_direction_gets_a_guard():
    run = hml.simulate("sticking", duration=3000, rover="small")
    guards = [each["guards"] for each in learn(run).summary["subsystems"].values()]
    (guard,) = guards.pop(run.faults[0].wheel)
    assert (guard["signal"], guard["threshold"]) == ("velocity", 0.0)
    assert guard["effect"].startswith("nominal turns into high_load")
    assert not any(guards)


def test_modes_is_a_wheels_most(sticking):
    run, _ = sticking
    result = hml.learn(**measured(run), period=run.period, modes=2)
    assert all(modes == {"nominal", "idle"} for modes in modes_of(result))


def test_a_lone_wheels_few_abrupt_episodes_make_a_mode():
    run = hml.simulate("sticking", duration=90)
    assert "high_load" in hml.learn(**measured(run, run.faults[0].wheel), period=run.period).modes
