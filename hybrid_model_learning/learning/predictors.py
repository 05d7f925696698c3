"""Predictors for the outputs whose free run the automaton gets wrong.

An automaton is fitted one sample ahead, where the measurement shows the regime. In a free run
nothing does, and a regime that is right where it belongs may run away elsewhere. A predictor's
switches follow from its own state, and it is fitted to the free run itself.
"""

import math
from collections.abc import Iterator, Mapping
from itertools import combinations

import numpy as np
from threadpoolctl import threadpool_limits

from hybrid_model_learning.arrays import Floats, Ints
from hybrid_model_learning.inference.free_run import BAND, free_run, held_values
from hybrid_model_learning.learning.run_error import Law, Run, RunProblem
from hybrid_model_learning.learning.units import Unit, unit_of
from hybrid_model_learning.model.automaton import Automaton
from hybrid_model_learning.model.features import Feature
from hybrid_model_learning.model.predictor import Predictor, places_in_sequence, settled

_MOST_SAMPLES, _BLOCKS, _LEAST_SAMPLES = 20_000, 4, 100
_MOST_OUTPUTS = _MOST_INPUTS = _MOST_TERMS = 4
_ORDERS = (1, 2, 3)
_SPIKE = 8.0  # deviations
_WORTHWHILE = 0.85  # of the mean square error
_EDGES = np.array([0.0, 0.1, 0.25, 0.4, 0.6, 0.75, 0.9, 1.0])  # quantiles, where a term may bend
_RESTING, _NEAR = 200, 0.15  # samples, and deviations
_TRIALS, _HEAT, _FINAL = 3, 10, 40


def learn_predictors(
    model: Automaton, features: Mapping[str, Feature], signals: Mapping[str, Floats], bounds: Ints
) -> dict[str, Predictor]:
    """By output. One is kept only where it is clearly better than the automaton's own run."""
    delays: dict[str, int] = {}
    for feature in features.values():
        if feature.signal not in model.outputs:
            delays[feature.signal] = min(feature.lag, delays.get(feature.signal, feature.lag))
    if not 1 <= len(delays) <= _MOST_INPUTS or len(model.outputs) > _MOST_OUTPUTS:
        return {}
    filled = {name: held_values(name, signals[name], bounds) for name in delays}
    signals, bounds = _part({name: signals[name] for name in model.outputs} | filled, bounds)
    units = {name: unit_of(values) for name, values in signals.items()}
    standard = {name: units[name].standard(values) for name, values in signals.items()}
    found = {}
    with threadpool_limits(1), np.errstate(all="ignore"):
        own = free_run(model, features, signals, bounds, pairs=16).mean
        for name, run in zip(model.outputs, own.T, strict=True):
            y = np.where(np.abs(standard[name]) < _SPIKE, standard[name], np.nan)
            if np.isfinite(y).sum() < _LEAST_SAMPLES or not np.nanstd(y):
                continue
            problem, best = _search([RunProblem(y, standard, bounds, delays, k) for k in _ORDERS])
            predictor = _in_units(problem, best, units, name)
            errors = [
                np.nanmean((y - units[name].standard(each)) ** 2)
                for each in (predictor.run(signals, bounds), run)
            ]
            if not errors[0] > _needed(best, best.law.size / 2) * errors[1]:
                found[name] = predictor
    return found


def _part(signals: dict[str, Floats], bounds: Ints) -> tuple[dict[str, Floats], Ints]:
    """A few long blocks, evenly spread."""
    count, length = int(bounds[-1]), _MOST_SAMPLES // _BLOCKS
    if count <= _MOST_SAMPLES:
        return signals, np.unique(bounds)
    rows = (np.linspace(0, count - length, _BLOCKS, dtype=int)[:, None] + np.arange(length)).ravel()
    fresh = np.isin(rows, bounds) | (np.diff(rows, prepend=-2) != 1)
    edges = np.append(np.flatnonzero(fresh), len(rows))
    return {name: values[rows] for name, values in signals.items()}, edges


def _independent_samples(run: Run) -> float:
    """A free run's errors last for many samples."""
    errors = run.errors[run.errors != 0]
    if len(errors) < 2:
        return 1.0
    echo = np.fft.irfft(np.abs(np.fft.rfft(errors, 2 * len(errors))) ** 2)[: len(errors)]
    echo = echo[: np.argmax(np.append(echo, 0) <= 0)] / echo[0]
    return len(errors) / (2 * echo @ echo - 1)


def _needed(run: Run, numbers: float) -> float:
    """The share of a rival's error that `run` may have, with so many more numbers (Akaike)."""
    return min(math.exp(-2 * numbers / _independent_samples(run)), _WORTHWHILE)


def _search(problems: list[RunProblem]) -> tuple[RunProblem, Run]:
    """Adds terms while they pay, and then lags while they do."""
    best: tuple[RunProblem, Run] | None = None
    linear = None
    for problem in problems:
        linear = run = min(
            (problem.polished(start, _HEAT) for start in _linear_starts(problem, linear)),
            key=lambda run: run.cost,
        )
        while len(run.law.gains) < _MOST_TERMS:
            larger = _with_a_term(problem, run)
            if not larger.cost < _needed(larger, larger.law.size - run.law.size) * run.cost:
                break
            run = larger
        if best and not run.cost < _needed(run, run.law.size - best[1].law.size) * best[1].cost:
            break
        best = problem, run
    assert best
    return best


def _linear_starts(problem: RunProblem, lower: Run | None) -> Iterator[Run]:
    """Least squares one sample ahead, which noise biases; and the law of one lag less."""
    lags = [np.roll(problem.y, k) for k in range(1, problem.order + 1)]
    regressors = np.column_stack([*lags, problem.causes]) @ problem.basis
    rows = np.isfinite(regressors[:, : problem.order].sum(axis=1) + problem.y)
    rows &= places_in_sequence(problem.bounds) >= problem.order
    fitted = np.linalg.lstsq(regressors[rows], problem.y[rows], rcond=None)[0]
    grown = 0.9 * np.eye(len(fitted))[0]
    if lower:
        ends = np.arange(problem.order - 1, lower.law.laws.size, problem.order)
        grown = np.insert(lower.law.laws[0], ends, 0.0)
    yield from filter(None, (problem.run(Law(x[None], np.empty(0))) for x in (fitted, grown)))


def _with_a_term(problem: RunProblem, run: Run) -> Run:
    """Tries the terms that promise most, to first order, each on a different quantity."""
    regressors, axes = problem.regressors(run), np.eye(run.law.laws.shape[1])
    # The output, its change, and each input.
    ways = [*axes[: min(problem.order, 2)], *axes[problem.order : -1 : problem.order + 1]]
    values = regressors @ np.transpose(ways)
    edges = np.quantile(values, _EDGES, axis=0).T
    ramps = np.maximum(values[:, :, None], edges).reshape(len(values), -1)
    slopes = problem.slopes(run, ramps)
    gram, pull, size = slopes.T @ slopes, run.errors @ slopes, run.law.size
    if not np.isfinite(gram).all():
        return run
    ridge = np.diag(1e-8 * gram.diagonal()[:size] + 1e-300)
    explained = np.linalg.solve(gram[:size, :size] + ridge, gram[:size, size:])
    left = gram[size:, size:] - gram[size:, :size] @ explained
    pull = pull[size:] - pull[:size] @ explained
    promising = []
    for index, (way, edge) in enumerate(zip(ways, edges, strict=True)):
        options = []
        for low, high in combinations(range(len(edge)), 2):
            a, b = len(edge) * index + low, len(edge) * index + high
            spread = left[a, a] + left[b, b] - 2 * left[a, b]
            if edge[high] > edge[low] and spread > 1e-7 * gram[size + a, size + a]:
                switch = (2 * way - (edge[low] + edge[high]) * axes[-1]) / (edge[high] - edge[low])
                options.append(((pull[a] - pull[b]) ** 2 / spread, switch))
        promising += sorted(options, key=lambda option: -option[0])[:1]
    trials = [
        run._replace(law=Law(np.vstack([run.law.laws, switch]), np.append(run.law.gains, 0.0)))
        for promise, switch in sorted(promising, key=lambda option: -option[0])[:_TRIALS]
        if promise > (1 - _WORTHWHILE) / 4 * (run.errors @ run.errors)
    ]
    heats = [problem.polished(trial, _HEAT) for trial in trials]
    return problem.polished(min(heats, key=lambda run: run.cost), _FINAL) if heats else run


def _in_units(problem: RunProblem, run: Run, units: Mapping[str, Unit], output: str) -> Predictor:
    named = [output] * problem.order + [name for name, _ in problem.inputs]
    centres, scales = np.array([units[name] for name in named]).T
    (centre, scale), laws = units[output], problem.plain(run.law)
    laws[:, :-1] /= scales
    laws[:, -1] -= laws[:, :-1] @ centres
    laws[0] *= scale
    laws[0, -1] += centre
    gains = scale * run.law.gains
    # The logs start from rest if they start at one level, and no input would leave it there.
    starts = centre + scale * problem.starts
    start = float(np.median(starts))
    rest = settled(laws, gains, np.eye(problem.causes.shape[1])[-1], start, _RESTING)
    from_rest = bool(np.median(np.abs(starts - rest)) < _NEAR * scale)
    # Errors on the data that it was fitted to understate those on other data.
    optimism = math.exp(min(run.law.size / _independent_samples(run), 0.7))
    return Predictor(
        problem.order,
        problem.inputs,
        tuple(laws[0].tolist()),
        tuple(map(tuple, laws[1:].tolist())),
        tuple(gains.tolist()),
        start if from_rest else centre,
        from_rest,
        float(scale * optimism * np.quantile(np.abs(run.errors[problem.measured]), BAND)),
    )
