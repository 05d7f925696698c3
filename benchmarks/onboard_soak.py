"""A simulated day through the estimator and the learner, with clock jumps, dropouts and faults.

python -m benchmarks.onboard_soak [--hours 24] [--rover default] [--seed 0]
"""

import argparse
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.onboard_drive import EPOCH, Onboard
from hybrid_model_learning.onboard.faults import Fault
from hybrid_model_learning.pipeline.live import Estimates
from hybrid_model_learning.simulation.rovers import rover_named
from hybrid_model_learning.simulation.scenarios import plan_scenario
from hybrid_model_learning.simulation.simulator import RoverRun, RoverSimulator
from hybrid_model_learning.wheels.kinds import FAULT_KINDS, KINDS

LEG = 600.0  # s; the clock jumps after each
JUMPS = (-3000.0, 0.0, 7200.0, -0.7, 40.0, -5000.0)  # s, in turn
BLOCK = 0.96  # s; no fault can be raised and cleared within one
PARKED_HOURS = range(12, 16)


def resident_megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096 / 2**20


def is_false(fault: Fault, run: RoverRun, clock: float) -> bool:
    """Whether its wheel had no true fault within a second of its start."""
    near = np.abs(run.time - (fault.since - clock)) <= 1.0
    at_an_edge = not near.any()  # It began in the leg before.
    modes = run.modes[near, run.names.index(fault.subsystem)]
    return not (at_an_edge or (modes > KINDS.index("idle")).any())


def catches(run: RoverRun, listed: list[tuple[str, float]]) -> Iterator[tuple[str, bool]]:
    """For each true fault that lasts 1.5 s, its kind and whether its wheel was listed."""
    for (w, wheel), kind in product(enumerate(run.names), FAULT_KINDS):
        times = np.array([time for name, time in listed if name == wheel])
        true = run.modes[:, w] == KINDS.index(kind)
        edges = np.flatnonzero(np.diff(true, prepend=False, append=False)).reshape(-1, 2)
        for start, end in run.time[edges - [0, 1]].tolist():
            if end - start >= 1.5:
                yield kind, bool(((times > start - BLOCK) & (times < end)).any())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=int, default=24)
    parser.add_argument("--rover", default="default")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rover, random = rover_named(options.rover), np.random.default_rng(options.seed)
    twists, faults = plan_scenario("mixed", rover, 3600.0 * options.hours, options.seed)
    simulator, size = RoverSimulator(rover, options.seed), round(LEG * rover.rate)
    broken, false, raised, lost_names, clock = 0, 0, 0, 0, 100 * EPOCH
    caught: Counter[tuple[str, bool]] = Counter()
    names: set[tuple[str, str]] = set()

    def check(estimates: Estimates) -> None:
        nonlocal broken
        broken += int((~np.isfinite(estimates.probabilities)).sum())

    began = time.process_time()
    with Onboard(rover.names, rover.period) as onboard:
        onboard.on_estimates = check
        for leg in range(6 * options.hours):
            now = [f for f in faults if f.end > leg * LEG and f.start < (leg + 1) * LEG]
            moving = leg // 6 not in PARKED_HOURS
            run = simulator.advance(twists[leg * size : (leg + 1) * size] * moving, now)
            arrived = run.arrived.copy()
            for start in random.integers(size, size=3):  # dropouts of up to five seconds
                arrived[start : start + int(random.uniform(0.1, 5) * rover.rate)] = False
            onboard.drive(replace(run, arrived=arrived), block=BLOCK, clock=clock)
            false += sum(is_false(fault, run, clock) for fault in onboard.raised)
            raised, clock = raised + len(onboard.raised), clock + JUMPS[leg % len(JUMPS)]
            for _, revision in onboard.published:
                each = revision.model.subsystems.items()
                have = {(wheel, mode) for wheel, one in each for mode in one.names}
                lost_names += len(names - have)
                names = set() if revision.provisional else have
            caught.update(catches(run, onboard.listed))
            onboard.listed.clear()
            onboard.raised.clear()
            onboard.published.clear()
            if leg == 5 or leg % 24 == 23:
                print(
                    f"hour {(leg + 1) // 6:2}: {resident_megabytes():.0f} MB, {raised} faults of"
                    f" which {false} false, {len(names)} modes on all wheels,"
                    f" {lost_names} names lost, {broken} NaN",
                    flush=True,
                )
        drifts = onboard.ledger.state.drifts.values()
    print(f"{false / options.hours:.2f} false faults an hour")
    for kind in FAULT_KINDS:
        print(f"{kind}: {caught[kind, True]} true faults listed, {caught[kind, False]} missed")
    print(
        f"drift {min(drifts):.2f} to {max(drifts):.2f}; {time.process_time() - began:.0f} s of CPU"
    )


if __name__ == "__main__":
    main()
