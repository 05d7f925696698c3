"""Which fitted regimes are faults. Likelihood alone would invent them, so physics decides."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hybrid_model_learning.arrays import Bools, Floats
from hybrid_model_learning.inference.passes import Posterior
from hybrid_model_learning.model.automaton import UNKNOWN
from hybrid_model_learning.wheels.kinds import FAULT_KINDS, ROLLING_KINDS

HIGH_RATIO, LOW_RATIO = 1.45, 0.7  # loads between these are nominal
_LEAST_SEPARATION = 4.0  # × the roughness, from nominal to a fault
_LASTING = 0.5  # seconds: shorter stretches are bumps
_LEAST_TIME = 0.8  # seconds in lasting stretches that make a mode
_LEAST_REFINEMENT = 0.05  # of the rolling time, for a second nominal regime


class RegimeUse(NamedTuple):
    seconds: float
    lasting_seconds: float
    ratio: float  # its median load over nominal


def regime_use(beliefs: Posterior, load: Floats, fresh: Bools, period: float) -> list[RegimeUse]:
    """Stretches are those of the mode, so that its regimes may take turns within one."""
    likeliest, modes = beliefs.regime_probabilities.argmax(axis=1), beliefs.modes
    stretch = np.cumsum(fresh | (np.diff(modes, prepend=-1) != 0))
    lasting = (np.bincount(stretch) >= max(_LASTING / period, 3))[stretch]
    found = []
    for regime in range(beliefs.regime_probabilities.shape[1]):
        here = likeliest == regime
        loads = load[here & np.isfinite(load)]
        ratio = float(np.median(loads)) if len(loads) else np.nan
        found.append(RegimeUse(here.sum() * period, (here & lasting).sum() * period, ratio))
    return found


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
        distinct = abs(regime.ratio - 1) >= _LEAST_SEPARATION * roughness
        if keep or kind == "idle":
            verdicts.append(kind)
        elif kind == "stalled":
            verdicts.append(kind if lasts else UNKNOWN)
        elif lasts and distinct and not LOW_RATIO < regime.ratio < HIGH_RATIO:
            verdicts.append("high_load" if regime.ratio > 1 else "low_load")
        elif kind == "nominal" and "nominal" not in verdicts:
            verdicts.append("nominal")
        else:
            usual = regime.seconds > _LEAST_REFINEMENT * rolling
            verdicts.append("nominal" if usual and LOW_RATIO < regime.ratio < HIGH_RATIO else None)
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
