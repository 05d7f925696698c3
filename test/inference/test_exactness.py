"""The kernels against brute force, a textbook filter and statsmodels."""

import numpy as np
import pytest
from reference_inference import enumerate_paths, merged_filter, random_log, random_model
from statsmodels.tsa.statespace.kalman_smoother import KalmanSmoother

from hybrid_model_learning.errors import InputError
from hybrid_model_learning.inference.kbest import (
    k_best,
    k_best_moments,
    k_best_smooth,
    most_probable_modes,
)
from hybrid_model_learning.inference.layout import moments_of, pack
from hybrid_model_learning.inference.passes import (
    NO_LABELS,
    expected_moments,
    filter_modes,
    smooth_modes,
)
from hybrid_model_learning.model.series import series
from hybrid_model_learning.simulation.systems import thesis_wheel, white_noise_run

WITH_STATES = [
    (2, 1, {}),
    (2, 1, {"guards": ["x2 > 0", "x2 > 0.4", "u1 >= 0"]}),
    (2, 1, {"guards": ["y1 > 0.1"], "tail_dof": 4}),
    (4, 2, {"guards": ["y2 < 0", "x3 > 0"]}),
    (4, 2, {"tail_dof": 3}),
]
WITHOUT_STATES = [
    (0, 2, {}),
    (0, 2, {"guards": ["u2 > 0"], "tail_dof": 3, "sample_weight": 0.4}),
    (0, 2, {"guards": ["y1 > 0", "u1 > 0.3"]}),
    (0, 2, {"transitions": [[0.7, 0.3], [0, 1]]}),
]


@pytest.mark.parametrize(("n", "p", "options"), WITH_STATES + WITHOUT_STATES)
@pytest.mark.parametrize("hard", [False, True])
def test_k_best_with_every_hypothesis_is_enumeration(n, p, options, hard):
    model = random_model(n, p, **options)
    data = random_log(model, 6, seed=1, missing=0.3 * hard, evidence=hard)
    exact, (found,) = enumerate_paths(model, data), k_best(model, data, 64)
    assert np.array_equal(found.regimes, exact.paths)
    assert found.log_joint == pytest.approx(exact.log_joint, abs=1e-9)
    smoothed = k_best_smooth(model, data, 64)
    assert smoothed.log_likelihood == pytest.approx(exact.log_likelihood)
    assert smoothed.probabilities == pytest.approx(exact.probabilities, abs=1e-9)


def test_fewer_hypotheses_give_a_lower_bound():
    model = random_model(2, 1)
    data = random_log(model, 7)
    bounds = [k_best(model, data, count)[0].lower_bound for count in (1, 8, 128)]
    assert (
        bounds[0]
        < bounds[1]
        < bounds[2]
        == pytest.approx(enumerate_paths(model, data).log_likelihood)
    )
    with pytest.raises(InputError, match="hypotheses must be 1 to"):
        k_best(model, data, 0)


@pytest.mark.parametrize(("n", "p", "options"), WITHOUT_STATES)
@pytest.mark.parametrize("hard", [False, True])
def test_without_states_the_smoother_and_viterbi_are_exact(n, p, options, hard):
    model = random_model(n, p, **options)
    data = random_log(model, 7, seed=2, missing=0.3 * hard, bounds=[0, 4, 7], evidence=hard)
    exact, smoothed = enumerate_paths(model, data), smooth_modes(model, data)
    assert smoothed.log_likelihood == pytest.approx(exact.log_likelihood, abs=1e-10)
    assert smoothed.probabilities == pytest.approx(exact.probabilities, abs=1e-10)
    assert np.array_equal(most_probable_modes(model, data), exact.paths[0])


def test_more_regimes_than_one_vector_holds():
    model = random_model(0, 2, regimes=11, guards=["y1 > 0"])
    data = random_log(model, 2)
    exact = enumerate_paths(model, data)
    assert smooth_modes(model, data).probabilities == pytest.approx(exact.probabilities)


@pytest.mark.parametrize(("n", "p", "options"), [*WITH_STATES, *WITHOUT_STATES, (0, 5, {})])
def test_the_filter_is_the_textbook_one(n, p, options):
    model = random_model(n, p, **options)
    data = random_log(model, 70, missing=0.2, bounds=[0, 1, 33, 70])
    probabilities, states, log_likelihood = merged_filter(model, data)
    found, slack = filter_modes(model, data), 3e-3 if n else 1e-10  # It skips unlikely pairs.
    assert found.causal
    assert found.probabilities == pytest.approx(probabilities, abs=slack)
    assert found.states == pytest.approx(states, abs=slack)
    assert found.log_likelihood == pytest.approx(log_likelihood, rel=slack / 10)
    assert np.array_equal(np.isnan(found.misfit), ~data.measured)


@pytest.mark.parametrize(("n", "p"), [(2, 1), (4, 2)])
@pytest.mark.parametrize("missing", [0, 0.2])
def test_with_one_mode_the_smoother_is_statsmodels(n, p, missing):
    model = random_model(n, p, regimes=1)
    data = random_log(model, 300, missing=missing)
    A, Q, drives = model.A[0], model.Q[0], data.inputs @ model.B[0].T + model.b[0]
    peer = KalmanSmoother(p, n, tolerance=0)
    peer.bind(np.ascontiguousarray(data.outputs - data.inputs @ model.D[0].T - model.d[0]))
    peer["transition"], peer["selection"], peer["state_cov"] = A, np.eye(n), Q
    peer["design"], peer["obs_cov"] = model.C[0], model.R[0]
    peer["state_intercept"] = np.roll(drives, -1, axis=0).T
    P = A @ model.initial_covariance[0] @ A.T + Q
    peer.initialize_known(A @ model.initial_mean[0] + drives[0], P)
    expected, found = peer.smooth(), smooth_modes(model, data)
    assert not found.causal
    assert found.log_likelihood == pytest.approx(expected.llf_obs.sum(), abs=1e-8)
    assert found.states == pytest.approx(expected.smoothed_state.T, abs=1e-10)
    assert found.covariances == pytest.approx(expected.smoothed_state_cov.T, abs=1e-10)
    assert filter_modes(model, data).states == pytest.approx(expected.filtered_state.T, abs=1e-10)


def test_the_merged_smoother_is_near_enumeration_on_the_thesis_wheel():
    model = thesis_wheel()
    for seed in range(5):
        drawn = white_noise_run(model, 12, seed, 2.0)
        data = series(drawn.outputs, drawn.inputs)
        exact, found = k_best_smooth(model, data, 2**12), smooth_modes(model, data)
        assert found.log_likelihood == pytest.approx(exact.log_likelihood, abs=0.01)
        assert found.probabilities == pytest.approx(exact.probabilities, abs=0.01)
        assert found.states == pytest.approx(exact.states, abs=0.003)
        assert found.covariances == pytest.approx(exact.covariances, abs=1e-4)


def test_k_best_moments_are_the_exact_ones_without_states():
    model = random_model(0, 2, guards=["y1 > 0"], tail_dof=5)
    data = random_log(model, 9, missing=0.2, bounds=[0, 5, 9])
    log_likelihood, sums = expected_moments(pack(model), data, NO_LABELS)
    bound, pooled = k_best_moments(model, data, 32)
    assert bound == pytest.approx(log_likelihood)
    assert pooled == pytest.approx(sums, abs=1e-7)
    assert moments_of(sums, pack(model)).transitions.sum() == pytest.approx(9 - 2)
