"""How many questions name every mode of every wheel of the simulated rover."""

import argparse
from typing import Any

import numpy as np

import hybrid_model_learning as hml
from hybrid_model_learning.model.automaton import UNKNOWN
from hybrid_model_learning.simulation.scenarios import SCENARIOS
from hybrid_model_learning.wheels.kinds import KINDS

NAMES = np.array(["rolling", "parked", "sticking", "slipping", "jammed"])  # the operator's, by kind
MOST = 15


def interview(scenario: str, seed: int, duration: float) -> tuple[int, float, float]:
    """The questions needed, and the share of samples right before and after, in any name."""
    run = hml.simulate(scenario, seed=seed, duration=duration)
    signals: dict[str, Any] = {"current": run.current, "velocity": run.velocity}
    result = hml.learn(**signals, period=run.period)
    before = (result.modes == np.array(KINDS)[run.modes]).mean()
    wheels = list(result.model.subsystems)
    while len(result.answers) <= MOST and set(np.unique(result.modes)) - {*NAMES, UNKNOWN}:
        (question,) = hml.ask(result, 1)
        truth = run.modes[question.first_row : question.last_row + 1]
        kind = np.bincount(truth[:, wheels.index(question.subsystem)]).argmax()
        labels = [*result.answers, question.answer(str(NAMES[kind]))]
        result = hml.learn(**signals, start=result.model, labels=labels)
    return len(result.answers), before, (result.modes == NAMES[run.modes]).mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=12)
    parser.add_argument("--duration", type=float, default=300.0)
    options = parser.parse_args()
    print(f"{'':13}most questions  right by kind, before  right by name, after")
    for scenario in SCENARIOS:
        runs = np.array([interview(scenario, s, options.duration) for s in range(options.seeds)])
        most, (before, after) = runs[:, 0].max(), runs[:, 1:].mean(axis=0)
        print(f"{scenario:13}{most:14.0f}{before:23.2%}{after:22.2%}")


if __name__ == "__main__":
    main()
