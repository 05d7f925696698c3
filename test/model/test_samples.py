"""Series, features and sampling."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference_inference import random_model
from scipy import stats

from hybrid_model_learning.errors import InputError
from hybrid_model_learning.model.automaton import automaton
from hybrid_model_learning.model.features import Feature, feature_series
from hybrid_model_learning.model.sampling import sample
from hybrid_model_learning.model.series import series

NAN = np.nan


@given(
    st.lists(st.integers(0, 6), min_size=1, max_size=4).filter(any),
    st.integers(0, 8),
    st.sampled_from(["value", "sign", "magnitude", "difference"]),
)
def test_a_feature_reads_only_its_own_sequence(lengths, lag, form):
    bounds, feature = np.cumsum([0, *lengths]), Feature("v", lag, form)
    values = np.random.default_rng(0).integers(-9, 9, bounds[-1])
    before, after = feature.reach
    expected = []
    for own in np.split(values, bounds[1:-1]):
        for k in range(len(own)):
            if k < before or k + after >= len(own):
                expected.append(NAN)
            elif form == "difference":
                expected.append((own[k - lag + 1] - own[k - lag - 1]) / 2)
            else:
                expected.append(
                    {"value": int, "sign": np.sign, "magnitude": abs}[form](own[k - lag])
                )
    assert np.array_equal(feature.of(values, bounds), expected, equal_nan=True)


def test_a_missing_feature_masks_its_sample_and_holds_its_value():
    signals = {"y": np.arange(6.0), "v": np.array([1, 2, NAN, 4, 5, 6])}
    data = feature_series(signals, ("y",), {"late": Feature("v", 1)}, np.array([0, 4, 6]))
    assert np.array_equal(data.outputs[:, 0], [NAN, 1, 2, NAN, NAN, 5], equal_nan=True)
    assert data.inputs[:, 0].tolist() == [1, 1, 2, 2, 5, 5]


def test_taking_samples_starts_a_sequence_at_each_gap():
    data = series(np.arange(8.0), bounds=[0, 5, 8]).take(np.array([0, 1, 3, 4, 5, 6]))
    assert data.bounds.tolist() == [0, 2, 4, 6]


@pytest.mark.parametrize(
    ("arguments", "bounds", "cause"),
    [
        (([],), None, "outputs is empty"),
        (([1, 2], [1]), None, "2 samples but inputs has 1"),
        (([[1], [2, 3]],), None, "rectangular"),
        ((np.zeros((2, 2, 2)),), None, "outputs has shape"),
        (([1, 2],), [], "bounds"),
        (([1, 2],), [0, 3, 2], "bounds"),
    ],
)
def test_wrong_shapes_are_refused_by_name(arguments, bounds, cause):
    with pytest.raises(InputError, match=cause):
        series(*arguments, bounds=bounds)


def test_samples_follow_the_models_equations():
    model = random_model(2, 2, guards=["y2 > 0", "u1 > 0.5"])
    y, u, x, m, _ = sample(model, np.random.default_rng(1).normal(size=(12_000, 2)))
    clean = np.einsum("kab,kb->ka", model.C[m], x) + np.einsum("kab,kb->ka", model.D[m], u)
    clean += model.d[m]
    region = 2 * (clean[:-1, 1] > 0) + (u[1:, 0] > 0.5)
    counts = np.zeros_like(model.transitions)
    np.add.at(counts, (region, m[:-1], m[1:]), 1)
    expected = model.transitions * counts.sum(axis=2, keepdims=True)
    assert stats.chisquare(counts.ravel(), expected.ravel(), ddof=7).pvalue > 0.001
    for regime in range(2):
        k = 1 + np.flatnonzero(m[1:] == regime)
        w = x[k] - x[k - 1] @ model.A[regime].T - u[k] @ model.B[regime].T - model.b[regime]
        for noise, covariance in ((w, model.Q[regime]), ((y - clean)[k], model.R[regime])):
            assert noise.T @ noise / len(k) == pytest.approx(covariance, abs=0.02)


def test_heavy_tails_are_students():
    drawn = sample(automaton(R=[[4.0]], tail_dof=3), np.int64(4000)).outputs[:, 0]
    assert stats.kstest(drawn, stats.t(3, scale=2).cdf).pvalue > 0.001


def test_a_seed_fixes_the_sample_and_rounded_probabilities_will_do():
    model = automaton(R=[[1]], initial_probability=[0.33333] * 3, regime_modes="aba")
    one, same, other = (sample(model, 200, seed=seed) for seed in (1, 1, 2))
    assert np.array_equal(one.outputs, same.outputs)
    assert not np.array_equal(one.outputs, other.outputs)
    assert np.array_equal(one.modes, one.regimes % 2)


@pytest.mark.parametrize("inputs", [5, -1, [[1, NAN]]])
def test_sampling_refuses_unusable_inputs(inputs):
    with pytest.raises(InputError, match="inputs"):
        sample(random_model(0, 1), inputs)
