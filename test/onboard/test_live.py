from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from benchmarks.onboard_drive import recording_of_run
from hybrid_model_learning.errors import InputError
from hybrid_model_learning.learning.em import fit_em, noise_floors
from hybrid_model_learning.learning.online import RecursiveEM
from hybrid_model_learning.model.automaton import automaton
from hybrid_model_learning.model.features import Feature
from hybrid_model_learning.model.series import series
from hybrid_model_learning.pipeline.live import LiveModel
from hybrid_model_learning.pipeline.models import Subsystem
from hybrid_model_learning.pipeline.tracks import track_modes
from hybrid_model_learning.settings.logs import SubsystemSignals
from hybrid_model_learning.simulation.scenarios import simulate_rover


@pytest.fixture(scope="module")
def recording():
    whole = recording_of_run(simulate_rover("mixed", duration=60, seed=2))
    return replace(whole, bounds=np.array([0, 1, 3, 700, 2000, len(whole.time)]))


def with_a_system(model):
    output, driver = model.signals[:2]
    switching = automaton(A=[[[0.9]], [[0.2]]], B=[[0.1, 0.3]], C=[[1.0]], Q=[[0.1]], R=[[0.05]])
    features = {"lagged": Feature(driver, 2), "rate": Feature(driver, 0, "difference")}
    signals = SubsystemSignals(outputs=(output,), inputs=(driver,))
    system = Subsystem(signals, switching, features)
    return replace(model, subsystems={**model.subsystems, "motor": system})


def streamed(live, recording, size):
    edges = np.union1d(recording.bounds, np.arange(0, len(recording.time), size))
    blocks = [
        live.push(recording.values[a:b], recording.time[a:b], first=a in recording.bounds)
        for a, b in pairwise(edges)
    ]
    return [*blocks, live.flush()]


@pytest.mark.parametrize("size", [1, 7, 5000])
def test_live_modes_are_the_causal_ones(mixed_model, recording, size):
    live = LiveModel(with_a_system(mixed_model))
    blocks = streamed(live, recording, size)
    assert np.array_equal(np.concatenate([b.rows.time for b in blocks]), recording.time)
    modes = np.array(live.names)[np.vstack([block.modes for block in blocks])]
    loads, states = (np.vstack([getattr(b, part) for b in blocks]) for part in ("loads", "states"))
    for s, track in enumerate(track_modes(live.model, recording, causal=True).values()):
        assert np.array_equal(modes[:, s], track.labels)
        if track.loads is not None:
            np.testing.assert_array_equal(loads[:, s], track.loads)
    assert np.isfinite(states[:, -1]).all() and np.isnan(states[:, :-1]).all()


def test_a_model_takes_over_without_a_gap(mixed_model, recording):
    plain = replace(recording, bounds=recording.bounds[[0, -1]])
    live, blocks = LiveModel(mixed_model), []
    for start in range(0, len(plain.time), 97):
        live, older = LiveModel(mixed_model), live
        live.take_over(older)
        blocks.append(live.push(plain.values[start : start + 97], plain.time[start : start + 97]))
    blocks.append(live.flush())
    assert np.array_equal(np.concatenate([b.rows.time for b in blocks]), plain.time)
    unbroken = streamed(LiveModel(mixed_model), plain, 5000)
    modes, expected = (np.vstack([b.modes for b in each]) for each in (blocks, unbroken))
    assert (modes == expected).mean() > 0.999


def test_a_row_of_the_wrong_width_is_refused(mixed_model):
    with pytest.raises(InputError, match="12 signals, not 2"):
        LiveModel(mixed_model).push([1.0, 2.0])


def switching_data(gains, modes, seed):
    random = np.random.default_rng(seed)
    inputs = random.normal(size=len(modes))
    noise = random.normal(0, 0.2, len(modes))
    return series(np.take(gains, modes) * inputs + 4.0 * modes + noise, inputs)


def recursive(start, data, memory):
    learner = RecursiveEM(start, noise_floors(data), memory)
    for first in range(0, len(data), 200):
        learner.update(data.take(np.arange(first, first + 200)))
    return learner.model


START = automaton(D=[[[0.5]], [[-1.0]]], d=[[0.5], [3.0]], R=[[0.2]])


def test_one_pass_of_recursive_em_reaches_the_batch_fit():
    data = switching_data([1.0, -2.0], np.arange(20_000) // 50 % 2, 0)
    online, batch = recursive(START, data, 1e9), fit_em(START, data).model
    for name in ("D", "d", "R", "transitions"):
        np.testing.assert_allclose(getattr(online, name), getattr(batch, name), atol=0.01)


def test_recursive_em_follows_a_change_and_keeps_a_regime_that_is_out_of_use():
    early = switching_data([1.0, -2.0], np.arange(4000) // 50 % 2, 0)
    late = switching_data([1.5, -2.0], np.zeros(40_000, int), 1)
    data = series(np.vstack([early.outputs, late.outputs]), np.vstack([early.inputs, late.inputs]))
    np.testing.assert_allclose(recursive(START, data, 2000).D.ravel(), [1.5, -2.0], atol=0.04)
