"""A rover that can be stepped: body twists and faults in, telemetry and the truth out."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from hybrid_model_learning.arrays import Bools, Floats, Ints
from hybrid_model_learning.errors import InputError
from hybrid_model_learning.simulation.faults import Fault, conditions_at
from hybrid_model_learning.simulation.physics import WHEEL, Motion, Plant, roll
from hybrid_model_learning.simulation.rovers import ROVERS, Rover
from hybrid_model_learning.simulation.sensors import Sensors
from hybrid_model_learning.simulation.terrain import draw_bumps, draw_hills
from hybrid_model_learning.simulation.truth import true_modes

_LONGEST_SUBSTEP = 0.0025  # s


@dataclass(frozen=True)
class RoverRun:
    """Every sample of the regular grid, lost or not. The matrices are samples × wheels."""

    names: tuple[str, ...]
    period: float
    time: Floats  # Jittered stamps, in seconds since the simulation began.
    current: Floats  # A
    velocity: Floats  # rad/s, the mean over the period that ends at the stamp
    command: Floats  # rad/s, given at the stamp, so it acts on the next sample
    position: Floats  # rad
    arrived: Bools  # False where the message was lost.
    modes: Ints  # Indices into KINDS.
    ground: Bools  # True where the rover is on soft ground.
    hauling: Bools  # True where a wheel is locked, so that the others work harder.
    slope: Floats  # Degrees, positive with the nose up.
    faults: tuple[Fault, ...]


class RoverSimulator:
    """The same seed gives the same samples, however the calls to `advance` divide them."""

    def __init__(self, rover: Rover = ROVERS["default"], seed: int = 0) -> None:
        build, ground, sensors = np.random.default_rng(seed).spawn(3)
        self.rover = rover
        self._plant = _plant_of(rover)
        self._wheels = _draw_wheels(rover, build)
        self._hills, self._bumps = draw_hills(rover, ground), draw_bumps(rover, ground)
        self._sensors = Sensors(rover, sensors)
        self._sides = np.repeat([-1.0, 1.0], rover.axles)
        self._signs = -self._sides if rover.mirrored else np.ones(rover.wheels)
        self._pose = np.zeros(3)
        self._pending: Floats = np.zeros((1, rover.wheels))
        self._samples = 0

    @property
    def time(self) -> float:
        """Seconds simulated so far, on the clock that faults are timed by."""
        return self._samples * self.rover.period

    def advance(self, twists: ArrayLike, faults: Iterable[Fault] = ()) -> RoverRun:
        """One sample for each twist (forward m/s, leftward rad/s), under the faults given here."""
        rover, faults = self.rover, tuple(faults)
        commands = self._wheel_commands(twists)
        samples = self._samples + np.arange(len(commands))
        conditions = conditions_at((samples + 0.5) * rover.period, rover.names, faults)
        acting = np.concatenate([self._pending, commands[:-1]])
        speed, current, sensed_current, counts = np.empty((4, *commands.shape))
        motion = Motion(speed, current, sensed_current, counts, np.empty(len(commands)))
        ground = self._pose, self._hills, self._bumps
        roll(self._plant, self._wheels, *ground, acting, conditions, motion)
        self._pending = commands[-1:].copy()
        self._samples += len(commands)

        measured = self._sensors.current(sensed_current)
        return RoverRun(
            names=rover.names,
            period=rover.period,
            time=self._sensors.stamps(samples),
            current=np.abs(measured) if rover.unsigned_current else self._signs * measured,
            velocity=self._signs * self._sensors.velocity(counts),
            command=self._signs * commands,
            position=self._signs * counts * self._plant.count_angle,
            arrived=self._sensors.arrived(samples),
            modes=true_modes(rover, acting, conditions, motion),
            ground=np.asarray((conditions.sinking > 0).all(axis=1)),
            hauling=np.asarray(conditions.locked.any(axis=1)),
            slope=np.degrees(np.arcsin(motion.grade)),
            faults=faults,
        )

    def _wheel_commands(self, twists: ArrayLike) -> Floats:
        rover = self.rover
        rows = np.atleast_2d(np.asarray(twists, dtype=float))
        if rows.shape[1:] != (2,) or not len(rows) or not np.isfinite(rows).all():
            raise InputError("twists must be one or more finite pairs of speed and turn rate")
        rim_speed = rows[:, :1] + rows[:, 1:] * self._sides * rover.track / 2
        return np.ascontiguousarray(rim_speed / rover.wheel_radius)


def _draw_wheels(rover: Rover, random: np.random.Generator) -> np.ndarray:
    wheels = np.zeros(rover.wheels, WHEEL)
    spread = rover.wheel_spread * np.clip(random.standard_normal((3, rover.wheels)), -2, 2)
    wheels["weight"] = np.exp(spread[0]) / np.exp(spread[0]).mean()
    wheels["friction"] = np.exp(spread[1])
    wheels["strength"] = np.exp(spread[2] / 2)
    return wheels


def _plant_of(rover: Rover) -> Plant:
    substeps = math.ceil(rover.period / _LONGEST_SUBSTEP)
    weight = rover.weight_torque
    body_inertia = rover.mass / rover.wheels * rover.wheel_radius**2
    gain = rover.bandwidth * body_inertia * (1 + rover.rotor_inertia) / rover.torque_constant
    plant = Plant(
        substeps=substeps,
        dt=rover.period / substeps,
        radius=rover.wheel_radius,
        track=rover.track,
        creep=0.02 * rover.top_wheel_speed,
        weight=weight,
        body_inertia=body_inertia,
        rotor_inertia=rover.rotor_inertia * body_inertia,
        torque_constant=rover.torque_constant,
        resistance=rover.resistance,
        voltage=rover.voltage,
        current_limit=rover.current_limit,
        gear_friction=rover.gear_friction * weight,
        viscous_friction=rover.viscous_friction * weight / rover.top_wheel_speed,
        stiction=rover.stiction,
        rolling=rover.rolling_resistance * weight,
        scrub=rover.scrub * weight,
        skid=rover.skid_friction * weight,
        load_transfer=rover.load_transfer,
        proportional_gain=gain,
        integral_gain=gain * rover.bandwidth / 3,
        integral_leak=rover.integral_leak,
        feed_forward=rover.feed_forward,
        count_angle=2 * math.pi / rover.encoder_counts,
    )
    # A whole number among the constants would compile the kernel again.
    return Plant._make([substeps, *map(float, plant[1:])])
