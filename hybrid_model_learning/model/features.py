"""A model's inputs as features of the logged signals."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from hybrid_model_learning.arrays import Floats, Ints
from hybrid_model_learning.model.series import Series, series

MOST_LAG = 1000


@dataclass(frozen=True)
class Feature:
    """A signal `lag` samples ago, or its sign, its magnitude or its central difference there."""

    signal: str
    lag: int = 0
    form: Literal["value", "sign", "magnitude", "difference"] = "value"

    @property
    def reach(self) -> tuple[int, int]:
        """How many samples it reads before and after the one that it describes."""
        spread = self.form == "difference"
        return self.lag + spread, max(spread - self.lag, 0)

    def of(self, values: Floats, bounds: Ints) -> Floats:
        """NaN wherever it would read outside a sequence."""
        if self.form == "difference":
            return (
                _shifted(values, self.lag - 1, bounds) - _shifted(values, self.lag + 1, bounds)
            ) / 2
        lagged = _shifted(values, self.lag, bounds)
        if self.form == "value":
            return lagged
        return np.sign(lagged) if self.form == "sign" else np.abs(lagged)


def feature_series(
    signals: Mapping[str, Floats],
    outputs: tuple[str, ...],
    features: Mapping[str, Feature],
    bounds: Ints,
) -> Series:
    """The named outputs, with a column of inputs for each feature."""
    return series(*feature_columns(signals, outputs, features, bounds), bounds=bounds)


def feature_columns(
    signals: Mapping[str, Floats],
    outputs: tuple[str, ...],
    features: Mapping[str, Feature],
    bounds: Ints,
) -> tuple[Floats, Floats]:
    """y and u. A lag that reaches back before a sequence masks the sample.

    It then reads the first value, as zero would kick the state wherever a signal has an offset.
    """
    y = np.column_stack([signals[name] for name in outputs]).astype(float, copy=False)
    u, starts = np.empty((len(y), len(features))), bounds[:-1, None]
    for column, feature in enumerate(features.values()):
        u[:, column] = feature.of(signals[feature.signal], bounds)
        if feature.form != "difference":
            early = starts + np.arange(feature.lag) < bounds[1:, None]
            sequence, offset = np.nonzero(early)
            first = signals[feature.signal][bounds[sequence]]
            u[bounds[sequence] + offset, column] = replace(feature, lag=0).of(first, bounds)
            y[bounds[sequence] + offset] = np.nan
    return y, u


def _shifted(values: Floats, lag: int, bounds: Ints) -> Floats:
    if not lag:
        return values
    shifted, starts, stops = np.roll(values, lag).astype(float, copy=False), bounds[:-1], bounds[1:]
    outside = starts[:, None] + np.arange(lag) if lag > 0 else stops[:, None] + np.arange(lag, 0)
    shifted[outside[(outside >= 0) & (outside < len(values))]] = np.nan
    return shifted
