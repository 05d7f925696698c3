"""Figures 3-14 to 3-19 of Gil's thesis: kMeans-EM, random restarts and our default search.

Every method is told the numbers of modes and states. Times are CPU, over all threads.
"""

import argparse
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse
from threadpoolctl import threadpool_limits

from hybrid_model_learning.arrays import Floats
from hybrid_model_learning.inference.passes import filter_modes
from hybrid_model_learning.learning.kmeans_clusters import gaussians_of
from hybrid_model_learning.learning.kmeans_em import Run, kmeans_em, random_restarts
from hybrid_model_learning.learning.kmeans_objectives import MAXIMISERS
from hybrid_model_learning.learning.kmeans_space import ModelSpace
from hybrid_model_learning.learning.systems import learn_system
from hybrid_model_learning.model.automaton import Automaton
from hybrid_model_learning.model.features import Feature, feature_series
from hybrid_model_learning.model.series import Series, series
from hybrid_model_learning.simulation.auv import auv, auv_dive
from hybrid_model_learning.simulation.systems import hidden_system, white_noise_run

SAMPLES, FIRST_RUNS, ITERATIONS = 800, 5, 100
RANDOM, DEFAULT = "random restarts", "our default"
# A search's record has a row per run: the time so far, two measures of the best fit so far, the
# clusters' silhouette, and the share of the runs after the first ones that beat the true model.
SECONDS, GAIN, DISTANCE, SILHOUETTE, GOOD_RUNS = range(5)
Records = dict[str, list[Floats]]


class Task(NamedTuple):
    truth: Automaton
    data: Series


def switching(seed: int) -> Task:
    truth = hidden_system(seed, modes=2)
    run = white_noise_run(truth, SAMPLES, seed)
    return Task(truth, series(run.outputs, run.inputs))


SYSTEMS: dict[str, Callable[[int], Task]] = {
    "auv": lambda seed: Task(auv(), auv_dive(SAMPLES, seed)),
    "switching": switching,
}


def gain(model: Automaton, data: Series, task: Task) -> float:
    """Nats a measured sample above the true model."""
    own, true = filter_modes(model, data), filter_modes(*task)
    return own.log_likelihood / data.measured.sum() - true.log_likelihood / len(task.data)


def record_of(runs: Sequence[Run], task: Task, true_point: Floats) -> Floats:
    true = filter_modes(*task).log_likelihood / len(task.data)
    gains, spent = np.array([(run.fit.log_likelihood - true, run.seconds) for run in runs]).T
    rows = []
    for count, run in enumerate(runs, 1):
        best = int(gains[:count].argmax())
        distance = np.linalg.norm(runs[best].end - true_point)
        good = np.mean(gains[FIRST_RUNS:count] > 0) if count > FIRST_RUNS else np.nan
        rows.append([spent[:count].sum(), gains[best], distance, run.silhouette, good])
    return np.array(rows)


def default_record(task: Task, space: ModelSpace, seed: int) -> Floats:
    truth, data = task
    columns = (*data.outputs.T, *data.inputs.T)
    signals = dict(zip(truth.outputs + truth.inputs, columns, strict=True))
    began = time.process_time()
    fit = learn_system(
        signals, data.bounds, truth.outputs, truth.inputs,
        modes=truth.regimes, states=len(truth.states), guards=(), seed=seed,
    )  # fmt: skip
    seconds, distance = time.process_time() - began, np.nan
    same_form = list(fit.features.values()) == [Feature(name) for name in truth.inputs]
    if same_form and fit.model.A.shape == truth.A.shape:
        distance = float(np.linalg.norm(space.point_of(fit.model) - space.point_of(truth)))
    own = feature_series(signals, truth.outputs, fit.features, data.bounds)
    return np.array([[seconds, gain(fit.model, own, task), distance, np.nan, np.nan]])


def trial(task: Task, runs: int, seed: int) -> tuple[dict[str, Floats], dict[str, Sequence[Run]]]:
    """The restart methods share their first runs, and each is charged for them."""
    options: dict[str, Any] = {"runs": runs, "iterations": ITERATIONS, "seed": seed}
    searches: dict[str, Sequence[Run]] = {RANDOM: random_restarts(*task, **options).runs}
    for name in MAXIMISERS:
        first = searches[RANDOM][:FIRST_RUNS]
        searches[f"kMeans-EM, {name}"] = kmeans_em(
            *task, objective=name, first=first, **options
        ).runs
    space = ModelSpace(*task)
    true_point = space.point_of(task.truth)
    records = {name: record_of(each, task, true_point) for name, each in searches.items()}
    return records | {DEFAULT: default_record(task, space, seed)}, searches


def by_time(records: list[Floats], allowed: Floats) -> Floats:
    """Each trial's state when its time is up. The first run is always allowed to finish."""
    trials = zip(records, allowed, strict=True)
    return np.array([each[each[1:, SECONDS].searchsorted(t, "right")] for each, t in trials])


def report(title: str, outcomes: dict[str, Floats]) -> None:
    print(f"\n{title}\n")
    print(
        "| Method | CPU s | Gain | Over random | Good trials | Good runs | Distance | Silhouette |"
    )
    print("|---" * 8 + "|")
    for name, rows in outcomes.items():
        lead = rows[:, GAIN] - outcomes[RANDOM][:, GAIN]
        seconds, mean_gain, distance, separation, good = (
            np.ma.masked_invalid(rows).mean(axis=0).filled(np.nan)
        )
        line = (
            f"| {name} | {seconds:.2f} | {mean_gain:.4f} "
            f"| {lead.mean():+.4f} ± {lead.std() / np.sqrt(len(lead)):.4f} "
            f"| {np.mean(rows[:, GAIN] > 0):.0%} | {good:.0%} | {distance:.2f} | {separation:.2f} |"
        )
        print(line.replace("nan%", "").replace("nan", ""))


def plot_progress(records: Records, path: Path) -> None:
    figure = Figure((12, 8), layout="constrained")
    distance, likelihood, separation, timed = figure.subplots(2, 2).flat
    restarts = {name: each for name, each in records.items() if name != DEFAULT}
    times = np.linspace(0, min(np.mean(each, 0)[-1, SECONDS] for each in restarts.values()), 40)
    times = times[times >= np.mean(records[RANDOM], axis=0)[FIRST_RUNS - 2, SECONDS]]
    for name, each in restarts.items():
        mean = np.mean(each, axis=0)[FIRST_RUNS - 1 :]
        for axes, column in ((distance, DISTANCE), (likelihood, GAIN), (separation, SILHOUETTE)):
            axes.plot(FIRST_RUNS + np.arange(len(mean)), mean[:, column], ".-", label=name)
        timed.plot(times, [by_time(each, np.full(len(each), t))[:, GAIN].mean() for t in times])
    default = np.ma.masked_invalid(np.vstack(records[DEFAULT])).mean(axis=0).filled(np.nan)
    for axes, column in ((distance, DISTANCE), (likelihood, GAIN)):
        axes.axhline(default[column], color="black", linestyle="--", label=DEFAULT)
    timed.plot(default[SECONDS], default[GAIN], "k*", markersize=12)
    above = "nats a sample above the true model"
    distance.set(title="3-17: distance of the best fit from the truth", xlabel="runs of EM")
    likelihood.set(title="3-18: best log-likelihood", xlabel="runs of EM", ylabel=above)
    separation.set(title="3-19: mean silhouette", xlabel="runs of EM")
    timed.set(title="3-18, against time", xlabel="CPU seconds", ylabel=above)
    likelihood.legend()
    figure.savefig(path)


def plot_clusters(runs: Sequence[Run], path: Path) -> None:
    """Ellipses reach two deviations. A start outside in the full space may look inside here."""
    figure = Figure((15, 5), layout="constrained")
    panels = (("3-14", FIRST_RUNS, 0), ("3-15", FIRST_RUNS, 12), ("3-16", FIRST_RUNS + 1, 12))
    for axes, (title, count, first) in zip(figure.subplots(1, 3), panels, strict=True):
        ends, labels = np.array([run.end for run in runs[:count]]), runs[count].labels
        assert labels is not None
        shown = slice(first, first + 2)
        for label, (mean, precision) in enumerate(zip(*gaussians_of(ends, labels), strict=True)):
            variances, directions = np.linalg.eigh(np.linalg.inv(precision)[shown, shown])
            angle = np.degrees(np.arctan2(*directions[::-1, 0]))
            width, height = 4 * np.sqrt(variances)
            outline = Ellipse(tuple(mean[shown]), width, height, angle=angle, alpha=0.2)
            axes.add_patch(outline).set_color(f"C{label}")
            axes.plot(*ends[labels == label, shown].T, "o", color=f"C{label}")
        axes.plot(*runs[count].start[shown], "*", color="purple", markersize=16)
        axes.set(xlabel=f"parameter {first + 1}", ylabel=f"parameter {first + 2}")
        axes.set_title(f"{title}: fits, clusters and the next start")
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--system", choices=SYSTEMS, default="auv")
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument(
        "--runs", type=int, default=20, choices=range(FIRST_RUNS + 2, 200), metavar="N"
    )
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("--out", type=Path, default=Path("out/thesis_search"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    records: Records = {}
    with threadpool_limits(1):
        trial(SYSTEMS[options.system](0), FIRST_RUNS + 1, 0)  # Compiles, off the clock.
        for seed in range(options.seed, options.seed + options.trials):
            found, searches = trial(SYSTEMS[options.system](seed), options.runs, seed)
            for name, record in found.items():
                records.setdefault(name, []).append(record)
    plot_clusters(searches["kMeans-EM, s"], options.out / f"{options.system}_clusters.png")
    plot_progress(records, options.out / f"{options.system}_progress.png")

    final = {name: np.array(each)[:, -1] for name, each in records.items()}
    report(f"After {options.runs} runs of EM (our default stops by itself)", final)
    quickest = np.min([rows[:, SECONDS] for name, rows in final.items() if name != DEFAULT], axis=0)
    for who, allowed in (
        ("the quickest restarts", quickest),
        (DEFAULT, final[DEFAULT][:, SECONDS]),
    ):
        outcomes = {name: by_time(each, allowed) for name, each in records.items()}
        report(f"In the time that {who} took in each trial", outcomes)


if __name__ == "__main__":
    main()
