"""No sample, however wrong, spoils the estimates far from it."""

from dataclasses import replace

import numpy as np
import pytest
from reference_inference import random_log, random_model

from hybrid_model_learning.inference.kbest import most_probable_modes
from hybrid_model_learning.inference.layout import pack
from hybrid_model_learning.inference.passes import (
    NO_LABELS,
    expected_moments,
    filter_modes,
    smooth_modes,
)
from hybrid_model_learning.model.automaton import automaton
from hybrid_model_learning.model.series import Evidence, series
from hybrid_model_learning.simulation.systems import hidden_system, thesis_wheel

MODELS = {
    "wheel": thesis_wheel(),
    "hidden": hidden_system(0),
    "random": random_model(4, 2, regimes=3),
    "regression": random_model(0, 2, regimes=3),
}


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("tail_dof", [np.inf, 4])
@pytest.mark.parametrize("column", [0, -1], ids=["input", "output"])
def test_recovery_after_any_outlier(name, tail_dof, column):
    clean = random_log(MODELS[name], 1500)
    model, far = replace(MODELS[name], tail_dof=tail_dof), np.r_[:100, 1000:1500]
    expected = [infer(model, clean) for infer in (filter_modes, smooth_modes)]
    path = most_probable_modes(model, clean)
    for size in (30, -1e3, 1e5, 1e7, -1e9, 1e12, 1e20, 3e38, -1e99, 1e300, np.inf):
        for length in (1, 40):
            table = clean.table.copy()
            table[500 : 500 + length, column] = size
            data = series(table[:, clean.input_count + 1 :], table[:, : clean.input_count])
            for infer, usual in zip((filter_modes, smooth_modes), expected, strict=True):
                found = infer(model, data)
                assert np.isfinite(found.log_likelihood) and np.isfinite(found.states).all()
                assert np.allclose(found.probabilities.sum(axis=1), 1)
                assert np.allclose(found.probabilities[far], usual.probabilities[far], atol=0.02)
                assert np.allclose(found.states[far], usual.states[far], atol=0.02)
            assert np.isfinite(expected_moments(pack(model), data, NO_LABELS)[1]).all()
            if abs(size) < 1e13 and length == 1:
                assert np.array_equal(most_probable_modes(model, data)[far], path[far])


def two_levels(states, **options):
    hidden = {"A": np.zeros((2, 2)), "C": np.zeros((1, 2))} if states else {}
    return automaton(d=[[0.0], [1.0]], R=[[0.01]], **hidden, **options)


@pytest.mark.parametrize("states", [0, 2])
def test_with_heavy_tails_a_spike_is_no_mode(states):
    y = np.zeros(21)
    y[10] = 50
    assert smooth_modes(two_levels(states), series(y)).modes[10] == 1
    assert not smooth_modes(two_levels(states, tail_dof=4), series(y)).modes.any()


@pytest.mark.parametrize("states", [0, 2])
def test_a_mode_that_cannot_be_entered_is_never_locked_out(states):
    model = two_levels(states, transitions=np.eye(2))
    found = filter_modes(model, series(np.repeat([0.0, 1.0], [1000, 20])))
    assert (found.modes[999], found.modes[-1]) == (0, 1)


@pytest.mark.parametrize("states", [0, 2])
def test_a_forbidden_mode_does_not_blur_the_others(states):
    hidden = {"A": np.zeros((2, 2)), "C": np.zeros((1, 2))} if states else {}
    odds = [0.5, 0.5, 0]
    model = automaton(
        d=[[0], [0.01], [10]],
        R=[[0.01]],
        transitions=[odds] * 3,
        initial_probability=odds,
        **hidden,
    )
    found = filter_modes(model, series(np.full(3, 10.0)))
    assert found.probabilities[:, 2] == pytest.approx(0, abs=0)
    assert np.log(found.probabilities[:, 1] / found.probabilities[:, 0]) == pytest.approx(9.995)


@pytest.mark.parametrize("states", [0, 2])
def test_evidence_that_leaves_no_mode_is_set_aside(states):
    model, data = two_levels(states), series(np.repeat([0.0, 1.0], 5))
    table = np.array([[0, 0, 0], [-np.inf] * 3])
    labelled = data.given(Evidence(np.arange(10, dtype=np.int32) % 2, table, model.modes))
    found, expected = smooth_modes(model, labelled), smooth_modes(model, data)
    assert found.probabilities == pytest.approx(expected.probabilities)
    assert found.log_likelihood == pytest.approx(expected.log_likelihood)
    assert np.array_equal(most_probable_modes(model, labelled), expected.modes)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("unit", [1e-12, 1e9])
def test_the_outputs_units_change_nothing(name, unit):
    model = replace(MODELS[name], tail_dof=5)
    data = random_log(model, 200, missing=0.1)
    scaled = replace(model, **{a: getattr(model, a) * unit for a in "CDd"}, R=model.R * unit**2)
    found = smooth_modes(scaled, series(data.outputs * unit, data.inputs))
    assert found.probabilities == pytest.approx(smooth_modes(model, data).probabilities, abs=1e-7)


@pytest.mark.parametrize("name", MODELS)
def test_an_invalid_model_gets_no_likelihood(name):
    model = replace(MODELS[name], R=-100 * MODELS[name].R)
    data = random_log(MODELS[name], 50)
    assert not expected_moments(pack(model), data, NO_LABELS)[0] > -1e6
