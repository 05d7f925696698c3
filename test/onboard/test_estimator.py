from dataclasses import replace

import numpy as np
import pytest

from benchmarks.onboard_drive import EPOCH, Onboard, recording_of_run
from hybrid_model_learning.onboard.kinds import KIND_NAMES
from hybrid_model_learning.pipeline.learning import learn_model
from hybrid_model_learning.simulation.faults import Fault
from hybrid_model_learning.simulation.rovers import ROVERS
from hybrid_model_learning.simulation.scenarios import simulate_rover
from hybrid_model_learning.simulation.simulator import RoverSimulator
from hybrid_model_learning.telemetry.wheel_names import wheels_from_joints

ROVER = ROVERS["default"]
CRUISE = 0.6 * ROVER.top_speed


class Drive:
    """A rover on level ground under a fixed model, driven leg by leg."""

    def __init__(self, onboard):
        self.onboard, self.estimator = onboard, onboard.estimator
        self._simulator = RoverSimulator(replace(ROVER, slope=0.0), seed=1)
        self._speed = 0.0

    def go(self, seconds, speed=CRUISE, fault=None, wheel=2, spoil=lambda run: None):
        count = round(seconds * ROVER.rate)
        speeds = np.interp(np.arange(count), [0, ROVER.rate], [self._speed, speed])
        self._speed = speeds[-1]
        faults = [Fault(wheel, fault)] if fault else []
        run = self._simulator.advance(np.column_stack([speeds, 0 * speeds]), faults)
        spoil(run)
        return np.array(KIND_NAMES)[self.onboard.drive(run, block=0.1).kinds]

    @property
    def faults(self):
        return [(ROVER.names.index(f.subsystem), f.held) for f in self.estimator.monitor.faults]


@pytest.fixture
def drive(healthy_file):
    with Onboard(ROVER.names, ROVER.period, model=healthy_file, learning="off") as onboard:
        rover = Drive(onboard)
        rover.go(4)
        yield rover


@pytest.mark.parametrize("fault", ["sticking", "slipping", "stalled"])
def test_a_fault_never_seen_is_unknown_within_half_a_second(drive, fault):
    assert drive.go(0.5, fault=fault)[-1, 2] == "unknown"
    drive.go(1, fault=fault)
    assert drive.faults == [(2, False)]
    assert drive.estimator.monitor.faults[0].since - EPOCH == pytest.approx(4.2, abs=0.25)


def test_a_dead_motor_is_a_fault_although_it_draws_nothing(drive):
    assert drive.go(1, fault="dead_motor")[-1, 2] == "unknown"
    drive.go(1.5, fault="dead_motor")
    assert drive.faults == [(2, False)]


def test_a_fault_outlasts_stopping_and_a_new_model_but_not_good_rolling(drive, mixed_model):
    drive.go(2, fault="sticking")
    assert (drive.go(20, 0.0, "sticking")[-1] == "idle").all()
    drive.estimator.use(mixed_model)
    drive.go(1, 0.0)
    assert drive.faults == [(2, True)]
    drive.go(3)
    assert drive.faults == []


def test_an_acknowledged_fault_returns_if_it_is_seen_again(drive):
    drive.go(2, fault="sticking")
    assert drive.estimator.monitor.acknowledge(ROVER.names[0]) == []
    assert drive.estimator.monitor.acknowledge() == [ROVER.names[2]]
    assert drive.faults == []
    drive.go(1, fault="sticking")
    assert drive.faults == [(2, False)]


def test_a_jolt_is_no_fault(drive):
    drive.go(0.1, fault="sticking")
    drive.go(2)
    assert drive.onboard.raised == []


def test_ground_that_loads_all_wheels_is_no_wheels_fault(drive):
    drive.go(5, fault="soft_ground", wheel=None)
    assert (drive.estimator.monitor.ground, drive.onboard.raised) == (1, [])
    drive.go(5)
    assert drive.estimator.monitor.ground == 0


@pytest.mark.parametrize(
    ("channel", "value", "words"),
    [
        ("current", 0.0, "stays zero while the wheel moves"),
        ("current", 1.25, "stays frozen at 1.25"),
        ("current", np.nan, "is absent or NaN"),
        ("velocity", np.nan, "is absent or NaN"),
        ("velocity", 9.0, "stays frozen at 9"),
    ],
)
def test_a_dead_channel_is_named_and_is_neither_idle_nor_a_fault(drive, channel, value, words):
    def spoil(run):
        getattr(run, channel)[:, 2] = value

    drive.go(1.5, spoil=spoil)
    drive.go(4, 0.1 * CRUISE, spoil=spoil)
    assert words in drive.estimator.channels.complaints()[ROVER.names[2]]
    parked = drive.go(5, 0.0, spoil=spoil)
    assert parked[-1].tolist() == ["idle", "idle", "unknown", "idle", "idle", "idle"]
    assert (drive.estimator.unmonitored, drive.faults) == ([ROVER.names[2]], [])
    assert (drive.go(4)[-1] == "nominal").all()
    assert drive.estimator.channels.complaints() == {}


def test_a_parked_drive_that_reports_zero_and_a_slow_current_are_healthy(drive):
    def off(run):
        run.current[:], run.velocity[:] = 0.0, 0.0

    def slow(run):
        run.current[np.arange(len(run.time)) % 50 > 0] = np.nan

    drive.go(2, 0.0)
    assert (drive.go(10, 0.0, spoil=off)[-1] == "idle").all()
    drive.go(10, spoil=slow)
    assert drive.estimator.channels.complaints() == {}


@pytest.mark.parametrize("channel", ["current", "velocity"])
def test_a_wheel_is_unknown_until_it_has_been_heard(healthy_file, channel):
    def absent(run):
        getattr(run, channel)[:, 2] = np.nan

    with Onboard(ROVER.names, ROVER.period, model=healthy_file, learning="off") as onboard:
        drive = Drive(onboard)
        assert (drive.go(1, spoil=absent)[:, 2] == "unknown").all()
        assert drive.estimator.unmonitored == [ROVER.names[2]]
        assert drive.estimator.channels.complaints() == {}
        assert drive.go(1)[-1, 2] == "nominal"
        assert (drive.estimator.unmonitored, onboard.raised) == ([], [])


@pytest.fixture(scope="module")
def knowing():
    """A model whose third wheel knows two faults."""
    faults = [Fault(2, "sticking", 20, 45), Fault(2, "stalled", 60, 80)]
    run = simulate_rover(duration=200, seed=1, faults=faults)
    return learn_model(recording_of_run(run), wheels_from_joints(run.names))


def test_a_fault_keeps_its_kind_until_another_known_kind_lasts(drive, knowing):
    def wild(run):
        run.current[:, 2] *= 5 + 4 * np.sin(20 * run.time)

    drive.estimator.use(knowing)
    drive.go(2, fault="sticking")
    assert drive.go(1.5, fault="sticking", spoil=wild)[-1, 2] == "unknown"
    assert drive.estimator.monitor.faults[0].kind == "high_load"
    drive.go(2, fault="stalled")
    assert drive.estimator.monitor.faults[0].kind == "stalled"


def test_a_held_fault_follows_its_mode_to_a_new_name(drive, knowing):
    drive.estimator.use(knowing)
    drive.go(2, fault="sticking")
    drive.go(4, 0.0, "sticking")
    wheel = knowing.subsystems[ROVER.names[2]]
    modes = tuple(mode.replace("high_load", "rubs") for mode in wheel.automaton.regime_modes)
    automaton = replace(wheel.automaton, regime_modes=modes)
    wheel = replace(wheel, automaton=automaton, kinds=wheel.kinds | {"rubs": "high_load"})
    del wheel.kinds["high_load"]
    wheels = {**knowing.subsystems, ROVER.names[2]: wheel}
    drive.estimator.use(replace(knowing, subsystems=wheels))
    assert drive.estimator.monitor.faults[0][1:3] == ("high_load", "rubs")


def test_gentle_hills_are_seldom_heavy_ground(healthy_file):
    heavy = []
    with Onboard(ROVER.names, ROVER.period, model=healthy_file, learning="off") as onboard:
        onboard.estimator.use(onboard.ledger.in_force.model)
        onboard.on_estimates = lambda _: heavy.append(onboard.estimator.monitor.ground == 1)
        onboard.drive(simulate_rover("healthy", duration=300, seed=0))
    assert np.mean(heavy) < 0.03


def test_a_fault_is_held_while_no_data_comes(drive):
    drive.go(2, fault="sticking")
    drive.estimator.flush()
    assert [fault.held for fault in drive.estimator.faults] == [True]
    drive.go(1, fault="sticking")
    assert [fault.held for fault in drive.estimator.faults] == [False]
