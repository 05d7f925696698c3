"""Signals without their units and offsets, and the way back for a model learned on them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hybrid_model_learning.arrays import Floats
from hybrid_model_learning.model.automaton import Automaton
from hybrid_model_learning.model.features import Feature
from hybrid_model_learning.model.guards import Guard
from hybrid_model_learning.model.series import Series

# Standard values lie on this grid, so that any units give the search the very same numbers.
_GRID = 2.0**-22
_QUANTILES, _REACH = (0.005, 0.03, 0.97, 0.995), 3.0


class Unit(NamedTuple):
    centre: float
    scale: float

    def standard(self, values: Floats) -> Floats:
        return np.round((values - self.centre) / (self.scale * _GRID)) * _GRID


def unit_of(values: Floats) -> Unit:
    """The mean and deviation, with the extremes clipped so that a spike sets neither."""
    known = values[np.isfinite(values)]
    if not len(known) or known.min() == known.max():
        return Unit(float(known[0]) if len(known) else 0.0, 1.0)
    low, near_low, near_high, high = np.quantile(known, _QUANTILES)
    if reach := _REACH * (near_high - near_low):
        low, high = max(low, near_low - reach), min(high, near_high + reach)
    usual = known.clip(low, high) if low < high else known
    return Unit(float(usual.mean()), float(usual.std()))


def standard_guard(guard: Guard, units: Mapping[str, Unit]) -> Guard:
    threshold = units[guard.signal].standard(np.array(guard.threshold))
    return replace(guard, threshold=float(threshold))


def guard_in_units(guard: Guard, units: Mapping[str, Unit]) -> Guard:
    """Rounded to the digits that mean something beside the signal's own spread."""
    centre, scale = units[guard.signal]
    digits = 4 - int(np.floor(np.log10(scale)))
    return replace(guard, threshold=round(centre + scale * guard.threshold, digits))


def in_units(
    model: Automaton, features: Mapping[str, Feature], units: Mapping[str, Unit]
) -> Automaton:
    """The same model, for signals in their own units. States have none; guards are left alone."""
    y_centre, y_scale = np.array([units[name] for name in model.outputs]).T
    u_centre, u_scale = np.array([units[f.signal] for f in features.values()]).reshape(-1, 2).T
    B, D = model.B / u_scale, y_scale[:, None] * model.D / u_scale
    return replace(
        model,
        B=B,
        b=model.b - B @ u_centre,
        C=y_scale[:, None] * model.C,
        D=D,
        d=y_centre + y_scale * model.d - D @ u_centre,
        R=model.R * np.outer(y_scale, y_scale),
    )


def centred(model: Automaton, data: Series) -> tuple[Automaton, Series]:
    """The same model and data about their means, beside which their variations would be lost."""
    means = np.ma.masked_invalid(data.table).mean(axis=0).filled(0.0)
    u, y = means[: data.input_count], means[data.input_count + 1 :]
    means[data.input_count] = 0.0
    shifts = dict(zip((*model.inputs, *model.outputs), (*u, *y), strict=True))
    guards = [replace(g, threshold=g.threshold - shifts.get(g.signal, 0.0)) for g in model.guards]
    moved = replace(model, b=model.b + model.B @ u, d=model.d + model.D @ u - y)
    return replace(moved, guards=tuple(guards)), replace(data, table=data.table - means)
