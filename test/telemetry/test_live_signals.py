"""A bag replayed live gives the rows that reading it gives."""

import tracemalloc

import numpy as np
import pytest
from telemetry.made_bags import (
    CURRENT,
    EPOCH,
    SPEED,
    joint_state,
    nanoseconds,
    number,
    read,
    serialised,
    wheel_messages,
    write_bag,
)

from hybrid_model_learning.errors import InputError
from hybrid_model_learning.telemetry.alignment import Rows
from hybrid_model_learning.telemetry.live import LiveSignals

SIGNALS, HELD = [CURRENT, "/command.data", SPEED, "/slow.data"], ["/command.data"]
TYPES = dict.fromkeys(["command", "/slow"], "std_msgs/Float64")


def troubled_messages():
    """Jitter, losses, late and repeated messages, a gap, a clock jump and changing joints."""
    rng = np.random.default_rng(0)
    messages = []
    for k in (k for k in range(900) if not 300 <= k < 400 and rng.random() > 0.03):
        time = EPOCH + k / 50 + rng.normal(0, 0.001)
        names = rng.permutation(["left_wheel", "right_wheel", "mast"])[: 2 + (k % 40 > 0)].tolist()
        message = joint_state(time - 100 * (k > 600), names, *rng.random((2, len(names))))
        for _ in range(1 + (k % 97 == 0)):
            messages.append(
                (
                    "/joint_states",
                    time + rng.choice([0.002, 0.05, 0.3], p=[0.95, 0.04, 0.01]),
                    message,
                )
            )
    for topic, count in (("/command", 30), ("/slow", 18)):
        messages += [(topic, EPOCH + 18 * rng.random(), number(rng.random())) for _ in range(count)]
    return sorted(messages, key=lambda message: message[1])


@pytest.mark.parametrize("period", [0.02, 0.05, 0.01])
@pytest.mark.parametrize("encode", [serialised, lambda message: message], ids=["bytes", "objects"])
def test_replay_gives_exactly_the_bags_rows(tmp_path, encode, period):
    messages = troubled_messages()
    recording = read(write_bag(tmp_path / "bag", messages), SIGNALS, held=HELD, period=period)
    live = LiveSignals(SIGNALS, period, HELD, types=TYPES)
    parts = [live.push(topic, encode(m), nanoseconds(time)).table for topic, time, m in messages]
    rows = Rows(np.vstack([*parts, live.flush().table]))
    for field in ("values", "time", "received", "arrived"):
        assert np.array_equal(getattr(rows, field), getattr(recording, field), equal_nan=True)
    assert np.flatnonzero(rows.first).tolist() == recording.bounds[:-1].tolist()
    assert tuple(live.warnings()) == recording.warnings
    assert len(recording.bounds) >= 4 and live.topics == ("/joint_states", "/command", "/slow")


def test_stopped_data_is_stale_and_dead_channels_are_named():
    live = LiveSignals([SPEED, "/joint_states.position[left_wheel]"], 0.02)
    assert live.is_stale(nanoseconds(EPOCH))
    for topic, time, message in wheel_messages(50):
        live.push(topic, message, nanoseconds(time))
    assert not live.is_stale(nanoseconds(time + 0.5)) and live.is_stale(nanoseconds(time + 1.5))
    assert live.unheard() == ["/joint_states.position[left_wheel]"]


def test_bad_messages_and_signals():
    live = LiveSignals([SPEED], 0.02)
    assert not len(live.push("/joint_states", b"\0\1\0\0\xff", 0).time)
    assert live.counts["undecodable"] == 1
    with pytest.raises(InputError, match="not a single number"):
        LiveSignals(["/j.velocity"], 0.02).push("/j", wheel_messages(1)[0][2], 0)


@pytest.mark.parametrize("topic", ["/joint_states", "/command"])
def test_memory_is_fixed(topic):
    live = LiveSignals([SPEED, "/command.data"], 0.02, HELD)
    message = number(1) if topic == "/command" else joint_state(0, ["left_wheel"], [1])
    for k in range(6000):
        if k == 4500:
            tracemalloc.start()
        live.push(topic, message, nanoseconds(EPOCH + k / 50))
    grown, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert grown < 20_000
