"""The search's arithmetic, against finite differences and brute force."""

from dataclasses import replace

import numpy as np
import pytest

from hybrid_model_learning.inference.layout import pack
from hybrid_model_learning.inference.passes import NO_LABELS, expected_moments, filter_modes
from hybrid_model_learning.learning.em import fit_em
from hybrid_model_learning.learning.problem import shards, spread_blocks
from hybrid_model_learning.learning.realignment import _basis_gradient, in_other_bases
from hybrid_model_learning.learning.splits import _moving_sums, _two_means
from hybrid_model_learning.learning.subspace import Subspace
from hybrid_model_learning.model.automaton import automaton
from hybrid_model_learning.model.series import series
from hybrid_model_learning.simulation.systems import hidden_system, white_noise_run


@pytest.fixture(scope="module")
def hidden():
    system = hidden_system(1)
    run = white_noise_run(system, 8000, 0)
    return system, series(run.outputs, run.inputs), run.modes


def test_the_gradient_by_the_bases_is_the_likelihoods(hidden):
    system, data, _ = hidden
    random, data = np.random.default_rng(0), data.take(np.arange(1500))
    system = replace(system, b=random.normal(0, 0.05, (3, 4)), Q=3 * system.Q, R=3 * system.R)
    direction = np.pad(random.normal(size=(3, 4, 5)), ((0, 0), (0, 1), (0, 0)))
    up, down = (
        filter_modes(in_other_bases(system, np.eye(5) + step * direction), data).log_likelihood
        for step in (1e-7, -1e-7)
    )
    flat = pack(system)
    gradient = _basis_gradient(flat, expected_moments(flat, data, NO_LABELS)[1])
    assert (gradient * direction[:, :4]).sum() == pytest.approx((up - down) / 2e-7, rel=1e-3)


def test_subspace_fits_count_the_states_and_aligning_them_helps(hidden):
    system, data, modes = hidden
    subspace = Subspace(data, modes, 3, horizon=5)
    assert subspace.states() == 4
    truth, shared, aligned = (
        filter_modes(model, data).log_likelihood / len(data)
        for model in (system, *(automaton(**arrays) for arrays in subspace.starts(4)[:2]))
    )
    assert shared < truth - 1 < truth - 0.3 < aligned


def test_leaps_beat_plain_em(hidden):
    system, data, _ = hidden
    start, data = replace(system, Q=10 * system.Q, R=system.R / 10), data.take(np.arange(3000))
    fast, slow = (fit_em(start, data, iterations=n, accelerate=n < 40) for n in (20, 40))
    assert fast.log_likelihood > slow.log_likelihood


@pytest.mark.parametrize("seed", range(5))
def test_two_means_is_the_best_cut(seed):
    values = np.random.default_rng(seed).exponential(size=30)

    def scatter(side):
        return sum(part.var() * len(part) for part in (values[side], values[~side]))

    best = min(scatter(values > cut) for cut in np.sort(values)[:-1])
    assert scatter(_two_means(values)) == pytest.approx(best)


@pytest.mark.parametrize("window", [1, 6, 7])
def test_moving_sums(window):
    values = np.random.default_rng(0).normal(size=(40, 1))
    padded = np.pad(values[:, 0] - values.mean(), (window - 1 - window // 2, window // 2))
    expected = np.convolve(padded, np.ones(window), "valid")
    np.testing.assert_allclose(_moving_sums(values, window)[:, 0], expected, atol=1e-12)


def test_a_subsample_is_bounded_and_holds_the_most_surprising_stretch():
    surprise = np.where(np.arange(1_000_003) // 50 == 12_345, 100.0, 1.0)
    kept = spread_blocks(len(surprise), 20_000, surprise)
    assert 19_000 < len(np.unique(kept)) == len(kept) <= 20_000
    assert (surprise[kept] > 1).sum() == 50


def test_shards_keep_every_sample_and_every_start():
    data = series(np.arange(10.0), bounds=[0, 5, 10])
    pieces = shards(data, 4)
    assert np.array_equal(np.vstack([piece.table for piece in pieces]), data.table)
    assert np.flatnonzero(np.hstack([piece.fresh for piece in pieces])).tolist() == [0, 3, 5, 6]
