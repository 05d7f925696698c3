"""Takes the sensors' messages past the executor, whose wait set costs more than an estimate."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.guard_condition import GuardCondition
from rclpy.impl.implementation_singleton import rclpy_implementation

from hybrid_model_learning.nodes.runner import RunnableNode

# Called with a message's bytes, and the system time at which it came, in nanoseconds (or 0).
Handler = Callable[[bytes, int], None]


class Pumped(ReentrantCallbackGroup):
    """The executor leaves this group's subscriptions alone."""

    def can_execute(self, entity: Any) -> bool:
        return False


class Pump:
    """A thread whose handlers take turns with the node's callbacks, so that none needs a lock."""

    def __init__(self, node: RunnableNode, inputs: Sequence[tuple[Any, Handler]]) -> None:
        self._node, self._inputs, self._stopped = node, inputs, False
        self._wake = GuardCondition(None, None, context=node.context)
        self._thread = threading.Thread(target=self._run, name="pump", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._stopped = True
        self._wake.trigger()
        self._thread.join()
        self._wake.destroy()

    def _run(self) -> None:
        try:
            self._pump()
        except Exception as error:
            self._node.fail(error)

    def _pump(self) -> None:
        turn, context = self._node.turn, self._node.context.handle
        waiting = rclpy_implementation.WaitSet(len(self._inputs), 1, 0, 0, 0, 0, context)
        inputs = [(each.handle, each.msg_type, handler) for each, handler in self._inputs]
        while not self._stopped:
            waiting.clear_entities()
            waiting.add_guard_condition(self._wake.handle)
            for subscription, _, _ in inputs:
                waiting.add_subscription(subscription)
            waiting.wait(-1)
            # Whoever has the turn may be closing this pump.
            if not self._stopped and turn.acquire(timeout=0.05):
                try:
                    for subscription, kind, handler in inputs:
                        if taken := subscription.take_message(kind, True):
                            handler(taken[0], taken[1]["received_timestamp"])
                finally:
                    turn.release()
