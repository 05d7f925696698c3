"""Signals around a stretch, drawn in the terminal."""

import sys
from collections.abc import Mapping

import numpy as np

from hybrid_model_learning.arrays import Floats
from hybrid_model_learning.telemetry.recording import Recording

_WIDTH, _HEIGHT = 48, 2  # characters
_BLOCKS, _ASCII_BLOCKS = " ▁▂▃▄▅▆▇█", " ...:::##"
_LEAST_CONTEXT = 15  # rows on each side
_MOST_SIGNALS = 8


def sketch(recording: Recording, signals: Mapping[str, str], first: int, last: int) -> list[str]:
    """`signals` maps a title to a signal. Carets mark rows `first` to `last`."""
    sequence = recording.bounds.searchsorted(first, "right")
    context = max((last - first) // 2, _LEAST_CONTEXT)
    start = max(first - context, recording.bounds[sequence - 1])
    stop = min(last + context + 1, recording.bounds[sequence])
    edges = np.unique(np.linspace(start, stop, _WIDTH + 1).astype(int))
    titles, lines = list(signals)[:_MOST_SIGNALS], []
    margin = max(map(len, titles))
    for title in titles:
        values = recording.values[start:stop, recording.signals.index(signals[title])]
        for name, row in zip((title, ""), _bars(values, edges[:-1] - start), strict=True):
            lines.append(f"  {name:>{margin}} {row}")
    inside = (edges[1:] > first) & (edges[:-1] <= last)
    return [*lines, f"  {'':>{margin}} {''.join(np.where(inside, '^', ' '))}".rstrip()]


def _bars(values: Floats, starts: np.ndarray) -> list[str]:
    """Each cell's mean as a bar, with the greatest and the least written beside."""
    measured = np.isfinite(values)
    counts = np.add.reduceat(measured, starts, dtype=int)
    if not counts.any():
        return ["not measured", ""]
    means = np.add.reduceat(np.where(measured, values, 0.0), starts) / np.maximum(counts, 1)
    low, high = means[counts > 0].min(), means[counts > 0].max()
    blocks = _BLOCKS if "utf" in (sys.stdout.encoding or "").lower() else _ASCII_BLOCKS
    steps = len(blocks) - 1
    heights = 1 + np.round((means - low) / ((high - low) or 1) * (_HEIGHT * steps - 1))
    heights = (heights * (counts > 0)).astype(int)
    return [
        f"{''.join(blocks[h] for h in (heights - floor).clip(0, steps))} {level:.3g}"
        for floor, level in ((steps, high), (0, low))
    ]
