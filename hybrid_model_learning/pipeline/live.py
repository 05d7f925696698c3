"""A whole model, live: rows in, and the estimates that `track_modes(causal=True)` gives out."""

from collections import deque
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from hybrid_model_learning.arrays import Floats, Ints
from hybrid_model_learning.inference.tracker import Tracker
from hybrid_model_learning.model.automaton import UNKNOWN
from hybrid_model_learning.pipeline.models import Model, scaled_signals, wheel_signals
from hybrid_model_learning.wheels.motion import motion_evidence


class Estimate(NamedTuple):
    """One sample's result, with an entry for each of the model's subsystems."""

    stamp: Any  # as it was pushed with the sample described
    modes: list[str]
    probabilities: list[Floats]  # of each of the automaton's modes
    loads: Floats  # (subsystems, 2): own and shared load over nominal; NaN where undefined


class LiveModel:
    """Keeps the few rows that the features read. Results are `lookahead` rows late."""

    def __init__(self, model: Model) -> None:
        self.model, self._signals = model, model.signals
        self.trackers = {
            name: Tracker(each.automaton, each.novelty) for name, each in model.subsystems.items()
        }
        reaches = [f.reach for each in model.subsystems.values() for f in each.features.values()]
        reaches.append((model.drivetrain.reach,) * 2 if model.drivetrain else (0, 0))
        history, self.lookahead = map(max, zip(*reaches, strict=True))
        self._window = np.zeros((history + 1 + self.lookahead, len(self._signals)))
        self._bounds, self._row = np.array([len(self._window)] * 2), np.zeros(1, np.int64)
        self._stamps: deque[Any] = deque()
        self._systems = [name for name in model.subsystems if name not in model.wheels]
        self._modes = [tracker.model.modes for tracker in self.trackers.values()]
        if model.drivetrain:
            self._wheels = wheel_signals(model.wheels, self._signals, self._window, self._bounds)
            self._scales = self._wheels.scales.copy()
            self._all_wheels = np.arange(len(model.wheels))
            self._rows = model.drivetrain.empty_rows(len(model.wheels), 1)
            self._places = np.array([list(model.subsystems).index(name) for name in model.wheels])
            self._wheel_steps = [
                (self.trackers[name], table[0], self._evidence(name, model.drivetrain.period))
                for name, table in zip(model.wheels, self._rows.tables, strict=True)
            ]

    def push(self, values: Floats, stamp: Any, *, first: bool = False) -> list[Estimate]:
        """Takes a row of `model.signals`. `first` says that it starts a new sequence."""
        done = self.flush() if first else []
        self._window[:-1] = self._window[1:]
        self._window[-1] = values
        self._bounds[0] = max(self._bounds[0] - 1, 0)
        self._stamps.append(stamp)
        if len(self._stamps) > self.lookahead:
            done.append(self._estimate())
        return done

    def flush(self) -> list[Estimate]:
        """Ends the sequence, and gives the estimates that waited for later rows."""
        done = [self._estimate() for _ in range(len(self._stamps))]
        self._bounds[0] = len(self._window)
        for tracker in self.trackers.values():
            tracker.restart()
        return done

    def distrust(self, wheels: Collection[str]) -> None:
        """From now on just these wheels' currents are ignored, as a dead channel's is."""
        if self.model.drivetrain:
            ignored = [name in wheels for name in self.model.wheels]
            self._wheels.scales[:, 0] = np.where(ignored, np.nan, self._scales[:, 0])

    def _evidence(self, wheel: str, period: float) -> list[Floats]:
        subsystem = self.model.subsystems[wheel]
        evidence = motion_evidence(np.empty(0, np.int32), subsystem.kinds, period)
        return list(evidence.by_regime(subsystem.automaton.regime_modes))

    def _estimate(self) -> Estimate:
        self._row[0] = len(self._window) - len(self._stamps)
        loads = np.full((len(self.trackers), 2), np.nan, np.float32)
        if self.model.drivetrain:
            self.model.drivetrain.fill(self._wheels, self._row, self._all_wheels, self._rows)
            loads[self._places] = self._rows.loads[:, 0]
            motions = self._rows.motions[:, 0].tolist()
            for (tracker, row, evidence), motion in zip(self._wheel_steps, motions, strict=True):
                tracker.log_evidence[...] = evidence[motion]
                tracker.step_row(row)
        for name in self._systems:
            self._step_system(name, self._row[0] - self._bounds[0], self._bounds - self._bounds[0])
        probabilities = [tracker.probabilities for tracker in self.trackers.values()]
        modes = [
            UNKNOWN if tracker.unknown else names[each.argmax()]
            for tracker, names, each in zip(
                self.trackers.values(), self._modes, probabilities, strict=True
            )
        ]
        return Estimate(self._stamps.popleft(), modes, probabilities, loads)

    def _step_system(self, name: str, row: int, bounds: Ints) -> None:
        system = self.model.subsystems[name]
        signals = scaled_signals(system.signals, self._signals, self._window[self._bounds[0] :])
        inputs = [f.of(signals[f.signal], bounds)[row] for f in system.features.values()]
        self.trackers[name].step([signals[y][row] for y in system.signals.outputs], inputs)
