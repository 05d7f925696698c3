"""Ways to split one regime of a switching regression in two."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hybrid_model_learning.arrays import Bools, Floats
from hybrid_model_learning.learning.effort import Effort
from hybrid_model_learning.learning.em import Fit, fit_em
from hybrid_model_learning.learning.evidence import coefficients, regression_evidence
from hybrid_model_learning.learning.grouping import group_regimes
from hybrid_model_learning.learning.problem import spread_blocks
from hybrid_model_learning.model.automaton import REGIME_ARRAYS, Automaton, normalised
from hybrid_model_learning.model.series import Evidence, Series

_SAMPLES = 3000
_WINDOWS = (1, 6, 30)
_HEAT_ITERATIONS, _FINAL_ITERATIONS = 4, 20
_TOLERANCE = 3e-4
_POWER_STEPS = 12
_OPEN_TAIL = 20.0
_HALVES = ("first", "second")


class Split(NamedTuple):
    new_mode: bool
    gain: float  # in evidence, on the regime's own samples
    pair: Automaton


def best_split(alone: Automaton, data: Series, order: int, floors: Floats, effort: Effort) -> Split:
    """`data` are the samples of the one regime in `alone`. Poor starts are dropped early."""
    count = len(data)
    misfit = np.square(_residuals(alone, data)).mean(axis=1)
    data = data.take(spread_blocks(count, _SAMPLES, misfit))
    alone = with_open_tail(alone)
    twins = replace(alone.select([0, 0]), regime_modes=_HALVES)

    def run(model: Automaton, given: Series, iterations: int) -> Fit:
        leap = iterations > _HEAT_ITERATIONS  # In a few steps, leaps cost more than they save.
        return fit_em(
            model,
            given,
            floors=floors,
            iterations=iterations,
            tolerance=_TOLERANCE,
            accelerate=leap,
        )

    def heat(side: Bools) -> Fit:
        labels = Evidence(side.astype(np.int32), np.log([[1, 1e-3, 1], [1e-3, 1, 1]]), _HALVES)
        return run(run(twins, data.given(labels), 1).model, data, _HEAT_ITERATIONS)

    whole = regression_evidence(run(alone, data, _FINAL_ITERATIONS), len(data))

    def judged(fit: Fit) -> Split:
        gain = regression_evidence(fit, len(data)) - whole
        apart = gain > 0 and group_regimes(fit, order).any()
        return Split(bool(apart), gain * count / len(data), fit.model)

    heats = effort.map(lambda side: judged(heat(side)), _sides(alone, data, effort.random))
    finalists = {id(each): each for each in (max(heats, key=promise), max(heats, key=_gain))}
    finals = effort.map(
        lambda split: judged(run(split.pair, data, _FINAL_ITERATIONS)), finalists.values()
    )
    return max(finals, key=promise)


def promise(split: Split) -> tuple[bool, float]:
    """A new mode comes before any refinement."""
    return split.new_mode, split.gain


def _gain(split: Split) -> float:
    return split.gain


def with_split(model: Automaton, regime: int, pair: Automaton) -> Automaton:
    """The pair takes the regime's place and a new last one."""
    grown, places = model.select([*range(model.regimes), regime]), [regime, model.regimes]
    arrays: dict[str, Any] = {name: getattr(grown, name) for name in REGIME_ARRAYS}
    for name in ("D", "d", "R"):
        arrays[name][places] = getattr(pair, name)
    transitions, within = grown.transitions[0], np.ix_(places, places)
    transitions[within] = model.transitions[0, regime, regime] * pair.transitions[0]
    return with_open_tail(replace(grown, **arrays, transitions=normalised(transitions)[None]))


def with_open_tail(model: Automaton) -> Automaton:
    """EM can make heavy tails Gaussian, but never the reverse.

    Down-weighted samples stay Gaussian: over many channels, heavy tails make loud and quiet alike.
    """
    if model.sample_weight < 1:
        return model
    return replace(model, tail_dof=min(model.tail_dof, _OPEN_TAIL))


def _residuals(alone: Automaton, data: Series) -> Floats:
    errors = data.outputs - data.table[:, : data.input_count + 1] @ coefficients(alone)[0]
    return np.nan_to_num(errors) @ np.linalg.cholesky(np.linalg.inv(alone.R[0]))


def _sides(alone: Automaton, data: Series, random: np.random.Generator) -> list[Bools]:
    """First guesses at two kinds of sample: by gradient, by misfit and by operating point.

    Where two regimes hide in one, each pulls the parameters its own way for as long as it lasts.
    So they lie along the main axis of the likelihood's gradient, averaged over a short window.
    """
    regressors, residuals = data.table[:, : data.input_count + 1], _residuals(alone, data)
    spreads, axes = np.linalg.eigh(regressors.T @ regressors / len(data))
    white = _bounded(regressors @ axes / np.sqrt(np.maximum(spreads, 1e-9)))
    gradients = (white[:, :, None] * _bounded(residuals)[:, None, :]).reshape(len(data), -1)
    misfit = np.log(np.square(residuals).mean(axis=1, keepdims=True) + 1e-3)
    views = [(gradients, window) for window in _WINDOWS]
    views += [(misfit, _WINDOWS[1]), (np.nan_to_num(data.table), _WINDOWS[1])]
    return [
        _two_means(_main_component(_moving_sums(values, window), random))
        for values, window in views
    ]


def _bounded(rows: Floats) -> Floats:
    """Shortens the longest rows, so that no few samples decide an axis."""
    lengths = np.square(rows).sum(axis=1, keepdims=True)
    return rows / np.sqrt(1 + lengths / (2 * np.median(lengths) + 1e-12))


def _moving_sums(values: Floats, window: int) -> Floats:
    totals = np.cumsum(values - values.mean(axis=0), axis=0)
    after = np.minimum(np.arange(len(values)) + window // 2, len(values) - 1)
    before = np.arange(len(values)) + window // 2 - window
    return totals[after] - totals[np.maximum(before, -1)]  # The last total is zero.


def _main_component(values: Floats, random: np.random.Generator) -> Floats:
    component = random.normal(size=len(values))
    for _ in range(_POWER_STEPS):
        component = values @ (component @ values)
        component /= np.linalg.norm(component) + 1e-300
    return component


def _two_means(values: Floats) -> Bools:
    """The exact best cut of numbers into two clusters."""
    ordered, below = np.sort(values), np.arange(1, len(values))
    between = np.cumsum(ordered - ordered.mean())[:-1] ** 2 / (below * below[::-1])
    return values > ordered[between.argmax()]
