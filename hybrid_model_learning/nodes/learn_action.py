"""The `learn` action's one goal, which the learner's timer works off without ever blocking."""

import math
import time
from collections.abc import Callable
from typing import Any

from rclpy.action import ActionServer, CancelResponse, GoalResponse
from rclpy.node import Node
from rclpy.task import Future

from hybrid_model_learning.action import Learn
from hybrid_model_learning.nodes.messages import make

_ENDINGS = {"succeeded": "succeed", "aborted": "abort", "canceled": "canceled"}


class LearnAction:
    def __init__(self, node: Node, id_in_force: Callable[[], str]) -> None:
        self._node, self._id_in_force, self._taken = node, id_in_force, False
        self._goal: Any = None
        self.running = False  # The worker has its job.
        ActionServer(
            node,
            Learn,
            "learn",
            self._execute,
            goal_callback=self._judge,
            cancel_callback=lambda _: CancelResponse.ACCEPT,
        )

    @property
    def request(self) -> Any:
        return self._goal.request if self._goal else None

    @property
    def cancelled(self) -> bool:
        return bool(self._goal and self._goal.is_cancel_requested)

    def feed_back(self, stage: str, progress: float) -> None:
        if self._goal:
            elapsed = time.monotonic() - self._began
            self._goal.publish_feedback(
                make(Learn.Feedback, stage=stage, progress=progress, elapsed=elapsed)
            )

    def finish(self, ending: str, **result: Any) -> None:
        if goal := self._goal:
            self._goal, self.running, self._taken = None, False, False
            getattr(goal, _ENDINGS[ending])()
            unknown = {"log_likelihood": math.nan, "previous_log_likelihood": math.nan}
            self._result.set_result(
                make(Learn.Result, model_id=self._id_in_force(), **(unknown | result))
            )
            if self._node.executor:
                self._node.executor.wake()

    def _judge(self, request: Any) -> Any:
        if self._taken or not request.time_budget >= 0:
            return GoalResponse.REJECT
        self._taken = True
        return GoalResponse.ACCEPT

    async def _execute(self, goal: Any) -> Any:
        self._goal, self._result, self._began = goal, Future(), time.monotonic()
        return await self._result
