"""Times reading six wheels' signals, beside a bare rosbags loop that only deserialises.

python -m benchmarks.reading [--minutes 10] [--hours 10]
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from rosbags.highlevel import AnyReader
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from hybrid_model_learning.telemetry.live import LiveSignals
from hybrid_model_learning.telemetry.logs import open_log
from hybrid_model_learning.telemetry.wheel_search import wheels_from_joints

RATE = 100
TOPIC, JOINT_STATE = "/joint_states", "sensor_msgs/msg/JointState"
JOINTS = [f"{s}_{a}_wheel_joint" for s in ("left", "right") for a in ("front", "middle", "rear")]
SIGNALS = [signal for wheel in wheels_from_joints(JOINTS).values() for signal in wheel.signals]
STORE = get_typestore(Stores.ROS2_JAZZY)

_PEAK = """
import re, sys
from hybrid_model_learning.telemetry.logs import open_log
with open_log(sys.argv[1]) as log:
    log.read(sys.argv[2:])
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def messages(count: int) -> Iterator[tuple[int, bytes]]:
    """Receive times and serialised `JointState`s, of the wheels and two other joints."""
    types, rng = STORE.types, np.random.default_rng(0)
    header = types["std_msgs/msg/Header"](types["builtin_interfaces/msg/Time"](0, 0), "")
    names = [*JOINTS, "mast_pan", "mast_tilt"]
    states = [types[JOINT_STATE](header, names, *rng.normal(size=(3, 8))) for _ in range(5000)]
    bodies = [bytes(STORE.serialize_cdr(state, JOINT_STATE))[12:] for state in states]
    for k in range(count):
        now = 1_700_000_000 * 10**9 + k * 10**9 // RATE
        stamp = b"".join(part.to_bytes(4, "little") for part in divmod(now, 10**9))
        yield now, b"\0\1\0\0" + stamp + bodies[k % len(bodies)]


def write(path: Path, count: int, storage: str = "mcap", extra: str = "") -> Path:
    writer = Writer(path, version=8, storage_plugin=StoragePlugin[storage.upper()])
    if extra == "zstd":
        writer.set_compression(CompressionMode.STORAGE, CompressionFormat.ZSTD)
    with writer:
        joints = writer.add_connection(TOPIC, JOINT_STATE, typestore=STORE)
        camera = writer.add_connection("/camera", "sensor_msgs/msg/Image", typestore=STORE)
        for k, (now, data) in enumerate(messages(count)):
            writer.write(joints, now, data)
            if extra == "camera" and k % 10 == 0:
                writer.write(camera, now, bytes(300_000))
    return path


def bare(path: Path) -> None:
    with AnyReader([path]) as reader:
        links = [link for link in reader.connections if link.topic == TOPIC]
        for link, _, data in reader.messages(links):
            reader.deserialize(data, link.msgtype)


def ours(path: Path) -> None:
    with open_log(path) as log:
        log.read(SIGNALS)


def replay(stream: list[tuple[int, Any]]) -> None:
    live = LiveSignals(SIGNALS, 1 / RATE)
    for now, message in stream:
        live.push(TOPIC, message, now)


def cpu_seconds(job: Callable[[], object], repeats: int = 3) -> float:
    times = []
    for _ in range(repeats):
        start = time.process_time()
        job()
        times.append(time.process_time() - start)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--hours", type=float, default=0, help="also a long bag's peak memory")
    options = parser.parse_args()
    count = round(options.minutes * 60 * RATE)
    cases = [("mcap", "", count), ("mcap", "zstd", count), ("sqlite3", "", count)]
    cases += [("mcap", "camera", 60 * RATE), ("sqlite3", "camera", 60 * RATE), ("mcap", "", RATE)]
    print(f"{'bag':16} {'messages':>9} {'rosbags s':>10} {'ours s':>8} {'ratio':>6}")
    for storage, extra, size in cases:
        with tempfile.TemporaryDirectory() as folder:
            path = write(Path(folder, "bag"), size, storage, extra)
            theirs, mine = (cpu_seconds(partial(job, path)) for job in (bare, ours))
        print(
            f"{storage + ' ' + extra:16} {size:9} {theirs:10.3f} {mine:8.3f} {mine / theirs:6.2f}"
        )

    raw = list(messages(20_000))
    objects = [(now, STORE.deserialize_cdr(data, JOINT_STATE)) for now, data in raw]
    for name, stream in (("bytes", raw), ("objects", objects)):
        print(f"live, {name}: {cpu_seconds(partial(replay, stream)) / len(raw) * 1e6:.1f} µs each")

    if options.hours:
        with tempfile.TemporaryDirectory() as folder:
            path = write(Path(folder, "bag"), round(options.hours * 3600 * RATE))
            peak = subprocess.check_output([sys.executable, "-c", _PEAK, path, *SIGNALS])
            seconds = cpu_seconds(partial(ours, path), repeats=1)
        print(f"{options.hours:g} hours: {seconds:.1f} s, {int(peak) / 1024:.0f} MB at the peak")


if __name__ == "__main__":
    main()
