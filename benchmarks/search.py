"""How often the default search, given no options, finds a simulated system.

python -m benchmarks.search [delays] [hidden] [modes] [guards] [long] [husky] [--first-seed N]
"""

import argparse
from dataclasses import replace

import numpy as np

from benchmarks.search_cases import heading, recorded, row, simulated
from hybrid_model_learning.simulation.systems import (
    THESIS_INPUT_DEVIATION,
    hidden_system,
    thesis_wheel,
)


def delays(first: int) -> None:
    heading("Delay", "Delay found", "Within 0.01", "Accuracy", "True model's", "CPU s")
    wheel, results = thesis_wheel(), {delay: [] for delay in range(4)}  # type: ignore[var-annotated]
    for seed in range(first, first + 20):
        case = simulated(wheel, 4000, seed, THESIS_INPUT_DEVIATION)
        best = case.accuracy(case.under(wheel).modes)
        for delay, found in results.items():
            early = {"voltage": np.roll(case.signals["voltage"], -delay)}
            logged = case._replace(signals=case.signals | early)
            fit, seconds = logged.learn()
            accuracy = case.accuracy(logged.under(fit).modes)
            found.append((fit.features["voltage"].lag == delay, accuracy, best, seconds))
    for delay, found in results.items():
        right, accuracy, best, seconds = np.array(found).T
        close = accuracy >= best - 0.01
        row(
            delay,
            _of(right),
            _of(close),
            f"{accuracy.mean():.3f}",
            f"{best.mean():.3f}",
            _time(seconds),
        )


def hidden(first: int) -> None:
    heading("R", "3 modes, within 0.02", "4 states", "Held-out loss, median", "Worst", "CPU s")
    for noise in (0.1, 1.0, 4.0):
        found = []
        for seed in range(first, first + 50):
            system = hidden_system(seed, noise=noise)
            fit, seconds = simulated(system, 20_000, seed).learn()
            other = simulated(system, 20_000, seed + 1000)
            loss = other.log_likelihood(system) - other.log_likelihood(fit)
            found.append((len(fit.model.modes), len(fit.model.states), loss, seconds))
        count, states, losses, times = np.array(found).T
        met = _of((count == 3) & (losses <= 0.02))
        row(
            f"{noise:g} I",
            met,
            _of(states == 4),
            f"{np.median(losses):.3f}",
            f"{losses.max():.3f}",
            _time(times),
        )


def modes(first: int) -> None:
    heading("Modes", "Right number", "Numbers found", "No guard", "Mode accuracy", "CPU s")
    for count in range(1, 6):
        found = []
        for seed in range(first + 100, first + 110):
            case = simulated(hidden_system(seed, modes=count), 20_000, seed)
            fit, seconds = case.learn()
            accuracy = case.accuracy(case.under(fit).modes)
            found.append((len(fit.model.modes), not fit.model.guards, accuracy, seconds))
        numbers, plain, accuracies, times = np.array(found).T
        tally = ", ".join(
            f"{n:g} ({k}×)" for n, k in zip(*np.unique(numbers, return_counts=True), strict=True)
        )
        row(
            count,
            _of(numbers == count),
            tally,
            _of(plain),
            f"{accuracies.mean():.3f}",
            _time(times),
        )


def guards(first: int) -> None:
    heading("Thesis wheel", "Right", "Worst threshold error", "CPU s")
    moved, unguarded = [], []
    for seed, threshold in enumerate(np.linspace(-1.5, 1.5, 20), first):
        wheel = thesis_wheel(float(threshold))
        fit, seconds = simulated(wheel, 20_000, seed, THESIS_INPUT_DEVIATION).learn()
        errors = [abs(guard.threshold - threshold) for guard in fit.model.guards]
        one = [guard.signal for guard in fit.model.guards] == ["velocity"]
        moved.append((errors[0] if one else np.inf, seconds))
        # From the one region's rates to the other's, as the seeds go by.
        share = (threshold + 1.5) / 3
        rates = np.average(wheel.transitions, axis=0, weights=[1 - share, share])
        plain = replace(wheel, guards=(), transitions=rates[None])
        fit, seconds = simulated(plain, 20_000, seed, THESIS_INPUT_DEVIATION).learn()
        unguarded.append((not fit.model.guards and len(fit.model.modes) == 2, seconds))
    error, times = np.array(moved).T
    row("One guard, within 0.15", _of(error <= 0.15), f"{error.max():.3f}", _time(times))
    right, times = np.array(unguarded).T
    row("Unguarded: 2 modes, no guard", _of(right), "", _time(times))


def long(first: int) -> None:
    heading("System", "Samples", "Modes", "Loss against the true model", "CPU s")
    for name, system, deviation in (
        ("Thesis wheel", thesis_wheel(), THESIS_INPUT_DEVIATION),
        ("Hidden", hidden_system(first), 1.0),
    ):
        for samples in (2000, 500_000):
            case = simulated(system, samples, first, deviation)
            fit, seconds = case.learn()
            loss = case.log_likelihood(system) - case.log_likelihood(fit)
            row(name, samples, len(fit.model.modes), f"{loss:.3f}", f"{seconds:.1f}")


def husky(first: int) -> None:
    case = recorded("husky-terrain", ("curL", "curR"), ("velL", "velR"))
    fit, seconds = case.learn(seed=first)
    model = fit.model
    heading("Samples", "Modes", "Regimes", "States", "Log-likelihood", "CPU s")
    sizes = len(model.modes), model.regimes, len(model.states)
    row(case.bounds[-1], *sizes, f"{fit.log_likelihood:.3f}", f"{seconds:.1f}")


def _of(successes: np.ndarray) -> str:
    return f"{int(successes.sum())} of {len(successes)}"


def _time(seconds: np.ndarray) -> str:
    """The median, which leaves out a first run's compiling."""
    return f"{np.median(seconds):.2f}"


if __name__ == "__main__":
    tables = {table.__name__: table for table in (delays, hidden, modes, guards, long, husky)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help=f"of {', '.join(tables)}; all by default")
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    for name in arguments.tables or tables:
        tables[name](arguments.first_seed)
