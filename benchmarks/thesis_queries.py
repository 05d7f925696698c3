"""Gil's figures 4-6 to 4-13: no, all, random and chosen queries on a slipping wheel.

Each trial starts near the true parameters, runs EM, asks, and runs EM again.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import hybrid_model_learning as hml
from hybrid_model_learning.arrays import Floats, Ints
from hybrid_model_learning.inference.passes import smooth_modes
from hybrid_model_learning.learning.em import fit_em
from hybrid_model_learning.model.automaton import Automaton, normalised
from hybrid_model_learning.model.features import Feature
from hybrid_model_learning.model.sampling import Sample
from hybrid_model_learning.model.series import Series, series
from hybrid_model_learning.pipeline.models import Model, Subsystem
from hybrid_model_learning.queries.answers import Answer, answered
from hybrid_model_learning.queries.value import choose_samples, mutual_information
from hybrid_model_learning.settings.logs import SubsystemSignals
from hybrid_model_learning.simulation.systems import (
    THESIS_INPUT_DEVIATION,
    thesis_wheel,
    white_noise_run,
)

# The sticking wheel's two dynamics, exchanged: the same voltage turns a slipping wheel faster,
# and slipping is likelier at a positive velocity.
_WHEEL = thesis_wheel()
TRUTH = replace(_WHEEL, A=_WHEEL.A[::-1], B=_WHEEL.B[::-1], regime_modes=("gripping", "slipping"))
SHARE, CHECKPOINTS, BEFORE = 0.03, (0, 1, 2, 5, 10), 10
MEASURES = ("mode error", "current error", "speed error", "T error, slow", "T error, fast")
BUDGETS, DIVERGED = (0, 1, 3, 10), 0.1
# The states keep their meaning only if what fixes their basis is not learned.
FROZEN = dict.fromkeys(("C", "D", "b", "d"), True) | {"B": np.array([[True], [False]])}


def perturbed(random: np.random.Generator, size: float) -> Automaton:
    def moved(array: Floats) -> Floats:
        return array * (1 + size * random.uniform(-1, 1, array.shape))

    moves = random.uniform(size=(2, 2, 2)) if size >= 1 else moved(TRUTH.transitions)
    arrays: dict[str, Any] = {name: moved(getattr(TRUTH, name)) for name in "ABCQR"}
    return replace(TRUTH, **arrays, transitions=normalised(moves))


def measured(model: Automaton, data: Series, run: Sample) -> list[float]:
    beliefs = smooth_modes(model, data)
    states = np.square(beliefs.states - run.states).mean(axis=0)
    moves = np.abs(model.transitions - TRUTH.transitions).mean(axis=(1, 2))
    return [float((beliefs.modes != run.modes).mean()), *states, *moves]


def compared(samples: int, seed: int) -> tuple[dict[str, Floats], Floats]:
    """Each way's (checkpoints, measures), and every sample's information before any answer."""
    run, random = white_noise_run(TRUTH, samples, seed, THESIS_INPUT_DEVIATION), _random(seed)
    data, count = series(run.outputs, run.inputs), int(SHARE * samples + 0.5)
    # The modes differ by 13% in one entry of B, so moving it by 20% could exchange their names.
    start = replace(perturbed(random, 0.2), B=TRUTH.B, C=TRUTH.C)
    passive = fit_em(start, data, frozen=FROZEN, iterations=BEFORE, accelerate=False).model
    beliefs, unasked = smooth_modes(passive, data).probabilities, np.zeros(samples, bool)
    information = mutual_information(beliefs, 0.0)
    picks = choose_samples(passive, beliefs, data.fresh, unasked, count, 0.0)
    ways: dict[str, Ints] = {
        "none": np.arange(0),
        "random": random.choice(samples, count, replace=False),
        "most information": np.argsort(-information)[:count],
        "chosen (default)": np.array([pick.first_row for pick in picks]),
        "all": np.arange(samples),
    }
    curves = {}
    for way, rows in ways.items():
        answers = [Answer(None, k, k, TRUTH.modes[run.modes[k]]) for k in rows.tolist()]
        told = answered(answers, None, samples, 0.0).given(data, TRUTH.modes, {})
        model, curve = passive, []
        for steps in np.diff(CHECKPOINTS, prepend=0).tolist():
            model = fit_em(model, told, frozen=FROZEN, iterations=steps, accelerate=False).model
            curve.append(measured(model, told, run))
        curves[way] = np.array(curve)
    return curves, information


def diverged(samples: int, seed: int) -> list[bool]:
    """For each budget, through `learn` and `ask`: whether the model ends far from the truth."""
    run = white_noise_run(TRUTH, samples, seed, THESIS_INPUT_DEVIATION)
    data = series(run.outputs, run.inputs)
    start = replace(perturbed(_random(seed), 1.0), regime_modes=("mode_1", "mode_2"))
    signals = SubsystemSignals(outputs=("velocity",), inputs=("voltage",))
    model = Model({"system": Subsystem(signals, start, {"voltage": Feature("voltage")})})
    passive = hml.learn(run.outputs, run.inputs, start=model)
    allowed, verdicts = (smooth_modes(TRUTH, data).modes != run.modes).mean() + DIVERGED, []
    for budget in BUDGETS:
        result = passive
        if budget:
            questions = hml.ask(passive, budget)
            answers = [q.answer(TRUTH.modes[run.modes[q.first_row]]) for q in questions]
            result = hml.learn(run.outputs, run.inputs, start=passive.model, labels=answers)
        found = smooth_modes(result.model.subsystems["system"].automaton, data).modes
        verdicts.append(min((found != run.modes).mean(), (found == run.modes).mean()) > allowed)
    return verdicts


def _random(seed: int) -> np.random.Generator:
    return np.random.default_rng([seed, 4])


def plot(curves: dict[str, Floats], information: Floats, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(13, 7), layout="constrained")
    first, *axes = figure.subplots(2, 3).ravel()
    first.plot(information[:150])
    first.set(title="value of information in one trial", xlabel="sample", ylabel="bits")
    for index, (axis, measure) in enumerate(zip(axes, MEASURES, strict=True)):
        for way, curve in curves.items():
            axis.plot(CHECKPOINTS, curve[:, index], marker=".", label=way)
        axis.set(title=measure, xlabel="EM iterations after the answers")
    axes[0].legend()
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--samples", type=int, nargs="+", default=[150, 5000])
    parser.add_argument("--plots", type=Path, help="a folder for the figures")
    options = parser.parse_args()
    for samples in options.samples:
        trials = [compared(samples, seed) for seed in range(options.trials)]
        curves = {way: np.mean([each[way] for each, _ in trials], axis=0) for way in trials[0][0]}
        print(f"{samples} samples, {SHARE:.0%} answered, {options.trials} trials")
        print(f"{'':18}{''.join(f'{measure:>15}' for measure in MEASURES)}")
        for way, curve in curves.items():
            print(f"{way:18}{''.join(f'{value:15.3g}' for value in curve[-1])}")
        shares = np.mean([diverged(samples, seed) for seed in range(options.trials)], axis=0)
        each = (f"{share:.0%} with {n}" for n, share in zip(BUDGETS, shares, strict=True))
        print(f"diverged from starts perturbed by 100%, by queries: {', '.join(each)}\n")
        if options.plots:
            options.plots.mkdir(parents=True, exist_ok=True)
            plot(curves, trials[0][1], options.plots / f"queries_{samples}.png")


if __name__ == "__main__":
    main()
