"""Stretches of one mode."""

from typing import NamedTuple

import numpy as np

from hybrid_model_learning.arrays import Floats, Ints
from hybrid_model_learning.telemetry.recording import Recording


class Events(NamedTuple):
    """An entry per stretch. Only rows whose message arrived count."""

    first: Ints  # rows of the recording, both inclusive
    last: Ints
    modes: Ints
    samples: Ints
    probability: Floats  # the mean over the stretch

    def seconds(self, period: float) -> Floats:
        return (self.last - self.first + 1) * period


def find_events(modes: Ints, probability: Floats, recording: Recording) -> Events:
    rows = np.flatnonzero(recording.arrived)
    starts_here = np.diff(modes[rows], prepend=-1) != 0
    sequence_starts = rows.searchsorted(recording.bounds[:-1])
    starts_here[sequence_starts[sequence_starts < len(rows)]] = True
    starts = np.flatnonzero(starts_here)
    samples = np.diff(starts, append=len(rows))
    mean = np.add.reduceat(probability[rows], starts, dtype=float) / samples
    return Events(rows[starts], rows[starts + samples - 1], modes[rows[starts]], samples, mean)
