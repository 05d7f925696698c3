"""`learn` and `estimate`: logs and settings in, a folder of results out."""

from collections.abc import Callable
from dataclasses import replace
from numbers import Integral
from typing import Any

import yaml

from hybrid_model_learning.errors import InputError
from hybrid_model_learning.model.automaton import check_sizes
from hybrid_model_learning.model.guards import Guard, parse_guard
from hybrid_model_learning.pipeline.analysis import Analysis, LogModes
from hybrid_model_learning.pipeline.answer_files import gather_labels, save_answers
from hybrid_model_learning.pipeline.answered_tracks import with_answers
from hybrid_model_learning.pipeline.label_rows import LogClocks
from hybrid_model_learning.pipeline.learning import Plan, join_recordings, learn_model
from hybrid_model_learning.pipeline.model_file import load_model, model_text
from hybrid_model_learning.pipeline.models import Model
from hybrid_model_learning.pipeline.result_files import write_results
from hybrid_model_learning.pipeline.sources import (
    Sources,
    living,
    read_to_estimate,
    read_to_learn,
    without_dead,
)
from hybrid_model_learning.pipeline.tracks import track_modes
from hybrid_model_learning.settings.analysis import EstimateSettings, LearnSettings
from hybrid_model_learning.telemetry.logs import expand_logs, log_names
from hybrid_model_learning.telemetry.recording import Recording

Summary = dict[str, Any]


def run_learn(settings: LearnSettings, progress: Callable[[str], None] = lambda _: None) -> Summary:
    plan = plan_of(settings.modes, settings.states, settings.guards)
    start = load_model(settings.start_model) if settings.start_model else None
    plan = replace(plan, start=start, seed=settings.seed, time_budget=settings.time_budget)
    sources = read_to_learn(settings, start)
    clocks = LogClocks(sources, _unread(settings, sources), settings.cut)
    said = gather_labels(settings.labels, settings.out, clocks)
    sources.warnings.extend(said.warnings)
    plan = replace(plan, labels=said.answers, label_error=settings.label_error)
    analysis = learn_from(sources, replace(plan, progress=progress))
    save_answers(settings.out, said.labels)
    texts = {"model.yaml": model_text(analysis.model), "run.yaml": run_text(settings, sources)}
    return write_results(analysis, settings.out, texts)


def _unread(settings: LearnSettings, sources: Sources) -> list[str]:
    """The logs that were left out. A label for one is no mistake."""
    read = {log.name for log in sources.logs}
    given = log_names(expand_logs(settings.logs)) if settings.labels else []
    return [name for name in given if name not in read]


def run_estimate(settings: EstimateSettings) -> Summary:
    model = load_model(settings.model)
    analysis = estimate_from(read_to_estimate(settings, model), model, causal=settings.causal)
    if settings.bag:
        from hybrid_model_learning.pipeline.mode_bags import bag_paths, write_mode_bags

        write_mode_bags(analysis, bag_paths(settings.out, [log.name for log in analysis.logs]))
    return write_results(analysis, settings.out)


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
    subsystems = living(sources.subsystems, [log.dead for log in sources.logs])
    dead = sources.subsystems.keys() - subsystems.keys()
    labels = tuple(label for label in plan.labels if label.subsystem not in dead)
    model = learn_model(
        joined(sources), subsystems, replace(plan, held=sources.held, labels=labels)
    )
    return analysis_of(sources, model, plan)


def joined(sources: Sources) -> Recording:
    """The logs end to end. Answers and questions count its rows."""
    return join_recordings([without_dead(log, sources.subsystems) for log in sources.logs])


def analysis_of(sources: Sources, model: Model, plan: Plan) -> Analysis:
    """The modes in the logs that `model` was learned from, given the plan's labels."""
    analysis = replace(estimate_from(sources, model, causal=False), fitted=True)
    return with_answers(analysis, plan.labels, plan.label_error)


def estimate_from(sources: Sources, model: Model, *, causal: bool) -> Analysis:
    living(sources.subsystems, [log.dead for log in sources.logs])
    logs = [
        LogModes(
            log.name, log.recording, track_modes(model, log.recording, causal=causal, skip=log.dead)
        )
        for log in sources.logs
    ]
    return Analysis(model, logs, causal, tuple(sources.warnings))


def run_text(settings: LearnSettings, sources: Sources) -> str:
    """`run.yaml`: the settings, with paths that hold from any folder."""
    paths = {
        "logs": tuple(log.path.absolute() for log in sources.logs),
        "msg_path": tuple(path.absolute() for path in settings.msg_path),
        "labels": tuple(path.absolute() for path in settings.labels),
    } | {
        name: path.absolute()
        for name in ("config", "start_model")
        if (path := getattr(settings, name))
    }
    document = settings.model_copy(update=paths).model_dump(
        mode="json", by_alias=True, exclude_defaults=True, exclude={"out", "as_json"}
    )
    return yaml.safe_dump(document, sort_keys=False, allow_unicode=True)
