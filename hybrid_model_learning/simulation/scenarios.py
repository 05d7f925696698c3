"""Whole runs of the rover: a seeded drive with a scenario's faults."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from hybrid_model_learning.arrays import Floats
from hybrid_model_learning.errors import InputError, not_found
from hybrid_model_learning.simulation.driving import draw_drive
from hybrid_model_learning.simulation.faults import Fault
from hybrid_model_learning.simulation.rovers import ROVERS, Rover, rover_named
from hybrid_model_learning.simulation.simulator import RoverRun, RoverSimulator

# The kinds of fault in each scenario. Each goes to a different wheel.
SCENARIOS = {
    "healthy": (),
    "sticking": ("sticking",),
    "dragging": ("dragging",),
    "stalled": ("stalled",),
    "dead_motor": ("dead_motor",),
    "slipping": ("slipping",),
    "mixed": ("sticking", "slipping", "stalled"),
    "soft_ground": ("soft_ground",),
}
MOST_SAMPLES = 5_000_000
LONGEST_DURATION = 86_400.0  # s


class _Episodes(NamedTuple):
    gap: float  # Mean seconds of driving between two.
    length: tuple[float, float]  # s
    strength: tuple[float, float] = (1.0, 1.0)
    in_reverse: float = 1.0  # How likely one is to start there, against going forward.


_EPISODES = {
    "sticking": _Episodes(15.0, (1.0, 8.0), (2.0, 3.5), in_reverse=0.25),
    "slipping": _Episodes(25.0, (1.0, 6.0), (0.75, 0.95)),
    "stalled": _Episodes(35.0, (1.5, 6.0)),
    "dead_motor": _Episodes(35.0, (3.0, 10.0)),
    "soft_ground": _Episodes(40.0, (6.0, 18.0), (1.8, 2.8)),
}
_DRAGGING_STRENGTH = (1.8, 2.6)


class Plan(NamedTuple):
    """The arguments of `RoverSimulator.advance` for a whole run."""

    twists: Floats
    faults: tuple[Fault, ...]


def simulate_rover(
    scenario: str = "healthy",
    *,
    rover: Rover | str = ROVERS["default"],
    duration: float = 600.0,
    seed: int = 0,
    faults: Iterable[Fault] | None = None,
) -> RoverRun:
    """`faults` replace the scenario's own. A seed has the same drive in every scenario."""
    rover = rover_named(rover) if isinstance(rover, str) else rover
    plan = plan_scenario(scenario, rover, duration, seed)
    simulator = RoverSimulator(rover, seed)
    return simulator.advance(plan.twists, plan.faults if faults is None else faults)


def plan_scenario(scenario: str, rover: Rover, duration: float, seed: int) -> Plan:
    if scenario not in SCENARIOS:
        raise not_found("scenario", scenario, SCENARIOS)
    longest = min(LONGEST_DURATION, MOST_SAMPLES * rover.period)
    if not rover.period <= duration <= longest:
        raise InputError(
            f"the duration must be {rover.period:g} to {longest:g} s, not {duration:g}"
        )
    # The second word keeps these streams apart from the simulator's.
    driver, chooser = np.random.default_rng([seed, 1]).spawn(2)
    twists = draw_drive(rover, round(duration * rover.rate), driver)
    faults: list[Fault] = []
    wheels = chooser.permutation(rover.wheels).tolist()
    for kind, wheel in zip(SCENARIOS[scenario], wheels, strict=False):
        (random,) = chooser.spawn(1)
        if kind == "dragging":
            faults.append(Fault(wheel, kind, strength=random.uniform(*_DRAGGING_STRENGTH)))
        else:
            target = None if kind == "soft_ground" else wheel
            faults += _draw_episodes(target, kind, twists, rover.period, random)
    return Plan(twists, tuple(faults))


def _draw_episodes(
    wheel: int | None, kind: str, twists: Floats, period: float, random: np.random.Generator
) -> list[Fault]:
    """Episodes start only while the rover drives, and run on whatever it does next."""
    episodes = _EPISODES[kind]
    risk = np.where(twists[:, 0] < 0, episodes.in_reverse, 1.0) * twists.any(axis=1)
    exposure = np.cumsum(risk) * period
    faults, sample = [], 0
    while sample < len(exposure):
        due = exposure[sample] + episodes.gap * random.uniform(0.3, 1.7)
        if due >= exposure[-1]:
            break
        start = int(np.searchsorted(exposure, due)) * period
        end = start + random.uniform(*episodes.length)
        faults.append(Fault(wheel, kind, start, end, random.uniform(*episodes.strength)))
        sample = round(end / period)
    return faults
