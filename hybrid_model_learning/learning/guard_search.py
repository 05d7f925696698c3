"""Which signal, at which threshold, changes how the modes switch."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from hybrid_model_learning.arrays import Floats
from hybrid_model_learning.inference.layout import moments_of, pack
from hybrid_model_learning.learning.effort import Effort
from hybrid_model_learning.learning.evidence import count_likelihood
from hybrid_model_learning.learning.finish import Climber
from hybrid_model_learning.model.automaton import REGIME_ARRAYS, Automaton
from hybrid_model_learning.model.guards import MAX_REGIONS, Guard
from hybrid_model_learning.model.switching import guards_holding

_MOST_GUARDS = 3
_CUTS, _ZOOMS = 15, 2
_THRESHOLD_COST = 4.0  # nats, for having picked the best of many
_LEAST_GAIN_PER_SWITCH, _FALSE_ALARMS = 0.01, 1e-4
_ONLY_TRANSITIONS = dict.fromkeys([*REGIME_ARRAYS, "tail_dof"], True)
_ITERATIONS, _TOLERANCE = 10, 1e-4


class Cut(NamedTuple):
    gain: float  # in nats, on the expected counts of switches
    cost: float
    guard: Guard
    bracket: tuple[float, float]  # the neighbouring cuts


def with_learned_guards(
    model: Automaton, climber: Climber, signals: Mapping[str, Floats], effort: Effort
) -> Automaton:
    """Adds the best guard for as long as it pays for its parameters."""
    values = {name: np.sort(each[~np.isnan(each)]) for name, each in signals.items()}
    while len(model.modes) > 1 and len(model.guards) < _MOST_GUARDS and not effort.spent():
        found = [_best_cut(model, climber, name, each) for name, each in values.items()]
        cut = max(filter(None, found), key=lambda cut: cut.gain - cut.cost, default=None)
        if cut is None:
            break
        gain, cost = cut.gain, cut.cost + np.log(len(values))
        if gain > cost / 3:  # Counts that were expected without the guard understate it.
            own = values[cut.guard.signal]
            for _ in range(_ZOOMS):
                near = own[(own >= cut.bracket[0]) & (own <= cut.bracket[1])]
                cut = _best_cut(model, climber, cut.guard.signal, near) or cut
            start = _with_more_guards(model, [cut.guard])
            fit = climber.fit(start, _ITERATIONS, _TOLERANCE, _ONLY_TRANSITIONS)
            # Only its effect on the modes counts, not that on the regimes within one.
            on_modes = _cuts(model, fit.model, fit.moments)[0][0]
            gain = min((fit.trace[-1] - fit.trace[0]) * len(climber.data), on_modes)
            if gain > cost:
                model = fit.model
                continue
        effort.runners_up.append(
            f"{'another' if model.guards else 'a'} guard, on {cut.guard.signal}: "
            f"it gained {max(gain, 0):.0f} nats and its parameters cost {cost:.0f}"
        )
        break
    return model


def _best_cut(model: Automaton, climber: Climber, signal: str, ordered: Floats) -> Cut | None:
    """Many guards that change nothing make one E-step count the switches between their cuts."""
    count = min(_CUTS, MAX_REGIONS // len(model.transitions) - 1)
    at = np.unique(np.quantile(ordered, np.arange(1, count + 1) / (count + 1), method="lower"))
    # Halfway to the next value, on both sides of a value that is held for long.
    edges = np.union1d(ordered.searchsorted(at, "right"), ordered.searchsorted(at[-1:], "left"))
    edges = edges[(edges > 0) & (edges < len(ordered))][:count]
    guards = [Guard(signal, float(value)) for value in (ordered[edges - 1] + ordered[edges]) / 2]
    guards = [guard for guard in guards if guard not in model.guards]
    if not guards:
        return None
    fine = _with_more_guards(model, guards)
    gains, costs = _cuts(model, fine, climber.moments(fine))
    best = int(np.argmax(gains - costs))
    limits = [-np.inf, *(guard.threshold for guard in guards), np.inf]
    return Cut(gains[best], costs[best], guards[best], (limits[best], limits[best + 2]))


def _cuts(model: Automaton, fine: Automaton, sums: Floats) -> tuple[Floats, Floats]:
    """The gain and the cost of adding to `model` each one of the further guards of `fine`."""
    counts = model.by_mode(np.maximum(moments_of(sums, pack(fine)).transitions, 0))
    within = np.eye(len(model.transitions))[_coarse_regions(model.guards, fine.guards)]
    holds = guards_holding(fine.guards)[:, len(model.guards) :]
    whole = np.einsum("rc,rab->cab", within, counts)
    above = np.einsum("rg,rc,rab->gcab", holds.astype(float), within, counts)
    sides = np.array([above, np.maximum(whole - above, 0)])
    gains = count_likelihood(sides).sum(axis=(0, 2, 3)) - count_likelihood(whole).sum()
    free = np.maximum((whole > 1).sum(axis=-1) - 1, 0)
    parameters = ((sides.sum(axis=-1) > 1).all(axis=0) * free).sum(axis=(1, 2))
    switches = whole.sum() - whole[:, np.arange(model.regimes), model.mode_of_regime].sum()
    each = np.log(4 + switches / max(free.sum(), 1)) / 2
    schwarz = _THRESHOLD_COST + np.maximum(each * parameters, _LEAST_GAIN_PER_SWITCH * switches)
    return gains, np.maximum(schwarz, chdtri(np.maximum(parameters, 1), _FALSE_ALARMS) / 2)


def _coarse_regions(coarse: Sequence[Guard], fine: Sequence[Guard]) -> list[int]:
    """For each region of the `fine` guards, which start with the `coarse`, its region in those."""
    known = guards_holding(coarse).tolist()
    return [known.index(row) for row in guards_holding(fine)[:, : len(coarse)].tolist()]


def _with_more_guards(model: Automaton, more: Sequence[Guard]) -> Automaton:
    guards = (*model.guards, *more)
    transitions = model.transitions[_coarse_regions(model.guards, guards)]
    return replace(model, guards=guards, transitions=transitions)
