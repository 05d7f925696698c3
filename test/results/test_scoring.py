import json

import numpy as np
import pytest
from sklearn.metrics import f1_score

from hybrid_model_learning.errors import InputError
from hybrid_model_learning.results.labels import Label
from hybrid_model_learning.results.scoring import score


def wheel(*stretches, log=None, subsystem="w"):
    return [Label(log, subsystem, *stretch) for stretch in stretches]


def f1(truth, events):
    return {(row.subsystem, row.mode): pytest.approx(row.f1) for row in score(truth, events)}


def stretches_of(modes, times):
    firsts = np.flatnonzero(np.diff(modes, prepend=-1))
    lasts = np.flatnonzero(np.diff(modes, append=-1))
    return wheel(
        *((times[a], times[b], f"m{modes[a]}") for a, b in zip(firsts, lasts, strict=True))
    )


@pytest.mark.parametrize("period", [0.005, 0.1, 1.0])
def test_it_equals_scikit_learn_on_the_samples(period):
    random = np.random.default_rng(0)
    true = np.repeat(random.integers(0, 3, 60), random.integers(1, 20, 60))
    found = np.where(random.random(len(true)) < 0.2, random.integers(0, 3, len(true)), true)
    times = 1.7e9 + period * np.arange(len(true))
    scores = score(stretches_of(true, times), stretches_of(found, times))
    expected = f1_score(true[:-1], found[:-1], average=None)  # The last sample has no length.
    np.testing.assert_allclose([row.f1 for row in scores], expected, atol=1e-4)


def test_unlabelled_time_is_ignored_and_silence_is_a_miss():
    truth = wheel((0, 10, "nominal"), (20, 30, "stalled"))
    events = wheel((0, 10, "nominal"), (10, 20, "low_load"), (25, 40, "stalled"))
    assert f1(truth, events) == {("w", "nominal"): 1, ("w", "stalled"): 2 / 3}


def test_a_wheel_that_was_never_reported_scores_zero():
    truth = wheel((0, 9, "idle")) + wheel((0, 9, "idle"), subsystem="v")
    assert f1(truth, truth[:1]) == {("w", "idle"): 1, ("v", "idle"): 0}
    assert f1(truth, []) == {("w", "idle"): 0, ("v", "idle"): 0}


def test_open_labels_cover_every_subsystem_and_the_whole_of_their_log():
    truth = [Label("a", None, None, None, "sand"), Label("b", None, None, None, "rock")]
    events = wheel((0, 30, "sand"), log="a") + wheel((0, 10, "sand"), (10, 20, "rock"), log="b")
    assert f1(truth, events) == {("w", "sand"): 6 / 7, ("w", "rock"): 2 / 3}
    assert f1(truth, truth) == {("all", "sand"): 1, ("all", "rock"): 1}


def test_spelling_order_and_repeats_change_nothing():
    truth = wheel((5, 9, "High load"), (0, 5, "idle"), (1, 2, "IDLE"), subsystem="W")
    events = wheel((0, 5, "idle"), (5, 9, "high_load"))
    assert f1(truth, events) == {("W", "High load"): 1, ("W", "idle"): 1}


@pytest.mark.parametrize(("seconds", "passes"), [(0.5, True), (5, False)])
def test_a_false_alarm_fails_once_it_is_more_than_a_blip(seconds, passes):
    events = wheel((0, seconds, "stalled"), (seconds, 100, "nominal"))
    assert all(row.passes(0.9) for row in score(wheel((0, 100, "nominal")), events)) == passes


@pytest.mark.parametrize(
    ("truth", "events", "cause"),
    [
        (wheel((0, 5, "a"), (3, 9, "b")), wheel((0, 9, "a")), "b overlaps a"),
        (wheel((0, 5, "a")), wheel((1.7e9, 1.8e9, "a")), "one clock"),
        (wheel((0, 5, "a"), log="x"), wheel((0, 5, "a"), log="y"), "log 'x'; candidates: y"),
        ([], wheel((0, 5, "a")), "no length of time"),
    ],
)
def test_files_that_cannot_be_compared_are_refused(truth, events, cause):
    with pytest.raises(InputError, match=cause):
        score(truth, events)


def test_the_command_gives_a_verdict_and_an_exit_code(hml, tmp_path):
    truth, events = tmp_path / "truth.csv", tmp_path / "events.csv"
    truth.write_text("subsystem,start,end,mode\nw,0,10,nominal\nw,10,20,stalled\n")
    events.write_text("log;subsystem;start;end;mode\nx;w;0;14;nominal\nx;w;14;20;stalled\n")
    code, output, _ = hml("score", truth, events)
    assert code == 1
    assert output.endswith("fail: the lowest F1 is 0.750, for stalled on w; 0.9 is needed\n")
    code, output, _ = hml("score", truth, events, "--min-f1", 0.75, "--json")
    result = json.loads(output)
    assert (code, result["passed"], result["worst_f1"]) == (0, True, 0.75)
    assert result["subsystems"]["w"]["stalled"]["recall"] == 0.6
    code, _, error = hml("score", truth, tmp_path / "absent.csv")
    assert code == 2
    assert "absent.csv" in error
