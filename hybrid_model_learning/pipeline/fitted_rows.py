"""Each subsystem's automaton with the rows that EM fits it to."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from hybrid_model_learning.learning.constraints import Frozen
from hybrid_model_learning.model.automaton import Automaton
from hybrid_model_learning.model.series import Series
from hybrid_model_learning.pipeline.models import Model, wheel_signals
from hybrid_model_learning.telemetry.recording import Recording
from hybrid_model_learning.wheels.calibration import learning_rows
from hybrid_model_learning.wheels.templates import at_rate, frozen_entries


class FittedRows(NamedTuple):
    name: str
    automaton: Automaton  # for rows `stride` samples apart
    data: Series
    stride: int
    frozen: Frozen | None  # a wheel's


def fitted_rows(
    model: Model, recording: Recording, skip: Collection[str] = ()
) -> Iterator[FittedRows]:
    for system in model.data(recording, skip={*skip, *model.wheels}):
        yield FittedRows(
            system.name, model.subsystems[system.name].automaton, system.series, 1, None
        )
    if not model.drivetrain:
        return
    signals = wheel_signals(model.wheels, recording.signals, recording.values, recording.bounds)
    stride = learning_rows(signals, recording.period).stride
    for name, data, _ in model.wheel_data(recording, skip, slice(None, None, stride)):
        wheel = model.subsystems[name]
        frozen = frozen_entries(wheel.automaton, wheel.kinds)
        yield FittedRows(name, at_rate(wheel.automaton, stride), data, stride, frozen)
