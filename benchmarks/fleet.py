"""A fleet's logs: memory against their number, and two Dask workers against one."""

from collections.abc import Iterator
from pathlib import Path

from distributed import LocalCluster

from benchmarks.commands import HML, SEED, command, process
from benchmarks.gaps import Gap
from hybrid_model_learning.pipeline.simulated_logs import write_run
from hybrid_model_learning.simulation.scenarios import simulate_rover


def fleet(folder: Path, count: int) -> Iterator[Gap]:
    logs = [folder / "fleet" / f"drive-{index:05}" for index in range(count)]
    for index, log in enumerate(logs):
        write_run(simulate_rover("healthy" if index % 20 else "mixed", seed=SEED + index), log)
    some, model = logs[: count // 10], folder / "fleet-model"
    size = f"{count} logs of ten minutes"
    for verb, out in ((("learn",), model), (("estimate", model), folder / "fleet-modes")):
        seconds, megabytes = process(HML, *verb, *some, "--out", out, repeats=1)
        beside = {"baseline": "a tenth of them", "theirs": seconds}
        limit = {"allowed_megabytes": 1.5 * megabytes}
        yield command(
            f"{verb[0]}, {size}", *verb, *logs, "--out", out, repeats=1, **beside, **limit
        )

        times, spread = [], folder / "fleet-dask"
        for workers in (1, 2):
            options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
            with LocalCluster(n_workers=workers, **options) as cluster:
                there = ("--out", spread, "--scheduler", cluster.scheduler_address)
                process(HML, *verb, *logs[:4], *there, repeats=1)  # The workers import the library.
                times.append(process(HML, *verb, *logs, *there, repeats=1)[0])
        for name in ("model.yaml", "events.csv")[verb[0] == "estimate" :]:
            if (spread / name).read_bytes() != (out / name).read_bytes():
                raise RuntimeError(f"Dask gave another {name}")
        job = f"{verb[0]}, {size}, two Dask workers"
        yield Gap(
            "hml",
            job,
            times[1],
            "s",
            baseline="one worker",
            theirs=times[0],
            allowed=times[0] / 1.7,
        )
