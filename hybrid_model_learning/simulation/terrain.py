"""Seeded ground: hills that the whole rover feels, and bumps under each wheel."""

import numpy as np

from hybrid_model_learning.arrays import Floats
from hybrid_model_learning.simulation.physics import BUMPS_PER_RADIAN
from hybrid_model_learning.simulation.rovers import Rover

_WAVES = 6
_BUMP_CELLS = 2**15
_BUMP_LENGTH = 2.0  # wheel radii


def draw_hills(rover: Rover, random: np.random.Generator) -> Floats:
    """Rows of (wavenumber east, wavenumber north, phase, height), 100 to 400 wheel radii long."""
    wavenumber = 2 * np.pi / (rover.wheel_radius * random.uniform(100, 400, _WAVES))
    direction = np.pi * (np.arange(_WAVES) + random.random(_WAVES)) / _WAVES
    phase = random.uniform(0, 2 * np.pi, _WAVES)
    # Over all places and headings, a wave's mean square slope is a quarter of its steepest.
    height = 2 * np.tan(np.radians(rover.slope)) / np.sqrt(_WAVES) / wavenumber
    return np.column_stack(
        [wavenumber * np.cos(direction), wavenumber * np.sin(direction), phase, height]
    )


def draw_bumps(rover: Rover, random: np.random.Generator) -> Floats:
    """The local slope along each wheel's path: noise that is coloured in distance."""
    spectrum = np.fft.rfft(random.standard_normal((rover.wheels, _BUMP_CELLS)))
    wavenumber = 2 * np.pi * np.fft.rfftfreq(_BUMP_CELLS, 1 / BUMPS_PER_RADIAN)
    bumps = np.fft.irfft(spectrum / np.hypot(1, wavenumber * _BUMP_LENGTH))
    return np.ascontiguousarray(bumps * (rover.roughness / bumps.std()))
