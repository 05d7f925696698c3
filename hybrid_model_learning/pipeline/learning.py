"""From a recording to a model of each of its subsystems."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from hybrid_model_learning.errors import InputError, not_found
from hybrid_model_learning.inference.novelty import Novelty
from hybrid_model_learning.inference.passes import filter_modes
from hybrid_model_learning.learning.constraints import Constraints
from hybrid_model_learning.learning.labelled import fit_answered
from hybrid_model_learning.model.features import feature_series
from hybrid_model_learning.model.guards import Guard
from hybrid_model_learning.pipeline.models import (
    FitRecord,
    Model,
    Subsystem,
    scaled_signals,
    wheel_signals,
    without_names,
)
from hybrid_model_learning.pipeline.sources import Sources, answers_of, living, without_dead
from hybrid_model_learning.queries import ANSWER_ERROR
from hybrid_model_learning.queries.answers import Answer, answered
from hybrid_model_learning.settings.logs import SubsystemSignals
from hybrid_model_learning.telemetry.recording import Recording
from hybrid_model_learning.threads import in_parallel
from hybrid_model_learning.wheels.calibration import calibrate, learning_rows
from hybrid_model_learning.wheels.drivetrain import Drivetrain
from hybrid_model_learning.wheels.modes import KnownModes, WheelData, WheelFit, learn_wheel
from hybrid_model_learning.wheels.naming import name_wheels, outvoted_names

_LEAST_SAMPLES = 10


@dataclass(frozen=True)
class Plan:
    """What the user has fixed. None leaves a thing to be found."""

    modes: int | None = None
    states: int | None = None
    guards: tuple[Guard, ...] | None = None
    start: Model | None = None
    held: tuple[str, ...] = ()
    labels: tuple[Answer, ...] = ()  # on the rows of the recording
    label_error: float = ANSWER_ERROR
    seed: int = 0
    time_budget: float | None = None
    progress: Callable[[str], None] = lambda _: None


def learn_model(
    recording: Recording, subsystems: Mapping[str, SubsystemSignals], plan: Plan | None = None
) -> Model:
    plan = plan or Plan()
    if recording.arrived.sum() < _LEAST_SAMPLES:
        raise InputError(
            f"{recording.arrived.sum()} samples are too few; learning needs {_LEAST_SAMPLES}"
        )
    _check_guards(subsystems, plan)
    if plan.start and not plan.start.subsystems.keys() & subsystems.keys():
        name = next(iter(subsystems))
        raise not_found("subsystem in the starting model named", name, plan.start.subsystems)
    for label in plan.labels:
        if label.subsystem is not None and label.subsystem not in subsystems:
            raise InputError(
                f"{label.place}: {not_found('subsystem', label.subsystem, subsystems)}"
            )
    wheels = {name: signals for name, signals in subsystems.items() if signals.is_wheel}
    # Our own threads use the cores. Those of BLAS would also make the rounding depend on them.
    with threadpool_limits(1):
        drivetrain, learned = _learn_wheels(recording, wheels, plan) if wheels else (None, {})
        for name in (name for name in subsystems if name not in wheels):
            learned[name] = _learn_system(name, recording, subsystems[name], plan)
    return Model({name: learned[name] for name in subsystems}, recording.period, drivetrain)


def _guard_names(signals: SubsystemSignals) -> dict[str, str]:
    """From what a user may call a signal to the automaton's name for it."""
    if not signals.is_wheel:
        return {signal: signal for signal in signals.signals}
    roles = {role: getattr(signals, role) for role in ("current", "velocity", "command")}
    return {name: role for role, signal in roles.items() if signal for name in (role, signal)}


def _check_guards(subsystems: Mapping[str, SubsystemSignals], plan: Plan) -> None:
    known = [name for signals in subsystems.values() for name in _guard_names(signals)]
    for guard in plan.guards or ():
        if guard.signal not in known:
            raise not_found("signal for a guard named", guard.signal, known)


def _own_guards(signals: SubsystemSignals, plan: Plan) -> list[Guard] | None:
    if plan.guards is None:
        return None
    names = _guard_names(signals)
    return [replace(g, signal=names[g.signal]) for g in plan.guards if g.signal in names]


def _learn_wheels(
    recording: Recording, wheels: Mapping[str, SubsystemSignals], plan: Plan
) -> tuple[Drivetrain, dict[str, Subsystem]]:
    if plan.states:
        raise InputError("a wheel's model has no hidden state; use --output and --input for one")
    signals = wheel_signals(wheels, recording.signals, recording.values, recording.bounds)
    earlier = plan.start.subsystems if plan.start else {}
    if plan.start and plan.start.drivetrain and wheels.keys() <= plan.start.wheels.keys():
        mountings = {name: plan.start.drivetrain.wheels[name] for name in wheels}
        drivetrain = replace(plan.start.drivetrain, wheels=mountings)
    else:
        sides = {name: wheel.side for name, wheel in wheels.items()}
        drivetrain, earlier = calibrate(signals, sides, recording.period), {}
    chosen = learning_rows(signals, recording.period)
    rows = drivetrain.rows(signals, chosen.rows)

    def learn(w: int, name: str) -> tuple[WheelFit, WheelData]:
        data = WheelData(rows.tables[w], rows.motions[w], rows.loads[w, :, 0], chosen)
        known = KnownModes(earlier[name].automaton, earlier[name].kinds) if earlier else None
        guards = _own_guards(wheels[name], plan)
        found = learn_wheel(data, drivetrain, guards=guards, most_modes=plan.modes, known=known)
        return found, data

    def subsystem(name: str, found: WheelFit) -> Subsystem:
        record = FitRecord(found.fit.stop_reason, found.fit.trace)
        return Subsystem(wheels[name], found.model, {}, found.kinds, (), found.novelty, record)

    plan.progress(f"learning {len(wheels)} wheel{'s' * (len(wheels) > 1)}")
    fits = in_parallel(learn, range(len(wheels)), wheels)
    said = [answered(plan.labels, name, len(recording.values), plan.label_error) for name in wheels]
    if plan.start and earlier and (outvoted := outvoted_names(fits, said)):
        start = without_names(plan.start, outvoted)
        return _learn_wheels(recording, wheels, replace(plan, start=start))
    named = zip(wheels, name_wheels(fits, said, drivetrain), strict=True)
    return drivetrain, {name: subsystem(name, found) for name, found in named}


def _learn_system(
    name: str, recording: Recording, system: SubsystemSignals, plan: Plan
) -> Subsystem:
    signals = scaled_signals(system, recording.signals, recording.values)
    guards, earlier = _own_guards(system, plan), plan.start and plan.start.subsystems.get(name)
    said = answered(plan.labels, name, len(recording.values), plan.label_error)
    constraints = earlier.constraints if earlier else Constraints()
    if earlier:
        _check_start(name, earlier, system, plan)
        features = earlier.features
        data = feature_series(signals, system.outputs, features, recording.bounds)
        start = earlier.automaton if guards is None else earlier.automaton.with_guards(guards)
        fit = fit_answered(
            start, data, said, modes=plan.modes, settled=True, constraints=constraints
        )
        automaton, record = fit.model, FitRecord(fit.stop_reason, fit.trace)
    else:
        from hybrid_model_learning.learning.labelled_search import learn_labelled

        found = learn_labelled(
            said,
            signals,
            recording.bounds,
            system.outputs,
            system.inputs,
            modes=plan.modes,
            states=plan.states,
            guards=guards,
            seed=plan.seed,
            time_budget=plan.time_budget,
            progress=lambda line: plan.progress(f"{name}: {line}"),
        )
        automaton, features = found.model, found.features
        record = FitRecord(found.stop_reason, found.trace, found.runners_up)
        data = feature_series(signals, system.outputs, features, recording.bounds)
    novelty = Novelty().above(filter_modes(automaton, data).misfit)
    held = tuple(signal for signal in system.inputs if signal in plan.held)
    learned = Subsystem(system, automaton, features, {}, held, novelty, record, constraints)
    # Whoever asks for one linear mode, or for constraints, wants the free run of just that.
    if plan.modes == 1 or constraints or record.stop_reason == "time_budget":
        return learned
    from hybrid_model_learning.learning.predictors import learn_predictors

    predictors = learn_predictors(automaton, features, signals, recording.bounds)
    return replace(learned, predictors=predictors)


def _check_start(name: str, start: Subsystem, system: SubsystemSignals, plan: Plan) -> None:
    model, given = start.automaton, start.signals
    if (given.outputs, set(given.inputs)) != (system.outputs, set(system.inputs)):
        raise InputError(
            f"{name}: the starting model is of other signals: {', '.join(given.signals)}"
        )
    if start.constraints.stable and any(f.signal in given.outputs for f in start.features.values()):
        raise InputError(
            f"{name}: stable holds the poles of A, but this model's lie in its lagged outputs;"
            " start from one that was learned with --states 1 or more"
        )
    for what, asked, has in (
        ("modes", plan.modes, model.modes),
        ("states", plan.states, model.states),
    ):
        if asked not in (None, len(has)) and not (what == "modes" and plan.labels):
            raise InputError(f"{name}: the starting model has {len(has)} {what}, not {asked}")


def learn_sources(sources: Sources, plan: Plan) -> Model:
    """Leaves out the subsystems that are dead in every log."""
    subsystems = living(sources.subsystems, [log.dead for log in sources.logs])
    dead = sources.subsystems.keys() - subsystems.keys()
    given = (*plan.labels, *answers_of(sources.logs))
    labels = tuple(label for label in given if label.subsystem not in dead)
    return learn_model(joined(sources), subsystems, replace(plan, held=sources.held, labels=labels))


def joined(sources: Sources) -> Recording:
    """The logs end to end. Answers and questions count its rows."""
    return join_recordings([without_dead(log, sources.subsystems) for log in sources.logs])


def join_recordings(recordings: list[Recording]) -> Recording:
    """Logs end to end, each with its own sequences."""
    if len(recordings) == 1:
        return recordings[0]
    starts = np.cumsum([0, *(len(each.values) for each in recordings)])
    bounds = [each.bounds[:-1] + start for each, start in zip(recordings, starts, strict=False)]
    values, time, arrived = (
        np.concatenate([getattr(each, part) for each in recordings])
        for part in ("values", "time", "arrived")
    )
    first = recordings[0]
    edges = np.append(np.concatenate(bounds), starts[-1])
    return Recording(first.signals, values, first.period, time, arrived, edges)
