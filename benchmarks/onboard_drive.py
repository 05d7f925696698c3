"""The estimator and the learner on simulated drives, with no ROS between them."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hybrid_model_learning.arrays import Floats, Ints
from hybrid_model_learning.onboard.estimator import Estimator
from hybrid_model_learning.onboard.faults import NEW_FAULTS, Fault
from hybrid_model_learning.onboard.fitting import run_job
from hybrid_model_learning.onboard.learner import Learner
from hybrid_model_learning.onboard.ledger import Ledger
from hybrid_model_learning.onboard.revisions import Revision
from hybrid_model_learning.onboard.sources import Source
from hybrid_model_learning.onboard.store import Store
from hybrid_model_learning.pipeline.models import signals_of
from hybrid_model_learning.settings.nodes import EstimatorSettings, LearnerSettings
from hybrid_model_learning.simulation.simulator import RoverRun
from hybrid_model_learning.telemetry.alignment import Aligner
from hybrid_model_learning.telemetry.recording import Recording
from hybrid_model_learning.telemetry.wheel_names import wheels_from_joints

EPOCH = 1000.0  # s; a stamp of zero means none


class Seen(NamedTuple):
    time: Floats  # since the simulation began
    kinds: Ints  # (samples, wheels), as in `KIND_NAMES`


def values_of(run: RoverRun) -> Floats:
    return np.stack([run.current, run.velocity], axis=2).reshape(len(run.time), -1)


def recording_of_run(run: RoverRun) -> Recording:
    signals = signals_of(wheels_from_joints(run.names).values())
    values = np.where(run.arrived[:, None], values_of(run), np.nan)
    return Recording(signals, values, run.period, run.time, run.arrived, np.array([0, len(values)]))


def truth_at(run: RoverRun, seen: Seen) -> Ints:
    return run.modes[np.minimum(run.time.searchsorted(seen.time - 1e-6), len(run.time) - 1)]


class Onboard:
    """A job's model takes effect one block of rows after the job began."""

    def __init__(
        self, names: Sequence[str], period: float, folder: Path | None = None, **parameters: Any
    ) -> None:
        settings, wheels = LearnerSettings(**parameters), wheels_from_joints(names)
        self.store = Store(folder)
        self.ledger = Ledger(self.store, Source(settings), settings.learning)
        self.learner = Learner(self.ledger, wheels, period, settings)
        self.estimator = Estimator(wheels, period, EstimatorSettings())
        self._aligner = Aligner(signals_of(wheels.values()), period)
        self.published: list[tuple[float, Revision]] = []
        self.raised: list[Fault] = []
        self.listed: list[tuple[str, float]] = []  # the wheels with a fault, and each block's start
        self.on_estimates: Callable[[Any], None] = lambda _: None
        self._in_use: Revision | None = None
        self._open: set[str] = set()

    def drive(self, run: RoverRun, block: float = 0.5, clock: float = EPOCH) -> Seen:
        stamps = (clock + run.time)[:, None]
        messages = np.hstack([stamps, stamps, values_of(run)])[run.arrived]
        size, times, kinds = round(block / run.period), [], []
        for start in range(0, len(messages), size):
            rows = self._aligner.push(messages[start : start + size])
            estimates, _, changes = self.estimator.push(rows)
            self.on_estimates(estimates)
            monitor, arrived = self.estimator.monitor, estimates.rows.arrived
            modes = estimates.modes[arrived]
            times.append(estimates.rows.time[arrived] - clock)
            kinds.append(monitor.kinds[np.arange(modes.shape[1]), modes] if monitor else modes + 5)
            if monitor and changes & NEW_FAULTS:
                self.raised += [f for f in monitor.faults if f.subsystem not in self._open]
                self._open = {fault.subsystem for fault in monitor.faults}
            self.listed += [(wheel, messages[start, 0] - clock) for wheel in self._open]
            if (revision := self.ledger.in_force) and revision is not self._in_use:
                self.estimator.use(revision.model, provisional=revision.provisional)
                self._in_use = revision
                self.published.append((messages[start, 0] - clock + block, revision))
            self.learner.push(rows)
            self.work()
        return Seen(np.concatenate(times), np.concatenate(kinds))

    def work(self) -> None:
        if job := self.learner.next_job():
            self.learner.finish(job, run_job(job))

    def __enter__(self) -> "Onboard":
        return self

    def __exit__(self, *_: object) -> None:
        self.learner.close()
        self.store.close()
