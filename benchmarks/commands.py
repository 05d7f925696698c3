"""Whole commands and Python's verbs, as users meet them: wall time and peak memory."""

import json
import math
import subprocess
import sys
import timeit
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

import hybrid_model_learning as hml
from benchmarks.gaps import Gap

HML = str(Path(sys.executable).with_name("hml"))
BARE_READ = """
import sys, pathlib, rosbags.highlevel
with rosbags.highlevel.AnyReader([pathlib.Path(sys.argv[1])]) as bag:
    for connection, _, data in bag.messages():
        bag.deserialize(data, connection.msgtype)
"""
# A child's peak memory starts at its parent's, so the parent must be small.
LAUNCHER = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print([time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss])
"""
SEED = 4242  # nothing was tuned on it


def process(*command: object, repeats: int = 3) -> tuple[float, float]:
    """The best seconds of a few runs, and the peak megabytes."""
    launch = [sys.executable, "-S", "-c", LAUNCHER, *map(str, command)]
    seconds, kilobytes = min(json.loads(subprocess.check_output(launch)) for _ in range(repeats))
    return seconds, kilobytes / 1024


def command(job: str, *arguments: object, repeats: int = 3, **beside: object) -> Gap:
    seconds, megabytes = process(HML, *arguments, repeats=repeats)
    return Gap("hml", job, seconds, "s", megabytes)._replace(**beside)


def simulated(bag: Path, seconds: float, rover: str = "default", scenario: str = "mixed") -> Path:
    options = ("--duration", seconds, "--rover", rover, "--seed", SEED)
    process(HML, "simulate", scenario, "--out", bag, *options, repeats=1)
    return bag


def everyday(folder: Path) -> Iterator[Gap]:
    model, out = folder / "learned", ("--out", folder / "out")
    yield command("--help", "--help", allowed=0.3)
    yield command("demo", "demo", *out, allowed=5.0, allowed_megabytes=500)
    bag, minute = simulated(folder / "half-hour", 1800), simulated(folder / "minute", 60)
    bare = process(sys.executable, "-c", BARE_READ, bag)[0]
    beside = {"baseline": "bare rosbags read", "theirs": bare}
    size = "30 minutes of six wheels at 50 Hz"
    yield command(f"learn, {size}", "learn", bag, "--out", model, allowed=10 * bare, **beside)
    yield command(f"estimate, {size}", "estimate", model, bag, *out, allowed=2 * bare, **beside)
    yield command("estimate, one minute", "estimate", model, minute, *out, allowed=2.0)
    yield command(f"inspect, {size}", "inspect", bag, **beside)
    yield command(f"predict, {size}", "predict", model, bag, *out, **beside)
    yield command(f"ask --list, {size}", "ask", model, "--list", **beside)
    table = simulated(folder / "thesis.csv", 80, scenario="thesis_wheel")
    signals = ("--output", "velocity", "--input", "voltage")
    yield command("learn --output, the thesis wheel", "learn", table, *signals, *out)


def tenfold(folder: Path, hours: float) -> Iterator[Gap]:
    """A log of six wheels at 100 Hz, beside one a tenth as long."""
    bags = [simulated(folder / f"{n}-hours", 3600 * n, "stiff") for n in (hours / 10, hours)]
    for verb in (("learn",), ("estimate", folder / "learn")):
        out = folder / verb[0]
        seconds, megabytes = process(HML, *verb, bags[0], "--out", out)
        limits = {"allowed": 11 * seconds, "allowed_megabytes": min(11 * megabytes, 2048)}
        yield command(
            f"{verb[0]}, {hours:g} hours of six wheels at 100 Hz",
            *(*verb, bags[1], "--out", out),
            baseline="a tenth of it",
            theirs=seconds,
            **limits,
        )


def call(work: Callable[[], object]) -> tuple[float, float]:
    """The best seconds of three runs, and the megabytes that it allocates at its peak."""
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return min(timeit.repeat(work, number=1, repeat=3)), peak / 2**20


def python_verbs() -> Iterator[Gap]:
    runs = [hml.simulate(scenario, duration=1800, seed=SEED) for scenario in ("mixed", "healthy")]
    arrived = np.where(runs[0].arrived, 1.0, np.nan)[:, None]
    both = {
        s: arrived * np.hstack([getattr(run, s) for run in runs]) for s in ("current", "velocity")
    }
    for wheels in (1, 6, 12):
        tenth = dict.fromkeys(("learn", "estimate"), math.nan)
        for rows in (len(arrived) // 10, len(arrived)):
            signals = {name: values[:rows, :wheels] for name, values in both.items()}
            learn = partial(hml.learn, **signals, period=runs[0].period)
            estimate = partial(hml.estimate, learn().model, **signals)
            for verb, work in (("learn", learn), ("estimate", estimate)):
                seconds, megabytes = call(work)
                if not math.isnan(tenth[verb]):
                    job = f"{verb}, 30 minutes of {wheels} wheel{'s' * (wheels > 1)}"
                    beside = ("a tenth of it", tenth[verb], 11 * tenth[verb])
                    yield Gap("Python", job, seconds, "s", megabytes, *beside)
                tenth[verb] = seconds
