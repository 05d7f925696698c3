"""A seeded drive: parking, cruising both ways, ramps, arcs and point turns."""

from collections.abc import Iterator

import numpy as np

from hybrid_model_learning.arrays import Floats
from hybrid_model_learning.simulation.rovers import Rover

# Dealt like a pack of cards, so that every minute and a half holds them all.
_MANOEUVRES = (*["forward"] * 4, *["park", "reverse", "arc"] * 2, "park", "ramp", "point_turn")
_FIRST_PARKING = 2.0  # s


def draw_drive(rover: Rover, samples: int, random: np.random.Generator) -> Floats:
    """Twists (forward m/s, leftward rad/s). A longer drive begins as a shorter one does."""
    times, sides = [0.0, _FIRST_PARKING], [np.zeros(2), np.zeros(2)]
    for manoeuvre in _manoeuvres(random):
        if times[-1] > samples * rover.period:
            break
        first, last = rover.top_speed * _side_speeds(manoeuvre, random)
        acceleration = rover.acceleration * random.uniform(0.4, 1.0)
        reached = times[-1] + max(np.abs(first - sides[-1]).max() / acceleration, 0.2)
        held = random.uniform(2, 5) if manoeuvre == "point_turn" else random.uniform(3, 9)
        times += [reached, reached + held]
        sides += [first, last]
    grid = np.arange(samples) * rover.period
    left, right = (np.interp(grid, times, side) for side in np.transpose(sides))
    return np.column_stack([(right + left) / 2, (right - left) / rover.track])


def _manoeuvres(random: np.random.Generator) -> Iterator[str]:
    yield "forward"
    while True:
        yield from random.permutation(_MANOEUVRES)


def _side_speeds(manoeuvre: str, random: np.random.Generator) -> Floats:
    """(Start, end) × (left, right), as fractions of the top speed."""
    speed = random.uniform(0.2, 1.0)
    direction = 1.0 if random.random() < 0.75 else -1.0
    if manoeuvre == "ramp":
        ends = random.permutation([random.uniform(0.1, 0.3), random.uniform(0.7, 1.0)])
        return direction * np.outer(ends, [1.0, 1.0])
    sides = {
        "park": [0.0, 0.0],
        "forward": [speed, speed],
        "reverse": [-0.8 * speed, -0.8 * speed],
        "arc": direction * max(speed, 0.4) * np.array([1.0, random.uniform(0.3, 0.85)]),
        "point_turn": random.uniform(0.2, 0.5) * np.array([1.0, -1.0]),
    }
    return np.tile(random.permutation(np.asarray(sides[manoeuvre])), (2, 1))
