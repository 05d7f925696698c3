"""The three nodes over DDS, in real time and from a cold start, for as long as is asked.

.ci/ros run python3 benchmarks/nodes_soak.py [--minutes 30] [--seed 0]
"""

import argparse
import sys
import tempfile
from bisect import bisect
from pathlib import Path
from typing import Any

import numpy as np

sys.path.append(str(Path(__file__).parents[1] / "test" / "nodes"))

from harness import Ros, megabytes
from hybrid_model_learning.msg import ModeEstimates, TrueModes, WheelFaults

from hybrid_model_learning.nodes.messages import to_nanoseconds
from hybrid_model_learning.nodes.topics import STREAM


class Tally:
    def __init__(self) -> None:
        self.stamps: list[int] = []
        self.truth: list[Any] = []
        self.wheels: list[str] = []
        self.faults: set[tuple[str, int]] = set()
        self.names: set[str] = set()
        self.estimates = self.broken = self.lost_names = self.stale = 0

    def on_truth(self, message: Any) -> None:
        self.stamps.append(to_nanoseconds(message.header.stamp))
        self.truth.append(message.kinds)
        self.wheels = message.subsystems

    def on_estimates(self, message: Any) -> None:
        if set(message.statuses) <= {ModeEstimates.STATUS_STALE}:
            self.stale += bool(self.estimates)
            return
        self.estimates += 1
        self.broken += int((~np.isfinite(message.mode_probabilities)).sum())
        if ModeEstimates.STATUS_OK in message.statuses:
            self.lost_names += len(self.names - set(message.mode_names))
            self.names = set(message.mode_names)

    def on_faults(self, message: Any) -> None:
        self.faults |= {(fault.subsystem, to_nanoseconds(fault.since)) for fault in message.faults}

    def false_faults(self) -> int:
        """Those whose wheel had no true fault within a second of their start."""
        count = 0
        for wheel, since in self.faults:
            near = self.truth[
                bisect(self.stamps, since - 10**9) : bisect(self.stamps, since + 10**9)
            ]
            count += all(
                kinds[self.wheels.index(wheel)] <= ModeEstimates.KIND_IDLE for kinds in near
            )
        return count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30.0)
    parser.add_argument("--seed", type=int, default=0)
    options, tally = parser.parse_args(), Tally()
    with tempfile.TemporaryDirectory() as folder, Ros(Path(folder), 13, quiet=True) as ros:
        for kind, topic, callback in (
            (TrueModes, "true_modes", tally.on_truth),
            (ModeEstimates, "mode_estimates", tally.on_estimates),
            (WheelFaults, "wheel_faults", tally.on_faults),
        ):
            ros.node.create_subscription(kind, f"simulation/{topic}", callback, STREAM)
        seconds = 60 * options.minutes
        nodes = ros.launch("simulation.launch.xml", duration=seconds + 30, seed=options.seed)
        ros.until(lambda: tally.stamps, timeout=600)
        for part in range(1, 7):
            end = tally.stamps[0] + seconds * 1e9 * part / 6
            ros.until(lambda end=end: tally.stamps[-1] >= end, timeout=seconds + 60)
            pids = [nodes[name].pid for name in ("mode_estimator", "model_learner")]
            sizes = [megabytes(pid) for pid in (*pids, *nodes["model_learner"].children())]
            print(
                f"minute {options.minutes * part / 6:4.1f}: estimator, learner and worker"
                f" {', '.join(f'{size:.0f}' for size in sizes)} MB;"
                f" {tally.estimates} estimates of {len(tally.stamps)} samples, {tally.stale} stale,"
                f" {tally.broken} NaN; {len(tally.faults)} faults of which {tally.false_faults()}"
                f" false; {tally.lost_names} names lost",
                flush=True,
            )
    print("all three stopped cleanly on SIGINT")


if __name__ == "__main__":
    main()
