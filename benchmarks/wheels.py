"""How well wheels' faults are found with no options, on ten-minute simulated drives.

python -m benchmarks.wheels [--seeds 10] [--random 20] [--first-seed 300]
"""

import argparse
from collections import defaultdict

import numpy as np

import hybrid_model_learning as hml
from hybrid_model_learning.simulation.rovers import ROVERS, Rover, random_rover
from hybrid_model_learning.wheels.kinds import FAULT_KINDS, KINDS

FAULTS = {
    "healthy": (),
    "sticking": ("high_load",),
    "dragging": ("high_load",),
    "stalled": ("stalled",),
    "dead_motor": ("stalled",),
    "slipping": ("low_load",),
    "mixed": FAULT_KINDS,
}


def scores(scenario: str, rover: Rover, seed: int) -> dict[str, float]:
    run = hml.simulate(scenario, rover=rover, seed=seed)
    lost = np.where(run.arrived, 1.0, np.nan)[:, None]
    result = hml.learn(current=run.current * lost, velocity=run.velocity * lost, period=run.period)
    found, true = result.modes, np.array(KINDS)[run.modes]
    figures = {
        f"F1 {kind}": 2
        * np.sum((found == kind) & (true == kind))
        / np.sum([found == kind, true == kind])
        for kind in FAULTS[scenario]
    }
    healthy = ~np.isin(true, FAULT_KINDS)
    figures["false alarms, %"] = 100 * np.mean(~np.isin(found[healthy], ("nominal", "idle")))
    if scenario == "healthy":
        wheels = result.summary["subsystems"].values()
        figures["fault modes"] = sum(mode in FAULT_KINDS for w in wheels for mode in w["modes"])
    return figures


def table(title: str, drives: list[tuple[Rover, int]]) -> None:
    print(f"\n{title}\n{'':30} median   worst  on target")
    for scenario in FAULTS:
        figures = defaultdict(list)
        for rover, seed in drives:
            for name, value in scores(scenario, rover, seed).items():
                figures[name].append(value)
        for name, values in figures.items():
            is_f1, limit = name.startswith("F1"), 0.5 if "%" in name else 0
            good = sum(value >= 0.95 if is_f1 else value <= limit for value in values)
            worst = min(values) if is_f1 else max(values)
            middle, share = np.median(values), f"{good} of {len(values)}"
            print(f"{scenario:11} {name:17} {middle:7.3f} {worst:7.3f}  {share}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10, help="drives of the default rover")
    parser.add_argument("--random", type=int, default=20, help="random rovers")
    parser.add_argument("--first-seed", type=int, default=300)
    options = parser.parse_args()
    first = options.first_seed
    table("Six wheels at 50 Hz", [(ROVERS["default"], first + n) for n in range(options.seeds)])
    table("Random rovers", [(random_rover(first + n), first + n) for n in range(options.random)])


if __name__ == "__main__":
    main()
