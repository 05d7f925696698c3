"""What all wheels feel at once: the ground or a slope, and no wheel's fault."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hybrid_model_learning.arrays import Bools, Floats, Ints
from hybrid_model_learning.telemetry.recording import Recording
from hybrid_model_learning.wheels.kinds import FAULT_KINDS, KINDS

_STEP, _SMOOTHING, _LASTING = 0.1, 1.0, 3.0  # s
_HIGH, _LOW = 1.6, 0.4  # × the nominal load
_EDGE = 0.7  # A stretch reaches as far as the load keeps this share of its limit's distance from 1.


class Stretch(NamedTuple):
    first: int  # rows of the recording, both inclusive
    last: int
    kind: str  # one of FAULT_KINDS
    load_ratio: float  # NaN where the wheels do not roll


class Ground(NamedTuple):
    stretches: list[Stretch]
    together: Bools  # (samples,) where all wheels are in the same kind of fault
    load: Floats  # the shared load over nominal, at every `stride`th row
    stride: int


def find_ground(kinds: Sequence[Ints], loads: Sequence[Floats], recording: Recording) -> Ground:
    """For each of two or more wheels: its samples' indices into KINDS, and its `Track.loads`."""
    stride = max(round(_STEP / recording.period), 1)
    step, count = stride * recording.period, len(recording.time)
    shared = np.array([each[::stride, 1] for each in loads])
    # In a turn each side shares its own load, and only what is common to both is the ground's.
    common = np.clip(1.0, np.fmin.reduce(shared), np.fmax.reduce(shared))
    common[np.isfinite(shared).sum(axis=0) < 2] = np.nan
    load = _smoothed(common, round(_SMOOTHING / step / 2))
    breaks = -(-recording.bounds[1:-1] // stride)

    together, stretches = np.zeros(count, bool), []
    for kind in FAULT_KINDS:
        inside = np.logical_and.reduce([each == KINDS.index(kind) for each in kinds])
        together |= inside
        if kind != "stalled":
            beyond = (load - 1) / ((_HIGH if kind == "high_load" else _LOW) - 1)
            for start, stop in _runs(beyond > _EDGE, breaks):
                if np.count_nonzero(beyond[start:stop] > 1) * step >= _LASTING:
                    inside[start * stride : (stop - 1) * stride + 1] = True
        for start, stop in _runs(inside, recording.bounds[1:-1]):
            whole = np.concatenate([each[start:stop:stride].sum(axis=1) - 1 for each in loads])
            whole = whole[np.isfinite(whole)]
            ratio = float(np.median(whole)) if len(whole) and kind != "stalled" else np.nan
            stretches.append(Stretch(start, stop - 1, kind, ratio))
    return Ground(sorted(stretches), together, load, stride)


def _smoothed(values: Floats, reach: int) -> Floats:
    """The mean of the measured values within `reach`, where a third of them are."""
    measured, window = np.isfinite(values), np.ones(2 * reach + 1)
    total, count = (
        np.convolve(each, window)[reach : reach + len(values)]
        for each in (np.where(measured, values, 0.0), measured)
    )
    return total / np.where(3 * count >= len(window), count, np.nan)


def _runs(inside: Bools, breaks: Ints) -> list[tuple[int, int]]:
    """The start and stop of each run of true. None spans a break."""
    changes = np.flatnonzero(inside[1:] != inside[:-1]) + 1
    edges = np.unique(np.concatenate([[0, len(inside)], changes, breaks]))
    kept = inside[edges[:-1]]
    return list(zip(edges[:-1][kept].tolist(), edges[1:][kept].tolist(), strict=True))
