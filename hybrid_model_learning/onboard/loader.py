"""Makes a received model ready in the background, while the old one goes on estimating."""

import queue
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe

from hybrid_model_learning.errors import InputError
from hybrid_model_learning.onboard.children import Child
from hybrid_model_learning.onboard.revisions import Revision
from hybrid_model_learning.onboard.sources import check_limits, subsystems_of
from hybrid_model_learning.onboard.warm_up import warm_model
from hybrid_model_learning.pipeline.model_file import parse_model

_MOST_CHARACTERS = 4 * 2**20


class ModelLoader:
    """Of models that come faster than they load, only the newest is loaded."""

    def __init__(self, on_ready: Callable[[], None] = lambda: None) -> None:
        self._on_ready = on_ready
        self._waiting: Revision | None = None
        self._change = threading.Condition()
        self._ready: queue.SimpleQueue[Revision | str] = queue.SimpleQueue()
        self._compiler: Child | None = None
        self._sizes: set[tuple[int, int]] = set()
        self._closed = False
        threading.Thread(target=self._run, name="loader", daemon=True).start()

    def offer(self, revision: Revision) -> None:
        with self._change:
            self._waiting = revision
            self._change.notify()

    def take(self) -> Revision | str | None:
        """A loaded model, or why one was dropped. An empty text withdraws the model."""
        return None if self._ready.empty() else self._ready.get()

    def close(self) -> None:
        with self._change:
            self._closed = True
            self._change.notify()
            if self._compiler:
                self._compiler.end()

    def _run(self) -> None:
        while True:
            with self._change:
                self._change.wait_for(lambda: self._waiting or self._closed)
                revision, self._waiting = self._waiting, None
            if self._closed or not revision:
                return
            try:
                if revision.text:
                    self._prepare(revision)
                self._ready.put(revision)
            except Exception as error:  # Whatever the network sent, the node goes on.
                self._ready.put(str(error))
            with self._change:
                if not self._closed:
                    self._on_ready()

    def _prepare(self, revision: Revision) -> None:
        if len(revision.text) > _MOST_CHARACTERS:
            raise InputError(f"the model is over the limit of {_MOST_CHARACTERS // 2**20} MB")
        model = revision.model
        check_limits(subsystems_of(model), model.period)
        systems = [
            each.automaton for each in model.subsystems.values() if not each.signals.is_wheel
        ]
        sizes = {(len(each.states), len(each.outputs)) for each in systems}
        if sizes - self._sizes:
            self._compile_elsewhere(revision.text)
        if not self._closed:
            warm_model(model)
        self._sizes |= sizes

    def _compile_elsewhere(self, text: str) -> None:
        """The compiler holds the interpreter's lock for seconds. Its cache loads at once."""
        ours, theirs = Pipe()
        with ours:
            with self._change, theirs:
                if self._closed:
                    return
                self._compiler = compiler = Child(__name__, [theirs.fileno()])
            with suppress(OSError, EOFError):
                ours.send(text)
                ours.recv()
        with self._change:
            compiler.end()
            self._compiler = None


def child_main(descriptor: str) -> None:
    with Connection(int(descriptor)) as connection, suppress(InputError, EOFError, OSError):
        warm_model(parse_model(connection.recv()))
