from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import brentq

from hybrid_model_learning.errors import InputError
from hybrid_model_learning.simulation.faults import Fault
from hybrid_model_learning.simulation.physics import GEAR_LOSS, MAGNETIC_DROOP
from hybrid_model_learning.simulation.rovers import GRAVITY, ROVERS, Rover, random_rover
from hybrid_model_learning.simulation.scenarios import plan_scenario, simulate_rover
from hybrid_model_learning.simulation.simulator import RoverSimulator

IDEAL = Rover(
    wheel_spread=0, roughness=0, slope=0, stiction=1, current_noise=0, velocity_noise=0, spikes=0
)
ROLLING_LOAD = IDEAL.gear_friction + IDEAL.rolling_resistance + 0.5 * IDEAL.viscous_friction
SETTLED = slice(250, None)


def hold(speed, turn=0.0, *faults, rover=IDEAL, samples=1000):
    return RoverSimulator(rover).advance(np.tile([speed, turn], (samples, 1)), faults)


def force(run, rover=IDEAL):
    """What each motor delivers past its gears, as a fraction of the weight on a wheel."""
    droop = 1 - MAGNETIC_DROOP * (run.current / rover.current_limit) ** 2
    newtons = (1 - GEAR_LOSS) * droop * rover.torque_constant * run.current / rover.wheel_radius
    return newtons / (rover.mass * GRAVITY / rover.wheels)


@pytest.mark.parametrize("speed", [0.2, 1.0, -0.5])
def test_cruising_balances_coulomb_and_viscous_friction(speed):
    run = hold(speed)
    assert run.velocity[SETTLED].mean(0) == pytest.approx(speed / 0.13, rel=1e-3)
    assert force(run)[SETTLED].mean(0) == pytest.approx(0.12 * np.sign(speed) + 0.03 * speed, 0.01)


def test_accelerating_takes_the_mass_of_body_and_rotors():
    speed = 0.4 * np.arange(125) * IDEAL.period
    run = RoverSimulator(IDEAL).advance(np.column_stack([speed, 0 * speed]))
    extra = force(run)[50:].mean() - 0.12 - 0.03 * speed[50:].mean()
    assert extra == pytest.approx(1.3 * 0.4 / GRAVITY, rel=0.04)


def test_a_slope_adds_its_sine_to_the_load():
    run = hold(0.5, rover=replace(IDEAL, slope=3), samples=6000)
    grade = np.sin(np.radians(run.slope[SETTLED]))
    assert np.ptp(run.slope) > 4
    assert np.polyfit(grade, force(run)[SETTLED, 0], 1) == pytest.approx([1, ROLLING_LOAD], 0.02)


def test_a_parked_rover_holds_still_on_a_slope_that_friction_alone_would_not():
    rover = replace(IDEAL, slope=20, rolling_resistance=0.005, gear_friction=0.005)
    run = hold(0, rover=rover)
    grade = np.sin(np.radians(run.slope[-1]))
    assert abs(grade) > 0.03
    assert np.abs(run.velocity[SETTLED]).max() < 0.05
    assert force(run)[SETTLED].mean() == pytest.approx(grade, abs=0.01 + 0.2 * abs(grade))


def test_stiction_holds_a_wheel_until_breakaway():
    run = hold(0.002, rover=replace(IDEAL, stiction=1.5))
    moving = np.argmax(run.position[:, 0] != 0)
    assert moving > 10
    assert force(run)[moving - 1, 0] == pytest.approx(1.5 * 0.12, rel=0.03)


def test_scrub_loads_both_sides_in_a_point_turn_and_the_outer_one_in_an_arc():
    spin = force(hold(0, 0.5 / 0.3))[SETTLED].mean(0)
    assert spin == pytest.approx(np.repeat([-1, 1], 3) * (ROLLING_LOAD + 0.2), rel=0.06)
    arc = force(hold(0.5, 0.5))[SETTLED].mean(0)
    assert arc[:3].max() < 0.8 * ROLLING_LOAD < 1.2 * ROLLING_LOAD < arc[3:].min()


def test_the_supply_limits_the_speed():
    def surplus(speed):
        current = (IDEAL.voltage - IDEAL.torque_constant * speed) / IDEAL.resistance
        load = (0.12 + 0.03 * speed / IDEAL.top_wheel_speed) * IDEAL.weight_torque
        return (1 - GEAR_LOSS) * IDEAL.torque_constant * current - load

    assert hold(5.0).velocity[SETTLED].mean() == pytest.approx(brentq(surplus, 0, 20), rel=0.002)


def test_a_blocked_wheel_reaches_the_current_limit_and_does_not_wind_up():
    short, long = (hold(0.5, 0, Fault(2, "stalled", start, 15)) for start in (13, 2))
    assert long.current[200:750, 2] == pytest.approx(IDEAL.current_limit, rel=0.003)
    assert not long.velocity[101:750, 2].any()
    assert long.velocity[750:, 2].max() == pytest.approx(short.velocity[750:, 2].max(), rel=0.02)
    assert long.velocity[800:, 2] == pytest.approx(0.5 / 0.13, rel=0.02)


@pytest.mark.parametrize(
    ("fault", "own", "others"),
    [
        (Fault(1, "sticking", strength=3), 3 * ROLLING_LOAD, ROLLING_LOAD),
        (Fault(None, "soft_ground", strength=2), 2 * ROLLING_LOAD, 2 * ROLLING_LOAD),
        (Fault(1, "slipping", strength=1), ROLLING_LOAD - 0.09, ROLLING_LOAD + 0.09 / 5),
        (Fault("left_middle_wheel_joint", "dead_motor"), 0, ROLLING_LOAD + 0.4 / 5),
    ],
)
def test_a_fault_changes_the_loads_by_its_strength(fault, own, others):
    loads = force(hold(0.5, 0, fault))[SETTLED].mean(0)
    assert loads == pytest.approx([others, own, *[others] * 4], rel=0.02)


def test_without_load_transfer_the_others_do_not_feel_a_locked_wheel():
    run = hold(0.5, 0, Fault(0, "stalled"), rover=replace(IDEAL, load_transfer=0))
    assert force(run)[SETTLED, 1:].mean(0) == pytest.approx(ROLLING_LOAD, rel=0.01)


def test_bumps_belong_to_the_distance_and_to_each_wheel():
    rover = replace(IDEAL, roughness=0.02)
    slow, fast = (hold(speed, rover=rover, samples=3000) for speed in (0.2, 0.4))
    revisited = np.interp(slow.position[:, 0], fast.position[:, 0], fast.current[:, 0])
    assert np.corrcoef(slow.current[SETTLED, 0], revisited[SETTLED])[0, 1] > 0.9
    assert abs(np.corrcoef(fast.current[SETTLED, :2].T)[0, 1]) < 0.3


@pytest.mark.parametrize("rover", [*ROVERS.values(), *map(random_rover, range(20))])
def test_every_rover_follows_its_commands_even_with_a_wheel_slipping(rover):
    run = simulate_rover("slipping", rover=rover, duration=90)
    error = np.abs(run.velocity - run.command) / rover.top_wheel_speed
    assert np.median(error) < 0.02
    # At worst a wheel reverses into a point turn, and the proportional term meets that alone.
    reversal = 2 * (rover.gear_friction + rover.rolling_resistance) + rover.scrub
    lag = (reversal * GRAVITY / (1 + rover.rotor_inertia) + rover.acceleration) / rover.bandwidth
    assert (
        np.quantile(error, 0.99) < (lag + 2 * rover.period * rover.acceleration) / rover.top_speed
    )
    assert np.quantile(np.abs(run.current), 0.995) < rover.current_limit
    assert (np.diff(run.time) > 0).all()


def test_stepping_equals_one_batch():
    rover = Rover(lost=0.1, spikes=0.01)
    twists, faults = plan_scenario("mixed", rover, 70, seed=3)
    whole = simulate_rover("mixed", rover=rover, duration=70, seed=3)
    simulator = RoverSimulator(rover, seed=3)
    parts = [simulator.advance(twist, faults) for twist in twists[:200]]
    parts += [simulator.advance(part, faults) for part in np.array_split(twists[200:], 37)]
    assert simulator.time == pytest.approx(70)
    for name, expected in vars(whole).items():
        if isinstance(expected, np.ndarray):
            assert np.array_equal(np.concatenate([getattr(p, name) for p in parts]), expected), name


def test_the_seed_decides_the_run():
    first, again, other = (simulate_rover("mixed", duration=20, seed=s) for s in (1, 1, 2))
    assert np.array_equal(first.current, again.current)
    assert not np.array_equal(first.command, other.command)


def test_mirrored_and_unsigned_rovers_differ_only_in_signs():
    plain, mirrored, unsigned = (
        simulate_rover(rover=Rover(**change), duration=40)
        for change in ({}, {"mirrored": True}, {"unsigned_current": True})
    )
    for name in ("current", "velocity", "command"):
        assert np.array_equal(getattr(mirrored, name), getattr(plain, name) * np.repeat([1, -1], 3))
    assert np.array_equal(unsigned.current, np.abs(plain.current))


def test_telemetry_is_quantised_jittered_and_lossy():
    rover, run = Rover(), simulate_rover()
    for steps in (run.current * 512 / rover.current_limit, run.velocity * 16384 / 100 / np.pi):
        assert np.allclose(steps, np.round(steps))
    assert np.std(run.time * 50 - np.arange(30000)) == pytest.approx(0.03, rel=0.05)
    assert 0.003 < 1 - run.arrived.mean() < 0.008
    assert 30 < (np.abs(np.diff(run.current, 2, axis=0)) > rover.current_limit).sum() < 150


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda: Rover(rate=0), "rate"),
        (lambda: Rover(axles=9), "axles"),
        (lambda: Fault(0, "stuck"), "sticking"),
        (lambda: Fault(0, "sticking", 5, 4), "from 5"),
        (lambda: Fault(0, "slipping", strength=2), "strength"),
        (lambda: hold(1, 0, Fault(6, "stalled")), "left_front_wheel_joint"),
        (lambda: hold(np.nan), "finite"),
    ],
)
def test_bad_input_names_its_cause(attempt, cause):
    with pytest.raises(InputError, match=cause):
        attempt()
