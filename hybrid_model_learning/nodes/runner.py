"""Runs one node until it is finished or told to stop, and lets it save its state."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import rclpy
from rclpy.exceptions import InvalidHandle
from rclpy.executors import SingleThreadedExecutor
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.logging import get_logger
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from hybrid_model_learning.cli.terminal import plain
from hybrid_model_learning.errors import InputError

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_BAD_ARGUMENTS = (rclpy_implementation.RCLError, rclpy_implementation.RCLInvalidROSArgsError,
                  rclpy_implementation.UnknownROSArgsError)  # fmt: skip


class RunnableNode(Node):
    finished = False  # Set it in a callback, and the process exits with 0.
    turn = threading.Lock()  # Every callback holds it, and so must any other thread of the node.

    def fail(self, error: Exception) -> None:
        """From another thread: ends the run as an error in a callback would."""

        def raise_it() -> None:
            raise error

        self.executor.create_task(raise_it)

    def start(self) -> None:
        """Called once, before any callback."""

    def close(self) -> None:
        """Called once, however the run ends, while the node can still publish. Save state here."""


def run(make_node: Callable[[], RunnableNode]) -> int:
    """The body of a node's `main`. Returns the exit code: 2 for the user's mistakes."""
    stop: list[int] = []  # No Event: a second handler could meet its lock held by the first.
    # A signal is only noted, so neither the first nor a second can cut a save short.
    _on_stop_signals(lambda number, _: stop.append(number))
    try:
        _init()
        _run_node(make_node(), stop)
    except (InputError, OSError) as error:
        get_logger("hybrid_model_learning").error(plain(str(error)))
        return 2
    finally:
        _on_stop_signals(signal.SIG_IGN)  # Python drops its own handlers as it exits.
        rclpy.try_shutdown()
    return 0


@contextmanager
def nothing_to_save() -> Iterator[None]:
    """Around slow work, such as compiling, that a stop signal may end with the whole process."""
    previous = signal.getsignal(signal.SIGINT)
    _on_stop_signals(lambda *_: os._exit(0))
    try:
        yield
    finally:
        _on_stop_signals(previous)


def _init() -> None:
    try:
        # rclpy's handlers would shut the context down under a running callback.
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    except _BAD_ARGUMENTS as error:
        raise InputError(f"cannot start ROS 2: {error}") from None


def _run_node(node: RunnableNode, stop: list[int]) -> None:
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    _wake_on_signals(executor)
    try:
        if not stop:
            with node.turn:
                node.start()
        while not (stop or node.finished):
            callback = executor.wait_for_ready_callbacks()[0]
            with node.turn:
                callback()
            callback.result()  # Raises what the callback raised.
    finally:
        with node.turn:
            node.close()
        node.destroy_node()


def _on_stop_signals(handler: Any) -> None:
    for number in _STOP_SIGNALS:
        signal.signal(number, handler)


def _wake_on_signals(executor: SingleThreadedExecutor) -> None:
    """Python runs no handler while the executor waits, and a timeout would tax every message."""
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)

    def watch() -> None:
        while os.read(reader, 1)[0] not in _STOP_SIGNALS:
            pass
        with suppress(rclpy_implementation.RCLError, InvalidHandle):  # It has stopped already.
            executor.create_task(lambda: None)

    threading.Thread(target=watch, name="signals", daemon=True).start()
