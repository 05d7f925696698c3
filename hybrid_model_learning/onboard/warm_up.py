"""Compiles the kernels, or loads them from the cache, so that no callback has to."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba.core import event

from hybrid_model_learning.onboard.children import Child
from hybrid_model_learning.onboard.clarity import clear_rows
from hybrid_model_learning.onboard.estimator import Estimator
from hybrid_model_learning.onboard.online import OnlineWheels
from hybrid_model_learning.onboard.recorder import Recorder
from hybrid_model_learning.onboard.sources import subsystems_of
from hybrid_model_learning.pipeline.live import LiveModel
from hybrid_model_learning.pipeline.models import Model, Subsystem
from hybrid_model_learning.settings.logs import SubsystemSignals
from hybrid_model_learning.settings.nodes import EstimatorSettings
from hybrid_model_learning.telemetry.alignment import Aligner, Rows
from hybrid_model_learning.telemetry.recording import Recording
from hybrid_model_learning.wheels.drivetrain import Drivetrain, Mounting
from hybrid_model_learning.wheels.templates import template_model

_PERIOD, _SAMPLES = 0.1, 200


def example_model() -> Model:
    """Every model of wheels runs on the same kernels as this one."""
    drivetrain = Drivetrain({"wheel": Mounting()}, _PERIOD, 1, 0.01, hard_current=3.0, friction=1.0)
    automaton = template_model(drivetrain, _PERIOD)
    signals = SubsystemSignals(current="current", velocity="velocity")
    wheel = Subsystem(signals, automaton, kinds={mode: mode for mode in automaton.modes})
    return Model({"wheel": wheel}, _PERIOD, drivetrain)


def example_rows(model: Model) -> Rows:
    time = _PERIOD * np.arange(1, _SAMPLES + 1)
    velocity = np.sin(time / 2)
    messages = np.column_stack([time, time, np.sign(velocity) + np.cos(9 * time) / 9, velocity])
    return Aligner(model.signals, _PERIOD).push(messages)


def warm_estimator() -> None:
    model = example_model()
    estimator = Estimator(subsystems_of(model), _PERIOD, EstimatorSettings.model_validate({}))
    estimator.use(model)
    estimator.push(example_rows(model))


def warm_learner() -> None:
    model = example_model()
    rows = example_rows(model)
    Recorder(subsystems_of(model), _PERIOD, 1.0).push(rows)
    bounds = np.array([0, len(rows.table)])
    recording = Recording(model.signals, rows.values, _PERIOD, rows.time, rows.arrived, bounds)
    clear_rows(np.empty((0, 0)), np.empty(0, np.float32), np.empty(0))
    online = OnlineWheels(model, recording, 1.0)
    online.learn(online.read(recording).series, ["wheel"])


def warm_worker() -> None:
    from hybrid_model_learning.onboard.fitting import Job, run_job

    warm_learner()
    model = example_model()
    chunks = Recorder(subsystems_of(model), _PERIOD, 1.0).push(example_rows(model))
    run_job(Job("start", subsystems_of(model), _PERIOD, chunks, [], None))


class _NotCached(Exception):
    pass


class _RefuseToCompile(event.Listener):
    def on_start(self, event: Any) -> None:
        raise _NotCached

    def on_end(self, event: Any) -> None:
        pass


def warm_lightly(warm: Callable[[], None]) -> None:
    """Compiles in a child if need be, since the compiler would leave this process 80 MB larger."""
    try:
        with event.install_listener("numba:compile", _RefuseToCompile()):
            warm()
    except _NotCached:
        child = Child(__name__, [], warm.__name__)
        child.process.wait()
        child.end()
        warm()


def child_main(name: str) -> None:
    {each.__name__: each for each in (warm_estimator, warm_learner)}[name]()


def warm_model(model: Model) -> None:
    """A system with states has kernels for its own size."""
    live = LiveModel(model)
    live.push(np.zeros(len(model.signals)))
    live.flush()
