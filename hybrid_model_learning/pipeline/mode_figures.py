"""Each mode's physical figures, in the user's units and in seconds, with their intervals."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from hybrid_model_learning.errors import InputError
from hybrid_model_learning.learning.constraints import Constraints
from hybrid_model_learning.learning.figures import Figure
from hybrid_model_learning.learning.units import centred
from hybrid_model_learning.model.automaton import UNKNOWN, Automaton
from hybrid_model_learning.model.feedback import loop_poles, steady_gains
from hybrid_model_learning.pipeline.analysis import LogModes
from hybrid_model_learning.pipeline.fitted_rows import FittedRows, fitted_rows
from hybrid_model_learning.pipeline.learning import join_recordings
from hybrid_model_learning.pipeline.models import Model, Subsystem
from hybrid_model_learning.wheels.balance import ACCELERATION, DIRECTION, VELOCITY
from hybrid_model_learning.wheels.kinds import ROLLING_KINDS
from hybrid_model_learning.wheels.level_ground import level_correction

_WHEEL_TERMS = {"friction": DIRECTION, "viscous friction": VELOCITY, "inertia": ACCELERATION}
_MOST_GAINS = 6  # of a regime
_MOST_VALUES = 400  # in a model, beyond which intervals would cost more than learning it
_MOST_WORK = 3_000_000  # values × samples

Figures = dict[tuple[str, str], Figure]  # by regime and name


def mode_figures(model: Model, logs: Sequence[LogModes]) -> dict[str, list[dict[str, Any]]]:
    """The intervals need the `logs` that the model was fitted to, and are left out with none."""
    figures = {name: dict(_figures(each)) for name, each in model.subsystems.items()}
    spans = {
        each.name: _spans(model.subsystems[each.name], each, figures[each.name])
        for each in _fits(model, logs)
    }
    period = model.period or 1.0
    described: dict[str, list[dict[str, Any]]] = {name: [] for name in figures}
    for name, subsystem in model.subsystems.items():
        for (regime, label), figure in figures[name].items():
            span = spans.get(name, {}).get(str((regime, label)), (figure(subsystem.automaton),))
            numbers = [float(f"{each * period**figure.time_power:.6g}") for each in span]
            unit = ("s" if model.period else "samples") if figure.time_power else ""
            if all(map(math.isfinite, numbers)):
                described[name].append(
                    {"mode": figure.mode, "regime": regime, "name": label, "unit": unit}
                    | dict(zip(("value", "low", "high"), numbers, strict=False))
                )
    return described


def _fits(model: Model, logs: Sequence[LogModes]) -> Iterator[FittedRows]:
    if not logs:
        return
    lengths = [len(log.recording.time) for log in logs]
    for each in fitted_rows(model, join_recordings([log.recording for log in logs])):
        alive = np.repeat([each.name in log.tracks for log in logs], lengths)
        each.data.outputs[~alive[:: each.stride]] = np.nan
        yield each


def _spans(subsystem: Subsystem, fitted: FittedRows, figures: Figures) -> dict[str, Any]:
    """Each figure's value, low and high. A wheel's terms are those of level ground."""
    found = _intervals(fitted, figures, subsystem.constraints)
    if not subsystem.signals.is_wheel:
        return found
    correction = level_correction(fitted.automaton, subsystem.kinds, fitted.data)
    for key in (key for key in figures if key[1] in _WHEEL_TERMS):
        value, *ends = found.pop(str(key), [figures[key](fitted.automaton)])
        if correction:
            shift, doubt = (each[_WHEEL_TERMS[key[1]]] for each in correction)
            reaches = [math.copysign(math.hypot(end - value, doubt), end - value) for end in ends]
            found[str(key)] = [value + shift + reach for reach in (0, *reaches)]
    return found


def _intervals(fitted: FittedRows, figures: Figures, constraints: Constraints) -> dict[str, Any]:
    from hybrid_model_learning.learning.intervals import intervals

    _, model, data, _, frozen = fitted
    # A wheel's noise mostly rests on its floor, and switching barely moves its friction.
    if frozen:
        frozen = {**frozen, "R": True, "transitions": True}
    values = sum(getattr(model, name).size for name in (*"ABbQCDdR", "transitions"))
    if not figures or (frozen is None and values > _MOST_VALUES):
        return {}
    if frozen is None and len(data) * values > _MOST_WORK:  # A part gives wider intervals.
        from hybrid_model_learning.learning.problem import spread_blocks

        data = data.take(spread_blocks(len(data), _MOST_WORK // values))
    if frozen is None and not constraints:  # Offsets move no figure, unless one is held.
        model, data = centred(model, data)
    named = {str(key): figure for key, figure in figures.items()}
    try:
        return intervals(model, data, named, frozen=frozen, constraints=constraints)
    except (InputError, np.linalg.LinAlgError):  # Too little data: the values stand alone.
        return {}


def _figures(subsystem: Subsystem) -> Iterator[tuple[tuple[str, str], Figure]]:
    modes = subsystem.automaton.regime_modes
    for regime, mode in enumerate(modes):
        label = f"{mode} #{modes[: regime + 1].count(mode)}" if modes.count(mode) > 1 else mode
        if subsystem.signals.is_wheel:
            if subsystem.kind(mode) not in ROLLING_KINDS:
                continue
            for name, column in _WHEEL_TERMS.items():
                yield (label, name), Figure(partial(_term, regime, column), mode=mode)
        elif mode != UNKNOWN:
            for name, figure in _responses(subsystem, regime):
                yield (label, name), figure
        for row, output in enumerate(subsystem.automaton.outputs[:_MOST_GAINS]):
            yield (label, f"noise of {output}"), Figure(partial(_noise, regime, row), True, 0, mode)


def _responses(subsystem: Subsystem, regime: int) -> Iterator[tuple[str, Figure]]:
    model, mode = subsystem.automaton, subsystem.automaton.regime_modes[regime]
    slowest = loop_poles(model, subsystem.features, regime).max(initial=0.0)
    if slowest >= 1:  # It never settles.
        return
    pairs = product(enumerate(model.outputs), enumerate(subsystem.signals.inputs))
    for (row, output), (column, cause) in list(pairs)[:_MOST_GAINS]:
        gain = partial(_gain, subsystem, regime, row, column)
        yield f"gain of {output} per {cause}", Figure(gain, mode=mode)
    if slowest > 0:
        yield "time constant", Figure(partial(_time_constant, subsystem, regime), True, 1, mode)


def _term(regime: int, column: int, model: Automaton) -> float:
    return float(model.D[regime, 0, column])


def _noise(regime: int, row: int, model: Automaton) -> float:
    return math.sqrt(abs(model.R[regime, row, row]))


def _gain(subsystem: Subsystem, regime: int, row: int, column: int, model: Automaton) -> float:
    gains = steady_gains(model, subsystem.features, subsystem.signals.inputs, regime)
    return float(gains[row, column])


def _time_constant(subsystem: Subsystem, regime: int, model: Automaton) -> float:
    slowest = loop_poles(model, subsystem.features, regime)[0]
    return -1 / math.log(slowest) if 0 < slowest < 1 else math.nan
