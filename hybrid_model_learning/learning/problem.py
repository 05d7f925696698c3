"""The signals to be explained, in standard units, and bounded parts of them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy.ndimage import median_filter, percentile_filter

from hybrid_model_learning.arrays import Bools, Floats, Ints
from hybrid_model_learning.model.features import Feature, feature_series
from hybrid_model_learning.model.series import Series

_BLOCKS = 40
_SURPRISING_SHARE = 0.25
_SPIKE_WINDOW, _SPIKE_CONTEXT = 5, 21
_SPIKE_SIZE, _LEAST_SPIKE = 4.0, 1.0


@dataclass(frozen=True, eq=False)
class Problem:
    signals: dict[str, Floats]
    bounds: Ints
    outputs: tuple[str, ...]
    inputs: tuple[str, ...]
    floors: Floats  # each output's least noise variance

    def __len__(self) -> int:
        return int(self.bounds[-1])

    def series(self, features: Mapping[str, Feature]) -> Series:
        return feature_series(self.signals, self.outputs, features, self.bounds)

    def varies(self, name: str) -> bool:
        known = self.signals[name][~np.isnan(self.signals[name])]
        return bool(len(known) and np.ptp(known) > 0)

    def part(self, size: int, surprise: Floats | None = None) -> "Problem":
        """At most `size` samples, as `spread_blocks` picks them."""
        if len(self) <= size:
            return self
        measured = self.series({name: Feature(name) for name in self.inputs}).measured
        kept = spread_blocks(len(self), size, surprise, measured)
        fresh = np.isin(kept, self.bounds) | (np.diff(kept, prepend=-2) != 1)
        return replace(
            self,
            signals={name: values[kept] for name, values in self.signals.items()},
            bounds=np.append(np.flatnonzero(fresh), len(kept)),
        )

    def without_spikes(self) -> "Problem":
        """Heavy tails shrug off a spike in a target, but not its echo among the regressors."""
        cleaned = {
            name: np.where(_spikes(self.signals[name]), np.nan, self.signals[name])
            for name in self.outputs
        }
        return replace(self, signals=self.signals | cleaned)


def spread_blocks(
    count: int, size: int, surprise: Floats | None = None, measured: Bools | None = None
) -> Ints:
    """Up to `size` samples: evenly spread blocks that hold data, and the most surprising ones."""
    if count <= size:
        return np.arange(count)
    length = size // _BLOCKS
    starts = np.arange(0, count, length)
    useful, worst = np.arange(len(starts)), starts[:0]
    if measured is not None:
        useful = useful[np.logical_or.reduceat(measured, starts)]
    if surprise is not None:
        totals = np.add.reduceat(np.log1p(np.nan_to_num(surprise)), starts)
        worst = np.argsort(-totals, kind="stable")[: int(_SURPRISING_SHARE * _BLOCKS)]
    others = np.setdiff1d(useful, worst)
    places = np.linspace(0, len(others) - 1, min(_BLOCKS - len(worst), len(others)))
    even = others[places.round().astype(int)]
    kept = (starts[np.union1d(worst, even), None] + np.arange(length)).ravel()
    return kept[kept < count]


def interpolated(values: Floats) -> Floats:
    known = np.flatnonzero(~np.isnan(values))
    if not len(known):
        return np.zeros(len(values))
    return np.interp(np.arange(len(values)), known, values[known])


def shards(data: Series, size: int) -> list[Series]:
    """Nearly equal pieces of at most `size` samples, each of which starts a sequence."""
    edges = np.linspace(0, len(data), -(-len(data) // size) + 1).astype(int)
    return [
        Series(data.table[a:b], data.input_count, np.append(True, data.fresh[a + 1 : b]))
        for a, b in pairwise(edges)
    ]


def _spikes(values: Floats) -> Bools:
    """Samples that stand much farther from their neighbours' median than others do, near or far."""
    filled = interpolated(values)
    away = np.abs(filled - median_filter(filled, _SPIKE_WINDOW, mode="mirror"))
    known = ~np.isnan(values)
    if not known.any():
        return known
    nearby = percentile_filter(away[known], 80, _SPIKE_CONTEXT)
    usual = np.maximum(nearby, np.quantile(away[known], 0.9))
    known[known] = away[known] > np.maximum(_SPIKE_SIZE * usual, _LEAST_SPIKE)
    return known
