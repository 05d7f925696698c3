"""The text of `modes.csv`, which has a line for each sample of each subsystem."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from pydantic_core import to_json

from hybrid_model_learning.arrays import Floats, Ints
from hybrid_model_learning.compiled import lean_kernel, step

_LEVELS = 10_000  # of a probability
_Texts = tuple[Ints, Ints]  # their bytes end to end, and the edges between them


def spelled_numbers(values: Floats) -> _Texts:
    """Each in the fewest digits that give it back, and then a comma."""
    text = np.frombuffer(to_json([*values.tolist(), 0])[1:-2], np.uint8)
    return text, np.append(0, np.flatnonzero(text == ord(",")) + 1).astype(np.int32)


def mode_lines(
    start: str, times: _Texts, names: Sequence[str], modes: Ints, probability: Floats
) -> Any:
    """Each line is `start`, a time, one of `names` and a probability. The result is bytes."""
    parts = _texts([start]), times, _texts([f"{name}," for name in names]), _endings()
    lines = np.empty(len(modes) * sum(int(np.diff(edges).max()) for _, edges in parts), np.uint8)
    levels = np.rint(np.nan_to_num(probability).clip(0, 1) * _LEVELS).astype(np.int16)
    return lines[: _join(*parts, np.ascontiguousarray(modes, np.int16), levels, lines)]


def _texts(texts: Sequence[str]) -> _Texts:
    encoded = [text.encode() for text in texts]
    edges = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return np.frombuffer(b"".join(encoded), np.uint8), edges


@cache
def _endings() -> _Texts:
    return _texts([f"{level / _LEVELS}\n" for level in range(_LEVELS + 1)])


@step
def _put(texts: _Texts, index: int, lines: Ints, at: int) -> int:
    text, edges = texts
    source, target = text[edges[index] : edges[index + 1]], lines[at:]
    for place in range(len(source)):
        target[place] = source[place]
    return at + len(source)


@lean_kernel
def _join(
    start: _Texts,
    times: _Texts,
    names: _Texts,
    endings: _Texts,
    modes: Ints,
    levels: Ints,
    lines: Ints,
) -> int:
    at = 0
    for row in range(len(modes)):
        at = _put(times, row, lines, _put(start, 0, lines, at))
        at = _put(endings, levels[row], lines, _put(names, modes[row], lines, at))
    return at
