"""A subsystem's samples, as the kernels read them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from hybrid_model_learning.arrays import Bools, Floats, Ints
from hybrid_model_learning.errors import InputError

# A greater magnitude is corrupt, and counts as missing: sums of its squares would overflow.
LARGEST_READING = 1e100


@dataclass(frozen=True, eq=False)
class Evidence:
    """What is known of the modes apart from the signals, such as an operator's answers."""

    rows: Ints  # (samples,) int32: each sample's row of `log_likelihood`
    log_likelihood: Floats  # (rows, modes + 1); the last column is for modes not named here
    modes: tuple[str, ...]

    def by_regime(self, regime_modes: Sequence[str]) -> Floats:
        columns = [self.modes.index(mode) if mode in self.modes else -1 for mode in regime_modes]
        return np.ascontiguousarray(self.log_likelihood[:, columns])


@dataclass(frozen=True, eq=False)
class Series:
    """One or more sequences, end to end. Make one with `series`."""

    table: Floats  # (samples, inputs + 1 + outputs): u, the constant 1, and y with NaN if missing
    input_count: int
    fresh: Bools  # (samples,) true where a sequence starts
    evidence: Evidence | None = field(default=None)

    def __len__(self) -> int:
        return len(self.table)

    @property
    def inputs(self) -> Floats:
        return self.table[:, : self.input_count]

    @property
    def outputs(self) -> Floats:
        return self.table[:, self.input_count + 1 :]

    @property
    def measured(self) -> Bools:
        return np.logical_or.reduce(~np.isnan(self.outputs), axis=1)

    @property
    def bounds(self) -> Ints:
        return np.append(np.flatnonzero(self.fresh), len(self))

    def take(self, samples: Ints) -> "Series":
        """The given samples; a new sequence starts wherever they are not consecutive."""
        fresh = self.fresh[samples] | (np.diff(samples, prepend=-2) != 1)
        evidence = self.evidence and replace(self.evidence, rows=self.evidence.rows[samples])
        return Series(self.table[samples], self.input_count, fresh, evidence)

    def given(self, evidence: Evidence | None) -> "Series":
        return replace(self, evidence=evidence)


def series(
    outputs: ArrayLike, inputs: ArrayLike | None = None, *, bounds: ArrayLike | None = None
) -> Series:
    """Checks and packs (samples, channels) arrays. Sequence s is bounds[s] to bounds[s + 1].

    A missing input masks its sample's outputs, and holds its last value for the state's sake.
    """
    y = as_columns("outputs", outputs)
    u = np.empty((len(y), 0)) if inputs is None else as_columns("inputs", inputs)
    if len(u) != len(y):
        raise InputError(f"outputs has {len(y)} samples but inputs has {len(u)}")
    if not y.size:
        raise InputError("outputs is empty")
    edges = np.asarray([0, len(y)] if bounds is None else bounds, dtype=int)
    rising = edges.ndim == 1 and len(edges) > 1 and (np.diff(edges) >= 0).all()
    if not (rising and edges[0] == 0 and edges[-1] == len(y)):
        raise InputError(f"bounds must rise from 0 to the number of samples, {len(y)}")
    fresh = np.zeros(len(y), dtype=bool)
    fresh[edges[edges < len(y)]] = True
    count = u.shape[1]
    table = np.empty((len(y), count + 1 + y.shape[1]))
    table[:, :count], table[:, count], table[:, count + 1 :] = u, 1.0, y
    absent = ~(np.abs(table) < LARGEST_READING)
    if absent.any():
        table[absent] = np.nan
        table[absent[:, :count].any(axis=1), count + 1 :] = np.nan
        for column in np.flatnonzero(absent[:, :count].any(axis=0)):
            gaps = np.flatnonzero(absent[:, column])
            table[gaps[fresh[gaps]], column] = 0.0
            gaps = gaps[~fresh[gaps]]
            first_of_run = np.maximum.accumulate(np.where(np.diff(gaps, prepend=-2) > 1, gaps, 0))
            table[gaps, column] = table[first_of_run - 1, column]
    return Series(table, count, fresh)


def as_columns(name: str, values: ArrayLike) -> Floats:
    try:
        array = np.asarray(values, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a rectangular array of numbers") from None
    if array.ndim not in (1, 2):
        raise InputError(f"{name} has shape {array.shape}; expected (samples, channels)")
    return array[:, None] if array.ndim == 1 else array
