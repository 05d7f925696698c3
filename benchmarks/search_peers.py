"""The default search beside the peers, which are told the numbers of modes and states.

python -m benchmarks.search_peers [hidden] [mocap] [pick] [--seed N]
"""

import argparse
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from benchmarks.peers.client import PeerError, run_peer
from benchmarks.peers.jobs import Result
from benchmarks.search_cases import Case, heading, recorded, row, simulated
from hybrid_model_learning.arrays import Floats
from hybrid_model_learning.inference.passes import filter_modes
from hybrid_model_learning.model.automaton import Automaton, automaton
from hybrid_model_learning.model.series import Series
from hybrid_model_learning.simulation.systems import hidden_system

_AUTOREGRESSIONS = ("ssm.autoregression", "dynamax.regression")
_OUR_OPTIONS: dict[str, dict[str, Any]] = {
    "ours, no options": {},
    "ours, told what the peers are": {"modes": 3, "states": 4, "guards": ()},
}
_TRAINING_SAMPLES, _LEAD_IN = 3200, 40  # pick-and-place: the first 8 s of 15
_STEP, _DITHERS = 0.005, 5
_MOST_STARTS = 12


def hidden(seed: int) -> None:
    """A regression's own best takes a search over its lags, so its time is given both ways."""
    heading("R", "Method", "Held-out loss", "Mode accuracy", "CPU s", "With all its settings")
    for noise in (0.1, 4.0):
        system = hidden_system(seed, noise=noise)
        case, other = (simulated(system, 20_000, each) for each in (seed, seed + 1000))
        case.learn()  # Compiling is not timed, for the peers either.
        results = []
        for name, sizes in _OUR_OPTIONS.items():
            fit, seconds = case.learn(**sizes)
            results.append(
                (name, other.log_likelihood(fit), case.under(fit).modes, seconds, seconds)
            )
        grids = dict.fromkeys(_AUTOREGRESSIONS, _grid(lags=(2, 4, 6, 9, 14), restarts=(5,)))
        grids["ssm.slds"] = _grid(states=(4,), restarts=(2,), iterations=(50,))
        for peer, grid in grids.items():
            held_out = other.logs() if peer in _AUTOREGRESSIONS else ()
            runs = list(_runs(peer, case, grid, modes=3, held_out=held_out, seed=seed))
            for options, run in _best(iter(runs), lambda run: run.held_out_log_likelihood or 0):
                score = run.held_out_log_likelihood or other.log_likelihood(_model(run))
                total = sum(each.seconds for _, each in runs)
                results.append((f"{peer}, {options}", score, run.modes, run.seconds, total))
        for name, score, modes, *seconds in results:
            loss, accuracy = other.log_likelihood(system) - score, case.accuracy(modes)
            row(
                f"{noise:g} I",
                name,
                f"{loss:.3f}",
                f"{accuracy:.3f}",
                *(f"{s:.1f}" for s in seconds),
            )


def mocap(seed: int) -> None:
    case = recorded("mocap6", tuple(f"c{k}" for k in range(1, 13)), (), "exercise")
    heading("Method", "Settings", "Hamming distance", "CPU s")
    case.learn()
    fits = [case.learn(seed=each) for each in range(seed, seed + 5)]
    distances = [1 - case.accuracy(case.under(fit).modes) for fit, _ in fits]
    spread = f"{np.median(distances):.2f} ({min(distances):.2f} to {max(distances):.2f})"
    row("ours, 5 seeds", "none", spread, f"{np.median([seconds for _, seconds in fits]):.1f}")
    grids = dict.fromkeys(_AUTOREGRESSIONS, _grid(modes=(8, 12), lags=(1, 2), restarts=(4,)))
    grids["ssm.slds"] = _grid(modes=(12,), states=(6,), restarts=(2,), iterations=(50,))
    for peer, grid in grids.items():
        for options, result in _best(
            _runs(peer, case, grid, seed=seed), lambda r: case.accuracy(r.modes)
        ):
            row(peer, options, f"{1 - case.accuracy(result.modes):.2f}", f"{result.seconds:.1f}")


def pick(seed: int) -> None:
    """The output moves in steps, and often not at all. A density can make any score it likes of
    such repeats, so the likelihoods to trust are those with each value spread over its step.
    """
    logged = recorded("pick-and-place", ("y",), ("u",))
    y = logged.signals["y"]
    draws = np.random.default_rng(seed).uniform(-0.5, 0.5, (_DITHERS, len(y)))
    for title, versions in (
        ("As logged", [y]),
        (f"Median of {_DITHERS} dithers", y + _STEP * draws),
    ):
        heading(title, "Held-out log-likelihood", "One-step RMS error")
        found = defaultdict(list)
        for values in versions:
            actual = values[_TRAINING_SAMPLES:]
            whole = logged._replace(signals=logged.signals | {"y": values})
            for name, scores in _predictions(whole, seed):
                errors = [np.mean((each[-len(actual) :, 0] - actual) ** 2) for _, each in scores]
                found[name].append((np.nanmax([each for each, _ in scores]), np.nanmin(errors)))
        for name, results in found.items():
            likelihood, error = np.median(results, axis=0)
            row(name, f"{likelihood:.3f}", f"{np.sqrt(error):.4f}")


def _predictions(whole: Case, seed: int) -> Iterator[tuple[str, list[tuple[Any, Floats]]]]:
    """Each method's held-out log-likelihood and predictions, at each of its settings."""
    case, other = _cut(whole, 0, _TRAINING_SAMPLES), _cut(whole, _TRAINING_SAMPLES - _LEAD_IN, None)
    fit, _ = case.learn(seed=seed)
    yield "ours, no options", [_held_out(fit.model, other.series(fit.features))]
    for peer in _AUTOREGRESSIONS:
        runs: list[tuple[str, Result]] = []
        for options in _grid(modes=(4, 6), lags=(3, 6), restarts=(4,)):
            log = _cut(whole, _TRAINING_SAMPLES - options["lags"], None).logs()
            runs += _runs(peer, case, [options], held_out=log, seed=seed)
        yield peer, [(run.held_out_log_likelihood, run.held_out_prediction) for _, run in runs]
    grid = _grid(modes=(2, 3), states=(2,), restarts=(2,), iterations=(50,))
    slds = _runs("ssm.slds", case, grid, seed=seed)
    if scores := [_held_out(_model(run), other.series()) for _, run in slds]:
        yield "ssm.slds", scores


def _held_out(model: Automaton, data: Series) -> tuple[float, Floats]:
    """The log-likelihood after the lead-in, and each sample's mean when its own value is hidden."""
    lead_in = filter_modes(model, data.take(np.arange(_LEAD_IN))).log_likelihood
    score = (filter_modes(model, data).log_likelihood - lead_in) / (len(data) - _LEAD_IN)
    prediction = np.empty(data.outputs.shape)
    for k in range(len(data)):
        so_far = data.take(np.arange(k + 1))
        so_far.outputs[k] = np.nan
        belief = filter_modes(model, so_far)
        means = model.C @ belief.states[k] + model.D @ data.inputs[k] + model.d
        prediction[k] = belief.regime_probabilities[k] @ means
    return score, prediction


def _cut(case: Case, start: int, stop: int | None) -> Case:
    signals = {name: values[start:stop] for name, values in case.signals.items()}
    return case._replace(signals=signals, bounds=np.array([0, len(signals[case.outputs[0]])]))


def _grid(**choices: tuple[int, ...]) -> list[dict[str, int]]:
    return [dict(zip(choices, each, strict=True)) for each in product(*choices.values())]


def _runs(
    peer: str, case: Case, grid: list[dict[str, int]], **shared: Any
) -> Iterator[tuple[str, Result]]:
    for options in grid:
        words = ", ".join(f"{name} {value}" for name, value in options.items())
        try:
            run = _slds if peer == "ssm.slds" else run_peer
            yield words, run(peer, case.logs(), **options, **shared)
        except PeerError as error:
            row(peer, words, f"failed: {str(error).splitlines()[-1][:80]}")


def _slds(peer: str, logs: Any, *, restarts: int, seed: int, **options: Any) -> Result:
    """With more states than outputs, many starts crash at once. Those are not held against it."""
    runs: list[Result] = []
    for start in range(seed * _MOST_STARTS, (seed + 1) * _MOST_STARTS):
        with suppress(PeerError):
            runs.append(run_peer(peer, logs, restarts=1, seed=start, **options))
        if len(runs) == restarts:
            break
    if not runs:
        raise PeerError(f"all of {_MOST_STARTS} starts crashed")
    best = max(runs, key=lambda run: run.log_likelihood or -np.inf)
    return replace(best, seconds=sum(run.seconds for run in runs))


def _best(
    runs: Iterator[tuple[str, Result]], score: Callable[[Result], Any]
) -> list[tuple[str, Result]]:
    """A peer is shown at the settings that turn out best on the very measure of the table."""
    return sorted(runs, key=lambda run: np.nan_to_num(score(run[1]), nan=-np.inf))[-1:]


def _model(result: Result) -> Automaton:
    return automaton(**(result.model or {}))


if __name__ == "__main__":
    tables = {table.__name__: table for table in (hidden, mocap, pick)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help=f"of {', '.join(tables)}; all by default")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for name in arguments.tables or tables:
        tables[name](arguments.seed)
