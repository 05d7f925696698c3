"""Which fitted regimes are faults. Likelihood alone would invent them, so physics decides."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hybrid_model_learning.arrays import Bools, Floats, Ints
from hybrid_model_learning.inference.passes import Posterior
from hybrid_model_learning.model.automaton import UNKNOWN, Automaton
from hybrid_model_learning.model.series import Series
from hybrid_model_learning.wheels.balance import ACCELERATION, SHARED, TURNING, VELOCITY
from hybrid_model_learning.wheels.drivetrain import Drivetrain
from hybrid_model_learning.wheels.kinds import FAULT_KINDS, ROLLING_KINDS
from hybrid_model_learning.wheels.nominal import running_sum

HIGH_RATIO, LOW_RATIO = 1.42, 0.67  # loads between these are nominal
_LEAST_DEPARTURE = {1: HIGH_RATIO - 1, -1: 1 - LOW_RATIO}
_LEAST_RATIO = -0.5  # a lifted wheel has no load; far less is no wheel's behaviour
# × the roughness. Fewer than three wheels cannot outvote a slope or a turn.
_SEPARATION, _SEPARATION_UNAIDED, _SEPARATION_IN_STEPS = 4.0, 6.5, 1.7
_ABRUPT = 6.0  # × the median step in the load
_ABRUPT_HERE, _AROUND = 3.5, 30  # × the mean step, within this many rows
_LEAST_ABRUPT, _BY_CHANCE = 2.1, 0.2  # abrupt edges that make a fault, beyond this share of all
_ERRATIC_TURNS = 0.28  # turns this hard to predict make steps in the load too
_CLEAR_SLIP = 0.45  # a drop that counts even if nominal was calibrated low, as on a descent
_SWAY = 0.4  # a fault can move its neighbours' load ratios nearly this far
_CLEARER = 0.7  # a regime is judged at this quantile, as some of its samples are doubtful
_LASTING = 0.5  # seconds: shorter stretches are bumps
_LONG = 3.0  # seconds: such a stretch lasts, even where its current says nothing
_LEAST_TIME = 0.8  # seconds in lasting stretches that make a mode
_CREEP = 0.07  # × the top speed
_REFINEMENT_BAND = 0.2  # a regime further from nominal may yet prove to be a fault
_LEAST_REFINEMENT = 0.05  # of the rolling time, for a second nominal regime


class RegimeUse(NamedTuple):
    seconds: float
    ratio: float
    lasts: bool
    load_kind: str  # by its model in usual driving, if the load where it was seen agrees
    distinct: bool  # far from nominal for this ground, or entered and left in steps


def regime_use(
    model: Automaton,
    beliefs: Posterior,
    data: Series,
    load: Floats,
    drivetrain: Drivetrain,
    period: float,
) -> list[RegimeUse]:
    likeliest, modes = beliefs.regime_probabilities.argmax(axis=1), beliefs.modes
    lasting, rolling = _lasting(modes, data, period), np.isfinite(load)
    departures = (load - 1) / _doubt(data.table, drivetrain)
    ratios = _usual_ratios(model, data.table[rolling], drivetrain)
    changes = np.flatnonzero(np.diff(modes, prepend=modes[0]))
    abrupt = {
        way: _abrupt_edges(
            way * departures, (way * (ratios - 1) >= least)[likeliest], changes, data.fresh, least
        )
        for way, least in _LEAST_DEPARTURE.items()
    }
    aided = len(drivetrain.wheels) > 2
    separation = _SEPARATION if aided else _SEPARATION_UNAIDED
    steps_tell = aided or drivetrain.turn_doubt < _ERRATIC_TURNS
    # Where the current is all scatter and shows no friction, a load has no meaning.
    friction = drivetrain.friction + drivetrain.viscous * drivetrain.top_speed / 2
    measurable = friction > drivetrain.rolling_current / 4 or drivetrain.roughness < 0.5
    found = []
    for regime, ratio in enumerate(ratios):
        here, way = likeliest == regime, 1 if ratio > 1 else -1
        seen = way * departures[here & rolling]
        agrees = len(seen) > 0 and np.median(seen) > 0
        clear = agrees and np.quantile(seen, _CLEARER) >= _CLEAR_SLIP
        low = _LEAST_RATIO < ratio <= (1 - _REFINEMENT_BAND if clear else LOW_RATIO)
        agrees = agrees and (ratio >= HIGH_RATIO or low)
        kind = "nominal" if not agrees else "high_load" if way > 0 else "low_load"
        in_steps = steps_tell and abrupt[way] >= _LEAST_ABRUPT
        needed = _SEPARATION_IN_STEPS if in_steps else separation
        distance = np.quantile(seen, _CLEARER) if agrees and measurable else 0.0
        distinct = distance >= max(_LEAST_DEPARTURE[way], _SWAY, needed * drivetrain.roughness)
        seconds = period * lasting[here].sum()
        distinct = distinct and seconds * distance**2 >= _LEAST_TIME  # A mild one needs longer.
        lasts = seconds >= max(_LEAST_TIME, period * here.sum() / 2)
        found.append(RegimeUse(period * here.sum(), ratio, lasts, kind, bool(distinct)))
    return found


def _lasting(modes: Ints, data: Series, period: float) -> Bools:
    """The rows in lasting stretches of one mode, within which its regimes may take turns."""
    stretch, measured = np.cumsum(data.fresh | (np.diff(modes, prepend=-1) != 0)), data.measured
    rows_each = len(data) / max(measured.sum(), 1)  # A slow current speaks for several rows.
    lasting = np.bincount(stretch, measured) >= max(_LASTING / (period * rows_each), 3)
    return (lasting | (np.bincount(stretch) * period >= _LONG))[stretch]


def _usual_ratios(model: Automaton, rolling: Floats, drivetrain: Drivetrain) -> Floats:
    """Each regime's load over nominal, straight on level ground at the wheel's median speed."""
    speed = np.median(np.abs(rolling[:, VELOCITY])) if len(rolling) else 0.0
    return 1 + drivetrain.excess(model.D, float(speed)) / drivetrain.rolling_current


def _doubt(table: Floats, drivetrain: Drivetrain) -> Floats:
    """Wheels differ by a factor, so they differ more under a large load. So does stiction."""
    others = table[:, TURNING], table[:, SHARED], drivetrain.inertia * table[:, ACCELERATION]
    creeping = np.abs(table[:, VELOCITY]) < _CREEP * drivetrain.top_speed
    return np.hypot(1, np.abs(others).sum(axis=0) / drivetrain.rolling_current) + creeping


def _abrupt_edges(
    departure: Floats, inside: Bools, changes: Ints, fresh: Bools, least: float
) -> float:
    """How many more of the stretches `inside` begin or end in a step than chance would give."""
    steps = _abrupt_steps(departure, fresh)
    jumps = np.append(steps[changes[inside[changes]]], -steps[changes[inside[changes - 1]]])
    return float((jumps >= least).sum() - _BY_CHANCE * np.isfinite(jumps).sum())


def _abrupt_steps(departure: Floats, fresh: Bools) -> Floats:
    """The rise above nominal across the start of each row, less the two rows that blur it.

    It is zero unless it stands out, both in the log and on the ground around it.
    """
    padded = np.pad(np.where(fresh, np.nan, departure), (3, 2), constant_values=np.nan)
    pairs = (padded[1:] + padded[:-1]) / 2
    known = np.isfinite(pairs[4:] + pairs[2:-2] + pairs[:-4])
    sizes = np.where(known, np.abs(pairs[4:] - pairs[:-4]), 0.0)
    around = running_sum(np.column_stack([sizes, known]), _AROUND)
    usual = np.median(sizes[known]) if known.any() else 0.0
    least = np.maximum(_ABRUPT * usual, _ABRUPT_HERE * around[:, 0] / np.maximum(around[:, 1], 1))
    rises = np.maximum(pairs[4:], 0) - np.maximum(pairs[:-4], 0)
    return np.where(known, rises * (sizes >= least), np.nan)


def judge(
    kinds: Sequence[str], use: Sequence[RegimeUse], kept: Sequence[bool], most_modes: int | None
) -> list[str | None]:
    """Each regime's kind, or None to drop it. A stall that was never seen stays, as unknown."""
    rolling = sum(r.seconds for r, kind in zip(use, kinds, strict=True) if kind in ROLLING_KINDS)
    verdicts: list[str | None] = []
    for regime, kind, keep in zip(use, kinds, kept, strict=True):
        if keep or kind == "idle":
            verdicts.append(kind)
        elif kind == "stalled":
            verdicts.append(kind if regime.lasts else UNKNOWN)
        elif regime.lasts and regime.distinct:
            verdicts.append(regime.load_kind)
        elif kind == "nominal" and "nominal" not in verdicts:
            verdicts.append("nominal")
        else:
            usual = regime.seconds > _LEAST_REFINEMENT * rolling
            verdicts.append(
                "nominal" if usual and abs(regime.ratio - 1) < _REFINEMENT_BAND else None
            )
    return verdicts if most_modes is None else _at_most(most_modes, verdicts, use)


def _at_most(count: int, verdicts: list[str | None], use: Sequence[RegimeUse]) -> list[str | None]:
    """Drops the rarest faults."""
    time = dict.fromkeys(("nominal", "idle", *FAULT_KINDS), 0.0)
    for verdict, regime in zip(verdicts, use, strict=True):
        if verdict in time:
            time[verdict] += regime.seconds
    room = max(count - bool(time["nominal"]) - bool(time["idle"]), 0)
    spare = sorted(FAULT_KINDS, key=lambda kind: -time[kind])[room:]
    return [v if v not in spare else UNKNOWN if v == "stalled" else None for v in verdicts]
