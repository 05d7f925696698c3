"""How often 90% intervals cover the truth, and what they cost. Times are CPU."""

import argparse
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter
from scipy.stats import norm
from scipy.stats import t as student
from threadpoolctl import threadpool_limits

from hybrid_model_learning.arrays import Floats
from hybrid_model_learning.learning.constraints import Frozen
from hybrid_model_learning.learning.em import fit_em
from hybrid_model_learning.learning.intervals import intervals, physical_figures
from hybrid_model_learning.model.automaton import Automaton, automaton
from hybrid_model_learning.model.sampling import sample
from hybrid_model_learning.model.series import Series, series
from hybrid_model_learning.simulation.systems import (
    THESIS_INPUT_DEVIATION,
    hidden_system,
    thesis_wheel,
    white_noise_run,
)

SAMPLES = 6000
KINDS = {0: "gains", 1: "time constants", -1: "rates"}


class Case(NamedTuple):
    truth: Automaton
    data: Series
    frozen: Frozen


def drifting(random: np.random.Generator, memory: float) -> Floats:
    """Unit Gaussian noise whose correlation decays over `memory` samples."""
    keep = np.exp(-1 / memory)
    return lfilter([np.sqrt(1 - keep**2)], [1, -keep], random.normal(size=2 * SAMPLES))[SAMPLES:]


def wheel(rate: float, memory: float, seed: int) -> Case:
    """A torque balance at `rate` Hz, with Student noise that is correlated over `memory` s."""
    random = np.random.default_rng([seed, 2])
    enter, leave = 1 / (25 * rate), 1 / (8 * rate)
    truth = automaton(
        D=[[[1.0, 0.2, 0.3]], [[2.2, 0.3, 0.3]]],
        R=[[0.1**2]],
        transitions=[[1 - enter, enter], [leave, 1 - leave]],
        regime_modes=["nominal", "high_load"],
        outputs=["current"],
        inputs=["direction", "velocity", "acceleration"],
        tail_dof=4,
        sample_weight=min(10 / rate, 1),
    )
    smoothing = np.hanning(2 * int(rate))
    velocity = 2 * np.convolve(drifting(random, 4 * rate), smoothing / smoothing.sum(), "same")
    inputs = np.column_stack([np.sign(velocity), velocity, np.gradient(velocity) * rate])
    regimes = sample(truth, inputs, seed=seed).regimes
    noise = 0.1 * student.ppf(norm.cdf(drifting(random, memory * rate)), 4)
    current = (truth.D[regimes, 0] * inputs).sum(axis=1) + noise
    return Case(truth, series(current, inputs), {"d": True, "tail_dof": True})


def driven(truth: Automaton, deviation: float, seed: int) -> Case:
    run = white_noise_run(truth, SAMPLES, seed, deviation)
    return Case(truth, series(run.outputs, run.inputs), {})


# Each case, and its share of the trials.
CASES: dict[str, tuple[Callable[[int], Case], float]] = {
    "wheel, 50 Hz, white noise": (partial(wheel, 50, 1e-3), 1),
    "wheel, 50 Hz, noise correlated over 1 s": (partial(wheel, 50, 1.0), 1),
    "wheel, 10 Hz, noise correlated over 1 s": (partial(wheel, 10, 1.0), 1),
    "thesis wheel, 2 states": (partial(driven, thesis_wheel(), THESIS_INPUT_DEVIATION), 1 / 3),
    "2 modes, 4 states": (lambda seed: driven(hidden_system(seed, modes=2), 1, seed), 1 / 6),
}


def nearby(truth: Automaton, seed: int) -> Automaton:
    """From the truth itself, EM would leave the weakly known figures too close to it."""
    random = np.random.default_rng([seed, 3])
    Q, R = (each * 3 ** random.uniform(-1, 1) for each in (truth.Q, truth.R))
    return replace(truth, A=truth.A + random.normal(0, 0.05, truth.A.shape[1:]), Q=Q, R=R)


def measure(name: str, trials: int, first_seed: int) -> None:
    covered, asked, seconds = defaultdict(list), dict.fromkeys(KINDS, 0), []
    for seed in range(first_seed, first_seed + trials):
        truth, data, frozen = CASES[name][0](seed)
        model = fit_em(nearby(truth, seed), data, frozen=frozen).model
        figures = physical_figures(truth)
        began = time.process_time()
        found = intervals(model, data, figures, frozen=frozen)
        seconds.append(time.process_time() - began)
        for label, figure in figures.items():
            asked[figure.time_power] += 1
            if label in found:
                _, low, high = found[label]
                covered[figure.time_power].append(low <= figure(truth) <= high)
    shares = ", ".join(
        f"{KINDS[kind]} {np.mean(hits):.1%} of {len(hits)} ({asked[kind] - len(hits)} withheld)"
        for kind, hits in covered.items()
    )
    print(f"{name}: {shares}; {1000 * np.median(seconds):.0f} ms", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=300)
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("--only", default="", help="run the cases whose names contain this")
    options = parser.parse_args()
    with threadpool_limits(1):
        for name, (_, share) in CASES.items():
            if options.only in name:
                measure(name, max(round(share * options.trials), 1), options.seed)


if __name__ == "__main__":
    main()
