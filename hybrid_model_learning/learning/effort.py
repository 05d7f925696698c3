"""What a search may spend: cores and time. Results depend on the seed, never on the cores."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from hybrid_model_learning.threads import cores

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass
class Effort:
    pool: ThreadPoolExecutor  # kept for the whole search, as each thread keeps its workspace
    random: np.random.Generator  # for the calling thread only
    deadline: float
    say: Callable[[str], None]
    runners_up: list[str] = field(default_factory=list)

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """In parallel and in order. `work` must not call `map` itself."""
        jobs = list(items)
        return list(self.pool.map(work, jobs) if min(len(jobs), cores()) > 1 else map(work, jobs))

    def spent(self, *_: float) -> bool:
        """Also serves as EM's `progress`, which stops the run when this is true."""
        return time.monotonic() > self.deadline


@contextmanager
def effort_of(
    seed: int, time_budget: float | None, progress: Callable[[str], None] | None
) -> Iterator[Effort]:
    deadline = math.inf if time_budget is None else time.monotonic() + time_budget
    # A threaded BLAS would round differently on each number of cores.
    with threadpool_limits(1), ThreadPoolExecutor(cores()) as pool:
        yield Effort(pool, np.random.default_rng(seed), deadline, progress or (lambda _: None))
