"""Signals on one regular clock: what every reader gives to the learner."""

from dataclasses import dataclass

import numpy as np

from hybrid_model_learning.arrays import Bools, Floats, Ints

_GLANCE = 100  # samples that nearly always show a channel to be alive


@dataclass(frozen=True)
class Recording:
    """One log's signals, a row per sample period. NaN means "not measured"."""

    signals: tuple[str, ...]
    values: Floats  # (samples, signals)
    period: float  # seconds
    time: (
        Floats  # (samples,) seconds on the log's own clock: the row's real stamp, where it has one
    )
    arrived: Bools  # (samples,) false for rows that stand in for lost messages
    bounds: Ints  # (sequences + 1,) sequence s is rows bounds[s] to bounds[s + 1]
    received: Floats | None = None  # (samples,) UTC seconds by the recorder's clock
    warnings: tuple[str, ...] = ()

    def dead(self, signal: str) -> str | None:
        """Why the channel holds nothing to fit, or None if it is alive."""
        return why_dead(signal, self.values[:, self.signals.index(signal)])


def why_dead(signal: str, values: Floats) -> str | None:
    if np.nan_to_num(values[:: 1 + len(values) // _GLANCE], posinf=0, neginf=0).any():
        return None
    measured = values[np.isfinite(values)]
    if not len(measured):
        return f"{signal} is empty or NaN throughout"
    return None if measured.any() else f"{signal} is always zero"
