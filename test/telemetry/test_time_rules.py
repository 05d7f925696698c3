"""The aligner, on streams whose right rows are known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hybrid_model_learning.telemetry.alignment import Aligner, Rows
from hybrid_model_learning.telemetry.pace import typical_interval

EPOCH, PERIOD = 1.7e9, 0.02


def stream(times, values=None, *, column=0, width=1, stamps=None, received=None):
    messages = np.full((len(times), 2 + width), np.nan)
    messages[:, 0] = EPOCH + times if stamps is None else stamps
    messages[:, 1] = EPOCH + (times + 0.001 if received is None else received)
    messages[:, 2 + column] = np.arange(len(times)) if values is None else values
    return messages


def merged(*streams):
    messages = np.vstack(streams)
    return messages[np.argsort(messages[:, 1], kind="stable")]


def aligned(messages, held=(), period=PERIOD):
    aligner = Aligner("abcd"[: messages.shape[1] - 2], period, held)
    return Rows(np.vstack([aligner.push(messages).table, aligner.flush().table])), aligner


def ticks(count, period=PERIOD):
    return period * np.arange(count)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("jitter", "drift"), [(0, 0), (0.1, 0), (0.25, 0), (0.05, 0.04), (0.05, -0.04)]
)
def test_jitter_and_drift_lose_nothing(jitter, drift, seed):
    noise = np.random.default_rng(seed).uniform(-jitter, jitter, 3000)
    times = (ticks(3000) + PERIOD * noise) * (1 + drift)
    rows, aligner = aligned(stream(times))
    assert rows.values[:, 0].tolist() == list(range(3000))
    assert np.array_equal(rows.time, EPOCH + times)
    assert aligner.warnings() == []


def test_lost_messages_are_missing_rows():
    kept = np.random.default_rng(0).random(2000) > 0.1
    kept[[0, -1]] = True
    rows, aligner = aligned(stream(ticks(2000))[kept])
    assert np.array_equal(rows.arrived, kept)
    assert np.array_equal(
        rows.values[:, 0], np.where(kept, np.arange(2000), np.nan), equal_nan=True
    )
    assert rows.time - EPOCH == pytest.approx(ticks(2000), abs=1e-5)
    assert (rows.first.sum(), aligner.counts["lost"]) == (1, (~kept).sum())


def test_only_a_long_gap_starts_a_sequence():
    rows, aligner = aligned(np.delete(stream(ticks(600)), np.r_[100:130, 300:400], axis=0))
    assert np.flatnonzero(rows.first).tolist() == [0, 300]
    assert (len(rows.time), aligner.counts["gaps"], aligner.counts["jumps"]) == (500, 1, 0)


@pytest.mark.parametrize("jump", [-4.0, -1000.0, 3600.0])
def test_a_clock_jump_starts_a_sequence(jump):
    stamps = 5000 + ticks(400) + jump * (np.arange(400) >= 200)
    rows, aligner = aligned(stream(ticks(400), stamps=stamps))
    assert np.flatnonzero(rows.first).tolist() == [0, 200]
    assert np.array_equal(rows.time, stamps)
    assert aligner.warnings() == ["clock jumps, each starting a new sequence: 1"]


@pytest.mark.parametrize(
    "stamps",
    [0.0, np.nan, 1234.5, np.floor(EPOCH + ticks(300))],
    ids=["zero", "absent", "frozen", "whole seconds"],
)
def test_useless_stamps_give_way_to_receive_time(stamps):
    messages = stream(ticks(300), stamps=stamps)
    rows, aligner = aligned(messages)
    assert np.array_equal(rows.time, messages[:, 1])
    assert "receive time is used" in aligner.warnings()[0]


def test_stamps_that_freeze_later_give_way_too():
    rows, aligner = aligned(stream(ticks(1000), stamps=EPOCH + np.minimum(ticks(1000), 4)))
    assert rows.values[-650:, 0].tolist() == list(range(350, 1000))
    assert "receive time is used" in aligner.warnings()[-1]


def test_simulated_time_is_the_clock_at_any_speed():
    rows, aligner = aligned(stream(ticks(300), stamps=ticks(300), received=3 * ticks(300)))
    assert np.array_equal(rows.time, ticks(300))
    assert rows.received - EPOCH == pytest.approx(3 * ticks(300), abs=1e-5)
    assert aligner.warnings() == []


def test_a_microcontrollers_clock_is_placed_by_receive_time():
    own = stream(ticks(300), column=1, width=2, stamps=12 + ticks(300))
    rows, aligner = aligned(merged(stream(ticks(300), width=2), own))
    assert np.array_equal(rows.values[:, 0], rows.values[:, 1])
    assert len(rows.time) == 300
    assert aligner.warnings()[0].startswith("b: stamps")


def test_late_messages_are_reordered_within_bounds_and_counted():
    received = ticks(300)
    received[[100, 101]] += 0.07
    received[200] += 0.5
    messages = stream(ticks(300), received=received)
    rows, aligner = aligned(merged(messages, messages[250:253]))
    assert np.flatnonzero(rows.values[:, 0] != np.arange(300)).tolist() == [200]
    assert aligner.counts == {"lost": 1, "late": 1, "repeated": 3, "gaps": 0, "jumps": 0}


@pytest.mark.parametrize("stamps", [None, np.nan], ids=["stamped", "unstamped"])
@pytest.mark.parametrize("burst", [2, 3, 5])
def test_bursts_are_spread_out_again(burst, stamps):
    k = np.arange(600)
    received = PERIOD * burst * (k // burst + 1) + 1e-4 * (k % burst)
    rows, _ = aligned(stream(ticks(600), stamps=stamps, received=received))
    assert rows.values[rows.arrived, 0].tolist() == list(range(600))
    assert len(rows.time) <= 602
    assert np.all(np.diff(rows.time) > 0)


def test_commands_hold_and_slow_measurements_are_missing_between():
    fast = stream(ticks(500), width=3)
    slow = stream(ticks(10, 1.0) + 0.5, column=1, width=3, received=ticks(10, 1.0) + 0.5)
    commands = stream(np.array([1.01, 7.01]), [5, 6], column=2, width=3, stamps=np.nan)
    rows, _ = aligned(merged(fast, slow, commands), held="c")
    assert np.flatnonzero(np.isfinite(rows.values[:, 1])).tolist() == list(range(25, 500, 50))
    expected = np.repeat([np.nan, 5, 6], [51, 300, 149])
    assert np.array_equal(rows.values[:, 2], expected, equal_nan=True)


def test_a_command_sent_during_a_gap_holds_after_it():
    speeds = stream(np.r_[ticks(100), 10 + ticks(100)], width=2)
    commands = stream(np.array([-3.0, 6.0]), [1, 2], column=1, width=2)
    rows, _ = aligned(merged(speeds, commands), held="b")
    assert rows.values[:, 1].tolist() == [1] * 100 + [2] * 100


@pytest.mark.parametrize("phase", [0.0, 0.3, 0.5, 0.7])
def test_a_second_device_at_the_same_rate_keeps_its_samples(phase):
    noise = np.random.default_rng(1).normal(0, 0.05, 5000)
    other = stream(1.0005 * (ticks(5000) + PERIOD * (phase + noise)), column=1, width=2)
    rows, _ = aligned(merged(stream(ticks(5000), width=2), other))
    measured = np.isfinite(rows.values).all(axis=1)
    assert measured.sum() >= 4990
    lag = rows.time - other[np.nan_to_num(rows.values[:, 1]).astype(int), 0]
    assert np.abs(lag[measured]).max() < 1.2 * PERIOD


@pytest.mark.parametrize("delay", [0.03, 0.06, 0.2, 0.6])
@pytest.mark.parametrize("column", [0, 1])
def test_a_topic_that_always_comes_late_keeps_its_samples(delay, column):
    late = stream(ticks(1000), column=column, width=2, received=ticks(1000) + delay)
    rows, _ = aligned(merged(stream(ticks(1000), column=1 - column, width=2), late))
    assert np.isfinite(rows.values).sum(axis=0).min() >= 960
    assert np.nanmax(np.abs(np.diff(rows.values))) <= (0 if delay < 0.25 else delay / PERIOD + 1)


def test_rows_go_on_when_one_device_dies():
    dying, living = stream(ticks(200), width=2), stream(ticks(900), column=1, width=2)
    rows, _ = aligned(merged(dying, living))
    assert rows.values[:, 1].tolist() == list(range(900))
    assert np.isnan(rows.values[200:, 0]).all() and rows.first.sum() == 1


def test_a_fast_topic_that_starts_late_takes_the_lead():
    slow, fast = stream(ticks(100, 0.25), width=2), stream(5 + ticks(1000), column=1, width=2)
    rows, _ = aligned(merged(slow, fast))
    assert rows.values[-900:, 1].tolist() == list(range(100, 1000))
    assert np.isfinite(rows.values[-800:, 0]).sum() < 90


@pytest.mark.parametrize("rate", [10, 20, 40, 60, 75, 100, 1000])
def test_another_rate_is_interpolated_to_the_period(rate):
    times = ticks(10 * rate + 1, 1 / rate)
    rows, aligner = aligned(stream(times, 3 * times))
    assert rows.time - EPOCH == pytest.approx(ticks(501), abs=1e-4)
    assert rows.values[:, 0] == pytest.approx(3 * ticks(501), abs=1e-3)
    assert aligner.warnings()[0].endswith("interpolated to 50 Hz")


@pytest.mark.parametrize("rate", [25, 100])
def test_a_change_of_rate_is_followed(rate):
    times = np.r_[ticks(500), 10 + ticks(20 * rate, 1 / rate)]
    rows, _ = aligned(stream(times, times))
    assert rows.values[-500:, 0] == pytest.approx(rows.time[-500:] - EPOCH, abs=1e-3)
    assert np.diff(rows.time[-500:]) == pytest.approx(PERIOD, abs=1e-4)


def test_a_steady_stream_gets_each_row_at_once():
    aligner = Aligner("a", PERIOD)
    counts = [len(aligner.push(message[None]).time) for message in stream(ticks(200))]
    assert counts == [0] * 31 + [32] + [1] * 168


@given(st.integers(0, 10**6), st.integers(1, 50))
def test_any_stream_gives_ordered_real_rows_however_it_is_split(seed, size):
    rng = np.random.default_rng(seed)
    steps = rng.choice(
        [0, 0.001, 0.02, 0.07, 2, -0.05, -5], 400, p=[0.05, 0.1, 0.7, 0.1, 0.02, 0.02, 0.01]
    )
    values = np.where(rng.random((400, 3)) < rng.random(3), rng.uniform(1, 2, (400, 3)), np.nan)
    messages = np.column_stack([100 + np.cumsum(steps), np.cumsum(np.abs(steps)), values])
    messages[rng.random(400) < 0.02, 0] = rng.choice([0, np.nan, 2e9])
    whole, _ = aligned(messages, held="c")
    aligner = Aligner("abc", PERIOD, "c")
    parts = [aligner.push(messages[i : i + size]).table for i in range(0, 400, size)]
    assert np.array_equal(np.vstack([*parts, aligner.flush().table]), whole.table, equal_nan=True)
    assert np.all((np.diff(whole.time) > 0) | whole.first[1:])
    assert np.isfinite(whole.received).all()
    assert not np.any((whole.values < 1) | (whole.values > 2))


@pytest.mark.parametrize(("jitter", "loss"), [(0, 0), (0, 0.2), (0.1, 0.2), (0.3, 0), (0.3, 0.02)])
def test_the_rate_is_found_through_jitter_losses_and_gaps(jitter, loss):
    rng = np.random.default_rng(2)
    times = (
        ticks(5000) + PERIOD * rng.uniform(-jitter, jitter, 5000) + 60 * (np.arange(5000) // 2000)
    )
    assert typical_interval(times[rng.random(5000) >= loss]) == pytest.approx(PERIOD, rel=0.03)
