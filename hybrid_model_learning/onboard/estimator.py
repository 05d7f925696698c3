"""What `mode_estimator` does: aligned rows in; modes, faults and the channels' health out."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from hybrid_model_learning.arrays import Floats
from hybrid_model_learning.onboard.faults import NEW_FAULTS, NEW_MODES, Fault, FaultMonitor
from hybrid_model_learning.onboard.health import ChannelWatch
from hybrid_model_learning.pipeline.live import Estimates, LiveModel
from hybrid_model_learning.pipeline.models import Model, signals_of
from hybrid_model_learning.settings.logs import SubsystemSignals
from hybrid_model_learning.settings.nodes import EstimatorSettings
from hybrid_model_learning.telemetry.alignment import Rows


class Report(NamedTuple):
    estimates: Estimates
    dwells: Floats  # (samples, subsystems): seconds in the mode
    changes: int  # NEW_MODES and NEW_FAULTS


class Estimator:
    """For one set of signals at one rate. Until it has a model, every mode is `unknown`."""

    def __init__(
        self, subsystems: Mapping[str, SubsystemSignals], period: float, settings: EstimatorSettings
    ) -> None:
        self.subsystems, self.period, self._settings = subsystems, period, settings
        self._wheels = {name: each for name, each in subsystems.items() if each.is_wheel}
        signals = signals_of(subsystems.values())
        self.channels = ChannelWatch(self._wheels, signals, period, settings.frozen_time)
        self.live: LiveModel | None = None
        self.monitor: FaultMonitor | None = None
        self.dead: list[int] = []  # the subsystems that have a dead channel
        self._changes, self._stopped = NEW_MODES | NEW_FAULTS, False

    def use(self, model: Model, *, provisional: bool = False) -> None:
        """Changes to a model of the same signals between two samples."""
        live = LiveModel(model)
        monitor = FaultMonitor(live, self.period, self._settings, provisional)
        older, self.live = self.live, live
        if self.monitor:
            monitor.take_over(self.monitor)
        self.monitor = monitor
        self.channels.use(model.drivetrain)
        self._heed_channels()
        if older:
            live.take_over(older)

    def push(self, rows: Rows) -> Report:
        if self._stopped:
            self._changes, self._stopped = self._changes | NEW_FAULTS, False
        if self.channels.push(rows):
            self._heed_channels()
        return self._report(self.live.push_rows(rows) if self.live else self._unjudged(rows))

    def flush(self) -> Report | None:
        """The estimates that waited for rows that will not come."""
        self._stopped = True
        return self._report(self.live.flush()) if self.live else None

    @property
    def faults(self) -> list[Fault]:
        """Without data no fault is seen, so all are held."""
        raised = self.monitor.faults if self.monitor else []
        return [fault._replace(held=fault.held or self._stopped) for fault in raised]

    @property
    def unmonitored(self) -> list[str]:
        names = list(self.subsystems)
        return [names[s] for s in self.dead] if self.live else list(self._wheels)

    def _heed_channels(self) -> None:
        dead, names = self.channels.dead, list(self.subsystems)
        wheels = dict(zip(self._wheels, dead, strict=True))
        self.dead = [names.index(name) for name, roles in wheels.items() if roles.any()]
        self._changes = NEW_MODES | NEW_FAULTS
        if self.live and self.monitor:
            self.live.distrust(np.array([wheels[name] for name in self.live.model.wheels]))
            for (name, roles), ages in zip(wheels.items(), self.channels.ages, strict=True):
                self.monitor.judge(name, not roles.any(), ages[roles].max(initial=0.0))

    def _report(self, estimates: Estimates) -> Report:
        if self.dead:
            estimates.modes[:, self.dead], estimates.probabilities[:, self.dead] = 0, 0.0
            estimates.loads[:, self.dead] = np.nan
        dwells = np.zeros(estimates.modes.shape, np.float32)
        changes, self._changes = self._changes, 0
        if self.monitor:
            changes |= self.monitor.push(estimates, dwells)
        return Report(estimates, dwells, changes)

    def _unjudged(self, rows: Rows) -> Estimates:
        shape = (len(rows.table), len(self.subsystems))
        nothing = np.zeros((*shape, 1), np.float32)
        loads = np.full((*shape, 2), np.nan, np.float32)
        return Estimates(rows, np.zeros(shape, np.int64), nothing, loads, nothing[..., :0])
