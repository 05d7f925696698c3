"""Each new chunk under the working model: its faults, its loads, and a step of recursive EM."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hybrid_model_learning.arrays import Floats, Ints
from hybrid_model_learning.learning.online import RecursiveEM
from hybrid_model_learning.model.automaton import UNKNOWN
from hybrid_model_learning.model.series import Series
from hybrid_model_learning.onboard.clarity import clear_rows, scales_of
from hybrid_model_learning.pipeline.models import (
    FitRecord,
    Model,
    Subsystem,
    SubsystemData,
    wheel_signals,
)
from hybrid_model_learning.pipeline.tracks import track_subsystem
from hybrid_model_learning.telemetry.recording import Recording
from hybrid_model_learning.wheels.calibration import learning_rows
from hybrid_model_learning.wheels.kinds import FAULT_KINDS, KINDS
from hybrid_model_learning.wheels.templates import at_rate, frozen_entries, noise_floor

_LASTING = 0.5  # seconds of a chunk
_HIGH, _LOW, _STALLED = map(KINDS.index, FAULT_KINDS)


class Reading(NamedTuple):
    marks: Ints  # as a chunk holds them
    novel: list[str]  # the wheels that did something unknown
    unnamed: list[str]  # those where it is clearly a fault, of a kind that they have no mode for
    loads: Floats  # (wheels,): the median of its own load over nominal; NaN unless it rolled
    series: list[Series]


class OnlineWheels:
    """Works on rows a tenth of a second apart, as the batch fit does."""

    def __init__(self, model: Model, example: Recording, memory_time: float) -> None:
        assert model.drivetrain
        self._drivetrain, self._memory_time = model.drivetrain, memory_time
        signals = wheel_signals(model.wheels, example.signals, example.values, example.bounds)
        self._stride = learning_rows(signals, example.period).stride
        self._period = self._stride * model.drivetrain.period
        self._scales = scales_of(model.drivetrain)
        self._wheels: dict[str, Subsystem] = {}
        self._learners: dict[str, RecursiveEM] = {}
        self.use(model, list(model.wheels))

    def use(self, model: Model, anew: list[str]) -> None:
        """Another model of the same drivetrain. The wheels named start their statistics anew."""
        self._model = model
        for name in model.wheels:
            wheel = model.subsystems[name]
            coarse = at_rate(wheel.automaton, self._stride)
            samples = max(round(wheel.novelty.samples / self._stride), 3)
            novelty = wheel.novelty._replace(samples=samples)
            self._wheels[name] = replace(wheel, automaton=coarse, novelty=novelty)
            if name in anew:
                floors, memory = noise_floor(self._drivetrain), self._memory_time / self._period
                frozen = frozen_entries(coarse, wheel.kinds)
                self._learners[name] = RecursiveEM(coarse, floors, memory, frozen)

    def series(self, recording: Recording) -> tuple[list[Series], Floats]:
        """Each wheel's rows, and their loads."""
        found = list(self._model.wheel_data(recording, part=slice(None, None, self._stride)))
        return [each.series for each in found], np.array([each.loads for each in found])

    def read(self, recording: Recording) -> Reading:
        series, loads = self.series(recording)
        marks = np.zeros((len(series[0]), len(series)), np.int8)
        novel, unnamed, medians = [], [], np.full(len(series), np.nan)
        for w, (name, wheel) in enumerate(self._wheels.items()):
            track = track_subsystem(wheel, SubsystemData(name, series[w], None), causal=False)
            seconds = np.bincount(track.modes, minlength=len(track.names)) * self._period
            own = loads[w, :, 0]
            for index, mode in enumerate(track.names):
                if seconds[index] < _LASTING or wheel.kind(mode) in ("nominal", "idle"):
                    continue
                here = track.modes == index
                if mode == UNKNOWN:
                    novel.append(name)
                    rolled = own[here & np.isfinite(own)]
                    stalled = len(rolled) < here.sum() / 2
                    kind = _STALLED if stalled else _HIGH if rolled.mean() > 1 else _LOW
                    marks[here, w] = kind
                    named = KINDS[kind] in (wheel.kind(each) for each in wheel.automaton.modes)
                    clear = clear_rows(series[w].table[here], own[here], self._scales)
                    if not named and (stalled or clear):
                        unnamed.append(name)
                else:
                    marks[here, w] = KINDS.index(wheel.kind(mode))
            ordered = np.sort(own[np.isfinite(own)])
            if len(ordered) * self._period >= 2 * _LASTING:
                medians[w] = ordered[len(ordered) // 2]
        marks = marks.repeat(self._stride, axis=0)[: len(recording.values)]
        return Reading(marks, novel, unnamed, medians, series)

    def learn(self, series: list[Series], wheels: list[str]) -> None:
        for name, block in zip(self._wheels, series, strict=True):
            if name in wheels:
                self._learners[name].update(block)

    @property
    def model(self) -> Model:
        learned = {
            name: replace(
                self._model.subsystems[name],
                automaton=at_rate(learner.model, 1 / self._stride),
                record=FitRecord("online"),
            )
            for name, learner in self._learners.items()
        }
        return replace(self._model, subsystems={**self._model.subsystems, **learned})
