"""Learning a system from its named outputs and inputs alone."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hybrid_model_learning.arrays import Floats, Ints
from hybrid_model_learning.learning.em import fit_em
from hybrid_model_learning.learning.units import in_units, standard_guard, unit_of
from hybrid_model_learning.model.automaton import Automaton, automaton
from hybrid_model_learning.model.features import Feature, feature_series
from hybrid_model_learning.model.guards import Guard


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
    """A switching regression on the signals' last values."""
    units = {name: unit_of(signals[name]) for name in outputs + inputs}
    standard = {name: unit.standard(signals[name]) for name, unit in units.items()}
    features = {name: Feature(name) for name in inputs}
    features |= {f"{name}[-1]": Feature(name, 1) for name in units}
    data = feature_series(standard, outputs, features, bounds)
    random = np.random.default_rng(seed)
    start = automaton(
        D=random.normal(0, 0.1, (modes or 2, len(outputs), len(features))),
        R=np.eye(len(outputs)),
        outputs=outputs,
        inputs=tuple(features),
        guards=[standard_guard(guard, units) for guard in guards or ()],
        tail_dof=10,
    )
    fit = fit_em(start, data)
    model = replace(in_units(fit.model, features, units), guards=tuple(guards or ()))
    shift = float(np.isfinite(data.outputs).mean(axis=0) @ np.log([units[y][1] for y in outputs]))
    trace = tuple(value - shift for value in fit.trace)
    return SystemFit(model, features, trace[-1], trace, fit.stop_reason, ())


def guard_sentences(model: Automaton) -> list[str]:
    return [f"the modes switch at other rates when {guard}" for guard in model.guards]
