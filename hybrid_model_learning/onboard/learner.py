"""What `model_learner` does: rows and answers in, jobs out; their outcomes in, models out."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hybrid_model_learning.errors import InputError, not_found
from hybrid_model_learning.onboard.answers import AnswerBook, stretch_between
from hybrid_model_learning.onboard.buffer import (
    CHUNK_TIME,
    Buffer,
    Chunk,
    Stretch,
    in_order,
    recording_of,
)
from hybrid_model_learning.onboard.fitting import Cause, Job, Outcome
from hybrid_model_learning.onboard.gate import load_ratios
from hybrid_model_learning.onboard.ledger import Ledger
from hybrid_model_learning.onboard.online import OnlineWheels
from hybrid_model_learning.onboard.recorder import Recorder
from hybrid_model_learning.onboard.schedule import Schedule
from hybrid_model_learning.onboard.sources import Subsystems
from hybrid_model_learning.onboard.store import UNREADABLE
from hybrid_model_learning.pipeline.models import Model
from hybrid_model_learning.settings.nodes import LearnerSettings
from hybrid_model_learning.telemetry.alignment import Rows
from hybrid_model_learning.telemetry.recording import Recording

_DRIFT_TIME = 120.0  # s of rolling
_DRIFT_STEP = 0.1  # one chunk's pull at most, so that a passing fault or hill counts little
_NEW_SCALE = 10.0  # A top speed that grows so much shows that the earlier "driving" was creep.
_SAVE_PERIOD = 300.0  # s of driving


class Learner:
    """For one set of signals at one rate. The caller runs its jobs, one at a time."""

    def __init__(
        self, ledger: Ledger, subsystems: Subsystems, period: float, settings: LearnerSettings
    ) -> None:
        self._ledger, self._settings, self._state = ledger, settings, ledger.state
        self.subsystems, self.period = subsystems, period
        self.recorder = Recorder(subsystems, period, settings.frozen_time)
        self.buffer = Buffer(len(self.recorder.signals), period)
        self.answers = AnswerBook(ledger.store, self.buffer.capacity)
        ledger.notes += [f"{path} is damaged, and is left out" for path in self.answers.damaged]
        try:
            self.buffer.restore(ledger.store.read_buffer())
        except UNREADABLE:
            ledger.notes.append("the saved buffer is damaged, and starts empty")
        kept = [*self.buffer.chunks, *self.answers.chunks]
        self.recorder.number = max((chunk.number + len(chunk) + 1 for chunk in kept), default=0)
        self.recorder.top_speed = self._state.top_speed
        if not self.buffer.chunks:
            self._state.driving = 0.0
        self._schedule = Schedule(settings, self._state.driving)
        self._saved_at, self._reviewed = self._state.driving, not kept
        self._answers_tried = self._state.answers_used
        self._job_answers, self._job_settles = 0, False
        self._model: Model | None = None
        self._online: OnlineWheels | None = None
        self._adopt()

    def push(self, rows: Rows) -> None:
        for chunk in self.recorder.push(rows):
            self._take(chunk)

    def next_job(self) -> Job | None:
        working, state = self._ledger.working, self._state
        if self._settings.learning == "off" or not (self.buffer.chunks or self.answers.labels):
            return None
        cause = self._schedule.due(
            state.driving, modelled=bool(working), provisional=bool(working and working.provisional)
        )
        if cause == "online" and not self._online:
            cause = None
        if state.paused:
            cause = None
        if self.answers.count > self._answers_tried:
            cause = "answers"
        if not cause and not self._reviewed:
            cause = "review"
        return self._job(cause) if cause else None

    def request(self, only: Sequence[str] = (), time_budget: float = 0.0) -> Job:
        """A batch fit of everything up to the newest row."""
        if self._settings.learning == "off":
            raise InputError("learning is off")
        for name in set(only) - set(self.subsystems):
            raise not_found("subsystem", name[:100], self.subsystems)
        self._cut()
        if not any(chunk.driving for chunk in self.buffer.chunks):
            raise InputError("there is no driving to learn from yet")
        return self._job("request", tuple(dict.fromkeys(only)), time_budget)

    def finish(self, job: Job, outcome: Outcome | None) -> bool:
        """Whether the working model has changed. None is a job that was lost with its worker."""
        state, working = self._state, self._ledger.working
        if outcome is None:
            self._answers_tried = state.answers_used
            return False
        if outcome.questions is not None:
            labelled = (chunk for label in job.labels for chunk in label.stretch.chunks)
            self.answers.ask(outcome.questions, in_order([*labelled, *job.chunks]))
            if job.cause not in ("online", "review"):
                state.answers_used = self._job_answers
        provisional = (not working or working.provisional) and not self._job_settles
        revision = outcome.revision
        if not revision and working and working.provisional and not provisional:
            revision = working.changed(reason="the baseline is fixed")
        if not revision:
            return False
        self._ledger.advance(revision.changed(provisional=provisional))
        self._adopt([] if job.online else outcome.changed)
        if job.calibrates or job.cause == "novelty":
            self.save()
        return True

    def answer(self, mode: str, query: str, subsystem: str, start: float, end: float) -> None:
        """Answers a question or, with no `query`, labels a stretch. It is on disk on return."""
        if self._settings.learning == "off":
            raise InputError("learning is off, so an answer could have no effect")
        if not self._ledger.working:
            raise InputError("there is no model yet; drive for a few seconds first")
        if query:
            stretch = self.answers.stretch_asked(query)
        elif subsystem not in self.subsystems:
            raise not_found("subsystem", subsystem[:100], self.subsystems)
        elif not mode.strip():
            raise InputError("a label needs a mode")
        else:
            self._cut()
            stretch = stretch_between(subsystem, start, end, self.buffer.chunks)
            self._check_measured(stretch)
        if not self._ledger.save():  # An answer means nothing without its model's signals.
            raise InputError(f"the answer could not be saved: {self._ledger.trouble}")
        self.answers.add(stretch, mode)

    def roll_back(self) -> None:
        self._ledger.roll_back()
        self._adopt(list(self.subsystems))

    def save(self) -> Path | None:
        """The folder, or None with the ledger's `trouble` set."""
        self._saved_at = self._state.driving
        return self._ledger.save(self.buffer.chunks)

    def close(self) -> None:
        self._cut()
        self.save()

    def _check_measured(self, stretch: Stretch) -> None:
        own, first = self.subsystems[stretch.subsystem], stretch.first - stretch.chunks[0].number
        values = self._recording(stretch.chunks).values[first:][: stretch.last - stretch.first + 1]
        columns = dict(zip(self.recorder.signals, values.T, strict=True))
        needed = [str(own.current), str(own.velocity)] if own.is_wheel else list(own.outputs)
        lacking = [signal for signal in needed if np.isnan(columns[signal]).all()]
        if lacking and (own.is_wheel or lacking == needed):
            raise InputError(f"{lacking[0]} is absent or frozen throughout that stretch")

    def _cut(self) -> None:
        for chunk in self.recorder.cut():
            self._take(chunk)

    def _job(self, cause: Cause, only: Sequence[str] = (), time_budget: float = 0.0) -> Job:
        state, working = self._state, self._ledger.working
        self._schedule.started(cause, state.driving)
        self._reviewed = True
        fits = cause not in ("online", "review")
        if fits:
            self._answers_tried = self._job_answers = self.answers.count
            state.paused = False
        calibrates = fits and (not working or (working.provisional and not only))
        self._job_settles = calibrates and state.driving >= self._settings.settling_time
        return Job(
            cause,
            self.subsystems,
            self.period,
            self.buffer.chunks,
            list(self.answers.labels),
            working.model if working else None,
            self._online.model if self._online and cause == "online" else None,
            calibrates,
            only,
            min(time_budget or np.inf, self._settings.time_budget),
            sorted(self.answers.withdrawn - self._ledger.commissioned_names),
        )

    def _recording(self, chunks: Sequence[Chunk]) -> Recording:
        return recording_of(chunks, self.recorder.signals, self.period)

    def _take(self, chunk: Chunk) -> None:
        state = self._state
        if self._ledger.provisional and self.recorder.top_speed > _NEW_SCALE * state.top_speed > 0:
            state.driving, self._schedule = 0.0, Schedule(self._settings, 0.0)
            self.buffer.restore([])
        state.top_speed = self.recorder.top_speed
        state.driving += chunk.driving
        if not self._online:
            self._adopt(example=chunk)
        reading = self._online.read(self._recording([chunk])) if self._online else None
        novel = reading.novel if reading else []
        if reading:
            chunk.marks = reading.marks
            self._note_drift(reading.loads.tolist(), len(chunk) * self.period)
        self.buffer.add(chunk, novel=bool(novel))
        learns = self._settings.learning != "off" and not self._ledger.provisional
        if self._online and reading and learns and chunk.driving and not chunk.held_out:
            # What is unknown waits for a mode of its own, and must not stretch another.
            self._online.learn(reading.series, [n for n in self.subsystems if n not in novel])
        pressing = reading.unnamed if reading and not self._ledger.provisional else novel
        self._schedule.note(len(chunk) * self.period, pressing)
        if state.driving >= self._saved_at + _SAVE_PERIOD:
            self.save()

    def _note_drift(self, loads: Sequence[float], seconds: float) -> None:
        state = self._state
        for (name, baseline), load in zip(state.baseline.items(), loads, strict=False):
            if np.isfinite(load):
                pull = min(max(load / baseline - state.drifts[name], -_DRIFT_STEP), _DRIFT_STEP)
                state.drifts[name] += pull * min(seconds, 2 * CHUNK_TIME) / _DRIFT_TIME

    def _adopt(self, anew: Sequence[str] = (), example: Chunk | None = None) -> None:
        """Puts the working model to use on new chunks. A new drivetrain rereads the old ones."""
        working, state, chunks = self._ledger.working, self._state, self.buffer.chunks
        if not working or not (drivetrain := working.model.drivetrain):
            return
        model, before = working.model, self._model
        if not (working.provisional or state.baseline):
            for name in model.wheels:
                wheel = model.subsystems[name]
                kinds = [wheel.kind(mode) for mode in wheel.automaton.regime_modes]
                ratios = load_ratios(wheel, drivetrain)
                ratio = float(ratios[kinds.index("nominal")]) if "nominal" in kinds else 1.0
                state.baseline[name], state.drifts[name] = max(ratio, 0.1), 1.0
        self.recorder.channels.use(drivetrain)
        if not (chunks or example):
            return
        if self._online and before and before.drivetrain == drivetrain:
            self._online.use(model, list(anew))
        else:
            sample = self._recording([example] if example else chunks[-8:])
            self._online = OnlineWheels(model, sample, self._settings.memory_time)
            anew = list(model.wheels)
            if before or not any(chunk.marks.any() for chunk in chunks):
                for chunk in chunks:
                    chunk.marks = self._online.read(self._recording([chunk])).marks
                self.buffer.restore(chunks)
        self._model = model
        training = [chunk for chunk in chunks if not chunk.held_out]
        if anew and training:
            self._online.learn(self._online.series(self._recording(training))[0], list(anew))
