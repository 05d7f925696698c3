"""Confidence intervals for functions of a fitted model, honest under correlated noise.

A block jackknife of the M-step gives the spread that known modes and states would leave. The
Jacobian of the EM iteration widens it by the missing information (Meng and Rubin's supplemented
EM). Together they are a sandwich estimate, which does not assume that the model is right.
"""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from hybrid_model_learning.arrays import Bools, Floats, Ints
from hybrid_model_learning.errors import InputError
from hybrid_model_learning.inference.layout import (
    HEADER,
    TAIL,
    moments_of,
    parameters_of,
    unpack,
)
from hybrid_model_learning.learning.constrained_step import MStep
from hybrid_model_learning.learning.constraints import Constraints, Frozen
from hybrid_model_learning.learning.figures import Figure, physical_figures
from hybrid_model_learning.learning.jackknife import Deletions, Jackknife
from hybrid_model_learning.learning.restrictions import Restrictions, places_in, restrict
from hybrid_model_learning.model.automaton import Automaton
from hybrid_model_learning.model.series import Series

__all__ = ["Figure", "Interval", "intervals", "physical_figures"]

_LEAST_SAMPLES = 40  # of a regime,
_LEAST_INDEPENDENT_SAMPLES = 4  # and after `sample_weight`
_LEAST_SWITCHES = 0.5
_NUDGE = 1e-3  # of a parameter's standard error
_FLAT = 1e-4  # Where an EM iteration closes less of the gap, as along a change of basis, is flat.
_COLLINEAR = 1e-8


class Interval(NamedTuple):
    value: float
    low: float
    high: float


class _Coordinates(NamedTuple):
    """The model's free values."""

    places: Ints  # where each is read in the packed model
    moves: Floats  # (values, packed): what a unit of each does to it
    owners: Ints  # each one's regime; one past the last for those that regimes share


def intervals(
    model: Automaton,
    data: Series,
    figures: Mapping[str, Callable[[Automaton], float]],
    *,
    frozen: Frozen | None = None,
    constraints: Constraints | None = None,
    level: float = 0.9,
) -> dict[str, Interval]:
    """`model` was fitted to `data`, under the same `frozen` and `constraints`.

    A figure is left out if it is fixed, or rests on something that the data hardly show.
    """
    from scipy.special import stdtrit

    if not 0 < level < 1:
        raise InputError(f"level must lie between 0 and 1, not {level}")
    rules = restrict(model, frozen, constraints or Constraints())
    m_step = MStep(model, frozen, constraints)
    model, jackknife = m_step.start, Jackknife(m_step, data)
    if not math.isfinite(jackknife.log_likelihood):
        raise InputError("the model gives the data no finite likelihood")
    free, occupancy = _coordinates(rules), jackknife.occupancy()
    if (free.owners == model.regimes).any():
        occupancy = np.column_stack([occupancy, data.measured])
    sets = jackknife.deletions(occupancy)
    own = [
        sets[owner].whole[:, place] for place, owner in zip(free.places, free.owners, strict=True)
    ]
    spreads = np.array([np.linalg.norm(changes) for changes in own])
    doubts = _doubts(rules, jackknife, sets, occupancy.sum(axis=0))[free.places]
    units = np.where(spreads > 0, spreads, 1e-3)
    nudges = _NUDGE * units[:, None] * free.moves

    values = _evaluate(figures, model)
    nudged = [_evaluate(figures, unpack(jackknife.flat + nudge, model)) for nudge in nudges]
    slopes = (np.reshape(nudged, (len(nudges), len(values))) - values) / _NUDGE
    moving = (spreads > 0) & ((doubts == 0) | np.isinf(doubts))
    places = free.places[moving]
    changes = [jackknife.em_change(nudge)[places] / _NUDGE for nudge in nudges[moving]]
    jacobian = np.reshape(changes, (len(places), len(places))) / units[moving]
    influence = _damped_inverse(np.eye(len(places)) - jacobian) / units[moving, None]

    found = {}
    for (name, figure), value, slope in zip(figures.items(), values, slopes.T, strict=True):
        if not (np.isfinite(slope).all() and slope[moving].any()):
            continue
        deleted = sets[np.bincount(free.owners, slope**2).argmax()]
        weights = influence @ slope[moving]
        whole, halves = (_variance(each[:, places] @ weights) for each in deleted[1:])
        # Correlation across the blocks' edges hides half as much from blocks twice as long.
        error = math.sqrt(max(whole, 2 * whole - halves))
        if not error > np.abs(slope / units)[slope != 0] @ doubts[slope != 0]:
            continue
        reach = error * stdtrit(len(deleted.whole) - 1, (1 + level) / 2)
        if isinstance(figure, Figure) and figure.positive:
            factor = math.exp(min(reach / value, 50))
            found[name] = Interval(*map(float, (value, value / factor, value * factor)))
        else:
            found[name] = Interval(*map(float, (value, value - reach, value + reach)))
    return found


def _evaluate(figures: Mapping[str, Callable[[Automaton], float]], model: Automaton) -> Floats:
    return np.array([figure(model) for figure in figures.values()], float)


def _variance(changes: Floats) -> float:
    return float(changes.var() * (len(changes) - 1))


def _damped_inverse(matrix: Floats) -> Floats:
    return np.linalg.solve(matrix @ matrix + _FLAT**2 * np.eye(len(matrix)), matrix)


def _coordinates(rules: Restrictions) -> _Coordinates:
    """All but the start of a sequence, which rests on too few samples to matter."""
    model, at = rules.start, places_in(rules.start)
    groups, owners = rules.groups.copy(), np.full(len(rules.groups), -1)
    for name in ("A", "B", "b", "Q", "C", "D", "d", "R"):
        for regime, places in enumerate(getattr(at, name)):
            owners[places] = regime
    for places in (at.Q, at.R):
        groups[places] = np.minimum(groups[places], groups[places.swapaxes(1, 2)])
    # Each row of transitions gives up what it needs from its largest free entry.
    open_ = model.transitions * (rules.mask[at.transitions] == 0)
    largest = np.take_along_axis(at.transitions, open_.argmax(axis=2)[..., None], axis=2)
    donors = np.zeros(len(groups), int)
    donors[at.transitions] = largest
    owners[at.transitions] = np.where(open_ > 0, np.arange(model.regimes)[:, None], -1)
    owners[largest], owners[TAIL] = -1, model.regimes if model.tail_dof < math.inf else -1

    places = np.flatnonzero((owners >= 0) & (rules.mask == 0) & (groups == np.arange(len(groups))))
    members = groups == places[:, None]
    moves = members * rules.signs * rules.signs[places, None]
    moves[np.arange(len(places)), donors[places]] -= donors[places] > 0
    shared = (members & (owners != owners[places, None])).any(axis=1)
    return _Coordinates(places, moves, np.where(shared, model.regimes, owners[places]))


def _doubts(
    rules: Restrictions, jackknife: Jackknife, sets: list[Deletions], counts: Floats
) -> Floats:
    """For each packed entry, an error that the jackknife cannot see: mostly none."""
    model, flat = rules.start, jackknife.flat
    doubts = np.append(flat[:HEADER], np.zeros(len(flat) - HEADER))
    alone = np.append(flat[:HEADER], (np.bincount(rules.groups)[rules.groups] == 1)[HEADER:])
    doubt, fixed, untied = (parameters_of(each) for each in (doubts, rules.mask, alone))
    switches = moments_of(jackknife.sums, flat).transitions
    one_more = 1 / np.maximum(switches.sum(axis=2, keepdims=True), 1e-3)
    doubt.transitions[:] = np.where(switches < _LEAST_SWITCHES, one_more / 2, 0)
    least = max(_LEAST_SAMPLES, _LEAST_INDEPENDENT_SAMPLES / model.sample_weight)
    for regime in range(model.regimes):
        kept = [moments_of(sums, flat) for sums in sets[regime].kept]
        for name, noise in (("dynamics", "Q"), ("observation", "R")):
            own = (getattr(fixed, name)[regime] == 0) & (getattr(untied, name)[regime] != 0)
            grams = np.array([getattr(moments, name)[regime] for moments in kept])
            unknown = _collinear(grams, own.any(axis=1))[:, None] | (counts[regime] < least)
            getattr(doubt, name)[regime][own & unknown] = math.inf
            getattr(doubt, noise)[regime] = math.inf if counts[regime] < least else 0
        if counts[regime] < least:
            doubt.transitions[:, regime] = 1
    doubts[:HEADER] = 0
    return doubts


def _collinear(grams: Floats, free: Bools) -> Bools:
    """Which free regressors can stand in for one another, once some block is left out."""
    chosen, found = np.flatnonzero(free), np.zeros(len(free), bool)
    grams = grams[:, chosen][:, :, chosen]
    sizes = np.sqrt(np.einsum("kaa->ka", grams).max(axis=0).clip(1e-100))
    values, vectors = np.linalg.eigh(grams / np.outer(sizes, sizes))
    found[chosen] = ((values[:, None] < _COLLINEAR) & (np.abs(vectors) > 1e-2)).any(axis=(0, 2))
    return found
