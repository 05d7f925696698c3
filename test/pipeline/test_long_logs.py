"""What is done in pieces, to bound memory, gives what the whole would."""

import csv
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hybrid_model_learning as hml
from hybrid_model_learning.errors import InputError
from hybrid_model_learning.pipeline import tracks
from hybrid_model_learning.pipeline.label_rows import Clock, LogClocks
from hybrid_model_learning.queries.answers import Answer, by_log
from hybrid_model_learning.results.labels import Label
from hybrid_model_learning.results.mode_lines import mode_lines, spelled_numbers


@pytest.fixture(scope="module")
def learned():
    run = hml.simulate("mixed", duration=200, seed=3)
    signals = {"current": run.current, "velocity": run.velocity}
    return hml.learn(**signals, period=run.period, guards="velocity>0")


@pytest.mark.parametrize("causal", [True, False])
def test_blocks_give_the_modes_of_the_whole_log(learned, monkeypatch, causal):
    model, recording = learned.model, learned.logs[0].recording
    monkeypatch.setattr(tracks, "_BLOCK_ROWS", 6 * 777)
    monkeypatch.setattr(tracks, "_LOOK_AHEAD", 2000)
    found = tracks.track_modes(model, recording, causal=causal)
    for data in model.data(recording):
        whole = tracks.track_subsystem(model.subsystems[data.name], data, causal=causal)
        for part in ("modes", "probability", "misfit", "loads", "log_likelihood"):
            expected = getattr(whole, part)
            np.testing.assert_allclose(getattr(found[data.name], part), expected, rtol=1e-6)


@given(
    steps=st.lists(st.sampled_from([1.0, 1.0, 1.0, 0.0, 4.0, -9.0]), min_size=1, max_size=60),
    ends=st.lists(st.integers(-20, 120).map(lambda k: k / 2), min_size=2, max_size=2),
)
def test_a_thinned_clock_places_a_label_as_the_whole_one_does(steps, ends):
    whole = Clock("log", 1.0, np.arange(len(steps)), np.cumsum(steps))

    def placed(clock):
        try:
            return LogClocks([clock], ["wheel"]).answers([Label(None, None, *sorted(ends), "a")])
        except InputError as error:
            return str(error)

    assert placed(whole.around(np.array(ends))) == placed(whole)


def test_an_answer_across_logs_is_cut_at_their_edges():
    parts = by_log([Answer(None, 2, 11, "a"), Answer(None, 5, 5, "b")], [5, 3, 9])
    assert [[each[1:4] for each in part] for part in parts] == [
        [(2, 4, "a")],
        [(0, 2, "a"), (0, 0, "b")],
        [(0, 3, "a")],
    ]


@given(
    st.lists(
        st.tuples(st.floats(-1e18, 1e18), st.integers(0, 1), st.floats(0, 1, width=32)), min_size=1
    )
)
def test_the_lines_of_modes_read_back(rows):
    time, modes, probability = map(np.array, zip(*rows, strict=True))
    names = ["idle", "größer"]
    text = mode_lines("log,wheel,", spelled_numbers(time), names, modes, probability).tobytes()
    read = list(csv.reader(io.StringIO(text.decode())))
    assert [(*row[:2], float(row[2]), row[3]) for row in read] == [
        ("log", "wheel", t, names[mode]) for t, mode, _ in rows
    ]
    np.testing.assert_allclose([float(row[4]) for row in read], probability, atol=5.001e-5)
