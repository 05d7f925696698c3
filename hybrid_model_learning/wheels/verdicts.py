"""Which fitted regimes are faults. Likelihood alone would invent them, so physics decides."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hybrid_model_learning.arrays import Floats
from hybrid_model_learning.inference.passes import Posterior
from hybrid_model_learning.model.automaton import UNKNOWN, Automaton
from hybrid_model_learning.model.series import Series
from hybrid_model_learning.wheels.balance import ACCELERATION, DIRECTION, SHARED, TURNING, VELOCITY
from hybrid_model_learning.wheels.drivetrain import Drivetrain
from hybrid_model_learning.wheels.kinds import FAULT_KINDS, ROLLING_KINDS

HIGH_RATIO, LOW_RATIO = 1.45, 0.7  # loads between these are nominal
_LEAST_SEPARATION = 4.0  # × the roughness, from nominal to a fault
_LASTING = 0.5  # seconds: shorter stretches are bumps
_LONG = 3.0  # seconds: such a stretch lasts, even where its current says nothing
_CREEP = 0.07  # × the top speed
_LEAST_TIME = 0.8  # seconds in lasting stretches that make a mode
_LEAST_REFINEMENT = 0.05  # of the rolling time, for a second nominal regime


class RegimeUse(NamedTuple):
    seconds: float
    lasting_seconds: float
    ratio: float  # its load over nominal in usual driving, by its model
    seen_ratio: float  # the median where it was seen, which may have been on a slope
    departure: float  # the median distance of that ratio from one, discounted where in doubt


def regime_use(
    model: Automaton,
    beliefs: Posterior,
    data: Series,
    load: Floats,
    drivetrain: Drivetrain,
    period: float,
) -> list[RegimeUse]:
    """Stretches are those of the mode, so that its regimes may take turns within one."""
    likeliest, modes = beliefs.regime_probabilities.argmax(axis=1), beliefs.modes
    stretch, measured = np.cumsum(data.fresh | (np.diff(modes, prepend=-1) != 0)), data.measured
    rows_each = len(data) / max(measured.sum(), 1)  # A slow current speaks for several rows.
    lasting = np.bincount(stretch, measured) >= max(_LASTING / (period * rows_each), 3)
    lasting = (lasting | (np.bincount(stretch) * period >= _LONG))[stretch]
    rolling = np.isfinite(load)
    speed = np.median(np.abs(data.table[rolling, VELOCITY])) if rolling.any() else 0.0
    excess = model.D[:, 0, DIRECTION] - drivetrain.friction
    excess += speed * (model.D[:, 0, VELOCITY] - drivetrain.viscous)
    departures = np.abs(load - 1) / _doubt(data.table, drivetrain)
    found = []
    for regime, ratio in enumerate(1 + excess / drivetrain.rolling_current):
        here = likeliest == regime
        seen = [
            np.median(x[here & rolling]) if rolling[here].any() else np.nan
            for x in (load, departures)
        ]
        found.append(RegimeUse(period * here.sum(), period * lasting[here].sum(), ratio, *seen))
    return found


def _doubt(table: Floats, drivetrain: Drivetrain) -> Floats:
    """Wheels differ by a factor, so they differ more under a large load. So does stiction."""
    others = table[:, TURNING], table[:, SHARED], drivetrain.inertia * table[:, ACCELERATION]
    creeping = np.abs(table[:, VELOCITY]) < _CREEP * drivetrain.top_speed
    return np.hypot(1, 0.7 * np.abs(others).sum(axis=0) / drivetrain.rolling_current) + creeping


def _load_kind(regime: RegimeUse) -> str:
    if regime.ratio >= HIGH_RATIO and regime.seen_ratio > 1:
        return "high_load"
    return "low_load" if regime.ratio <= LOW_RATIO and regime.seen_ratio < 1 else "nominal"


def judge(
    kinds: Sequence[str],
    use: Sequence[RegimeUse],
    kept: Sequence[bool],
    roughness: float,
    most_modes: int | None,
) -> list[str | None]:
    """Each regime's kind, or None to drop it. A stall that was never seen stays, as unknown."""
    rolling = sum(r.seconds for r, kind in zip(use, kinds, strict=True) if kind in ROLLING_KINDS)
    verdicts: list[str | None] = []
    for regime, kind, keep in zip(use, kinds, kept, strict=True):
        lasts = regime.lasting_seconds >= max(_LEAST_TIME, regime.seconds / 2)
        distinct = regime.departure >= max(_LEAST_SEPARATION * roughness, 1 - LOW_RATIO)
        if keep or kind == "idle":
            verdicts.append(kind)
        elif kind == "stalled":
            verdicts.append(kind if lasts else UNKNOWN)
        elif lasts and distinct and _load_kind(regime) != "nominal":
            verdicts.append(_load_kind(regime))
        elif kind == "nominal" and "nominal" not in verdicts:
            verdicts.append("nominal")
        else:
            usual = regime.seconds > _LEAST_REFINEMENT * rolling
            verdicts.append("nominal" if usual and _load_kind(regime) == "nominal" else None)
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
