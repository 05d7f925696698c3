"""Cuts the stream of rows into chunks, with frozen channels blanked and the driving timed."""

import numpy as np

from hybrid_model_learning.arrays import Floats
from hybrid_model_learning.onboard.buffer import CHUNK_TIME, Chunk
from hybrid_model_learning.onboard.health import ChannelWatch
from hybrid_model_learning.onboard.sources import Subsystems
from hybrid_model_learning.pipeline.models import signals_of, wheel_signals
from hybrid_model_learning.telemetry.alignment import Rows

_LEAST_SPEED = 0.01  # in the user's units; a simulator's parked wheels creep
_LEAST_SHARE = 0.05  # of the top speed so far
_SIGNIFICANCE = 4.0  # standard errors by which a second's mean speed must differ from zero
_LARGEST = 1e30


class Recorder:
    def __init__(self, subsystems: Subsystems, period: float, frozen_time: float) -> None:
        self.signals, self.period = signals_of(subsystems.values()), period
        wheels = {name: each for name, each in subsystems.items() if each.is_wheel}
        self.channels = ChannelWatch(wheels, self.signals, period, frozen_time)
        layout = wheel_signals(wheels, self.signals, np.empty((0, 0)), np.zeros(0, int))
        self._columns = layout.columns.reshape(-1, 3).astype(np.int64)  # There may be no wheels.
        self._scales = layout.scales.reshape(-1, 3)
        self._length = max(round(CHUNK_TIME / period), 10)
        self._tables: list[Floats] = []
        self._spoiled = np.zeros((len(wheels), 2), int)  # each channel's leading rows that wait
        self._waiting = 0
        self.number = 0  # of the next chunk's first row
        self.top_speed = 0.0

    def push(self, rows: Rows) -> list[Chunk]:
        chunks, table = [], rows.table
        while len(table):
            room = self._length - self._waiting % self._length
            piece, table = table[:room], table[room:]
            frozen = self.channels.frozen
            if self.channels.push(Rows(piece)):
                frozen |= self.channels.frozen
            self._tables.append(piece)
            self._waiting += len(piece)
            self._spoiled[frozen] = self._waiting
            # A channel that is freezing must not be learned as a fault before it is found out.
            if self._waiting >= self._length * (1 + self.channels.in_doubt):
                chunks += self.cut()
        return chunks

    def cut(self) -> list[Chunk]:
        """The rows that wait, if there are any."""
        if not self._waiting:
            return []
        rows = Rows(np.concatenate(self._tables))
        values = np.where(np.abs(rows.values) < _LARGEST, rows.values, np.nan).astype(np.float32)
        for w, role in zip(*np.nonzero(self._spoiled), strict=True):
            # A current means nothing without its velocity.
            values[: self._spoiled[w, role], self._columns[w, : role + 1]] = np.nan
        marks = np.zeros((len(values), len(self._columns)), np.int8)
        chunk = Chunk(self.number, rows.time.copy(), values, rows.arrived, rows.first, marks)
        chunk.driving = self._driving(values)
        self.number += len(chunk)
        self._tables, self._waiting, self._spoiled[:] = [], 0, 0
        return [chunk]

    def _driving(self, values: Floats) -> float:
        """Seconds in which measured wheels rolled. Other systems count whenever they vary."""
        if not len(self._columns):
            varies = np.fmax.reduce(values) > np.fmin.reduce(values)
            return len(values) * self.period * bool(varies.any())
        alive = np.isfinite(values[:, self._columns[:, :2]]).any(axis=0).all(axis=-1)
        width = max(round(1 / self.period), 5)
        if not alive.any() or len(values) < width:
            return 0.0
        velocity = values[: len(values) // width * width, self._columns[alive, 1]]
        seconds = (velocity * self._scales[alive, 1]).reshape(-1, width, alive.sum())
        counts = np.maximum(np.isfinite(seconds).sum(axis=1), 1)
        means = np.nansum(seconds, axis=1) / counts
        errors = np.sqrt(np.nansum((seconds - means[:, None]) ** 2, axis=1)) / counts
        speeds = np.median(np.abs(means) * (np.abs(means) > _SIGNIFICANCE * errors), axis=1)
        self.top_speed = max(self.top_speed, float(np.median(speeds)))
        least = max(_LEAST_SPEED, _LEAST_SHARE * self.top_speed)
        return float((speeds > least).sum() * width * self.period)
