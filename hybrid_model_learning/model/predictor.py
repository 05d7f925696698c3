"""A piecewise-linear law for one output, made for free runs."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from hybrid_model_learning.arrays import Floats, Ints
from hybrid_model_learning.compiled import lean_kernel
from hybrid_model_learning.errors import InputError
from hybrid_model_learning.model.features import MOST_LAG

MOST_ORDER, MOST_TERMS = 16, 64


@dataclass(frozen=True)
class Predictor:
    """y[k] = linear · φ + Σ gains[j] clip(switches[j] · φ, -1, 1)

    φ is y[k-1] to y[k-order], then `inputs`, then 1. Each term switches between three linear
    pieces, as dry friction, a dead zone or an end stop does.
    """

    order: int
    inputs: tuple[tuple[str, int], ...]  # signals and their lags
    linear: tuple[float, ...]
    switches: tuple[tuple[float, ...], ...] = ()
    gains: tuple[float, ...] = ()
    level: float = 0.0  # A run starts from this output, and settles at its first inputs;
    from_rest: bool = False  # or it rests there until they come, with the inputs at zero.
    band: float = 0.0  # the half-width that holds 90% of the measurements

    def __post_init__(self) -> None:
        width = self.order + len(self.inputs) + 1
        if not 1 <= self.order <= MOST_ORDER or max(len(self.gains), width) > MOST_TERMS:
            raise InputError(
                f"a predictor has 1 to {MOST_ORDER} lags and {MOST_TERMS} terms at most"
            )
        if any(not 0 <= lag <= MOST_LAG for _, lag in self.inputs):
            raise InputError(f"a predictor's inputs have lags of 0 to {MOST_LAG}")
        rows = (self.linear, *self.switches)
        if {len(row) for row in rows} != {width} or len(self.gains) != len(self.switches):
            raise InputError(
                f"a predictor needs rows of {width} numbers, and a gain for each switch"
            )

    def run(self, signals: Mapping[str, Floats], bounds: Ints) -> Floats:
        """`signals` hold the inputs, with no value missing."""
        laws, gains = np.array([self.linear, *self.switches], float), np.array(self.gains, float)
        causes, bounds = lagged_inputs(self.inputs, signals, bounds), np.unique(bounds)
        if self.from_rest:
            starts, places = np.full(len(bounds) - 1, self.level, float), places_in_sequence(bounds)
            causes[:, :-1] *= places[:, None] >= [lag for _, lag in self.inputs]
        else:
            starts = np.array([settled(laws, gains, u, self.level) for u in causes[bounds[:-1]]])
        return simulate(laws, gains, causes, bounds, starts)[:, 0]


def places_in_sequence(bounds: Ints) -> Ints:
    return np.arange(bounds[-1]) - np.repeat(bounds[:-1], np.diff(bounds))


def lagged_inputs(
    inputs: tuple[tuple[str, int], ...], signals: Mapping[str, Floats], bounds: Ints
) -> Floats:
    """A column for each, and then 1. Before a sequence, an input has its first value."""
    rows, places = np.arange(bounds[-1]), places_in_sequence(bounds)
    columns = [signals[name][rows - np.minimum(lag, places)] for name, lag in inputs]
    return np.column_stack([*columns, np.ones(len(rows))])


def settled(
    laws: Floats, gains: Floats, causes: Floats, level: float, samples: int = 2000
) -> float:
    held, bounds = np.tile(causes, (samples, 1)), np.array([0, samples])
    return float(simulate(laws, gains, held, bounds, np.array([level], float))[-1, 0])


def simulate(laws: Floats, gains: Floats, causes: Floats, bounds: Ints, starts: Floats) -> Floats:
    """(samples, 1 + order): y[k], y[k-1] and so on. `laws` is `linear` above `switches`."""
    order = laws.shape[1] - causes.shape[1]
    outputs = np.empty((len(causes), 1 + order))
    feedback = np.ascontiguousarray(laws[:, :order])
    _simulate(feedback, gains, causes @ laws[:, order:].T, bounds, starts, outputs)
    return outputs


@lean_kernel
def _simulate(
    feedback: Floats, gains: Floats, driven: Floats, bounds: Ints, starts: Floats, outputs: Floats
) -> None:
    for sequence in range(len(starts)):
        for k in range(bounds[sequence], bounds[sequence + 1]):
            for lag in range(feedback.shape[1]):
                fresh = k == bounds[sequence]
                outputs[k, lag + 1] = starts[sequence] if fresh else outputs[k - 1, lag]
            total = 0.0
            for law in range(len(feedback)):
                value = driven[k, law]
                for lag in range(feedback.shape[1]):
                    value += feedback[law, lag] * outputs[k, lag + 1]
                total += gains[law - 1] * min(max(value, -1.0), 1.0) if law else value
            outputs[k, 0] = total
