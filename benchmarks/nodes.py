"""The nodes' CPU, latency and memory over DDS, beside a node that only relays the messages.

.ci/ros run python3 benchmarks/nodes.py [--seconds 15]
"""

import argparse
import json
import math
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from rclpy.serialization import serialize_message
from sensor_msgs.msg import JointState

# Behind the install space, where the generated interfaces are.
ROOT = Path(__file__).parents[1]
sys.path += [str(ROOT), str(ROOT / "test" / "nodes")]

from harness import Ros, cpu_seconds, megabytes  # noqa: E402
from hybrid_model_learning.msg import ModeEstimates  # noqa: E402

from benchmarks.gaps import Gap  # noqa: E402
from benchmarks.onboard_drive import Onboard, recording_of_run  # noqa: E402
from hybrid_model_learning.nodes.messages import make  # noqa: E402
from hybrid_model_learning.nodes.topics import STREAM  # noqa: E402
from hybrid_model_learning.pipeline.learning import learn_model  # noqa: E402
from hybrid_model_learning.pipeline.model_file import save_model  # noqa: E402
from hybrid_model_learning.simulation.rovers import ROVERS  # noqa: E402
from hybrid_model_learning.simulation.scenarios import simulate_rover  # noqa: E402
from hybrid_model_learning.telemetry.wheel_names import wheels_from_joints  # noqa: E402

NEIGHBOURS = Path(__file__).with_name("nodes_neighbours.py")


class Rig:
    """Sends each sample to the estimator and, half a period later, to the relay."""

    def __init__(self, ros: Ros, rate: float, *, relay: bool) -> None:
        rover = replace(ROVERS["default"], rate=rate)
        self.run = simulate_rover("mixed", rover=rover, duration=min(700, 3e5 / rate), seed=1)
        given = {"state_dir": str(ros.folder / "state"), "model": str(ros.folder / "model.yaml")}
        wheels = wheels_from_joints(self.run.names)
        save_model(learn_model(recording_of_run(self.run), wheels), given["model"])
        filling = {"model": given["model"], "learning": "off"}  # the learner's buffer
        with Onboard(self.run.names, self.run.period, ros.folder / "state", **filling) as onboard:
            onboard.drive(self.run, block=4.0)
            self.lookahead = onboard.estimator.live.lookahead
        self.nodes = {name: ros.start(name, given) for name in ("mode_estimator", "model_learner")}
        ros.until(lambda: all(ros.state(name) == "active" for name in self.nodes))
        self.inputs = [ros.publisher(JointState, "joint_states", subscribers=2)]
        self.outputs = [self._reader(ros, ModeEstimates, "mode_estimates")]
        if relay:
            self.nodes["relay"] = ros.run(sys.executable, NEIGHBOURS, "relay")
            self.inputs.append(ros.publisher(JointState, "to_relay"))
            self.outputs.append(self._reader(ros, JointState, "relayed"))
        self.sample = 0
        self.play(4.0)
        worker = self.nodes["model_learner"].children()[0]
        used = -1.0
        while used != (used := cpu_seconds(worker)):  # until it has started, and is at rest
            self.play(1.0)

    def _reader(self, ros: Ros, kind: type, topic: str) -> Any:
        reader = ros.node.create_subscription(kind, topic, lambda _: None, STREAM, raw=True)
        ros.until(reader.get_publisher_count)
        return reader

    def cpu(self) -> dict[str, float]:
        found = {name: cpu_seconds(node.pid) for name, node in self.nodes.items()}
        return found | {"worker": sum(map(cpu_seconds, self.nodes["model_learner"].children()))}

    def play(self, seconds: float) -> tuple[dict[str, float], list[np.ndarray], int]:
        """Each process's share of a core, each output's latencies, and the samples lost.

        A latency runs from sending the last sample that a result needs to the result's own sending.
        """
        run, first = self.run, self.sample
        self.sample += round(seconds / run.period)
        messages = [self._message(k) for k in range(first, self.sample)]
        sent = np.zeros((len(self.inputs), len(messages)), np.int64)
        answered = np.zeros_like(sent)
        before, began, step = self.cpu(), time.monotonic(), run.period / len(self.inputs)
        for k, message in enumerate(messages):
            for side, publisher in enumerate(self.inputs):
                time.sleep(max(began + k * run.period + side * step - time.monotonic(), 0))
                sent[side, k] = time.time_ns()
                publisher.publish(message)
            if k % 8 == 0:
                self._collect(first, answered)
        shares = {name: (now - before[name]) / seconds for name, now in self.cpu().items()}
        for _ in range(10):
            time.sleep(0.04)
            self._collect(first, answered)
        waited = slice(len(messages) - self.lookahead)
        pairs = [
            (answered[0, waited], sent[0, self.lookahead :]),
            *zip(answered[1:], sent[1:], strict=True),
        ]
        latencies = [(out - into)[out > 0] / 1e6 for out, into in pairs]
        return shares, latencies, int((answered[0, waited] == 0).sum())

    def _message(self, k: int) -> bytes:
        run = self.run
        columns = {
            "position": run.position[k],
            "velocity": run.velocity[k],
            "effort": run.current[k],
        }
        stamp = 10**12 + round(k * run.period * 1e9)
        return serialize_message(make(JointState, header=stamp, name=run.names, **columns))

    def _collect(self, first: int, answered: np.ndarray) -> None:
        for side, reader in enumerate(self.outputs):
            while taken := reader.handle.take_message(reader.msg_type, True):
                seconds, rest = np.frombuffer(taken[0], "<i4", 2, 4).tolist()
                k = round((seconds - 1000 + rest * 1e-9) / self.run.period) - first
                if 0 <= k < answered.shape[1] and not answered[side, k]:
                    answered[side, k] = taken[1]["source_timestamp"]


def at_200_hz(ros: Ros, seconds: float) -> Iterator[Gap]:
    rig = Rig(ros, 200.0, relay=True)
    loop = ros.run(sys.executable, NEIGHBOURS, "loop")
    for phase in ("as usual", "with one batch fit after another"):
        if phase != "as usual":
            ros.run(sys.executable, NEIGHBOURS, "requester").judged = True
            rig.play(3.0)
        began = time.time()
        cpu, (ours, theirs), lost = rig.play(seconds)
        late = np.array([line.split() for line in loop.output.splitlines()[:-1]], float)
        jitter = 1e3 * np.quantile(late[late[:, 0] > began, 1], 0.99)
        print(f"Six wheels at 200 Hz, {phase} ({lost} samples lost)")
        print(
            "  CPU, % of a core: " + ", ".join(f"{n} {100 * share:.1f}" for n, share in cpu.items())
        )
        print(f"  CPU, estimator over relay: {cpu['mode_estimator'] / cpu['relay']:.2f}")
        for name, share in (("median", 0.5), ("99th percentile", 0.99)):
            one, other = np.quantile(ours, share), np.quantile(theirs, share)
            print(f"  latency, {name}: {one:.2f} ms; relay {other:.2f} ms; ratio {one / other:.2f}")
        print(f"  a neighbouring 100 Hz loop wakes {jitter:.2f} ms late at the 99th percentile")
        job, relay = f"six wheels at 200 Hz, {phase}", 100 * cpu["relay"]
        share = 100 * cpu["mode_estimator"]
        yield Gap("node", f"CPU, {job}", share, "%", math.nan, "relay", relay, 1.3 * relay)
        latency = f"99th percentile latency, {job}"
        yield Gap("node", latency, one, "ms", math.nan, "relay", other, 2 * other)
    loop.judged = rig.nodes["relay"].judged = True


def at_1_khz(ros: Ros, seconds: float) -> Iterator[Gap]:
    rig = Rig(ros, 1000.0, relay=False)
    ros.run(sys.executable, NEIGHBOURS, "requester").judged = True
    cpu, (ours,), lost = rig.play(seconds)
    print(
        f"Six wheels at 1 kHz, with a full buffer and batch fits: {lost} of {len(ours) + lost} lost"
    )
    print("  CPU, % of a core: " + ", ".join(f"{n} {100 * share:.1f}" for n, share in cpu.items()))
    pids = {name: node.pid for name, node in rig.nodes.items()}
    pids["worker"] = rig.nodes["model_learner"].children()[0]
    print(
        "  peak MB: " + ", ".join(f"{n} {megabytes(pid, 'VmHWM'):.0f}" for n, pid in pids.items())
    )
    peak = max(megabytes(pid, "VmHWM") for pid in pids.values())
    yield Gap("node", "samples lost at 1 kHz", lost, "", peak, allowed=0.5, allowed_megabytes=300)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=15.0, help="of each measurement")
    parser.add_argument("--gaps", type=Path, help="a file for the figures, as JSON")
    options, gaps = parser.parse_args(), []
    del os.environ["ROS_PYTHON_CHECK_FIELDS"]  # It is for tests, and would slow every node.
    print(f"{os.cpu_count()} cores, with a load of {os.getloadavg()[0]:.1f} before the start")
    for domain, measure in enumerate((at_200_hz, at_1_khz), 11):
        with tempfile.TemporaryDirectory() as folder, Ros(Path(folder), domain, quiet=True) as ros:
            gaps += measure(ros, options.seconds)
    if options.gaps:
        options.gaps.write_text(json.dumps(gaps))


if __name__ == "__main__":
    main()
