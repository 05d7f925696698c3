"""Time and memory of learning from snapshots, beside networkx and plain numpy. Times are CPU."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import networkx as nx
import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.unordered_systems import SYSTEMS
from hybrid_model_learning.arrays import Floats
from hybrid_model_learning.telemetry.tables import write_table
from hybrid_model_learning.unordered.arborescence import minimum_arborescence
from hybrid_model_learning.unordered.unordered_model import UnorderedModel

SYSTEM, NOISE = SYSTEMS["3D-1"], 0.6
_HML = "from hybrid_model_learning.cli.main import main; raise SystemExit(main())"


def sample(count: int) -> Floats:
    return SYSTEM.sample(NOISE, count, np.random.default_rng(count))


def seconds(job: Callable[[], object], repeats: int) -> float:
    job()
    began = time.process_time()
    for _ in range(repeats):
        job()
    return (time.process_time() - began) / repeats


def arborescence() -> None:
    points = sample(200)
    costs = np.sum((points[:, None] - points @ SYSTEM.A.T) ** 2, axis=2)
    graph = nx.DiGraph()
    graph.add_weighted_edges_from((j, i, costs[i, j]) for i, j in np.ndindex(200, 200) if i != j)
    began = time.process_time()
    tree = nx.minimum_spanning_arborescence(graph)
    theirs = time.process_time() - began
    parents = minimum_arborescence(costs)
    assert np.isclose(tree.size("weight"), costs[parents >= 0, parents[parents >= 0]].sum())
    ours = seconds(lambda: minimum_arborescence(costs), 200)
    print(
        f"arborescence, 200 points: {ours * 1e3:.3f} ms; "
        f"networkx {theirs:.1f} s; {theirs / ours:,.0f} ×"
    )


def numpy_iteration(points: Floats, A: Floats, variance: float) -> tuple[Floats, float]:
    """UM's step, with distances by one matrix product and the N × N matrix worked in place."""
    images = points @ A.T
    weights = points @ (images.T / variance)
    weights -= np.sum(images**2, axis=1) / (2 * variance)
    np.fill_diagonal(weights, -np.inf)
    weights -= weights.max(axis=1, keepdims=True)
    np.exp(weights, out=weights)
    weights /= weights.sum(axis=1, keepdims=True)
    cross = points.T @ weights @ points
    A = np.linalg.solve(points.T * weights.sum(axis=0) @ points, cross.T).T
    return A, float(np.sum(points**2) - np.sum(A * cross)) / points.size


def iteration() -> None:
    points = sample(2000)
    model = UnorderedModel(points)
    for variance in NOISE**2, 8.0:  # The true σ², and about where UM settles.
        step = SYSTEM.A[None], np.array([variance])
        assert np.allclose(model.iterate(*step)[0], numpy_iteration(points, SYSTEM.A, variance)[0])
        ours = seconds(partial(model.iterate, *step), 50)
        theirs = seconds(partial(numpy_iteration, points, SYSTEM.A, variance), 10)
        print(
            f"UM iteration, 2,000 points, σ² = {variance:.2f}: {ours * 1e3:.2f} ms; "
            f"numpy {theirs * 1e3:.1f} ms; {theirs / ours:.1f} ×"
        )


def run_command(count: int, method: str, cold: bool = False) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        table = Path(scratch) / "points.csv"
        write_table(table, dict(zip("xyz", sample(count).T, strict=True)))
        command = [sys.executable, "-c", _HML, "unordered", str(table), "--method", method]
        environment = os.environ | ({"NUMBA_CACHE_DIR": scratch} if cold else {})
        began = time.perf_counter()
        with subprocess.Popen(
            [*command, "--out", scratch], env=environment, stdout=subprocess.DEVNULL
        ) as process:
            _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
    print(
        f"hml unordered, {method}, {count:,} points{', compiling' if cold else ''}: "
        f"{usage.ru_utime + usage.ru_stime:.1f} s ({time.perf_counter() - began:.1f} s elapsed), "
        f"{usage.ru_maxrss / 1024:.0f} MB"
    )


def command() -> None:
    run_command(200, "auto", cold=True)
    run_command(200, "auto")


def memory() -> None:
    run_command(50_000, "auto")
    run_command(50_000, "um")


def main() -> None:
    # Commands go first: a child's peak memory includes its parent's at the fork.
    parts = {part.__name__: part for part in (command, memory, iteration, arborescence)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=parts)
    for name in parser.parse_args().only or parts:
        parts[name]()


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
