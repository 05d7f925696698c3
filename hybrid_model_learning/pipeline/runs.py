"""`learn` and `estimate`: logs and settings in, a folder of results out."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import yaml

from hybrid_model_learning.errors import InputError
from hybrid_model_learning.files import staged
from hybrid_model_learning.model.automaton import check_sizes
from hybrid_model_learning.model.guards import Guard, parse_guard
from hybrid_model_learning.pipeline.analysis import Analysis, modes_in
from hybrid_model_learning.pipeline.answer_files import ANSWERS, Gathered, save_answers
from hybrid_model_learning.pipeline.answered_tracks import answered_modes, with_answers
from hybrid_model_learning.pipeline.fleet import learn_fleet
from hybrid_model_learning.pipeline.fleet_labels import with_labels
from hybrid_model_learning.pipeline.learning import Plan, learn_sources
from hybrid_model_learning.pipeline.model_file import load_model, model_text
from hybrid_model_learning.pipeline.models import Model
from hybrid_model_learning.pipeline.result_files import (
    LogResult,
    gather_results,
    log_result,
    write_results,
)
from hybrid_model_learning.pipeline.sources import (
    LogFile,
    Reader,
    Sources,
    answers_of,
    living,
    named_config,
    readable,
    survey,
)
from hybrid_model_learning.pipeline.workers import Workers, workers_at
from hybrid_model_learning.queries import ANSWER_ERROR
from hybrid_model_learning.settings.analysis import EstimateSettings, LearnSettings, LogSettings

AnySettings = TypeVar("AnySettings", bound=LogSettings)
Summary = dict[str, Any]


def run_learn(settings: LearnSettings, progress: Callable[[str], None] = lambda _: None) -> Summary:
    plan = plan_of(settings.modes, settings.states, settings.guards)
    start = load_model(settings.start_model) if settings.start_model else None
    plan = replace(plan, start=start, seed=settings.seed, time_budget=settings.time_budget)
    plan = replace(plan, label_error=settings.label_error, progress=progress)
    settings = _with_absolute_paths(settings) if settings.scheduler else settings
    with workers_at(settings.scheduler) as workers:
        looking = partial(survey, config=named_config(settings), model=start)
        reader, files = workers.call(looking, settings)
        said = Gathered([], (), [])
        if settings.labels or (settings.out / ANSWERS).exists():
            files, said = with_labels(settings, reader, files, workers)
            reader = reader.trusting()
        model, sample, is_whole = learn_fleet(reader, files, plan, workers)
        save_answers(settings.out, said.labels)
        texts = {"model.yaml": model_text(model), "run.yaml": run_text(settings, files)}
        if is_whole:
            sample.warnings.extend(said.warnings)
            analysis = analysis_of(sample, model, replace(plan, labels=answers_of(sample.logs)))
            return write_results(analysis, settings.out, texts)
        analysis = estimate_from(sample, model, causal=False)
        analysis = replace(analysis, fitted=True, warnings=tuple(said.warnings))
        return _write_each(
            analysis, reader.trusting(), files, workers, texts, label_error=plan.label_error
        )


def run_estimate(settings: EstimateSettings) -> Summary:
    model = load_model(settings.model)
    settings = _with_absolute_paths(settings) if settings.scheduler else settings
    with workers_at(settings.scheduler) as workers:
        reader, files = workers.call(partial(survey, config=None, model=model), settings)
        bags = []
        if settings.bag:
            from hybrid_model_learning.pipeline.mode_bags import bag_paths

            bags = bag_paths(settings.out, [file.name for file in files])
        return _write_each(Analysis(model, [], settings.causal), reader, files, workers, {}, bags)


class _Job(NamedTuple):
    file: LogFile
    part: Path
    bag: Path | None

    def __str__(self) -> str:
        return str(self.file)


def _write_each(
    analysis: Analysis,
    reader: Reader,
    files: Sequence[LogFile],
    workers: Workers,
    texts: Mapping[str, str],
    bags: Sequence[Path] = (),
    label_error: float = ANSWER_ERROR,
) -> Summary:
    """The results of `analysis.model` on every log, each read and put aside in turn."""
    with staged(reader.settings.out) as scratch:
        jobs = [
            _Job(file, scratch / f"{index}.part", bags[index] if bags else None)
            for index, file in enumerate(files)
        ]
        work = partial(_write_one, reader, analysis.model, analysis.causal, label_error, len(files))
        found, warnings = readable(workers.map(work, jobs))
        results, lines, dead = zip(*found, strict=True)
        living({name: each.signals for name, each in analysis.model.subsystems.items()}, dead)
        told = replace(analysis, warnings=(*warnings, *chain(*lines), *analysis.warnings))
        return gather_results(told, results, scratch, texts)


def _write_one(
    reader: Reader, model: Model, causal: bool, label_error: float, logs: int, job: _Job
) -> tuple[LogResult, list[str], dict[str, str]]:
    source = reader.read(job.file)
    log, conflicts = answered_modes(source, model, label_error, causal=causal)
    if job.bag:
        from hybrid_model_learning.pipeline.mode_bags import write_mode_bag

        write_mode_bag(model, log, job.bag, causal=causal)
    return log_result(model, log, job.part, logs), [*source.warnings, *conflicts], source.dead


def plan_of(modes: int | str, states: int | str, guards: tuple[str, ...]) -> Plan:
    """From the options as users write them."""
    for name, count in (("modes", modes), ("states", states)):
        if count != "auto" and not isinstance(count, Integral):
            raise InputError(f"{name} must be a whole number or auto, not {count!r}")
    counts = [None if count == "auto" else int(count) for count in (modes, states)]
    check_sizes(regimes=1 if counts[0] is None else counts[0], states=counts[1] or 0)
    words = {guard.strip().lower() for guard in guards}
    if words & {"auto", "none"} and len(words) > 1:
        raise InputError("a guard of auto or none cannot stand beside another")
    parsed: tuple[Guard, ...] | None = None
    if words - {"auto"}:
        parsed = () if "none" in words else tuple(map(parse_guard, guards))
    return Plan(modes=counts[0], states=counts[1], guards=parsed)


def learn_from(sources: Sources, plan: Plan) -> Analysis:
    return analysis_of(sources, learn_sources(sources, plan), plan)


def analysis_of(sources: Sources, model: Model, plan: Plan) -> Analysis:
    """The modes in the logs that `model` was learned from, given the plan's labels."""
    analysis = replace(estimate_from(sources, model, causal=False), fitted=True)
    return with_answers(analysis, plan.labels, plan.label_error)


def estimate_from(sources: Sources, model: Model, *, causal: bool) -> Analysis:
    living(sources.subsystems, [log.dead for log in sources.logs])
    logs = [modes_in(log, model, causal=causal) for log in sources.logs]
    return Analysis(model, logs, causal, tuple(sources.warnings))


def run_text(settings: LearnSettings, files: Sequence[LogFile]) -> str:
    """`run.yaml`: the settings, with paths that hold from any folder."""
    named = settings.model_copy(update={"logs": tuple(file.path for file in files)})
    document = _with_absolute_paths(named).model_dump(
        mode="json", by_alias=True, exclude_defaults=True, exclude={"out", "as_json", "scheduler"}
    )
    return yaml.safe_dump(document, sort_keys=False, allow_unicode=True)


def _with_absolute_paths(settings: AnySettings) -> AnySettings:
    def absolute(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(absolute, value))
        return value.absolute() if isinstance(value, Path) else value

    return settings.model_copy(update={name: absolute(value) for name, value in settings})
