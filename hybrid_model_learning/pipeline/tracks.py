"""Every sample's mode in a log, given a model."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from hybrid_model_learning.arrays import Floats, Ints
from hybrid_model_learning.inference.novelty import unknown_samples
from hybrid_model_learning.inference.passes import filter_modes, smooth_modes
from hybrid_model_learning.model.automaton import UNKNOWN
from hybrid_model_learning.pipeline.models import Model, Subsystem, SubsystemData
from hybrid_model_learning.telemetry.recording import Recording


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
    found = {
        data.name: track_subsystem(model.subsystems[data.name], data, causal=causal)
        for data in model.data(recording, skip)
    }
    return {name: found[name] for name in model.subsystems if name in found}


def track_subsystem(subsystem: Subsystem, data: SubsystemData, *, causal: bool) -> Track:
    beliefs = (filter_modes if causal else smooth_modes)(subsystem.automaton, data.series)
    modes = beliefs.modes
    probability = np.take_along_axis(beliefs.probabilities, modes[:, None], axis=1)[:, 0]
    novel = unknown_samples(beliefs.misfit, data.series.fresh, subsystem.novelty, causal=causal)
    modes[novel], probability[novel] = subsystem.names.index(UNKNOWN), 1.0
    return Track(
        subsystem.names,
        modes.astype(np.int16),
        probability.astype(np.float32),
        beliefs.misfit.astype(np.float32),
        data.loads,
        beliefs.log_likelihood,
        causal,
    )
