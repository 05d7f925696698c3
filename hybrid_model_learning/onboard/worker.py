"""The process that fits. It holds no state, so it can be killed at any moment."""

import threading
import time
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe

from hybrid_model_learning.errors import InputError
from hybrid_model_learning.onboard.children import Child
from hybrid_model_learning.onboard.fitting import Job, Outcome, run_job
from hybrid_model_learning.onboard.warm_up import warm_worker


class WorkerDied(Exception):
    pass


class Worker:
    """Runs one job at a time. No call waits for it."""

    _child: Child
    _connection: Connection
    _sender: threading.Thread | None

    def __init__(self) -> None:
        self.job: Job | None = None
        self.stage, self.progress = "", 0.0
        self._began = 0.0
        self._spawn()

    @property
    def pid(self) -> int:
        return self._child.process.pid

    def start(self, job: Job) -> None:
        def send(connection: Connection) -> None:
            with suppress(OSError):  # `poll` notices a death.
                connection.send(job)

        if self._child.process.poll() is not None:
            self.cancel()
        self.job, self.stage, self.progress, self._began = job, "starting", 0.0, 0.0
        self._sender = threading.Thread(target=send, args=[self._connection], daemon=True)
        self._sender.start()

    def poll(self) -> Outcome | None:
        """The job's outcome, once there is one. A job past its time budget is ended."""
        try:
            while self.job and self._connection.poll():
                news = self._connection.recv()
                if isinstance(news, Outcome):
                    self.job = None
                    return news
                self.stage, self.progress = news
                self._began = self._began or time.monotonic()
        except (EOFError, OSError):
            self.cancel()
            raise WorkerDied from None
        if self.job and self._began and time.monotonic() - self._began > self.job.time_budget:
            message = f"stopped at the time budget of {self.job.time_budget:g} s"
            self.cancel()
            return Outcome(message)
        return None

    def cancel(self) -> None:
        self.close()
        self._spawn()

    def close(self) -> None:
        self.job = None
        self._child.end()
        if self._sender:
            self._sender.join()
        self._connection.close()

    def _spawn(self) -> None:
        self._sender = None
        self._connection, theirs = Pipe()
        with theirs:
            self._child = Child(__name__, [theirs.fileno()])


def child_main(descriptor: str) -> None:
    connection = Connection(int(descriptor))
    warm_worker()
    with suppress(EOFError, OSError):
        while True:
            connection.send(_outcome(connection.recv(), connection))


def _outcome(job: Job, connection: Connection) -> Outcome:
    connection.send(("fitting", 0.1))
    try:
        return run_job(job, lambda stage, progress: connection.send((stage, progress)))
    except InputError as error:
        return Outcome(f"no model: {error}")
    except Exception as error:
        traceback.print_exc()
        return Outcome(f"the fit failed: {error!r}")
