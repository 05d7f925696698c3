"""Slicing signals out of many serialised messages at once."""

from collections.abc import Iterator, Sequence

import numpy as np

from hybrid_model_learning.arrays import Floats, Ints
from hybrid_model_learning.telemetry.definitions import Fields
from hybrid_model_learning.telemetry.layouts import Layout, Slot, UndecodableError, layout_of
from hybrid_model_learning.telemetry.paths import Step, pick, stamp_of
from hybrid_model_learning.telemetry.storage import Batch, at_every_byte


def slots_of(layout: Layout, paths: Sequence[Sequence[Step]]) -> list[Slot | None]:
    """The places of the stamp's seconds and nanoseconds, then of each signal."""
    stamp = stamp_of(layout.skeleton) or (None, None)
    found = [*stamp, *(pick(layout.skeleton, steps) for steps in paths)]
    return [slot if isinstance(slot, Slot) else None for slot in found]


class Extractor:
    """Decodes the batches of one topic."""

    def __init__(self, fields: Fields, *, ros1: bool = False) -> None:
        self._fields = fields
        self._ros1 = ros1
        self._latest: tuple[int, Layout, Ints, Ints] | None = None
        self.undecodable = 0

    def numbers(self, batch: Batch, paths: Sequence[Sequence[Step]]) -> tuple[Floats, Floats]:
        """Each message's stamp and signals. NaN stands for what a message lacks."""
        table = np.full((2 + len(paths), len(batch.starts)), np.nan)
        for layout, rows in self.groups(batch):
            starts = batch.starts[rows]
            where = slice(None) if len(rows) == len(batch.starts) else rows
            for column, slot in zip(table, slots_of(layout, paths), strict=True):
                if slot:
                    with np.errstate(invalid="ignore"):
                        column[where] = at_every_byte(batch.data, slot.code)[starts + slot.offset]
        return table[0] + table[1] * 1e-9, table[2:].T

    def groups(self, batch: Batch) -> Iterator[tuple[Layout, Ints]]:
        """The batch's layouts, each with the rows of the messages that have it."""
        pending = _split(np.arange(len(batch.sizes)), batch.sizes)
        while pending:
            rows = pending.pop()
            try:
                layout, mask, shape = self._layout(batch.message(rows[0]))
            except UndecodableError:
                self.undecodable += 1
                pending += [rows[1:]] if len(rows) > 1 else []
                continue
            heads = at_every_byte(batch.data, f"V{len(mask)}")[batch.starts[rows]]
            differences = heads.view(np.uint8).reshape(len(rows), len(mask))
            differences &= mask
            differences ^= shape
            if differences.max():
                differs = differences.any(axis=1)
                pending += _split(rows[differs], np.unique(heads[differs], return_inverse=True)[1])
                rows = rows[~differs]
            yield layout, rows

    def _layout(self, message: bytes) -> tuple[Layout, Ints, Ints]:
        data = np.frombuffer(message, np.uint8)
        if self._latest and self._latest[0] == len(data):
            _, layout, mask, shape = self._latest
            if np.array_equal(data[: len(mask)] & mask, shape):
                return layout, mask, shape
        if not message:
            raise UndecodableError
        layout = layout_of(message, self._fields, ros1=self._ros1)
        mask = np.zeros(layout.shape[-1].stop if layout.shape else 1, np.uint8)
        for part in layout.shape:
            mask[part] = 0xFF
        self._latest = len(data), layout, mask, data[: len(mask)] & mask
        return self._latest[1:]


def _split(rows: Ints, keys: Ints) -> list[Ints]:
    order = np.argsort(keys, kind="stable")
    return np.split(rows[order], np.flatnonzero(np.diff(keys[order])) + 1) if len(rows) else []
