"""Keeps the subscriptions that an `Intake` needs, whatever their types."""

import time
from collections.abc import Callable
from importlib import import_module
from typing import Any

from rclpy.serialization import deserialize_message
from sensor_msgs.msg import JointState

from hybrid_model_learning.errors import InputError
from hybrid_model_learning.nodes.pump import Handler, Pump, Pumped
from hybrid_model_learning.nodes.runner import RunnableNode
from hybrid_model_learning.nodes.topics import subscribe
from hybrid_model_learning.onboard.intake import JOINT_STATE, Intake
from hybrid_model_learning.onboard.sources import JOINT_STATES
from hybrid_model_learning.telemetry.alignment import Rows
from hybrid_model_learning.telemetry.paths import absolute


class Listener:
    def __init__(self, node: RunnableNode, intake: Intake, on_rows: Callable[[Rows], None]) -> None:
        self._node, self._intake, self._on_rows = node, intake, on_rows
        self._subscriptions: dict[str, Any] = {}
        self._handlers: dict[str, Handler] = {}
        self._pump: Pump | None = None
        self._group = Pumped()
        self._clock = node.get_clock() if node.get_parameter("use_sim_time").value else None
        self.messages = 0
        self.latest: Any = None  # from `joint_states`
        self.problem = ""
        self.refresh()
        if self.problem:
            self.close()
            raise InputError(self.problem)

    def refresh(self) -> None:
        """Call it now and then: a topic's type is known only once the topic exists."""
        before = set(self._subscriptions)
        if before and before == set(self._intake.topics):
            return
        types = {name: kinds[0] for name, kinds in self._node.get_topic_names_and_types()}
        space = self._node.get_namespace().rstrip("/") + "/"
        self._intake.see_topics({n: kind for n, kind in types.items() if n.startswith(space)})
        self.problem = ""
        for topic in set(self._intake.topics) - set(self._subscriptions):
            try:
                self._subscribe(topic, types)
            except Exception as error:  # rclpy and a foreign package raise many kinds.
                self.problem = f"cannot subscribe to {topic}: {error}"
        if set(self._subscriptions) != before or before - set(self._intake.topics):
            self._keep_only(self._intake.topics)

    def silence(self) -> str:
        """Why nothing may be coming."""
        lines = []
        for topic in self._intake.topics:
            name = getattr(self._subscriptions.get(topic), "topic_name", None)
            count = self._node.count_publishers(name) if name else 0
            lines.append(f"{name or topic} has {count} publisher{'s' * (count != 1)}")
        live = self._intake.live
        if live and self.messages and (unheard := live.unheard()):
            lines.append(f"no message has held {', '.join(unheard[:4])}")
        return self.problem or self._intake.problem or "; ".join(lines)

    def close(self) -> None:
        self._keep_only([])

    def _keep_only(self, topics: list[str]) -> None:
        if self._pump:
            self._pump.close()
        for topic in set(self._subscriptions) - set(topics):
            self._node.destroy_subscription(self._subscriptions.pop(topic))
        inputs = [(each, self._handlers[topic]) for topic, each in self._subscriptions.items()]
        self._pump = Pump(self._node, inputs) if inputs else None

    def _subscribe(self, topic: str, types: dict[str, str]) -> None:
        key, push, clock = absolute(topic), self._intake.push, self._clock
        is_default = key == JOINT_STATES
        name = JOINT_STATES[1:] if is_default else topic
        type_name = JOINT_STATE if is_default else types.get(self._node.resolve_topic_name(name))
        if not type_name:
            return
        package, _, stem = type_name.replace("/", ".").rpartition(".")
        kind = getattr(import_module(package), stem)

        def on_message(data: Any, received: int) -> None:
            self.messages += 1
            if is_default:
                self.latest = data
            if kind is not JointState:  # which is read straight from its bytes
                try:
                    data = deserialize_message(data, kind)
                except (RuntimeError, ValueError):
                    self._intake.malformed += 1
                    return
            rows = push(key, data, clock.now().nanoseconds if clock else received or time.time_ns())
            if rows is not None and len(rows.table):
                self._on_rows(rows)

        options: dict[str, Any] = {"callback_group": self._group}
        self._subscriptions[topic] = subscribe(self._node, kind, name, lambda _: None, **options)
        self._handlers[topic] = on_message
