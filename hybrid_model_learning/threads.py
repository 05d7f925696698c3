"""Work on all cores. The kernels release the interpreter's lock, so threads are enough."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

Result = TypeVar("Result")


def cores() -> int:
    """`HML_THREADS` if it is set, and else the cores that this process may use."""
    asked = os.environ.get("HML_THREADS", "")
    if asked.isdecimal() and int(asked):
        return int(asked)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_parallel(work: Callable[..., Result], *arguments: Iterable[Any]) -> list[Result]:
    """As `map`, with the results in order."""
    if cores() == 1:
        return list(map(work, *arguments))
    pool = ThreadPoolExecutor(cores())
    try:
        return list(pool.map(work, *arguments))
    finally:
        pool.shutdown(cancel_futures=True)
