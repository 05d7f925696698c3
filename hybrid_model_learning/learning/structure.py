"""Choosing the modes, and between a switching regression and a model with states."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hybrid_model_learning.inference.passes import filter_modes
from hybrid_model_learning.learning.effort import Effort
from hybrid_model_learning.learning.evidence import parameter_cost, without_guesses
from hybrid_model_learning.learning.finish import Climber
from hybrid_model_learning.learning.grouping import group_regimes
from hybrid_model_learning.learning.growth import Growth, Regression
from hybrid_model_learning.learning.lags import find_lags, lowest_good_order
from hybrid_model_learning.learning.problem import Problem
from hybrid_model_learning.learning.state_search import (
    MOST_OUTPUTS,
    MOST_STATES,
    best_heat,
    converged,
    state_starts,
)
from hybrid_model_learning.model.automaton import Automaton
from hybrid_model_learning.model.features import Feature
from hybrid_model_learning.model.series import Series

SEARCH_SAMPLES, SEARCH_SHARD = 20_000, 5000
# In nats a sample. A tie goes to the regression, whose filter is exact and faster.
_TIE, _HOPELESS_START, _MASKED_SAMPLE_COST = 0.005, 0.15, 1.0
_LEVELS, _HOPELESS_LEVELS = 8, 1.5  # regimes without lags, and nats an output that they may trail
_SLOW_INPUT = 0.2  # the mean square of its change in a sample
_SHORT_HEAT, _LONG_HEAT = 2, 12
_MOST_MASKED_SHARE, _LEAST_SAMPLES = 0.05, 100


class Structure(NamedTuple):
    model: Automaton
    features: dict[str, Feature]
    searched: Problem  # the samples that it was chosen on


def find_structure(
    whole: Problem, modes: int | None, states: int | None, effort: Effort
) -> Structure:
    growth, regression = _find_modes(whole, modes, effort)
    problem, lags = growth.problem, growth.lags
    scores = growth.order_scores(regression, lags.most)
    plain = problem.series(lags.features())

    def score(model: Automaton, data: Series) -> float:
        """Per sample of `plain`, since missing lags can mask some of a regression's samples."""
        share = np.isfinite(data.outputs).sum() / np.isfinite(plain.outputs).sum()
        total = filter_modes(model, data).log_likelihood - parameter_cost(model, len(data))
        mean = total / (share * plain.measured.sum())
        return mean - _MASKED_SAMPLE_COST * (1 - share)

    def regression_score() -> float:
        return score(_named(regression, modes).fit.model, growth.data(regression.order)) + _TIE

    def fit_states() -> tuple[Automaton | None, float]:
        lagged, named = growth.data(regression.order), _named(regression, modes)
        starts = state_starts(named, lagged, plain, problem.inputs, states)
        if not starts:
            effort.runners_up.append(f"states: not tried, since it would take over {MOST_STATES}")
            return None, -np.inf
        effort.say(f"fitting {_count(len(starts[0].states), 'state')}; a new size compiles first")
        climber = Climber(plain, problem.floors, SEARCH_SHARD, effort)
        rival, hopeless = regression_score(), False
        fit = best_heat(starts, climber, _SHORT_HEAT)
        if score(fit.model, plain) < rival - _HOPELESS_START:
            starts = [climber.with_tails_if_needed(start) for start in starts]
            fit = best_heat(starts, climber, _LONG_HEAT)
            hopeless = not states and score(fit.model, plain) < rival - _HOPELESS_START
        model = (fit if hopeless else converged(fit, climber, modes)).model
        return model, score(model, plain)

    with_states, state_score = None, -np.inf
    if states or (states is None and _states_may_help(growth, lowest_good_order(scores), effort)):
        with_states, state_score = fit_states()

    prospects = 2 * growth.prospects() + scores.max() - scores[regression.order]
    if not states and regression_score() + prospects > state_score:
        regression = growth.with_best_order(growth.grown(regression, refine=True), lags.most)
        known = len(_named(regression, modes).fit.model.modes)
        if with_states and known > len(with_states.modes) and not effort.spent():
            # More lags have brought out a mode that the states were not offered.
            tries = (with_states, state_score), fit_states()
            with_states, state_score = max(tries, key=lambda each: each[1])
    margin = state_score - regression_score() + _TIE
    if with_states and (states or margin > _TIE):
        chosen = Structure(with_states, lags.features(), problem)
        if not states:
            effort.runners_up.append(
                f"no states, a regression on {_count(regression.order, 'lag')}: {_worse(margin)}"
            )
    else:
        features = lags.features(regression.order)
        chosen = Structure(without_guesses(_named(regression, modes).fit), features, problem)
        if with_states:
            effort.runners_up.append(
                f"{_count(len(with_states.states), 'state')}: {_worse(-margin)}"
            )
    if modes is None:
        effort.runners_up[:0] = _other_mode_counts(chosen.model, growth)
    return chosen


def _find_modes(whole: Problem, modes: int | None, effort: Effort) -> tuple[Growth, Regression]:
    problem = whole.part(SEARCH_SAMPLES).without_spikes()
    growth = Growth(problem, find_lags(problem), modes, effort)
    best = growth.grown(growth.one_regime(), refine=False)
    if best.order and best.regimes > 1 and _holds_its_inputs(problem) and not effort.spent():
        growth, best = _or_from_levels(growth, best)
    if len(whole) > len(problem) and not effort.spent():
        # A rare mode may lie wholly outside an even sample: add the stretches that fit worst.
        data = whole.series(growth.lags.features(best.order))
        problem = whole.part(SEARCH_SAMPLES, filter_modes(best.fit.model, data).misfit)
        growth, losses = Growth(problem.without_spikes(), growth.lags, modes, effort), growth.losses
        growth.losses = losses
        best = growth.grown(growth.fitted(best.fit.model, best.order), refine=False)
    return growth, best


def _or_from_levels(growth: Growth, best: Regression) -> tuple[Growth, Regression]:
    """Lags predict a held level in any mode, and so hide the gains. A rival starts without them."""
    problem, lags, modes, effort = growth.problem, growth.lags, growth.modes, growth.effort
    static = Growth(problem, replace(lags, most=0), None, effort)
    most = max(_LEVELS, 2 * (modes or 0))
    levels = static.grown(static.one_regime(), refine=False, most=most)
    if levels.evidence < best.evidence - _HOPELESS_LEVELS * len(problem) * len(problem.outputs):
        return growth, best
    rival = Growth(problem, lags, modes, effort)
    other = rival.grown(rival.taken_from(levels), refine=False)
    return (rival, other) if other.evidence > best.evidence else (growth, best)


def _holds_its_inputs(problem: Problem) -> bool:
    """Whether some input changes slowly or in rare steps. Signals have unit spread here."""
    steps = (np.nan_to_num(np.diff(problem.signals[name])) for name in problem.inputs)
    return any(0 < np.square(each).mean() < _SLOW_INPUT for each in steps)


def _states_may_help(growth: Growth, order: int, effort: Effort) -> bool:
    """They can stand in for long lags, and for lags that are often missing."""
    problem, lags = growth.problem, growth.lags
    if len(problem.outputs) > MOST_OUTPUTS or len(problem) < _LEAST_SAMPLES or effort.spent():
        return False
    left, measured = (problem.series(lags.features(k)).measured.sum() for k in (order, 0))
    slow = [y for y in problem.outputs if y not in lags.lagged and problem.varies(y)]
    if order > 1 or slow or left < (1 - _MOST_MASKED_SHARE) * measured:
        return True
    effort.runners_up.append(f"states: not tried, since {_count(order, 'lag')} did as well as more")
    return False


def _named(regression: Regression, modes: int | None) -> Regression:
    groups = group_regimes(regression.fit, regression.order, modes)
    names = tuple(f"group {k}" for k in groups)
    model = replace(regression.fit.model, regime_modes=names, sample_weight=1.0)
    return regression._replace(fit=regression.fit._replace(model=model), groups=groups)


def _other_mode_counts(model: Automaton, growth: Growth) -> list[str]:
    count = len(model.modes)
    if growth.effort.spent():
        reason = "the time ran out"
    elif model.regimes > count:
        reason = "the further regimes differ too little or are too brief to be modes"
    else:
        reason = "no split of a mode paid for its parameters with parts that differ and last"
    lines = [f"{count + 1} modes: {reason}"]
    if count - 1 in growth.losses:
        lines.insert(0, f"{_count(count - 1, 'mode')}: {_worse(growth.losses[count - 1])}")
    return lines


def _worse(margin: float) -> str:
    return f"{margin:.3f} nats a sample worse" if margin > _TIE else "no better, and slower"


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
