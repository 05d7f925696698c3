"""Learning from any number of logs, holding one at a time.

The search runs on a bounded excerpt. Then every log gives its statistics and whatever the model
cannot explain, so that a fault in one log of hundreds still becomes a mode.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hybrid_model_learning.arrays import Floats
from hybrid_model_learning.errors import InputError
from hybrid_model_learning.inference.layout import pack, unpack
from hybrid_model_learning.inference.passes import expected_moments, labels_for
from hybrid_model_learning.learning.constrained_step import MStep
from hybrid_model_learning.learning.em import noise_floors
from hybrid_model_learning.pipeline.answered_tracks import answered_modes
from hybrid_model_learning.pipeline.excerpts import excerpt, spread_rows, stretch_rows, unknown_rows
from hybrid_model_learning.pipeline.fitted_rows import fitted_rows
from hybrid_model_learning.pipeline.fleet_labels import Span, labelled_spans
from hybrid_model_learning.pipeline.learning import Plan, joined, learn_sources
from hybrid_model_learning.pipeline.models import Model
from hybrid_model_learning.pipeline.sources import LogFile, Reader, Source, Sources, readable
from hybrid_model_learning.pipeline.workers import Workers
from hybrid_model_learning.wheels.templates import at_rate, noise_floor

EXCERPT_VALUES = 3_000_000  # 83 minutes of six wheels at 50 Hz


class Fleet(NamedTuple):
    model: Model
    sample: Sources  # what the model was searched on
    is_whole: bool  # whether that is all of every log


class _Cut(NamedTuple):
    file: LogFile
    labelled: Sequence[Span]

    def __str__(self) -> str:
        return str(self.file)


class _Statistics(NamedTuple):
    moments: dict[str, tuple[int, Floats]]  # each subsystem's stride and expected moments
    unexplained: Source | None


def learn_fleet(reader: Reader, files: Sequence[LogFile], plan: Plan, workers: Workers) -> Fleet:
    rows, length = EXCERPT_VALUES // len(reader.signals), stretch_rows(reader.period)
    spans, every = labelled_spans(files, rows, length), 1 + len(files) * length // rows
    cuts = [
        _Cut(file, spans.get(file.name, ()))
        for index, file in enumerate(files)
        if index % every == 0 or file.name in spans
    ]
    excerpts, warnings = readable(workers.map(partial(_excerpt, reader, rows // len(cuts)), cuts))
    sample = reader.sources([source for source, _ in excerpts], warnings)
    model = learn_sources(sample, plan)
    if len(cuts) == len(files):
        if all(is_whole for _, is_whole in excerpts):
            return Fleet(model, sample, True)
        reader = reader.trusting()

    plan.progress(f"gathering statistics from {len(files)} log{'s' * (len(files) > 1)}")
    gather = partial(_statistics, reader, model, plan.label_error, rows // 10)
    moments, unexplained = _gathered(workers.map(gather, files), rows)
    if unexplained:
        plan.progress(f"learning what was new in {len(unexplained)} of them")
        sample = sample._replace(logs=[*sample.logs, *unexplained])
        # Wheels keep their nominal and gain modes. Other systems are searched again.
        start = replace(model, subsystems={name: model.subsystems[name] for name in model.wheels})
        model = learn_sources(
            sample, replace(plan, start=plan.start or (start if model.wheels else None))
        )
    if spans:  # A step on the signals alone would undo what the labels taught.
        return Fleet(model, sample, False)
    if unexplained:
        gather = partial(_statistics, reader.trusting(), model, plan.label_error, 0)
        moments, _ = _gathered(workers.map(gather, files), 0)
    return Fleet(_maximised(model, sample, moments), sample, False)


def _excerpt(reader: Reader, rows: int, cut: _Cut) -> tuple[Source, bool]:
    source = reader.read(cut.file)
    speeds = [each.velocity for each in reader.subsystems.values() if each.velocity]
    kept = spread_rows(source.recording, rows, speeds)
    for start, stop in cut.labelled:
        kept[start:stop] = True
    return excerpt(source, kept), bool(kept.all())


def _statistics(
    reader: Reader, model: Model, label_error: float, rows: int, file: LogFile
) -> _Statistics:
    source, moments = reader.read(file), {}
    for name, automaton, data, stride, _ in fitted_rows(model, source.recording, source.dead):
        log_likelihood, sums = expected_moments(pack(automaton), data, labels_for(automaton, data))
        if np.isfinite(log_likelihood) and np.isfinite(sums).all():
            moments[name] = stride, sums
    if not rows:
        return _Statistics(moments, None)
    kept = unknown_rows(answered_modes(source, model, label_error)[0], rows)
    return _Statistics(moments, excerpt(source, kept) if kept.any() else None)


def _gathered(
    found: Iterator[_Statistics | InputError], rows: int
) -> tuple[dict[tuple[str, int], Floats], list[Source]]:
    """Sums in the logs' order, so that the result does not depend on who read them."""
    moments: dict[tuple[str, int], Any] = {}
    unexplained: list[Source] = []
    for each in found:
        if isinstance(each, InputError):  # It is named when the results are written.
            continue
        for name, (stride, sums) in each.moments.items():
            moments[name, stride] = moments.get((name, stride), 0) + sums
        if each.unexplained:
            unexplained.append(each.unexplained)
            while sum(len(source.recording.values) for source in unexplained) > rows:
                del unexplained[1::2]
    return moments, unexplained


def _maximised(model: Model, sample: Sources, moments: dict[tuple[str, int], Floats]) -> Model:
    """One step of EM on all the logs, which above all corrects the switching rates."""
    subsystems = dict(model.subsystems)
    for name, automaton, data, stride, frozen in fitted_rows(model, joined(sample)):
        subsystem, floors = subsystems[name], noise_floors(data)
        if frozen and model.drivetrain:  # A rare fault's coefficients need the search's prior.
            rare = np.array([subsystem.kind(mode) != "nominal" for mode in automaton.regime_modes])
            frozen = {**frozen, "D": frozen["D"] | rare[:, None, None]}
            floors = noise_floor(model.drivetrain)
        if (name, stride) in moments:
            flat = pack(automaton)
            MStep(automaton, frozen, subsystem.constraints)(flat, moments[name, stride], floors)
            fitted = unpack(flat, automaton)
            subsystems[name] = replace(
                subsystem, automaton=at_rate(fitted, 1 / stride) if frozen else fitted
            )
    return replace(model, subsystems=subsystems)
