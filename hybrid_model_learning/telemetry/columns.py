"""Collecting a long log's rows without holding them twice."""

from collections.abc import Sequence
from typing import Any

import numpy as np


class Columns:
    """Arrays that grow together. Joining a list of small blocks would leave the heap as large."""

    def __init__(self, like: Sequence[Any], expected: int) -> None:
        room = expected + expected // 4  # Untouched pages cost nothing, and growing copies.
        self._arrays = [np.empty((room, *one.shape[1:]), one.dtype) for one in like]
        self._length = 0

    def add(self, blocks: Sequence[Any]) -> None:
        start, stop = self._length, self._length + len(blocks[0])
        for array, block in zip(self._arrays, blocks, strict=True):
            if stop > len(array):
                array.resize((stop + stop // 8, *array.shape[1:]), refcheck=False)
            array[start:stop] = block
        self._length = stop

    def finish(self) -> list[Any]:
        """The arrays. Nothing may be added afterwards."""
        arrays, self._arrays = self._arrays, []
        return [array[: self._length] for array in arrays]
