"""The E-step's statistics, and smoothing in bounded memory."""

from dataclasses import replace

import numpy as np
import pytest
from reference_inference import random_log, random_model

from hybrid_model_learning.inference import passes
from hybrid_model_learning.inference.layout import moments_of, pack, parameters_of, unpack
from hybrid_model_learning.inference.passes import expected_moments, labels_for, smooth_modes


def e_step(model, data):
    return expected_moments(pack(model), data, labels_for(model, data))


def regression_gradients(gram, W, noise, count):
    """Of the expected complete log-likelihood, which Fisher's identity equates with the true."""
    z, precision = len(W), np.linalg.inv(noise)
    residual = np.vstack([-W, np.eye(len(noise))])
    squares = residual.T @ gram @ residual
    return gram[:z] @ residual @ precision, 0.5 * precision @ (
        squares @ precision - count * np.eye(len(noise))
    )


@pytest.mark.parametrize(
    ("n", "p", "options"),
    [
        (2, 1, {}),
        (4, 2, {"guards": ["u1 > 0"]}),
        (4, 2, {"regimes": 1}),
        (0, 3, {"regimes": 3, "guards": ["u1 > 0"]}),
        (0, 2, {"regimes": 9, "tail_dof": 4}),
    ],
)
def test_the_moments_give_the_likelihoods_gradient(n, p, options):
    model = random_model(n, p, **options)
    data = random_log(model, 90, missing=0.15, bounds=[0, 20, 21, 90], evidence=model.regimes > 1)
    flat, labels = pack(model), labels_for(model, data)
    moments, at = moments_of(e_step(model, data)[1], flat), parameters_of(flat)
    counts = data.measured @ smooth_modes(model, data).regime_probabilities

    def slope(name, index, direction):
        sides = [flat.copy(), flat.copy()]
        for side, sign in zip(sides, (1e-6, -1e-6), strict=True):
            getattr(parameters_of(side), name)[index] += sign * direction
        return np.subtract(*(expected_moments(side, data, labels)[0] for side in sides)) / 2e-6

    random = np.random.default_rng(0)
    regressions = [
        (moments.observation, "observation", "R"),
        (moments.dynamics, "dynamics", "Q"),
        (moments.initial, "initial_mean", "initial_covariance"),
    ]
    for m in range(model.regimes):
        for grams, coefficients, noise in regressions[: 3 if n else 1]:
            W, covariance = getattr(at, coefficients)[m], getattr(at, noise)[m]
            count = grams[m, len(W) - 1, len(W) - 1] if n else counts[m]
            for_W, for_noise = regression_gradients(grams[m], W, covariance, count)
            move, spread = random.normal(size=W.shape), random.normal(size=covariance.shape)
            for name, direction, gradient in (
                (coefficients, move, for_W),
                (noise, spread + spread.T, for_noise),
            ):
                expected = slope(name, m, direction)
                assert (gradient * direction).sum() == pytest.approx(expected, rel=1e-4, abs=1e-4)
    for name, seen in (
        ("transitions", moments.transitions),
        ("initial_probability", moments.initial[:, 0, 0]),
    ):
        direction = random.normal(size=seen.shape)
        expected = slope(name, ..., direction * getattr(at, name))
        assert (seen * direction).sum() == pytest.approx(expected, rel=1e-4, abs=1e-4)


@pytest.mark.parametrize(("n", "p"), [(2, 1), (4, 2), (0, 2)])
def test_moments_add_over_logs(n, p):
    model = random_model(n, p, regimes=3, guards=["y1 > 0"], tail_dof=5)
    data = random_log(model, 150, missing=0.1, bounds=[0, 41, 42, 150], evidence=True)
    parts = [e_step(model, data.take(np.arange(*ends))) for ends in ((0, 41), (41, 42), (42, 150))]
    log_likelihood, sums = e_step(model, data)
    assert sum(part[0] for part in parts) == pytest.approx(log_likelihood)
    assert sum(part[1] for part in parts) == pytest.approx(sums, abs=1e-8)
    assert moments_of(sums, pack(model)).initial[:, 0, 0].sum() == pytest.approx(3)


@pytest.mark.parametrize("samples", [97, 100, 101])
def test_smoothing_in_blocks_is_smoothing_whole(monkeypatch, samples):
    model = random_model(2, 1, regimes=3, guards=["y1 > 0"], tail_dof=5)
    data = random_log(model, samples, missing=0.1, bounds=[0, 20, 33, samples], evidence=True)
    whole, (log_likelihood, sums) = smooth_modes(model, data), e_step(model, data)
    monkeypatch.setattr(passes, "_SMOOTHER_MEMORY", 1)
    monkeypatch.setattr(passes, "_FILTER_MEMORY", 1)
    for found, expected in zip(smooth_modes(model, data), whole, strict=True):
        assert found == pytest.approx(expected, abs=1e-10, nan_ok=True)
    assert e_step(model, data)[0] == pytest.approx(log_likelihood)
    assert e_step(model, data)[1] == pytest.approx(sums, abs=1e-9)


def test_many_short_sequences_do_not_exhaust_the_stack():
    model = random_model(4, 2)
    data = series_of_single_samples(model, 100_000)
    assert moments_of(e_step(model, data)[1], pack(model)).initial[:, 0, 0].sum() == pytest.approx(
        len(data)
    )


def series_of_single_samples(model, count):
    return random_log(model, 2).take(np.zeros(count, int))


@pytest.mark.parametrize("n", [0, 2])
def test_packing_loses_nothing(n):
    model = random_model(n, 2, regimes=3, guards=["y1 > 0", "u2 <= 1"], tail_dof=4)
    again = unpack(pack(model), random_model(n, 2, 3, seed=1, guards=model.guards))
    for name, value in vars(model).items():
        assert np.array_equal(getattr(again, name), value), name


def test_an_unstable_model_is_smoothed_within_its_filter():
    model = random_model(4, 2, regimes=1)
    data = random_log(model, 400, 0)
    radius = np.abs(np.linalg.eigvals(model.A)).max()
    unstable = replace(model, A=1.3 / radius * model.A)
    covariances = smooth_modes(unstable, data).covariances
    assert np.linalg.eigvalsh(covariances).min() > -1e-6
    assert np.abs(covariances).max() < 1e4
