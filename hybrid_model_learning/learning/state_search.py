"""From a switching regression's modes to a model with states."""

from dataclasses import replace

import numpy as np

from hybrid_model_learning.arrays import Bools, Ints
from hybrid_model_learning.errors import InputError
from hybrid_model_learning.inference.passes import smooth_modes
from hybrid_model_learning.learning.em import Fit
from hybrid_model_learning.learning.evidence import schwarz_score, switch_counts, without_weakest
from hybrid_model_learning.learning.finish import Climber
from hybrid_model_learning.learning.grouping import brief_regimes, echoes
from hybrid_model_learning.learning.growth import HOPELESS_LOSS, Regression
from hybrid_model_learning.learning.realignment import realigned
from hybrid_model_learning.learning.subspace import Subspace
from hybrid_model_learning.model.automaton import Automaton, automaton
from hybrid_model_learning.model.series import Series

# Unasked, no larger model is tried: it would take long to compile and to run.
MOST_STATES, MOST_OUTPUTS = 6, 6
_ITERATIONS, _TOLERANCE = 100, 1e-4
_MOST_TURNS, _TURN_ITERATIONS, _LEAST_REALIGNMENT = 6, 8, 0.005
# Under heavy noise a state shows only over several samples, which must fit inside a visit.
_NOISY_HORIZON, _HORIZONS_A_VISIT = 8, 5
_HEAT_SAMPLES, _LEAST_VISITS = 7000, 20
_CLEARLY_HEAVY_TAIL = 8.0


def state_starts(
    regression: Regression,
    lagged: Series,
    data: Series,
    inputs: tuple[str, ...],
    states: int | None,
) -> list[Automaton]:
    """A regime for each lasting one of the regression, which was fitted to `lagged`.

    There are none if it would take too many states, unless gaps in the data call for them.
    """
    model, p = regression.fit.model, data.outputs.shape[1]
    if (~data.fresh).sum() <= 2 * ((states or 1) + len(inputs) + 1):
        raise InputError(f"the log is too short to learn {states} states from; try fewer, or 0")
    heirs = _heirs(regression)
    lasting = heirs == np.arange(model.regimes)
    owners = heirs[smooth_modes(model, lagged).regime_probabilities.argmax(axis=1)]
    labels = _lasting_labels(owners, lasting)
    longest = max(regression.order + 1, -(-((states or MOST_STATES) + 1) // p))
    subspace = _subspace(data, labels, int(lasting.sum()), states or 1, longest)
    n = states or subspace.states()
    if not states and n > MOST_STATES and np.isfinite(data.outputs).mean() > 0.95:
        return []
    n = states or min(n, MOST_STATES)
    names = {
        "regime_modes": np.array(model.regime_modes)[lasting].tolist(),
        "states": _state_names(n, {*model.outputs, *inputs}),
        "outputs": model.outputs,
        "inputs": inputs,
    }
    tail = model.tail_dof if model.tail_dof < _CLEARLY_HEAVY_TAIL else np.inf
    return [replace(automaton(**names, **arrays), tail_dof=tail) for arrays in subspace.starts(n)]


def _subspace(data: Series, labels: Ints, regimes: int, states: int, longest: int) -> Subspace:
    """With the longest horizon at which most regimes have enough samples."""
    least = max(-(-states // data.outputs.shape[1]), 2)
    for horizon in range(max(longest, least), least - 1, -1):
        subspace = Subspace(data, labels, regimes, horizon)
        if np.isin(labels, list(subspace.variates)).mean() > 0.9:
            break
    return subspace


def best_heat(starts: list[Automaton], climber: Climber, iterations: int) -> Fit:
    """On part of the data: the best of the starts, and of those that its own modes then give."""
    part = climber.on_part(_HEAT_SAMPLES)
    switches = switch_counts(part.fit(starts[-1], 0, _TOLERANCE))
    if not (switches.sum(axis=0) - switches.diagonal()).min() >= _LEAST_VISITS:
        part = climber  # A regime that the part hardly shows would be lost in it.

    def likeliest(fits: list[Fit]) -> Fit:
        return max(fits, key=lambda fit: fit.log_likelihood)

    def winner(models: list[Automaton]) -> Fit:
        fit = likeliest([part.fit(start, iterations, _TOLERANCE) for start in models])
        return fit if climber.effort.spent() else _turn(fit, part)

    fit = winner(starts)
    if not climber.effort.spent() and (again := _realigned_starts(fit.model, climber.data)):
        fit = likeliest([fit, winner(again)])
    return climber.fit(fit.model, 0, _TOLERANCE)


def _realigned_starts(model: Automaton, data: Series) -> list[Automaton]:
    """The bases are aligned at the switches, which even a rough model with states times better."""
    if model.regimes == 1:
        return []
    labels, n = smooth_modes(model, data).regime_probabilities.argmax(axis=1), len(model.states)
    visit = len(labels) // (1 + int(np.count_nonzero(np.diff(labels))))
    longest = max(n // len(model.outputs) + 2, min(_NOISY_HORIZON, visit // _HORIZONS_A_VISIT))
    subspace = _subspace(data, labels, model.regimes, n, longest)
    names = {name: getattr(model, name) for name in ("regime_modes", "states", "outputs", "inputs")}
    return [
        replace(automaton(**names, **arrays), tail_dof=model.tail_dof)
        for arrays in subspace.aligned_starts(n)
    ]


def converged(heat: Fit, climber: Climber, modes: int | None) -> Fit:
    """Climbs, then drops each regime that only made up for the regression's lack of states."""
    best, samples = _climbed(heat, climber), len(climber.data)
    heavy = climber.with_tails_if_needed(best.model)
    if heavy.tail_dof < best.model.tail_dof:
        best = climber.fit(heavy, _ITERATIONS, _TOLERANCE)
    while best.model.regimes > 1:
        log_likelihood, start = without_weakest(best.model, climber.data)
        hopeless = best.log_likelihood - log_likelihood / samples > HOPELESS_LOSS
        if hopeless or len(start.modes) < (modes or 1):
            break
        trial = _climbed(climber.fit(start, 2, _TOLERANCE), climber)
        if schwarz_score(trial, samples) < schwarz_score(best, samples):
            break
        best = trial
    return best


def _climbed(fit: Fit, climber: Climber) -> Fit:
    """Turns of realigning the regimes' bases and of EM, for as long as the former helps."""
    for _ in range(_MOST_TURNS if fit.model.regimes > 1 else 0):
        if climber.effort.spent():
            return fit
        before = fit.log_likelihood
        fit = _turn(fit, climber)
        if fit.trace[0] - before < _LEAST_REALIGNMENT:
            break
    if fit.stop_reason == "converged":
        return fit
    return climber.fit(fit.model, _ITERATIONS, _TOLERANCE)


def _turn(fit: Fit, climber: Climber) -> Fit:
    return climber.fit(realigned(fit, climber.e_step), _TURN_ITERATIONS, _TOLERANCE)


def _heirs(regression: Regression) -> Ints:
    """For each regime itself, or the first of those that it takes turns with, or -1 for an echo."""
    groups, echo = regression.groups, echoes(regression.fit, regression.order)
    echo &= np.isin(groups, groups[~echo])
    phase = brief_regimes(regression.fit, regression.order) & ~echo
    together = np.outer(phase, phase) & (groups == groups[:, None])
    return np.where(echo, -1, (together | np.eye(len(groups), dtype=bool)).argmax(axis=1))


def _lasting_labels(owners: Ints, lasting: Bools) -> Ints:
    """An echo follows a switch, so its samples belong to the lasting regime after it."""
    kept = np.flatnonzero(owners >= 0)
    if not len(kept):
        return np.zeros_like(owners)
    following = kept[np.minimum(kept.searchsorted(np.arange(len(owners))), len(kept) - 1)]
    return (np.cumsum(lasting) - 1)[owners[following]]


def _state_names(count: int, taken: set[str]) -> list[str]:
    prefix = "x"
    while taken & {f"{prefix}{k + 1}" for k in range(count)}:
        prefix = "state_" + prefix
    return [f"{prefix}{k + 1}" for k in range(count)]
