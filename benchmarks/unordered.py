"""The slides' experiments: a table of median scores, and box plots of ME and CS."""

import argparse
import json
import time
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

from benchmarks.unordered_methods import METHODS, by_method, score_methods
from benchmarks.unordered_systems import SYSTEMS
from hybrid_model_learning.arrays import Floats

NOISES = 0.2, 0.4, 0.6, 0.8
SMALL, LARGE = 200, 2000


def run_case(system: str, count: int, noise: float, samples: int, seed: int) -> dict[str, Floats]:
    scored = []
    for sample in range(samples):
        rng = np.random.default_rng([seed, *system.encode(), count, round(10 * noise), sample])
        points = SYSTEMS[system].sample(noise, count, rng)
        # As in the slides, only the small samples are unfolded.
        scored.append(score_methods(SYSTEMS[system].A, points, rng, unfolding=count == SMALL))
    return by_method(scored)


def plot(title: str, by_noise: dict[float, dict[str, Floats]], path: Path) -> None:
    figure = Figure((1 + 3.2 * len(by_noise), 6), layout="constrained")
    figure.suptitle(title)
    grid = figure.subplots(2, len(by_noise), sharex=True, sharey="row", squeeze=False)
    for (noise, scores), column in zip(by_noise.items(), grid.T, strict=True):
        for index, axes in enumerate(column):
            axes.boxplot([values[:, index] for values in scores.values()])
        column[0].set(title=f"σ = {noise}", yscale="log")
        column[1].set_xticks(range(1, len(scores) + 1), scores, rotation=45)
    grid[0, 0].set_ylabel("ME (smaller is better)")
    grid[1, 0].set_ylabel("CS (larger is better)")
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", type=int, default=40, help=f"samples of {SMALL} points")
    parser.add_argument("--large", type=int, default=20, help=f"samples of {LARGE} points")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path("out/unordered"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    groups = [("2D", SMALL, NOISES[:1], options.small)] + [
        (system, count, NOISES, samples)
        for count, samples in ((SMALL, options.small), (LARGE, options.large))
        for system in ("3D-1", "3D-2")
    ]
    print(f"Median ME / CS\n\n| System | Points | σ | {' | '.join(METHODS)} |")
    print("|---" * (3 + len(METHODS)) + "|")
    for system, count, noises, samples in (group for group in groups if group[-1]):
        by_noise = {}
        for noise in noises:
            by_noise[noise] = scores = run_case(system, count, noise, samples, options.seed)
            medians = {m: "{:.3f} / {:.3f}".format(*np.median(scores[m], axis=0)) for m in scores}
            cells = " | ".join(medians.get(name, "") for name in METHODS)
            print(f"| {system} | {count} | {noise} | {cells} |", flush=True)
        stem = options.out / f"{system}-{count}"
        plot(f"{system}: {samples} samples of {count} points", by_noise, stem.with_suffix(".png"))
        stem.with_suffix(".json").write_text(json.dumps(by_noise, default=np.ndarray.tolist))
    print(f"\nBox plots and scores are in {options.out}. CPU time: {time.process_time():.0f} s")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
