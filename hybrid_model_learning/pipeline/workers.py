"""Where the work on each log runs: here, one log at a time, or on a Dask cluster."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from hybrid_model_learning.errors import InputError
from hybrid_model_learning.threads import on_one_core

Result = TypeVar("Result")
_CONNECTING, _WAITING = 10, 60  # seconds


class StopsTheRun(InputError):
    """Where any other error in one item leaves only that item out."""


class Workers:
    def map(
        self, work: Callable[[Any], Result], items: Sequence[Any]
    ) -> Iterator[Result | InputError]:
        """Results in order. An item that fails gives its error, and does not cost the others."""
        return map(partial(_attempt, work), items)

    def call(self, work: Callable[[Any], Result], item: Any) -> Result:
        (result,) = self.map(work, [item])
        if isinstance(result, InputError):
            raise result
        return result


class _Cluster(Workers):
    """Dask runs a lost worker's tasks again, so they must be safe to repeat."""

    def __init__(self, client: Any) -> None:
        self._client = client

    def map(
        self, work: Callable[[Any], Result], items: Sequence[Any]
    ) -> Iterator[Result | InputError]:
        from distributed import KilledWorker

        task = partial(_attempt_on_one_core, work)
        futures = self._client.map(task, list(items), pure=False, key="hml")
        for index, item in enumerate(items):
            future, futures[index] = futures[index], None
            try:
                yield future.result()
            except KilledWorker:
                yield InputError(f"{item}: every worker that read it died; is it too large?")


def _attempt(work: Callable[[Any], Result], item: Any) -> Result | InputError:
    try:
        return work(item)
    except StopsTheRun:
        raise
    except InputError as error:
        return error.with_traceback(None)  # Its frames would keep the log in memory.


def _attempt_on_one_core(work: Callable[[Any], Result], item: Any) -> Result | InputError:
    with on_one_core():
        return _attempt(work, item)


@contextmanager
def workers_at(address: str | None) -> Iterator[Workers]:
    if address is None:
        yield Workers()
        return
    try:
        from distributed import Client
        from distributed.comm import get_address_host_port
    except ImportError:
        raise InputError("--scheduler needs Dask: install hybrid_model_learning[dask]") from None
    logging.getLogger("distributed").setLevel(logging.ERROR)
    try:
        get_address_host_port(address)  # A client that fails on this cannot even be closed.
    except (ValueError, NotImplementedError):
        raise InputError(f"--scheduler {address!r} is no address like tcp://host:8786") from None
    try:
        client = Client(address, timeout=_CONNECTING, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler at {address}: {error}") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=_WAITING)
        except TimeoutError:
            raise InputError(f"the scheduler at {address} has no workers") from None
        yield _Cluster(client)
