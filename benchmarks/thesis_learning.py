"""Figures 2-4 to 2-10 of Gil's thesis, with the merged smoother beside its k-best trajectories.

`python -m benchmarks.thesis_learning [FOLDER]` writes them to out/thesis_learning.
"""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from hybrid_model_learning.arrays import Floats
from hybrid_model_learning.inference.kbest import k_best, k_best_moments, k_best_smooth
from hybrid_model_learning.inference.layout import unpack
from hybrid_model_learning.inference.passes import (
    NO_LABELS,
    Posterior,
    expected_moments,
    smooth_modes,
)
from hybrid_model_learning.learning.em import climb, noise_floors
from hybrid_model_learning.model.automaton import Automaton
from hybrid_model_learning.model.guards import region_words, regions
from hybrid_model_learning.model.sampling import Sample
from hybrid_model_learning.model.series import Series, series
from hybrid_model_learning.simulation.systems import (
    THESIS_INPUT_DEVIATION,
    thesis_wheel,
    white_noise_run,
)

SAMPLES, ITERATIONS, RUNS = 150, 30, 20
MERGED = 0  # in place of a number of trajectories
METHODS = {"k-best, 50 trajectories": 50, "merged": MERGED}
TRUE = thesis_wheel()
# The current is never measured, so its row of B is given: that sets its unit.
FROZEN = dict.fromkeys(["C", "D", "d", "b", "initial_mean", "initial_covariance"], True) | {
    "B": [[True], [False]]
}


class Run(NamedTuple):
    drawn: Sample
    hypotheses: int
    models: list[Automaton]  # the start, and each iterate
    trace: tuple[float, ...]

    def smoothed(self, model: Automaton) -> Posterior:
        data = series(*self.drawn[:2])
        if self.hypotheses == MERGED:
            return smooth_modes(model, data)
        return k_best_smooth(model, data, self.hypotheses)

    def mode_error(self, model: Automaton) -> float:
        """Under the better of the two ways to name the modes."""
        wrong = float((self.smoothed(model).modes != self.drawn.modes).mean())
        return min(wrong, 1 - wrong)

    @property
    def final_error(self) -> float:
        return self.mode_error(self.models[-1])


def wheel_run(seed: int) -> tuple[Sample, Series]:
    drawn = white_noise_run(TRUE, SAMPLES, seed, THESIS_INPUT_DEVIATION)
    return drawn, series(*drawn[:2])


def start(seed: int, *, poor: bool) -> Automaton:
    """A good start is 5% off, with ten times the noise. A poor one has random dynamics."""
    random = np.random.default_rng([seed, 2])
    A, B = (true * random.normal(1, 0.05, true.shape) for true in (TRUE.A, TRUE.B))
    if poor:
        A, B = random.normal(0, 0.4, A.shape), random.normal(0, 1, B.shape)
    B[:, 0] = TRUE.B[:, 0]
    even = np.full_like(TRUE.transitions, 0.5)
    return replace(TRUE, A=A, B=B, Q=10 * TRUE.Q, R=10 * TRUE.R, transitions=even)


def learn(seed: int, hypotheses: int, *, poor: bool = False) -> Run:
    """Plain EM. Unlike the thesis's, it takes no step that lowers its objective."""
    (drawn, data), models = wheel_run(seed), [start(seed, poor=poor)]
    tried: list[tuple[float, Automaton]] = []

    def e_step(flat: Floats) -> tuple[float, Floats]:
        model = unpack(flat, TRUE)
        if hypotheses == MERGED:
            objective, moments = expected_moments(flat, data, NO_LABELS)
        else:
            objective, moments = k_best_moments(model, data, hypotheses)
        tried.append((objective / SAMPLES, model))
        return objective, moments

    options = {"frozen": FROZEN, "iterations": ITERATIONS, "accelerate": False}
    fit = climb(models[0], e_step, SAMPLES, noise_floors(data), **options)  # type: ignore[arg-type]
    by_objective = dict(tried)
    return Run(drawn, hypotheses, [by_objective[value] for value in fit.trace], fit.trace)


@contextmanager
def figure(folder: Path, number: int, title: str, x: str, y: str, panels: int = 1) -> Iterator[Any]:
    canvas = Figure(figsize=(2 + 4 * panels, 4), layout="constrained")
    axes = canvas.subplots(1, panels, sharey=True, squeeze=False)[0]
    canvas.suptitle(f"Figure 2-{number}: {title}")
    yield axes
    axes[0].set_ylabel(y)
    for panel in axes:
        panel.set_xlabel(x)
    axes[-1].legend(fontsize="small")
    canvas.savefig(folder / f"figure_2-{number:02}.png", dpi=110)


def plot_transitions(axes: Any, runs: dict[str, Run]) -> None:
    for panel, (method, run) in zip(axes, runs.items(), strict=True):
        panel.set(title=method, ylim=(0, 1.02))
        for region, mode in np.ndindex(2, 2):
            label = f"{TRUE.modes[mode]}, {region_words(regions(TRUE.guards)[region])}"
            staying = [model.transitions[region, mode, mode] for model in run.models]
            (line,) = panel.plot(staying, label=label)
            true = TRUE.transitions[region, mode, mode]
            panel.axhline(true, color=line.get_color(), linestyle=(4 * mode, (4, 4)), linewidth=1)


def typical(runs: Sequence[Run]) -> int:
    return int(np.argsort([run.final_error for run in runs])[len(runs) // 2])


def good_starts(folder: Path) -> None:
    counts = (1, 2, 5, 10, 20, 50)
    runs = {count: [learn(seed, count) for seed in range(RUNS)] for count in (*counts, MERGED)}
    shown = {method: runs[count][typical(runs[50])] for method, count in METHODS.items()}
    with figure(folder, 4, "convergence", "iteration", "nats a sample") as (axes,):
        for (method, run), what in zip(shown.items(), ("lower bound", "likelihood"), strict=True):
            axes.plot(run.trace, label=f"{method}: {what}")
    title = "learned transitions; the true ones are dashed"
    with figure(folder, 6, title, "iteration", "chance of staying", 2) as axes:
        plot_transitions(axes, shown)
    with figure(folder, 7, "error of the state", "iteration", "mean squared error", 2) as axes:
        for panel, (method, run) in zip(axes, shown.items(), strict=True):
            errors = [(run.smoothed(model).states - run.drawn.states) ** 2 for model in run.models]
            panel.semilogy(np.mean(errors, axis=1), label=TRUE.states)
            panel.set_title(method)
    errors = {count: np.array([run.final_error for run in runs[count]]) for count in runs}
    floor = np.mean([run.mode_error(TRUE) for run in runs[MERGED]])
    with figure(folder, 8, f"mode error, {RUNS} runs", "trajectories", "share wrong") as (axes,):
        table = np.array([errors[count] for count in counts])
        spread = table.std(axis=1) / RUNS**0.5
        axes.errorbar(counts, table.mean(axis=1), spread, marker="o", label="k-best, ± one s.e.")
        axes.axhline(errors[MERGED].mean(), color="C1", label="merged")
        axes.axhline(floor, color="grey", linestyle="--", label="the true model")
        axes.set(xscale="log", ylim=(0, None))
    means = ", ".join(f"{count or 'merged'}: {each.mean():.3f}" for count, each in errors.items())
    print(f"Mode error by trajectories, good starts: {means}; true model: {floor:.3f}")


def trajectory_weights(folder: Path) -> None:
    weights = np.mean([k_best(TRUE, wheel_run(seed)[1], 50)[0].weights for seed in range(100)], 0)
    with figure(folder, 5, "the 50 likeliest trajectories", "rank", "weight") as (axes,):
        axes.bar(np.arange(1, 51), weights, label="true model, mean of 100 runs")
    print(f"The likeliest trajectory has {weights[0]:.2f} of the 50's weight")


def poor_starts(folder: Path) -> None:
    runs = {
        method: [learn(seed, count, poor=True) for seed in range(RUNS)]
        for method, count in METHODS.items()
    }
    errors = {method: np.array([run.final_error for run in runs[method]]) for method in runs}
    worst = int(next(iter(errors.values())).argmax())
    shown = {method: each[worst] for method, each in runs.items()}
    title = f"transitions, from the worst of {RUNS} poor starts for k-best"
    with figure(folder, 9, title, "iteration", "chance of staying", 2) as axes:
        plot_transitions(axes, shown)
    with figure(folder, 10, "mode error, from that start", "iteration", "share wrong") as (axes,):
        for method, run in shown.items():
            axes.plot([run.mode_error(model) for model in run.models], label=method)
        axes.set_ylim(0, 0.52)
    for method, each in errors.items():
        print(f"Poor starts, {method}: {(each > 0.2).sum()} of {RUNS} end over 20% wrong")


def main() -> None:
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else "out/thesis_learning")
    folder.mkdir(parents=True, exist_ok=True)
    for draw in (trajectory_weights, good_starts, poor_starts):
        draw(folder)
    print(f"Figures: {folder}")


if __name__ == "__main__":
    main()
