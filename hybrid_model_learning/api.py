"""The command's verbs, on arrays."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from hybrid_model_learning.arrays import Floats
from hybrid_model_learning.errors import InputError, not_found
from hybrid_model_learning.pipeline.analysis import Analysis
from hybrid_model_learning.pipeline.array_labels import array_labels
from hybrid_model_learning.pipeline.array_logs import Signals, array_sources
from hybrid_model_learning.pipeline.learning import join_recordings
from hybrid_model_learning.pipeline.model_file import model_text
from hybrid_model_learning.pipeline.models import Model
from hybrid_model_learning.pipeline.prediction import Prediction, predict_arrays
from hybrid_model_learning.pipeline.questions import Asking, Question, choose_questions
from hybrid_model_learning.pipeline.result_files import write_results
from hybrid_model_learning.pipeline.runs import estimate_from, learn_from, plan_of
from hybrid_model_learning.pipeline.summary import summarise, summary_lines
from hybrid_model_learning.pipeline.tracks import Track
from hybrid_model_learning.queries import ANSWER_ERROR
from hybrid_model_learning.queries.answers import Answer
from hybrid_model_learning.queries.value import Criterion
from hybrid_model_learning.settings.ask import AskSettings
from hybrid_model_learning.settings.base import checked


@dataclass(frozen=True, repr=False)
class Result(Analysis):
    """A model, and every sample's mode. Printing it gives the command's summary."""

    answers: tuple[Answer, ...] = ()  # the labels that it was learned from
    label_error: float = ANSWER_ERROR

    @cached_property
    def summary(self) -> dict[str, Any]:
        """As `summary.json`."""
        return summarise(self)

    @property
    def modes(self) -> np.ndarray:
        """Each sample's mode by name, (samples,) or (samples, wheels), with logs end to end."""
        return self._stacked(lambda track: track.labels)

    @property
    def probability(self) -> Floats:
        """The probability of each of `modes`."""
        return self._stacked(lambda track: track.probability)

    def track(self, subsystem: str, log: int = 0) -> Track:
        tracks = self.logs[log].tracks
        if subsystem not in tracks:
            raise not_found("subsystem", subsystem, tracks)
        return tracks[subsystem]

    def save(self, folder: Path | str) -> None:
        """Writes what the command writes."""
        write_results(self, Path(folder), {"model.yaml": model_text(self.model)})

    def __repr__(self) -> str:
        return "\n".join(summary_lines(self.summary))

    def _stacked(self, part: Callable[[Track], np.ndarray]) -> np.ndarray:
        columns = [
            np.concatenate([part(self.track(name, log)) for log in range(len(self.logs))])
            for name in self.model.subsystems
        ]
        return columns[0] if len(columns) == 1 else np.column_stack(columns)


def learn(
    outputs: Signals = None,
    inputs: Signals = None,
    *,
    current: Signals = None,
    velocity: Signals = None,
    command: Signals = None,
    period: float | None = None,
    modes: int | str = "auto",
    states: int | str = "auto",
    guards: str | Sequence[str] = "auto",
    labels: Any = None,
    label_error: float = ANSWER_ERROR,
    start: Model | None = None,
    seed: int = 0,
    time_budget: float | None = None,
    progress: Callable[[str], None] = lambda _: None,
) -> Result:
    """Learns wheels from `current` and `velocity`, or any system from `outputs` and `inputs`.

    Each is (samples,) or (samples, channels), a mapping from names to (samples,), or a list of
    these for several logs. NaN is "not measured". `period` is the seconds between samples.

    `labels` is a mode's name for each sample (None or "" where there is none), or for each log,
    or a labels file, or a list of `Answer`s. `label_error` is how often a lone sample's is wrong.
    """
    if not 0 <= label_error < 0.5:
        raise InputError("label_error must be at least 0 and less than 0.5")
    if period is None and not (start and start.period) and current is not None:
        raise InputError("wheels need period, the seconds between samples")
    plan = plan_of(
        modes, states, (guards,) if isinstance(guards, str) else tuple(guards) or ("none",)
    )
    plan = replace(plan, start=start, seed=seed, time_budget=time_budget, progress=progress)
    given = _roles(outputs, inputs, current, velocity, command)
    sources = array_sources(given, _period(period, start), start)
    plan = replace(plan, labels=array_labels(labels, sources), label_error=label_error)
    return Result(**vars(learn_from(sources, plan)), answers=plan.labels, label_error=label_error)


def ask(
    result: Result,
    count: int = 10,
    *,
    criterion: Criterion = "error",
    threshold: float = 0.0,
    stretches: bool = False,
) -> list[Question]:
    """The most valuable questions about a result, on the rows of its logs end to end.

    Give `[*result.answers, question.answer("sticking"), ...]` to `learn` as its `labels`.
    """
    options = {"count": count, "criterion": criterion, "threshold": threshold}
    checked(AskSettings, {"folder": "."} | options)
    recording = join_recordings([log.recording for log in result.logs])
    asking = Asking(criterion, threshold, stretches, result.label_error)
    return choose_questions(result.model, recording, result.answers, count, asking)


def estimate(
    model: Model,
    outputs: Signals = None,
    inputs: Signals = None,
    *,
    current: Signals = None,
    velocity: Signals = None,
    command: Signals = None,
    causal: bool = False,
) -> Result:
    """The modes in samples that are `model.period` apart; with `causal`, from the past only."""
    given = _roles(outputs, inputs, current, velocity, command)
    sources = array_sources(given, _period(None, model), model)
    return Result(**vars(estimate_from(sources, model, causal=causal)))


def predict(
    model: Model,
    inputs: Signals = None,
    *,
    outputs: Signals = None,
    velocity: Signals = None,
    command: Signals = None,
    current: Signals = None,
    seed: int = 0,
) -> Prediction:
    """A free run from `inputs`, or wheels' currents from their `velocity`.

    `outputs` or `current`, if given, are only compared with it.
    """
    given = _roles(outputs, inputs, current, velocity, command)
    return predict_arrays(model, given, _period(None, model), seed)


def _roles(*signals: Signals) -> dict[str, Signals]:
    return dict(zip(("outputs", "inputs", "current", "velocity", "command"), signals, strict=True))


def _period(given: float | None, model: Model | None) -> float:
    known = model.period if model else None
    if known and given not in (None, known):
        raise InputError(f"period is {given}, but the starting model's is {known}")
    return known or (1.0 if given is None else given)
