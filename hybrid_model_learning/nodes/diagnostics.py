"""`/diagnostics`, as REP 107 has it: once a second, and at once when a level changes."""

import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node
from rclpy.qos import QoSProfile

from hybrid_model_learning.cli.terminal import plain
from hybrid_model_learning.nodes.messages import make
from hybrid_model_learning.nodes.topics import advertise

OK, WARN, ERROR = DiagnosticStatus.OK, DiagnosticStatus.WARN, DiagnosticStatus.ERROR
_PERIOD = 0.95  # s; a little under a whole number of the nodes' ticks


class Finding(NamedTuple):
    name: str
    level: bytes
    message: str
    values: Mapping[str, object] = {}


class Diagnostics:
    def __init__(self, node: Node) -> None:
        self._node, self._prefix = node, node.get_fully_qualified_name().lstrip("/")
        self._publisher = advertise(node, DiagnosticArray, "/diagnostics", QoSProfile(depth=10))
        self._levels: dict[str, bytes] = {}
        self._due = 0.0

    def report(self, findings: Sequence[Finding]) -> None:
        levels = {finding.name: finding.level for finding in findings}
        if levels == self._levels and time.monotonic() < self._due:
            return
        errors = [f for f in findings if f.level == ERROR != self._levels.get(f.name)]
        for message, name in {f.message: f.name for f in reversed(errors)}.items():
            self._node.get_logger().error(plain(f"{name}: {message}"))
        self._levels, self._due = levels, time.monotonic() + _PERIOD
        now = self._node.get_clock().now().nanoseconds
        self._publisher.publish(
            make(DiagnosticArray, header=now, status=map(self._status, findings))
        )

    def _status(self, finding: Finding) -> DiagnosticStatus:
        return DiagnosticStatus(
            level=finding.level,
            name=f"{self._prefix}: {finding.name}",
            message=finding.message,
            hardware_id=self._node.get_namespace(),
            values=[KeyValue(key=key, value=str(value)) for key, value in finding.values.items()],
        )
