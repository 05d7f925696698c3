"""`auto` against the slides' methods, on a fresh random 3D spiral for every sample."""

import argparse

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.unordered_methods import by_method, score_methods
from benchmarks.unordered_systems import random_spiral


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=60)
    parser.add_argument("--seed", type=int, default=2009)
    parser.add_argument("--oldest", type=int, nargs=2, default=(100, 100), metavar=("MIN", "MAX"))
    options = parser.parse_args()
    scored = []
    for sample in range(options.samples):
        rng = np.random.default_rng([options.seed, sample])
        system = random_spiral(rng)
        oldest = int(rng.integers(options.oldest[0], options.oldest[1] + 1))
        scored.append(score_methods(system.A, system.sample(0.6, 200, rng, oldest), rng))
    scores = by_method(scored)
    print("| Method | Median ME | Median CS | Samples with CS ≥ 0.9 |\n|---|---|---|---|")
    for name, values in scores.items():
        error, cosine = np.median(values, axis=0)
        good = np.sum(values[:, 1] >= 0.9)
        print(f"| {name} | {error:.3f} | {cosine:.3f} | {good} of {len(values)} |")
    errors = {name: np.median(values[:, 0]) for name, values in scores.items()}
    print(
        f"\nauto's median ME over the best other's: {errors.pop('auto') / min(errors.values()):.2f}"
    )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
