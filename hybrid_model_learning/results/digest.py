"""All that the summary and the report need of one log. It is small, and can be pickled."""

from typing import NamedTuple

import numpy as np

from hybrid_model_learning.arrays import Bools, Floats, Ints

RESIDUAL_STEP, RESIDUAL_BINS = 0.05, 121  # in standard deviations; the last bin has no end
MISSING = 65535  # the level of a bin with no measurement


class Outline(NamedTuple):
    """A signal, thinned so that every peak survives."""

    name: str
    stride: int  # rows to a bin
    low: float  # the values of levels 0 and MISSING - 1
    high: float
    levels: Ints  # (2, bins) uint16: each bin's least and greatest; (1, bins) for a stride of 1
    missing: float  # the share of rows with no value


class EventTable(NamedTuple):
    """Every event of one subsystem."""

    first: Ints  # rows, both inclusive
    last: Ints
    start: Floats  # as in events.csv
    end: Floats
    modes: Ints
    probability: Floats
    load: Floats  # a wheel's median load over nominal, else NaN
    heading: Floats  # from -1, all in reverse, to 1, all forward; NaN if it never rolls
    shared: Bools  # mostly while all wheels had that kind of fault


class SubsystemDigest(NamedTuple):
    events: EventTable
    outlines: list[Outline]
    residuals: Ints  # (RESIDUAL_BINS,) how many had each size, leaving out a still wheel's
    persistence: float  # the correlation of their sizes, ten samples apart
    log_likelihood: float


class GroundEvent(NamedTuple):
    first: int
    last: int
    start: float
    end: float
    kind: str
    load_ratio: float


class LogDigest(NamedTuple):
    name: str
    period: float
    rows: int
    arrived: int
    received: float | None  # UTC seconds of its first sample, by the recorder's clock
    sequences: Floats  # (sequences, 4): first and last row, and their times
    subsystems: dict[str, SubsystemDigest]
    ground: list[GroundEvent]
    shared_load: Outline | None

    def seconds(self, subsystem: str) -> Floats:
        events = self.subsystems[subsystem].events
        return (events.last - events.first + 1) * self.period


def outline(name: str, values: Floats, most_bytes: int, stride: int = 1) -> Outline:
    """`values` are `stride` rows apart."""
    width = 1 if 2 * len(values) <= most_bytes else -(-len(values) // max(most_bytes // 4, 16))
    bins = np.full(-(-len(values) // width) * width, np.nan)
    bins[: len(values)] = values
    missing = (np.count_nonzero(np.isnan(bins)) - len(bins) + len(values)) / len(values)
    extremes = bins[None]
    if width > 1:
        across = np.ascontiguousarray(bins.reshape(-1, width).T)
        extremes = np.array([np.fmin.reduce(across), np.fmax.reduce(across)])
    low, high = _range(extremes[np.isfinite(extremes)])
    scaled = ((extremes - low) * ((MISSING - 1) / (high - low or 1.0))).clip(0, MISSING - 1)
    levels = np.where(np.isnan(scaled), MISSING, scaled + 0.5).astype("<u2")
    return Outline(name, width * stride, low, high, levels, missing)


def _range(values: Floats) -> tuple[float, float]:
    """One wild value must not flatten the rest: it is drawn at 50 times their spread."""
    if not len(values):
        return 0.0, 0.0
    low, high = np.quantile(values[:: 1 + len(values) // 2000], [0.005, 0.995])
    reach = 50 * (high - low) or np.inf
    return float(max(values.min(), low - reach)), float(min(values.max(), high + reach))
