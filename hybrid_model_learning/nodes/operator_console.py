"""`operator_console`: asks the learner's questions in a terminal, and sends the answers."""

import sys
import time
from typing import Any

import rclpy

from hybrid_model_learning.cli.terminal import show
from hybrid_model_learning.errors import InputError
from hybrid_model_learning.nodes.messages import make, to_nanoseconds
from hybrid_model_learning.nodes.parameters import DeclaredParameters
from hybrid_model_learning.nodes.runner import RunnableNode, nothing_to_save, run
from hybrid_model_learning.settings.nodes import ConsoleSettings
from hybrid_model_learning.srv import AnswerQuery, GetQueries

_PATIENCE = 20.0  # s
_HELP = "A number or a new name answers. Enter skips, ? dismisses for good, and q quits."


class OperatorConsole(RunnableNode):
    def __init__(self) -> None:
        super().__init__("operator_console")
        self._settings = DeclaredParameters(self, ConsoleSettings).read()
        self._get = self.create_client(GetQueries, "get_queries")
        self._answer = self.create_client(AnswerQuery, "answer_query")

    def start(self) -> None:
        with nothing_to_save():  # The learner has each answer before the next question.
            self._converse()
        self.finished = True

    def _converse(self) -> None:
        seen: set[str] = set()
        show(_HELP)
        while len(seen) < self._settings.count:
            queries = self._call(self._get, GetQueries.Request()).queries
            if not (query := next((each for each in queries if each.id not in seen), None)):
                show("There are no more questions.")
                return
            seen.add(query.id)
            if not self._ask(query):
                return

    def _ask(self, query: Any) -> bool:
        choices = dict(enumerate(query.candidates, 1))
        listed = zip(choices.items(), query.probabilities, strict=True)
        show("", f"{query.subsystem}, {self._when(query)}", f"  {query.description}")
        show("  " + "   ".join(f"{n} {name} ({chance:.0%})" for (n, name), chance in listed))
        while True:
            print("mode> ", end="", flush=True)
            line = sys.stdin.buffer.readline().decode(errors="replace")
            if (text := line.strip()) in ("", "q"):
                return bool(line) and not text
            if text.isdecimal() and (len(text) > 4 or int(text) not in choices):
                show(f"The numbers are 1 to {len(choices)}.")
                continue
            mode = choices[int(text)] if text.isdecimal() else text
            reply = self._call(
                self._answer, make(AnswerQuery.Request, query_id=query.id, mode=mode)
            )
            show("Saved." if reply.success else f"Not saved: {reply.message}")
            if reply.success:
                return True

    def _when(self, query: Any) -> str:
        start = to_nanoseconds(query.start) / 1e9
        age = self.get_clock().now().nanoseconds / 1e9 - start
        if 0 <= age < 86_400:
            return f"at {time.strftime('%H:%M:%S', time.localtime(start))}, {age:.0f} s ago"
        return f"at {start:.1f} s on the samples' clock"

    def _call(self, client: Any, request: Any) -> Any:
        if client.wait_for_service(_PATIENCE):
            future = client.call_async(request)
            rclpy.spin_until_future_complete(self, future, self.executor, _PATIENCE)
            if future.done():
                return future.result()
        raise InputError(f"{client.service_name} does not answer; is model_learner running there?")


def main() -> int:
    return run(OperatorConsole)
