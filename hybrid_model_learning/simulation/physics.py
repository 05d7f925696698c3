"""The compiled physics: speed control, motors, friction and the ground.

Each wheel carries its share of the body's mass. The wheels feel each other through the scrub of
a turn, the slope, and the load that a locked or slipping wheel leaves to the rest.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from hybrid_model_learning.arrays import Bools, Floats
from hybrid_model_learning.compiled import lean_kernel, step

WHEEL = np.dtype(
    [
        (name, np.float64)
        for name in (
            # How this wheel differs from the drawing, as factors
            *("weight", "friction", "strength"),
            # The wheel itself; `travel` is the angle rolled either way
            *("speed", "angle", "travel", "current"),
            # Its drive
            *("setpoint", "integral", "counts", "sensed_speed", "sensed_current"),
        )
    ]
)

BUMPS_PER_RADIAN = 4.0
GEAR_LOSS = 0.08  # Friction that grows with the torque passed on.
MAGNETIC_DROOP = 0.1  # Torque lost to saturation at the current limit.
_RIPPLE = 0.08  # Share of the gears' friction that varies around a turn.
_CURRENT_LAG = 0.003  # s, of the drive's current loop
_SPEED_LAG = 0.008  # s, of the drive's speed filter


class Plant(NamedTuple):
    """A rover's constants in SI units, with forces as torques at the wheel."""

    substeps: int
    dt: float
    radius: float
    track: float
    creep: float  # The speed at which stiction has faded.
    weight: float
    body_inertia: float
    rotor_inertia: float
    torque_constant: float
    resistance: float
    voltage: float
    current_limit: float
    gear_friction: float
    viscous_friction: float
    stiction: float
    rolling: float
    scrub: float
    skid: float
    load_transfer: float
    proportional_gain: float
    integral_gain: float
    integral_leak: float
    feed_forward: float
    count_angle: float


class Conditions(NamedTuple):
    """What the faults do, as samples × wheels."""

    binding: Floats  # Friction added in the drivetrain, in multiples of the rolling load.
    sinking: Floats  # The same, added by the ground.
    contact: Floats  # Share of the ground's load that the wheel still feels.
    locked: Bools
    unpowered: Bools


class Motion(NamedTuple):
    """The state at the end of each period, as samples × wheels."""

    speed: Floats
    current: Floats
    sensed_current: Floats
    counts: Floats
    grade: Floats  # One per sample: the sine of the slope ahead.


@step
def _clip(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


@step
def _control_speed(plant: Plant, wheel: Any, ramp: float) -> float:
    """PI control on the encoder's counts. Returns the current that the supply can deliver."""
    counts = np.floor(wheel.angle / plant.count_angle)
    counted_speed = (counts - wheel.counts) * plant.count_angle / plant.dt
    wheel.counts = counts
    wheel.sensed_speed += (counted_speed - wheel.sensed_speed) * plant.dt / (plant.dt + _SPEED_LAG)
    error = wheel.setpoint - wheel.sensed_speed

    expected = (
        (plant.gear_friction + plant.rolling) * _clip(wheel.setpoint / plant.creep, 1.0)
        + plant.viscous_friction * wheel.setpoint
        + (plant.body_inertia + plant.rotor_inertia) * ramp
    )
    open_loop = plant.feed_forward * expected / plant.torque_constant
    demand = plant.proportional_gain * error + wheel.integral + open_loop
    back_emf = plant.torque_constant * wheel.strength * wheel.speed
    voltage = _clip(plant.resistance * _clip(demand, plant.current_limit) + back_emf, plant.voltage)
    delivered = (voltage - back_emf) / plant.resistance

    # Anti-windup: the integral stops while it would push further into a limit.
    if (demand - delivered) * error <= 1e-9 * plant.current_limit * abs(error):
        wheel.integral += plant.integral_gain * error * plant.dt
    if wheel.setpoint == 0.0:
        wheel.integral -= plant.integral_leak * wheel.integral * plant.dt
    return delivered


@step
def _turn_wheel(plant: Plant, wheel: Any, load: float, friction: float, inertia: float) -> None:
    """Friction takes away momentum but never reverses it, so a wheel can truly stand still."""
    droop = 1.0 - MAGNETIC_DROOP * (wheel.current / plant.current_limit) ** 2
    torque = plant.torque_constant * wheel.strength * droop * wheel.current
    stribeck = 1.0 + (plant.stiction - 1.0) / (1.0 + (wheel.speed / plant.creep) ** 2)
    grip = (friction * stribeck + GEAR_LOSS * abs(torque)) * plant.dt / inertia
    free_speed = wheel.speed + (torque - load) * plant.dt / inertia
    wheel.speed = free_speed - _clip(free_speed, grip)
    wheel.angle += wheel.speed * plant.dt
    wheel.travel += abs(wheel.speed) * plant.dt


@step
def _bump(bumps: Floats, index: int, travel: float) -> float:
    place = travel * BUMPS_PER_RADIAN
    cell = int(place)
    last = bumps.shape[1] - 1  # The length is a power of two, so this wraps.
    before, after = bumps[index, cell & last], bumps[index, (cell + 1) & last]
    return before + (after - before) * (place - cell)


@step
def _side_speed(wheels: Any, locked: Bools, first: int) -> float:
    """The mean speed of one side's wheels that still turn."""
    total, turning = 0.0, 0
    for index in range(first, first + len(wheels) // 2):
        total += wheels[index].speed
        turning += not locked[index]
    return total / max(turning, 1)


@step
def _cross_hills(pose: Floats, hills: Floats, distance: float, turn: float) -> float:
    """Moves (x, y, heading) over a sum of waves, and returns the sine of the slope ahead."""
    pose[2] += turn
    east, north = math.cos(pose[2]), math.sin(pose[2])
    pose[0] += distance * east
    pose[1] += distance * north
    rise = 0.0
    for wave in range(len(hills)):
        kx, ky, phase, height = hills[wave, 0], hills[wave, 1], hills[wave, 2], hills[wave, 3]
        rise += height * (kx * east + ky * north) * math.cos(kx * pose[0] + ky * pose[1] + phase)
    return rise / math.sqrt(1.0 + rise * rise)


@lean_kernel
def roll(
    plant: Plant,
    wheels: Any,
    pose: Floats,
    hills: Floats,
    bumps: Floats,
    commands: Floats,
    conditions: Conditions,
    motion: Motion,
) -> None:
    """Advances `wheels` and `pose` by one period per row of `commands`, and fills `motion`."""
    count = len(wheels)
    period = plant.substeps * plant.dt
    current_step = 1.0 - math.exp(-plant.dt / _CURRENT_LAG)
    sensor_step = 1.0 - math.exp(-4.0 / plant.substeps)
    for k in range(len(commands)):
        locked = conditions.locked[k]
        left, right = _side_speed(wheels, locked, 0), _side_speed(wheels, locked, count // 2)
        reach = plant.radius * period
        grade = _cross_hills(
            pose, hills, reach * (right + left) / 2, reach * (right - left) / plant.track
        )

        # What locked and slipping wheels leave undone falls to the others.
        carrying, skidding = 0.0, 0.0
        for i in range(count):
            carrying += 0.0 if locked[i] else conditions.contact[k, i]
            skidding += locked[i]
        carrying = max(carrying, 1.0)
        transfer = 1.0 + plant.load_transfer * (count / carrying - 1.0)
        haul = plant.load_transfer * max(plant.skid - plant.rolling, 0.0) * skidding / carrying

        for remaining in range(plant.substeps, 0, -1):
            # Scrub grows with the path's curvature: it loads the outer side and pushes the inner.
            left, right = _side_speed(wheels, locked, 0), _side_speed(wheels, locked, count // 2)
            spin = right - left
            scrub = plant.scrub * spin / (abs(spin) + 0.5 * abs(right + left) + 4 * plant.creep)

            for i in range(count):
                wheel = wheels[i]
                change = (commands[k, i] - wheel.setpoint) / remaining
                wheel.setpoint = commands[k, i] if remaining == 1 else wheel.setpoint + change
                delivered = _control_speed(plant, wheel, change / plant.dt)
                if conditions.unpowered[k, i]:
                    delivered = wheel.integral = 0.0
                wheel.current += (delivered - wheel.current) * current_step
                wheel.sensed_current += (wheel.current - wheel.sensed_current) * sensor_step
                if locked[i]:
                    wheel.speed = 0.0
                    continue

                contact = conditions.contact[k, i]
                share = wheel.weight * contact * transfer
                bump = _bump(bumps, i, wheel.travel)
                viscous = plant.viscous_friction * wheel.friction * wheel.speed
                ripple = 1.0 + _RIPPLE * math.sin(wheel.angle)
                gears = plant.gear_friction * wheel.friction
                rolling_load = gears + plant.rolling * wheel.weight + abs(viscous)
                friction = (
                    (gears + conditions.binding[k, i] * rolling_load) * ripple
                    + conditions.sinking[k, i] * contact * rolling_load * (1.0 + bump)
                    + plant.rolling * share
                    + haul * contact
                )
                side_scrub = scrub if 2 * i >= count else -scrub
                load = viscous + share * (plant.weight * (grade + bump) + side_scrub)
                inertia = plant.rotor_inertia + share * plant.body_inertia
                _turn_wheel(plant, wheel, load, friction, inertia)

        motion.grade[k] = grade
        for i in range(count):
            motion.speed[k, i] = wheels[i].speed
            motion.current[k, i] = wheels[i].current
            motion.sensed_current[k, i] = wheels[i].sensed_current
            motion.counts[k, i] = np.floor(wheels[i].angle / plant.count_angle)
