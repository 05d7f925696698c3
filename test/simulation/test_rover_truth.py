import numpy as np
import pytest

from hybrid_model_learning.simulation.faults import Fault
from hybrid_model_learning.simulation.rovers import ROVERS, Rover
from hybrid_model_learning.simulation.scenarios import plan_scenario, simulate_rover
from hybrid_model_learning.simulation.simulator import RoverSimulator
from hybrid_model_learning.wheels.kinds import KINDS


def kinds(run):
    return np.array(KINDS)[run.modes]


@pytest.mark.parametrize("rover", ["default", "small", "heavy"])
@pytest.mark.parametrize(
    ("scenario", "expected"),
    [
        ("healthy", []),
        ("sticking", ["high_load"]),
        ("dragging", ["high_load"]),
        ("stalled", ["stalled"]),
        ("dead_motor", ["stalled"]),
        ("slipping", ["low_load"]),
        ("mixed", ["high_load", "low_load", "stalled"]),
    ],
)
def test_a_scenario_gives_its_faults_one_to_a_wheel(scenario, expected, rover):
    run = simulate_rover(scenario, rover=rover, duration=150)
    faults = [set(wheel) - {"nominal", "idle"} for wheel in kinds(run).T]
    assert sorted(kind for wheel in faults for kind in wheel) == expected
    assert max(map(len, faults)) <= 1
    assert not run.ground.any()


@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        ("sticking", "high_load"),
        ("slipping", "low_load"),
        ("stalled", "stalled"),
        ("dead_motor", "stalled"),
    ],
)
def test_a_fault_switched_on_live_shows_only_while_the_rover_drives(fault, kind):
    simulator, faults = RoverSimulator(), [Fault(4, fault)]
    parked, driving = np.zeros((100, 2)), np.tile([0.5, 0], (100, 1))
    assert set(kinds(simulator.advance(parked, faults)).flat) == {"idle"}
    assert set(kinds(simulator.advance(driving))[20:].flat) == {"nominal"}
    faulty = kinds(simulator.advance(driving, faults))
    assert set(faulty[:, 4]) == {kind}
    assert set(faulty[:, :4].flat) == {"nominal"}
    assert set(kinds(simulator.advance(driving))[20:].flat) == {"nominal"}


@pytest.mark.parametrize("seed", range(3))
def test_the_truth_agrees_with_what_can_be_measured(seed):
    rover = Rover(spikes=0)
    run = simulate_rover("mixed", rover=rover, seed=seed)
    kind, speed = kinds(run), np.abs(run.velocity) / rover.top_wheel_speed
    assert np.quantile(speed[kind == "idle"], 0.999) < 0.02
    assert np.quantile(speed[kind == "nominal"], 0.001) > 0.003
    assert np.quantile(speed[kind == "stalled"], 0.999) == 0
    assert np.median(np.abs(run.current[kind == "stalled"])) > 0.95 * rover.current_limit
    assert run.hauling[(kind == "stalled").any(axis=1)].all()


def test_soft_ground_loads_every_wheel_and_is_flagged():
    run = simulate_rover("soft_ground")
    assert 0.05 < run.ground.mean() < 0.4
    assert "nominal" not in kinds(run)[run.ground]
    assert "high_load" not in kinds(run)[~run.ground]


def test_given_faults_replace_the_scenarios():
    run = simulate_rover("mixed", duration=60, faults=[Fault(3, "dead_motor", 4.0, 5.0)])
    samples, wheels = np.nonzero(~np.isin(kinds(run), ["nominal", "idle"]))
    assert set(wheels) == {3}
    assert samples.tolist() == list(range(200, 250))


def test_sticking_is_likelier_going_forward():
    twists, faults = plan_scenario("sticking", ROVERS["default"], 6000, seed=0)
    onsets = twists[[round(fault.start * 50) for fault in faults], 0]
    forward, backward = ((s * onsets > 0).sum() / (s * twists[:, 0] > 0).sum() for s in (1, -1))
    assert forward > 2 * backward > 0
    assert all(1 <= f.end - f.start <= 8 and 2 <= f.strength <= 3.5 for f in faults)


def test_the_drive_holds_every_manoeuvre():
    speed, turn = plan_scenario("healthy", ROVERS["default"], 120, seed=5).twists.T
    straight = turn == 0
    for manoeuvre in (speed > 0, speed < 0, speed == 0):
        assert (manoeuvre & straight).sum() > 100
    assert ((speed == 0) & ~straight).sum() > 90
    assert ((speed != 0) & ~straight).sum() > 100
