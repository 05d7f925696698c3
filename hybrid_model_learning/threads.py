"""Work on all cores. The kernels release the interpreter's lock, so threads are enough."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

Result = TypeVar("Result")
_is_alone = ContextVar("is_alone", default=False)


@contextmanager
def on_one_core() -> Iterator[None]:
    """For a task whose scheduler has given the other cores to other tasks."""
    token = _is_alone.set(True)
    try:
        yield
    finally:
        _is_alone.reset(token)


def cores() -> int:
    """`HML_THREADS` if it is set, and else the cores that this process may use."""
    if _is_alone.get():
        return 1
    asked = os.environ.get("HML_THREADS", "")
    if asked.isdecimal() and int(asked):
        return int(asked)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_parallel(work: Callable[..., Result], *arguments: Iterable[Any]) -> list[Result]:
    """As `map`, with the results in order."""
    jobs = list(zip(*arguments, strict=True))
    if min(cores(), len(jobs)) <= 1:
        return [work(*job) for job in jobs]
    pool = ThreadPoolExecutor(cores())
    try:
        return list(pool.map(lambda job: work(*job), jobs))
    finally:
        pool.shutdown(cancel_futures=True)
