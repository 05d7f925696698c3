"""One job of the worker: fit, pass the gate, and choose the next questions."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from hybrid_model_learning.arrays import Bools
from hybrid_model_learning.onboard.buffer import Chunk, Stretch, in_order, recording_of, row_numbers
from hybrid_model_learning.onboard.gate import (
    KeptFaults,
    Score,
    anchored,
    calibrated_soundly,
    cautious,
    scores,
    watchful,
    without_doubtful,
)
from hybrid_model_learning.onboard.revisions import Revision, revision_of
from hybrid_model_learning.onboard.sources import Subsystems
from hybrid_model_learning.pipeline.learning import Plan, learn_model
from hybrid_model_learning.pipeline.model_file import model_text
from hybrid_model_learning.pipeline.models import Model, Subsystem, signals_of, without_names
from hybrid_model_learning.pipeline.questions import Question, choose_questions
from hybrid_model_learning.queries.answers import Answer, is_dont_know, meanings
from hybrid_model_learning.telemetry.recording import Recording
from hybrid_model_learning.wheels.kinds import FAULT_KINDS

Cause = Literal["start", "driving", "novelty", "answers", "routine", "online", "request", "review"]
Progress = Callable[[str, float], None]

_QUESTIONS = 10
# Held-out nats a second. A mode that the held-out rows lack costs a little to keep ready.
_WORTH_A_CHANGE, _PRICE_OF_A_MODE = 0.05, 0.5


class Label(NamedTuple):
    stretch: Stretch
    mode: str


@dataclass(frozen=True)
class Job:
    cause: Cause
    subsystems: Subsystems
    period: float
    chunks: Sequence[Chunk]
    labels: Sequence[Label]
    working: Model | None
    online: Model | None = None  # a candidate to judge, in place of a batch fit
    calibrates: bool = False
    only: Sequence[str] = ()
    time_budget: float = 60.0
    withdrawn: Sequence[str] = ()  # names that the operator has taken back


class Outcome(NamedTuple):
    message: str
    revision: Revision | None = None
    changed: Sequence[str] = ()
    questions: Sequence[Question] | None = None  # on row numbers
    log_likelihood: float = np.nan
    previous_log_likelihood: float = np.nan


class _Data:
    """A job's rows. Those that an operator has labelled are never held out."""

    def __init__(self, job: Job) -> None:
        labelled = in_order(chunk for label in job.labels for chunk in label.stretch.chunks)
        self._job, self.chunks = job, in_order([*labelled, *job.chunks])
        spoken_for = {chunk.number for chunk in labelled}
        self.training = [c for c in self.chunks if not c.held_out or c.number in spoken_for]
        held_out = [c for c in self.chunks if c.held_out and c.number not in spoken_for]
        self.everything = self.recording(self.chunks)
        drove = any(chunk.driving for chunk in held_out)
        self.held_out = self.recording(held_out) if drove else self.everything

    def recording(self, chunks: Sequence[Chunk]) -> Recording:
        return recording_of(chunks, signals_of(self._job.subsystems.values()), self._job.period)

    def answers(self, chunks: Sequence[Chunk]) -> tuple[Answer, ...]:
        numbers = row_numbers(chunks)
        return tuple(
            Answer(stretch.subsystem, first, last, mode)
            for stretch, mode in self._job.labels
            for first, last in [numbers.searchsorted([stretch.first, stretch.last]).tolist()]
        )

    def faults(self, wheels: Iterable[str]) -> KeptFaults | None:
        """The marked rows, but for those on which an operator has had the last word."""
        chunks = [chunk for chunk in self.chunks if chunk.marks.any()]
        if not chunks:
            return None
        marks = dict(zip(wheels, np.vstack([c.marks for c in chunks]).T > 0, strict=True))
        marks = {name: rows & self._unanswered(name, chunks) for name, rows in marks.items()}
        return KeptFaults(self.recording(chunks), {n: m for n, m in marks.items() if m.any()})

    def _unanswered(self, wheel: str, chunks: Sequence[Chunk]) -> Bools:
        numbers = row_numbers(chunks)
        rows = np.ones(len(numbers), bool)
        for stretch, mode in self._job.labels:
            if stretch.subsystem == wheel and not is_dont_know(mode):
                rows[slice(*numbers.searchsorted([stretch.first, stretch.last + 1]))] = False
        return rows


def run_job(job: Job, progress: Progress = lambda *_: None) -> Outcome:
    data = _Data(job)
    outcome = Outcome("") if job.cause == "review" else _learn(job, data, progress)
    model = outcome.revision.model if outcome.revision else job.working
    if not model:
        return outcome
    if job.cause == "online" and not outcome.revision:  # The open questions still stand.
        return outcome
    progress("choosing questions", 0.9)
    numbers = row_numbers(data.chunks).tolist()
    questions = [
        question._replace(
            first_row=numbers[question.first_row], last_row=numbers[question.last_row]
        )
        for question in choose_questions(
            model, data.everything, data.answers(data.chunks), _QUESTIONS
        )
    ]
    return outcome._replace(questions=questions)


def _learn(job: Job, data: _Data, progress: Progress) -> Outcome:
    def fit(start: Model | None) -> Model:
        plan = Plan(
            start=without_names(start, job.withdrawn) if start else None,
            labels=data.answers(data.training),
            time_budget=job.time_budget / 2 / len(job.subsystems),
            progress=lambda line: progress(line, 0.2),
        )
        return learn_model(data.recording(data.training), job.subsystems, plan)

    working = job.working
    if not working or (job.calibrates and working.drivetrain):
        model = watchful(fit(None))
        if not working or calibrated_soundly(model, working, data.held_out):
            driving = sum(chunk.driving for chunk in data.chunks)
            message = f"calibrated on {driving:.0f} s of driving"
            fits = scores(model, data.held_out, None)
            revision = revision_of(model_text(model), message)
            return Outcome(message, revision, list(job.subsystems), None, _total(fits))
    candidate = job.online or fit(None if job.calibrates and not working.drivetrain else working)
    progress("checking on held-out data", 0.7)
    return _gated(job, data, candidate, working)


def _tamed(job: Job, data: _Data, candidate: Model, working: Model) -> dict[str, Subsystem]:
    """The candidate's subsystems, with each wheel held to the baseline."""
    offered, before = dict(candidate.subsystems), working.subsystems
    if drivetrain := working.drivetrain:
        offered |= {n: anchored(offered[n], before[n], drivetrain) for n in working.wheels}
        told = {s.subsystem for s, mode in job.labels if meanings(mode, FAULT_KINDS, {})}
        grown = {n for n in working.wheels if offered[n].names != before[n].names} - told
        for rows in working.data(data.everything) if grown else ():
            if (name := rows.name) in grown:
                offered[name] = without_doubtful(offered[name], before[name], rows, drivetrain)
    return offered


def _gated(job: Job, data: _Data, candidate: Model, working: Model) -> Outcome:
    """With the drivetrain kept, each subsystem passes or fails on its own."""
    offered = _tamed(job, data, candidate, working)
    grown = [n for n in working.wheels if offered[n].names != working.subsystems[n].names]
    faults = data.faults(working.wheels)
    new, old = (
        scores(model, data.held_out, faults)
        for model in (replace(working, subsystems=offered), working)
    )
    worse = [name for name in grown if new[name].log_likelihood < old[name].log_likelihood]
    if worse:  # A new name or mode should not wait for the rest of its fit to be better.
        second = offered | {n: cautious(offered[n], working.subsystems[n]) for n in worse}
        again = scores(replace(working, subsystems=second), data.held_out, faults)
        for name in worse:
            if again[name].log_likelihood > new[name].log_likelihood:
                offered[name], new[name] = second[name], again[name]
    taken, notes = [], []
    for name in job.only or offered:
        modes, had = (each[name].automaton.regime_modes for each in (offered, working.subsystems))
        added = [mode for mode in dict.fromkeys(modes) if mode not in had]
        gain = (new[name].log_likelihood - old[name].log_likelihood) / job.period
        least = _WORTH_A_CHANGE / (10 if job.cause == "request" else 1)
        if added or (modes != had and job.cause in ("novelty", "answers")):
            least = -_PRICE_OF_A_MODE
        if new[name].loses_faults(old[name], has_new_mode=bool(added)):
            notes.append(f"{name} is kept, since the fit misses its faults")
        elif gain >= least:
            taken.append(name)
            notes += [f"{name} has the new mode {mode}" for mode in added]
        elif added:
            notes.append(f"{name} is kept, since the fit is worse on held-out data")
    verdict = f"refitted {len(taken)} of {len(offered)}" if taken else "no better on held-out data"
    message = "; ".join([f"{'online' if job.online else 'batch'}: {verdict}", *notes])
    if not taken:
        return Outcome(message, None, (), None, _total(new), _total(old))
    model = replace(working, subsystems={**working.subsystems, **{n: offered[n] for n in taken}})
    after = old | {name: new[name] for name in taken}
    revision = revision_of(model_text(model), message)
    return Outcome(message, revision, taken, None, _total(after), _total(old))


def _total(found: dict[str, Score]) -> float:
    return float(np.mean([score.log_likelihood for score in found.values()]))
