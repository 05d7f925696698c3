"""Learning a system from its named outputs and inputs alone."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hybrid_model_learning.arrays import Floats, Ints
from hybrid_model_learning.errors import InputError, not_found
from hybrid_model_learning.learning.effort import effort_of
from hybrid_model_learning.learning.em import Fit, noise_floors
from hybrid_model_learning.learning.evidence import usage
from hybrid_model_learning.learning.finish import Climber
from hybrid_model_learning.learning.guard_search import with_learned_guards
from hybrid_model_learning.learning.problem import Problem
from hybrid_model_learning.learning.structure import SEARCH_SHARD, find_structure
from hybrid_model_learning.learning.units import (
    Unit,
    guard_in_units,
    in_units,
    standard_guard,
    unit_of,
)
from hybrid_model_learning.model.automaton import Automaton, check_sizes
from hybrid_model_learning.model.features import Feature
from hybrid_model_learning.model.guards import Guard, regions
from hybrid_model_learning.model.series import series
from hybrid_model_learning.model.switching import long_run_shares

_SHARD, _ITERATIONS, _TOLERANCE = 50_000, 100, 1e-4


class SystemFit(NamedTuple):
    model: Automaton
    features: dict[str, Feature]
    log_likelihood: float  # per sample
    trace: tuple[float, ...]
    stop_reason: str
    runners_up: tuple[str, ...]  # one line each: what lost, and why


def learn_system(
    signals: Mapping[str, Floats],
    bounds: Ints,
    outputs: tuple[str, ...],
    inputs: tuple[str, ...],
    *,
    modes: int | None = None,
    states: int | None = None,
    guards: Sequence[Guard] | None = None,
    seed: int = 0,
    time_budget: float | None = None,
    progress: Callable[[str], None] | None = None,
) -> SystemFit:
    """Finds the delays, modes, states and guards; None leaves one to the search.

    The model is in the signals' units, and its data are `feature_series(signals, outputs,
    features, bounds)`. A seed gives one result on any number of cores. With `time_budget`, in
    seconds, the search stops about then with the best model so far.
    """
    check_sizes(regimes=1 if modes is None else modes, states=states or 0)
    problem, units = _standardised(signals, bounds, outputs, inputs)
    regions(guards or ())
    for guard in guards or ():
        if guard.signal not in units:
            raise not_found("output or input for a guard named", guard.signal, units)
        _check_crossed(guard, np.asarray(signals[guard.signal], dtype=float))

    with effort_of(seed, time_budget, progress) as effort:
        model, features, searched = find_structure(problem, modes, states, effort)
        model = replace(model, initial_probability=long_run_shares(model))
        if guards is None:
            effort.say("looking for guards")
            climber = Climber(searched.series(features), problem.floors, SEARCH_SHARD, effort)
            varying = {name: searched.signals[name] for name in units if searched.varies(name)}
            model = with_learned_guards(model, climber, varying, effort)
            guards = [guard_in_units(guard, units) for guard in model.guards]
        else:
            model = model.with_guards(guards)
        model = replace(model, guards=tuple(standard_guard(guard, units) for guard in guards))

        effort.say(f"finishing on all {len(problem)} samples")
        climber = Climber(problem.series(features), problem.floors, _SHARD, effort)
        fit = climber.fit(climber.with_tails_if_needed(model), _ITERATIONS, _TOLERANCE)
        out_of_time = effort.spent()

    model, unseen = _in_order_of_use(fit)
    measured = np.isfinite(climber.data.outputs).mean(axis=0)
    jacobian = float(measured @ np.log([units[name].scale for name in outputs]))
    trace = tuple(value - jacobian for value in fit.trace)
    return SystemFit(
        replace(in_units(model, features, units), guards=tuple(guards)),
        features,
        trace[-1],
        trace,
        "time_budget" if out_of_time else fit.stop_reason,
        (*effort.runners_up, *(f"{mode} is unseen: no sample needs it" for mode in unseen)),
    )


def _check_crossed(guard: Guard, values: Floats) -> None:
    known = values[np.isfinite(values)]
    if len(known) and not known.min() <= guard.edge < known.max():
        raise InputError(
            f"the guard {guard} is never crossed: {guard.signal} runs from"
            f" {known.min():.6g} to {known.max():.6g}"
        )


def _standardised(
    signals: Mapping[str, Floats], bounds: Ints, outputs: tuple[str, ...], inputs: tuple[str, ...]
) -> tuple[Problem, dict[str, Unit]]:
    """Also the one check of the data."""
    check_sizes(outputs=len(outputs), inputs=len(inputs))
    standard, units = {}, {}
    for name in (*outputs, *inputs):
        if name not in signals:
            raise not_found("signal", name, signals)
        if name in units:
            raise InputError(f"{name!r} is given more than once among the outputs and inputs")
        values, expected = np.asarray(signals[name], dtype=float), (len(signals[outputs[0]]),)
        if values.shape != expected:
            raise InputError(f"signal {name!r} has shape {values.shape}; expected {expected}")
        if name in inputs and not np.isfinite(values).any():
            raise InputError(f"input {name!r} has no values")
        units[name] = unit_of(values)
        standard[name] = units[name].standard(np.where(np.isfinite(values), values, np.nan))
    columns = np.column_stack(list(standard.values()))
    data = series(columns[:, : len(outputs)], columns[:, len(outputs) :], bounds=bounds)
    if not data.measured.any():
        needs = " together with all the inputs" * bool(inputs)
        raise InputError(f"no sample has a value of {' or '.join(outputs)}{needs}")
    return Problem(standard, data.bounds, outputs, inputs, noise_floors(data)), units


def _in_order_of_use(fit: Fit) -> tuple[Automaton, list[str]]:
    """Names the modes, and lists the unseen ones."""
    used, owners = usage(fit), fit.model.mode_of_regime
    totals = fit.model.by_mode(used)
    ranks = np.argsort(np.argsort(-totals, kind="stable"))
    model = replace(fit.model, regime_modes=tuple(f"mode_{rank + 1}" for rank in ranks[owners]))
    unseen = [f"mode_{rank + 1}" for rank in np.sort(ranks[totals < 1])]
    return model.select(np.lexsort((-used, ranks[owners]))), unseen
