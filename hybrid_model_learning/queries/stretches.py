"""Stretches within one mode, which a person can recognise where one sample says nothing."""

from typing import NamedTuple

import numpy as np

from hybrid_model_learning.arrays import Bools, Floats, Ints

_EDGE = 0.15  # of a stretch, left out at each end, where the switch's time is in doubt


class Stretches(NamedTuple):
    """The middle of each stretch of one mode."""

    first: Ints  # rows, both inclusive
    last: Ints
    modes: Ints
    samples: Ints  # of the whole stretch
    doubt: Floats  # the mean probability, over the middle, that the mode is another


def open_stretches(
    modes: Ints, probability: Floats, fresh: Bools, asked: Bools, absent: Bools, longest: int
) -> Stretches:
    """Those not yet `asked` about, cut to `longest` rows that neither start nor end `absent`."""
    changes = fresh.copy()
    changes[1:] |= modes[1:] != modes[:-1]
    starts = np.flatnonzero(changes)
    samples = np.diff(starts, append=len(modes))
    margin = np.maximum((_EDGE * samples).astype(int), (samples - longest + 1) // 2)
    first, last = starts + margin, starts + samples - 1 - margin
    for _ in range(longest if absent.any() else 0):
        late, early = absent[first] & (first < last), absent[last] & (first + 1 < last)
        if not (late.any() or early.any()):
            break
        first, last = first + late, last - early
    # The last row is added apart, since `reduceat` takes no index past the end.
    inner = np.add.reduceat(probability, np.column_stack([first, last]).ravel())[::2]
    mean = (inner * (last > first) + probability[last]) / (last - first + 1)
    keep = ~(np.logical_or.reduceat(asked, starts) | absent[first] | absent[last])
    doubt = np.maximum(1 - mean, 0.0)
    return Stretches(*(each[keep] for each in (first, last, modes[starts], samples, doubt)))
