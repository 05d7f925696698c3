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
from hybrid_model_learning.pipeline.analysis import modes_in
from hybrid_model_learning.pipeline.excerpts import spread_excerpt, stretch_rows, unknown_excerpt
from hybrid_model_learning.pipeline.fitted_rows import fitted_rows
from hybrid_model_learning.pipeline.learning import Plan, joined, learn_sources
from hybrid_model_learning.pipeline.models import Model
from hybrid_model_learning.pipeline.sources import LogFile, Reader, Source, Sources, readable
from hybrid_model_learning.pipeline.workers import Workers
from hybrid_model_learning.wheels.templates import at_rate, noise_floor

EXCERPT_VALUES = 3_000_000  # 83 minutes of six wheels at 50 Hz


class Excerpt(NamedTuple):
    source: Source
    whole: bool


class _Statistics(NamedTuple):
    moments: dict[str, tuple[int, Floats]]  # each subsystem's stride and expected moments
    unexplained: Source | None


def learn_fleet(
    reader: Reader, files: Sequence[LogFile], plan: Plan, workers: Workers
) -> tuple[Model, Sources, bool]:
    """The model, the excerpt that it was searched on, and whether that is all of every log."""
    rows = EXCERPT_VALUES // len(reader.signals)
    sampled = files[:: 1 + len(files) * stretch_rows(reader.period) // rows]
    found = workers.map(partial(_excerpt, reader, rows // len(sampled)), sampled)
    excerpts, warnings = readable(found)
    sample = reader.sources([each.source for each in excerpts], warnings)
    model = learn_sources(sample, plan)
    if len(sampled) == len(files) and all(each.whole for each in excerpts):
        return model, sample, True

    reader = replace(reader, pattern=None)  # The last pass checks that the rover is the same.
    plan.progress(f"gathering statistics from {len(files)} log{'s' * (len(files) > 1)}")
    moments, unexplained = _gathered(
        workers.map(partial(_statistics, reader, model, rows // 10), files), rows
    )
    if unexplained:
        plan.progress(f"learning what was new in {len(unexplained)} of them")
        sample = sample._replace(logs=[*sample.logs, *unexplained])
        # Wheels keep their nominal and gain modes. Other systems are searched again.
        start = replace(model, subsystems={name: model.subsystems[name] for name in model.wheels})
        model = learn_sources(
            sample, replace(plan, start=plan.start or (start if model.wheels else None))
        )
        moments, _ = _gathered(workers.map(partial(_statistics, reader, model, 0), files), 0)
    return _maximised(model, sample, moments), sample, False


def _excerpt(reader: Reader, rows: int, file: LogFile) -> Excerpt:
    source = reader.read(file)
    speeds = [each.velocity for each in reader.subsystems.values() if each.velocity]
    part = spread_excerpt(source.recording, rows, speeds)
    return Excerpt(source._replace(recording=part), part is source.recording)


def _statistics(reader: Reader, model: Model, rows: int, file: LogFile) -> _Statistics:
    source, moments = reader.read(file), {}
    for name, automaton, data, stride, _ in fitted_rows(model, source.recording, source.dead):
        log_likelihood, sums = expected_moments(pack(automaton), data, labels_for(automaton, data))
        if np.isfinite(log_likelihood) and np.isfinite(sums).all():
            moments[name] = stride, sums
    part = unknown_excerpt(modes_in(source, model), rows) if rows else None
    return _Statistics(moments, source._replace(recording=part) if part else None)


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
