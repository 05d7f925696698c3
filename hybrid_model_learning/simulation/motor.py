"""A DC motor with dry friction, driven by steps of voltage."""

from typing import NamedTuple

import numpy as np

from hybrid_model_learning.arrays import Floats

_SUBSTEPS = 10


class Motor(NamedTuple):
    """Friction is given as the voltage that balances it."""

    gain: float = 10.0  # rad/s per V
    time_constant: float = 0.15  # s
    electrical_time: float = 0.005  # s
    resistance: float = 2.0  # Ω
    friction: float = 1.5  # V, while turning
    breakaway: float = 2.0  # V, to start
    top_voltage: float = 6.0
    period: float = 0.01  # s
    noise: float = 0.003  # of each sensor's full scale


def step_responses(motor: Motor, samples: int, seed: int) -> dict[str, Floats]:
    """`voltage`, `velocity` and `current`, from rest. A row's voltage acts on the next row."""
    random = np.random.default_rng([seed, 2])
    levels = random.uniform(-1, 1, samples) * (random.random(samples) > 0.15) * motor.top_voltage
    holds = random.uniform(2, 8, samples) * motor.time_constant / motor.period
    levels[0] = 0.0
    voltage = levels[holds.cumsum().searchsorted(np.arange(samples))]
    speed = drive = 0.0  # The drive is the current times the resistance.
    dt, rows = motor.period / _SUBSTEPS, []
    settling = 1 - np.exp(-dt / motor.electrical_time)
    for volts in voltage.tolist():
        rows.append((speed, drive / motor.resistance))
        for _ in range(_SUBSTEPS):
            drive += settling * (volts - speed / motor.gain - drive)
            if speed or abs(drive) > motor.breakaway:
                way = 1.0 if (speed or drive) > 0 else -1.0
                speed += dt * motor.gain / motor.time_constant * (drive - way * motor.friction)
                speed = speed if speed * way > 0 else 0.0
    full_scales = motor.top_voltage * np.array([motor.gain, 1 / motor.resistance])
    measured = np.array(rows) + motor.noise * full_scales * random.normal(size=(samples, 2))
    return {"voltage": voltage, "velocity": measured[:, 0], "current": measured[:, 1]}
