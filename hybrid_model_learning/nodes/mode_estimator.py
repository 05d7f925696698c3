"""`mode_estimator`: each wheel's mode at each sample, and the faults to act on."""

import sys
import time
from contextlib import ExitStack, suppress
from typing import Any

from rclpy.clock import Clock, ClockType
from rclpy.duration import Duration
from rclpy.serialization import serialize_message
from std_msgs.msg import Bool

from hybrid_model_learning.cli.terminal import plain
from hybrid_model_learning.errors import InputError, not_found
from hybrid_model_learning.msg import HybridModel, ModeEstimates, WheelFault, WheelFaults
from hybrid_model_learning.nodes.diagnostics import ERROR, OK, WARN, Diagnostics, Finding
from hybrid_model_learning.nodes.estimate_messages import EstimateWriter, History, blank_estimates
from hybrid_model_learning.nodes.kind_record import KindRecord
from hybrid_model_learning.nodes.lifecycle import ManagedNode
from hybrid_model_learning.nodes.listener import Listener
from hybrid_model_learning.nodes.messages import fill, make, replying
from hybrid_model_learning.nodes.runner import run
from hybrid_model_learning.nodes.topics import LATCHED, advertise, subscribe
from hybrid_model_learning.onboard.estimator import Estimator, Report
from hybrid_model_learning.onboard.faults import NEW_FAULTS
from hybrid_model_learning.onboard.intake import Intake
from hybrid_model_learning.onboard.kinds import KIND_NAMES
from hybrid_model_learning.onboard.ledger import starting_model
from hybrid_model_learning.onboard.loader import ModelLoader
from hybrid_model_learning.onboard.revisions import Revision
from hybrid_model_learning.onboard.sources import Source
from hybrid_model_learning.onboard.store import read_state, state_folder
from hybrid_model_learning.onboard.warm_up import warm_estimator, warm_lightly, warm_model
from hybrid_model_learning.settings.nodes import EstimatorSettings
from hybrid_model_learning.srv import AcknowledgeFault, GetMode
from hybrid_model_learning.telemetry.alignment import Rows

_TICK = 0.25  # s
_FIRST_ROWS = 2.0  # s for which they may wait until the rate is known
_SWITCH_INTERVAL = 0.0001  # s for which a model that is being read may hold up a sample


class ModeEstimator(ManagedNode[EstimatorSettings]):
    def __init__(self) -> None:
        super().__init__("mode_estimator", EstimatorSettings)

    def warm_up(self) -> None:
        self._source, state = Source(self.settings), None
        if folder := state_folder(self.settings.state_dir, self.get_namespace()):
            with suppress(InputError, OSError):  # The learner reports that, and sets it aside.
                state = read_state(folder, self._source)
        self._revision = starting_model(self._source, state, self.settings.learning)
        warm_lightly(warm_estimator)
        if self._revision:
            warm_model(self._revision.model)

    def configure(self, resources: ExitStack) -> None:
        self._estimates_out = advertise(self, ModeEstimates, "mode_estimates")
        self._faults_out = advertise(self, WheelFaults, "wheel_faults", LATCHED)
        self._lock_out = advertise(self, Bool, "wheel_fault_lock", LATCHED)
        self._diagnostics = Diagnostics(self)
        self._record: KindRecord | None = None
        if self.settings.events_file:
            self._record = KindRecord(self.settings.events_file, "events_file")
            resources.callback(self._record.write)

    def activate(self, resources: ExitStack) -> None:
        self._intake, self._history = Intake(self._source), History()
        self._estimator: Estimator | None = None
        self._epoch = self._newest = self._dropped_models = self._quiet_ticks = 0
        self._heard_at, self._greeted = time.monotonic(), False
        self._onsets: dict[float, tuple[int, int]] = {}  # which outlast the intake's stamps
        self._stale = b""  # the message that says so
        self._use(self._revision)
        self._listener = Listener(self, self._intake, self._on_rows)
        resources.callback(self._listener.close)
        self._loader = ModelLoader(self.create_guard_condition(self._take_models).trigger)
        resources.callback(self._loader.close)
        resources.callback(self._flush, wait=True)
        subscribe(self, HybridModel, "hybrid_model", self._on_model, LATCHED)
        self.create_service(GetMode, "get_mode", replying(self._get_mode))
        self.create_service(AcknowledgeFault, "acknowledge_fault", replying(self._acknowledge))
        self.create_timer(_TICK, self._tick, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def _on_rows(self, rows: Rows) -> None:
        if self._epoch != self._intake.epoch:
            self._use(self._revision)
        self._heard_at, self._quiet_ticks, self._stale = time.monotonic(), 0, b""
        if self._estimator:
            self._publish(self._estimator.push(rows))

    def _publish(self, report: Report) -> None:
        for entry in self._writer.serialised(report, self._intake.stamp):
            self._newest, data = entry
            self._estimates_out.publish(data)
            self._history.entries.append(entry)
            if self._record:
                message = self._writer.message
                self._record.add(self._newest, message.subsystems, message.kinds)
        if report.changes & NEW_FAULTS:
            self._publish_faults()

    def _flush(self, *, wait: bool = False) -> None:
        """The last few samples wait for later ones, which will not come."""
        if self._intake.live and len((rows := self._intake.live.flush()).table):
            self._on_rows(rows)
        if self._estimator and (report := self._estimator.flush()):
            self._publish(report)
        if wait:
            self._estimates_out.wait_for_all_acked(Duration(seconds=0.5))

    def _on_model(self, message: Any) -> None:
        fields = {name: getattr(message, name) for name in ("id", "reason", "provisional")}
        self._loader.offer(Revision(text=message.yaml, **fields))

    def _take_models(self) -> None:
        while loaded := self._loader.take():
            if isinstance(loaded, str):
                self._dropped_models += 1
                self.get_logger().warning(plain(f"dropped a model: {loaded[:300]}"))
            else:
                self._use(loaded if loaded.text else None)
                self._listener.refresh()

    def _use(self, revision: Revision | None) -> None:
        intake, self._revision = self._intake, revision
        if revision or (self._estimator and self._estimator.live):
            intake.follow(revision.model if revision else None)
        if self._epoch != intake.epoch or not revision:
            self._epoch, self._estimator = intake.epoch, None
            if intake.live:
                self._estimator = Estimator(intake.subsystems, intake.period, self.settings)
        if self._estimator:
            if revision:
                self._estimator.use(revision.model, provisional=revision.provisional)
            self._writer = EstimateWriter(self._estimator, revision)
            self._history.resize(intake.period, self._writer.message)

    def _tick(self) -> None:
        self._listener.refresh()
        intake, now = self._intake, time.monotonic()
        if self._listener.messages and not (self._greeted or self._newest):
            self._heard_at, self._greeted = now + _FIRST_ROWS, True
        silent = now - self._heard_at > max(self.settings.stale_time, 10 * intake.period)
        # A tick that comes first after this process was held up proves no silence.
        self._quiet_ticks = self._quiet_ticks + 1 if silent else 0
        if self._quiet_ticks > 1 or self._stale:
            if not self._stale:
                self._flush()
            names = list(intake.subsystems)
            message = blank_estimates(names, ModeEstimates.STATUS_STALE, self._revision)
            self._stale = serialize_message(fill(message, header=self._newest))
            self._estimates_out.publish(self._stale)
        self._publish_faults()
        self._diagnostics.report(self._findings())

    def _publish_faults(self) -> None:
        estimator = self._estimator
        monitor = estimator.monitor if estimator else None
        faults, onsets, self._onsets = [], self._onsets, {}
        for fault in estimator.faults if estimator else ():
            stamp = onsets.get(fault.since) or self._intake.stamp(fault.since)
            seconds, rest = self._onsets[fault.since] = stamp
            exact = {"kind": KIND_NAMES.index(fault.kind), "since": seconds * 10**9 + rest}
            faults.append(make(WheelFault, **(fault._asdict() | exact)))
        message = make(WheelFaults, header=self._newest, faults=faults)
        message.ground = monitor.ground if monitor else WheelFaults.GROUND_NORMAL
        message.unmonitored = list(self._intake.subsystems)
        if estimator and not self._stale:
            message.unmonitored = estimator.unmonitored
        self._faults_out.publish(message)
        self._lock_out.publish(Bool(data=bool(faults)))

    def _findings(self) -> list[Finding]:
        intake, estimator, revision = self._intake, self._estimator, self._revision
        counts = {"messages": self._listener.messages, **intake.counts}
        if self._stale:
            data = Finding("data", ERROR, f"no data: {self._listener.silence()}", counts)
        elif estimator:
            data = Finding("data", OK, f"{1 / intake.period:.4g} samples a second", counts)
        else:
            data = Finding("data", WARN, "waiting for data", counts)
        settled = revision and not revision.provisional
        words = "in force" if settled else "provisional" if revision else "none yet"
        about = {"id": revision.id if revision else "", "dropped": self._dropped_models}
        findings = [data, Finding("model", OK if settled else WARN, words, about)]
        complaints = estimator.channels.complaints() if estimator else {}
        if self._stale:
            complaints = dict.fromkeys(intake.subsystems, data.message)
        raised = estimator.faults if estimator else ()
        faults = {fault.subsystem: fault.mode + " (held)" * fault.held for fault in raised}
        for name in intake.subsystems:
            if name in complaints:
                findings.append(Finding(name, ERROR, complaints[name]))
            elif name in faults:
                findings.append(Finding(name, WARN, faults[name]))
            elif revision and estimator and name in estimator.unmonitored:
                findings.append(Finding(name, WARN, "not heard yet"))
            else:
                findings.append(Finding(name, OK, "no fault" if revision else "no model"))
        return findings

    def _get_mode(self, request: Any) -> dict[str, Any]:
        return {"estimates": self._history.find(request.stamp, request.subsystem, self._stale)}

    def _acknowledge(self, request: Any) -> dict[str, Any]:
        if request.subsystem and request.subsystem not in self._intake.subsystems:
            raise not_found("wheel", request.subsystem[:100], self._intake.subsystems)
        monitor = self._estimator.monitor if self._estimator else None
        cleared = monitor.acknowledge(request.subsystem) if monitor else []
        self._publish_faults()
        return {"message": f"cleared: {', '.join(cleared) or 'nothing'}"}


def main() -> int:
    sys.setswitchinterval(_SWITCH_INTERVAL)
    return run(ModeEstimator)
