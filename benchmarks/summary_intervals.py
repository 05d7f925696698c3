"""How often the 90% intervals in `summary.json` cover the simulation's truth, with no options.

python -m benchmarks.summary_intervals [--trials 100] [--seed 2000]
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

import hybrid_model_learning as hml
from benchmarks.search_cases import heading, row
from hybrid_model_learning.learning.figures import physical_figures
from hybrid_model_learning.simulation.physics import GEAR_LOSS
from hybrid_model_learning.simulation.rovers import ROVERS, Rover, random_rover
from hybrid_model_learning.simulation.scenarios import simulate_rover
from hybrid_model_learning.simulation.systems import (
    THESIS_INPUT_DEVIATION,
    thesis_wheel,
    white_noise_run,
)

Found = Iterator[tuple[dict[str, Any], float]]  # each figure of the summary, and its truth


def of_thesis_wheel(seed: int) -> Found:
    truth = thesis_wheel()
    run = white_noise_run(truth, 6000, seed, THESIS_INPUT_DEVIATION)
    result = hml.learn({"velocity": run.outputs[:, 0]}, {"voltage": run.inputs[:, 0]})
    known = physical_figures(truth)
    for figure in next(iter(result.summary["subsystems"].values()))["figures"]:
        mode = truth.modes[np.bincount(run.modes[result.modes == figure["mode"]]).argmax()]
        if (label := f"{mode}: {figure['name']}") in known:
            yield figure, known[label](truth)


def of_rover(rover: Rover, seed: int) -> Found:
    """Its wheels are made alike, so that the drawing gives their true figures."""
    run = simulate_rover(rover=replace(rover, wheel_spread=0), seed=seed)
    result = hml.learn(current=run.current, velocity=run.velocity, period=run.period)
    body_inertia = rover.mass / rover.wheels * rover.wheel_radius**2
    torques = {
        "friction": (rover.gear_friction + rover.rolling_resistance) * rover.weight_torque,
        "viscous friction": rover.viscous_friction * rover.weight_torque / rover.top_wheel_speed,
        "inertia": body_inertia * (1 + rover.rotor_inertia),
    }
    for wheel in result.summary["subsystems"].values():
        for figure in wheel["figures"]:
            if figure["mode"] == "nominal" and figure["name"] in torques:
                yield figure, torques[figure["name"]] / (rover.torque_constant * (1 - GEAR_LOSS))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--seed", type=int, default=2000)
    options = parser.parse_args()
    cases = {
        "The thesis wheel": of_thesis_wheel,
        "The default rover": lambda seed: of_rover(ROVERS["default"], seed),
        "Random rovers": lambda seed: of_rover(random_rover(seed), seed),
    }
    heading("System", "Figure", "Covered", "Value over truth", "Half width over truth")
    for system, case in cases.items():
        found = defaultdict(list)
        for seed in range(options.seed, options.seed + options.trials):
            for figure, truth in case(seed):
                if "low" in figure:
                    found[figure["name"]].append(
                        [figure[k] / truth for k in ("value", "low", "high")]
                    )
        for name, ratios in found.items():
            value, low, high = np.transpose(ratios)
            covered, width = np.mean((low <= 1) & (high >= 1)), np.median(high - low) / 2
            row(system, name, f"{covered:.1%}", f"{np.median(value):.2f}", f"{width:.1%}")


if __name__ == "__main__":
    main()
