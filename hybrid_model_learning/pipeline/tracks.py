"""Every sample's mode in a log, given a model."""

from collections.abc import Collection
from functools import partial
from typing import NamedTuple

import numpy as np

from hybrid_model_learning.arrays import Bools, Floats, Ints
from hybrid_model_learning.inference.blockwise import Blockwise
from hybrid_model_learning.inference.novelty import unknown_samples
from hybrid_model_learning.inference.passes import Posterior, filter_modes, smooth_modes
from hybrid_model_learning.model.automaton import UNKNOWN
from hybrid_model_learning.pipeline.models import Model, Subsystem, SubsystemData
from hybrid_model_learning.telemetry.recording import Recording
from hybrid_model_learning.threads import in_parallel
from hybrid_model_learning.wheels.calibration import sliced_rows

_BLOCK_ROWS = 1_500_000  # of all wheels together
_LOOK_AHEAD = 10_000  # rows past a block's end that its smoothing sees


class Track(NamedTuple):
    """One subsystem through one log, a row for each of the recording's."""

    names: tuple[str, ...]  # the modes, with `unknown`
    modes: Ints  # indices into `names`
    probability: Floats  # of that mode
    misfit: Floats  # squared normalised innovation per channel
    loads: Floats | None  # (samples, 2): a wheel's own load and the shared one, over nominal
    log_likelihood: float  # of all samples
    causal: bool

    @property
    def labels(self) -> np.ndarray:
        """Each sample's mode, by name."""
        return np.array(self.names)[self.modes]


def track_modes(
    model: Model, recording: Recording, *, causal: bool = False, skip: Collection[str] = ()
) -> dict[str, Track]:
    """With `causal`, a sample's mode rests on no more than a live node would have seen."""
    found = _wheel_tracks(model, recording, causal, skip) | {
        data.name: track_subsystem(model.subsystems[data.name], data, causal=causal)
        for data in model.data(recording, {*skip, *model.wheels})
    }
    return {name: found[name] for name in model.subsystems if name in found}


def track_subsystem(subsystem: Subsystem, data: SubsystemData, *, causal: bool) -> Track:
    draft = _Draft(subsystem, data.series.fresh, causal)
    infer = filter_modes if causal else smooth_modes
    draft.enter(slice(None), infer(subsystem.automaton, data.series))
    return draft.track(data.loads)


class _Draft:
    """A track, as its rows come in."""

    def __init__(self, subsystem: Subsystem, fresh: Bools, causal: bool) -> None:
        self._subsystem, self._fresh, self._causal = subsystem, fresh, causal
        self._modes = np.empty(len(fresh), np.int16)
        self._probability = np.empty(len(fresh), np.float32)
        self._misfit, self._log_likelihood = np.empty(len(fresh)), 0.0

    def enter(self, rows: slice, beliefs: Posterior) -> None:
        self._modes[rows] = modes = beliefs.modes
        self._probability[rows] = np.take_along_axis(beliefs.probabilities, modes[:, None], 1)[:, 0]
        self._misfit[rows] = beliefs.misfit
        self._log_likelihood += beliefs.log_likelihood

    def track(self, loads: Floats | None) -> Track:
        names, rule = self._subsystem.names, self._subsystem.novelty
        novel = unknown_samples(self._misfit, self._fresh, rule, causal=self._causal)
        self._modes[novel], self._probability[novel] = names.index(UNKNOWN), 1.0
        rows = self._modes, self._probability, self._misfit.astype(np.float32), loads
        return Track(names, *rows, self._log_likelihood, self._causal)


def _wheel_tracks(
    model: Model, recording: Recording, causal: bool, skip: Collection[str]
) -> dict[str, Track]:
    """A wheel's features need all the wheels' signals, so all go through the log together."""
    wheels = {name: model.subsystems[name] for name in model.wheels if name not in skip}
    if not wheels:
        return {}
    fresh, count = sliced_rows(recording.bounds, slice(None))[1], len(recording.values)
    drafts = {name: _Draft(wheel, fresh, causal) for name, wheel in wheels.items()}
    passes = {name: Blockwise(wheel.automaton, causal=causal) for name, wheel in wheels.items()}
    loads = {name: np.empty((count, 2), np.float32) for name in wheels}

    def advance(rows: slice, own: slice, data: SubsystemData) -> None:
        assert data.loads is not None
        drafts[data.name].enter(rows, passes[data.name].beliefs(data.series, own))
        loads[data.name][rows] = data.loads[own]

    block = _BLOCK_ROWS // len(wheels)
    for start in range(0, count, block):
        first, stop = max(start - 1, 0), min(start + block, count)
        read = slice(first, stop + _LOOK_AHEAD * (not causal))
        work = partial(advance, slice(start, stop), slice(start - first, stop - first))
        in_parallel(work, model.wheel_data(recording, skip, read))
    return {name: drafts.pop(name).track(loads[name]) for name in wheels}
