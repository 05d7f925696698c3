"""The streaming tracker and the rule for `unknown`."""

from dataclasses import replace

import numpy as np
import pytest
from reference_inference import random_log, random_model

from hybrid_model_learning.errors import InputError
from hybrid_model_learning.inference.novelty import Novelty, unknown_samples
from hybrid_model_learning.inference.passes import filter_modes
from hybrid_model_learning.inference.tracker import Tracker
from hybrid_model_learning.model.series import series


@pytest.mark.parametrize(("n", "p"), [(2, 1), (4, 2), (0, 1), (0, 3)])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"guards": ["y1 > 0", "u2 > 0"], "tail_dof": 4, "regime_modes": ["b", "a", "b"]},
        {"regimes": 10},
    ],
)
def test_streaming_is_the_batch_filter(n, p, options):
    model = random_model(n, p, **{"regimes": 3} | options)
    drawn = random_log(model, 150, missing=0.15, evidence=True)
    y, u = drawn.outputs.copy(), drawn.inputs.copy()
    u[[0, 10, 11, 40, 70], [0, 1, 1, 0, 1]] = np.nan, np.inf, np.nan, np.nan, 1e200
    y[20], y[25], y[100:120] = np.inf, -1e300, y[100:120] + 100
    data = series(y, u, bounds=[0, 40, 41, 115, 150]).given(drawn.evidence)
    batch, rule = filter_modes(model, data), Novelty(9.0, 5)
    unknown = unknown_samples(batch.misfit, data.fresh, rule, causal=True)
    evidence = data.evidence.by_regime(model.regime_modes)[data.evidence.rows]
    by_sample, by_row = Tracker(model, rule), Tracker(model, rule)
    for k in range(len(data)):
        for tracker in (by_sample, by_row):
            tracker.log_evidence[:] = evidence[k]
            if data.fresh[k]:
                tracker.restart()
        found = by_sample.step(y[k], u[k])
        assert np.array_equal(by_row.step_row(data.table[k]), found)
        assert np.allclose(found, batch.probabilities[k], rtol=0, atol=1e-9)
        assert np.allclose(by_sample.state, batch.states[k], rtol=0, atol=1e-7)
        assert by_sample.unknown == unknown[k]
    assert unknown.any()
    assert by_sample.log_likelihood == pytest.approx(batch.log_likelihood)


@pytest.mark.parametrize(
    ("outputs", "inputs"),
    [(1.0, [1, 2]), ([1.0], [1, 2]), ([1, 2], 1), ([1, 2], ()), (["a", 2], [1, 2])],
)
def test_a_sample_of_the_wrong_shape_is_refused(outputs, inputs):
    with pytest.raises(InputError, match="2 outputs and 2 inputs"):
        Tracker(random_model(0, 2)).step(outputs, inputs)


def test_a_log_of_the_wrong_shape_is_refused():
    model = random_model(0, 2)
    with pytest.raises(InputError, match="inputs has 0 channels; the model has 2"):
        filter_modes(model, series(np.zeros((5, 2))))
    data = random_log(model, 5, evidence=True)
    for rows in (np.zeros(4, np.int32), np.full(5, 3, np.int32)):
        with pytest.raises(InputError, match="evidence"):
            filter_modes(model, data.given(replace(data.evidence, rows=rows)))


def marks(pattern, causal, starts=()):
    misfit = np.array([{".": 1.0, "x": 1e9, " ": np.nan}[letter] for letter in pattern])
    fresh = np.isin(np.arange(len(misfit)), [0, *starts])
    found = unknown_samples(misfit, fresh, Novelty(9.0, 3), causal=causal)
    return "".join(np.where(found, "u", "-"))


@pytest.mark.parametrize(
    ("pattern", "live", "with_hindsight"),
    [
        (".x..xx...", "---------", "---------"),
        (".xxxx....", "---uuuu--", "-uuuu----"),
        (".xx.xx.x.", "-----uuuu", "-uuuuuuuu"),
        (".x x x...", "-----uuu-", "-uuuuu---"),
    ],
)
def test_unknown_needs_a_lasting_misfit(pattern, live, with_hindsight):
    assert marks(pattern, causal=True) == live
    assert marks(pattern, causal=False) == with_hindsight


def test_a_new_sequence_forgets_the_misfits():
    assert marks("xxxxxx.", causal=False, starts=[4]) == "uuuu---"


def test_the_limit_rises_over_what_training_sustains_but_not_over_spikes():
    usual = np.ones(4000)
    usual[::50] = 1e6
    assert Novelty().above(usual) == Novelty() == Novelty().above(usual[:3])
    usual[1000:1200] = 30
    raised = Novelty().above(usual)
    assert 30 < raised.misfit < 60
    assert not unknown_samples(usual, np.arange(4000) == 0, raised, causal=True).any()
