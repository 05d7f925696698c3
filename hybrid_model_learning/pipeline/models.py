"""A whole model: every subsystem's automaton, and the way from logged signals to its data."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from hybrid_model_learning.arrays import Floats, Ints
from hybrid_model_learning.inference.novelty import Novelty
from hybrid_model_learning.learning.constraints import Constraints
from hybrid_model_learning.model.automaton import UNKNOWN, Automaton
from hybrid_model_learning.model.features import Feature, feature_series
from hybrid_model_learning.model.predictor import Predictor
from hybrid_model_learning.model.series import Series
from hybrid_model_learning.queries.answers import name_key
from hybrid_model_learning.settings.logs import SubsystemSignals
from hybrid_model_learning.telemetry.recording import Recording
from hybrid_model_learning.wheels.calibration import sliced_rows
from hybrid_model_learning.wheels.drivetrain import Drivetrain, WheelSignals
from hybrid_model_learning.wheels.motion import wheel_series

_MOST_WHEEL_ROWS = 4_000_000  # held at once
_EVERY_ROW = slice(None)


@dataclass(frozen=True)
class FitRecord:
    """How a subsystem's learning went."""

    stop_reason: str = "given"
    trace: tuple[float, ...] = ()  # each iterate's log-likelihood per sample
    runners_up: tuple[str, ...] = ()


@dataclass(frozen=True)
class Subsystem:
    signals: SubsystemSignals
    automaton: Automaton
    features: Mapping[str, Feature] = field(default_factory=dict)  # of a system that is no wheel
    kinds: Mapping[str, str] = field(default_factory=dict)  # each of a wheel's modes' kind
    held: tuple[str, ...] = ()  # inputs that keep their last value, as a wheel's command does
    novelty: Novelty = field(default_factory=Novelty)
    record: FitRecord = field(default_factory=FitRecord)
    constraints: Constraints = field(default_factory=Constraints)  # on a refit
    predictors: Mapping[str, Predictor] = field(default_factory=dict)  # by output, for free runs

    @property
    def names(self) -> tuple[str, ...]:
        """Every answer that an estimate can give: the modes, and `unknown` among them."""
        return tuple(dict.fromkeys((*self.automaton.modes, UNKNOWN)))

    def kind(self, mode: str) -> str:
        return UNKNOWN if mode == UNKNOWN else self.kinds.get(mode, UNKNOWN)


class SubsystemData(NamedTuple):
    name: str
    series: Series
    loads: Floats | None  # (samples, 2): a wheel's own load and the shared one, over nominal


@dataclass(frozen=True)
class Model:
    subsystems: Mapping[str, Subsystem]
    period: float | None = None  # seconds; None takes each log's own
    drivetrain: Drivetrain | None = None  # what the wheels have in common

    @property
    def signals(self) -> tuple[str, ...]:
        return signals_of(each.signals for each in self.subsystems.values())

    @property
    def held(self) -> tuple[str, ...]:
        each = self.subsystems.values()
        held = [signal for one in each for signal in (one.signals.command, *one.held) if signal]
        return tuple(dict.fromkeys(held))

    @property
    def wheels(self) -> dict[str, SubsystemSignals]:
        names = self.drivetrain.wheels if self.drivetrain else ()
        return {name: self.subsystems[name].signals for name in names}

    def data(self, recording: Recording, skip: Collection[str] = ()) -> Iterator[SubsystemData]:
        """Each subsystem's samples in turn. Wheels to `skip` have no say in the others' loads."""
        yield from self.wheel_data(recording, skip)
        for name, system in self.subsystems.items():
            if not (system.signals.is_wheel or name in skip):
                signals = scaled_signals(system.signals, recording.signals, recording.values)
                outputs = system.signals.outputs
                series = feature_series(signals, outputs, system.features, recording.bounds)
                yield SubsystemData(name, series, None)

    def wheel_data(
        self, recording: Recording, skip: Collection[str] = (), part: slice = _EVERY_ROW
    ) -> Iterator[SubsystemData]:
        """The wheels' share of `data`, on a part of the rows, which may have a stride."""
        if not self.drivetrain:
            return
        names, period = list(self.wheels), (part.step or 1) * self.drivetrain.period
        signals = wheel_signals(self.wheels, recording.signals, recording.values, recording.bounds)
        signals.scales[[name in skip for name in names], 0] = np.nan
        wanted = [w for w, name in enumerate(names) if name not in skip]
        rows, fresh = sliced_rows(recording.bounds, part)
        batch = max(_MOST_WHEEL_ROWS // len(rows), 1)
        for first in range(0, len(wanted), batch):
            wheels = wanted[first : first + batch]
            features = self.drivetrain.rows(signals, rows, wheels)
            for w, table, motions, loads in zip(wheels, *features[:3], strict=True):
                kinds = self.subsystems[names[w]].kinds
                yield SubsystemData(
                    names[w], wheel_series(table, motions, fresh, kinds, period), loads
                )


def without_names(model: Model, names: Sequence[str]) -> Model:
    """The wheels' modes of these names go by their kinds again, for other answers to claim."""
    keys, subsystems = set(map(name_key, names)), dict(model.subsystems)
    for name in model.wheels if keys else ():
        wheel = subsystems[name]
        new = {m: wheel.kind(m) if name_key(m) in keys else m for m in wheel.names}
        modes = tuple(new[mode] for mode in wheel.automaton.regime_modes)
        kinds = {new[mode]: kind for mode, kind in wheel.kinds.items()}
        automaton = replace(wheel.automaton, regime_modes=modes)
        subsystems[name] = replace(wheel, automaton=automaton, kinds=kinds)
    return replace(model, subsystems=subsystems)


def signals_of(subsystems: Iterable[SubsystemSignals]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(signal for each in subsystems for signal in each.signals))


def scaled_signals(
    system: SubsystemSignals, names: Sequence[str], values: Floats
) -> dict[str, Floats]:
    return {s: values[:, names.index(s)] * system.scales.get(s, 1.0) for s in system.signals}


def wheel_signals(
    wheels: Mapping[str, SubsystemSignals], names: Sequence[str], values: Floats, bounds: Ints
) -> WheelSignals:
    roles = [(wheel, (wheel.current, wheel.velocity, wheel.command)) for wheel in wheels.values()]
    columns = [[names.index(s) if s else -1 for s in signals] for _, signals in roles]
    scales = [[wheel.scales.get(s or "", 1.0) for s in signals] for wheel, signals in roles]
    packed = np.ascontiguousarray(values, float)
    return WheelSignals(packed, np.array(columns), np.array(scales), np.asarray(bounds, np.int64))
