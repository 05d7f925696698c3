"""Each piece of arithmetic against brute force or another library."""

from itertools import product

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import expm
from scipy.optimize import minimize
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

from hybrid_model_learning.unordered import cosine_score, matrix_error, sample_snapshots
from hybrid_model_learning.unordered import unordered_model as um
from hybrid_model_learning.unordered.arborescence import minimum_arborescence
from hybrid_model_learning.unordered.ascent import ascend
from hybrid_model_learning.unordered.cloud import Cloud, Frame
from hybrid_model_learning.unordered.flows import Flows, plain_flows
from hybrid_model_learning.unordered.likelihood import Ages, Mixture
from hybrid_model_learning.unordered.linear import Estimate
from hybrid_model_learning.unordered.partial_order import best_tree, depths, fit_pm
from hybrid_model_learning.unordered.unfolding import unfold

GENERATOR = np.array([[0.01, -0.12, 0.02], [0.1, 0.0, 0.01], [0.0, 0.02, 0.01]])
A, START = expm(GENERATOR), np.array([15.0, 10.0, 12.0])
seeds = st.integers(0, 2**32 - 1)


def snapshots(count, seed=0, noise=0.4):
    return sample_snapshots(A, START, noise, count, 60, np.random.default_rng(seed))[0]


def tree_cost(costs, parents):
    children = np.flatnonzero(parents >= 0)
    graph = nx.DiGraph(list(zip(parents[children], children, strict=True)))
    assert len(graph) == len(costs) and nx.is_arborescence(graph)
    return costs[children, parents[children]].sum()


@given(seeds, st.integers(2, 22), st.booleans())
def test_arborescence_matches_networkx(seed, count, ties):
    costs = np.random.default_rng(seed).normal(0, 2, (count, count))
    costs = costs.round() if ties else costs
    graph = nx.DiGraph()
    edges = ((j, i, costs[i, j] + 100) for i, j in np.ndindex(count, count) if i != j)
    graph.add_weighted_edges_from(edges)
    best = nx.minimum_spanning_arborescence(graph).size("weight") - 100 * (count - 1)
    untouched = costs.copy()
    assert tree_cost(costs, minimum_arborescence(costs)) == pytest.approx(best)
    assert np.array_equal(costs, untouched)


def test_best_tree_matches_enumeration():
    points = snapshots(5)
    costs = np.sum((points[:, None] - points @ A.T) ** 2, axis=2)
    least = np.inf
    for parents in map(np.array, product(range(-1, 5), repeat=5)):
        above = np.arange(5)
        for _ in range(5):
            above = np.where(above < 0, -1, parents[above])
        if np.sum(parents < 0) == 1 and np.all(above < 0):
            least = min(least, tree_cost(costs, parents))
    assert tree_cost(costs, best_tree(points, A)) == pytest.approx(least)


def test_pm_recovers_a_shuffled_trajectory():
    order = np.random.default_rng(0).permutation(40)
    points = np.array([expm(t * GENERATOR) @ START for t in order])
    (fit,) = fit_pm(points, [Estimate(expm(0.8 * GENERATOR), 1.0)])
    assert pytest.approx(A) == fit.A
    assert np.array_equal(depths(best_tree(points, fit.A)), order)


@pytest.mark.parametrize(
    ("count", "size", "all_pairs"), [(33, 1, 9999), (300, 3, 9999), (70, 5, 9999), (900, 3, 100)]
)
def test_um_iteration_matches_its_definition(count, size, all_pairs, monkeypatch):
    monkeypatch.setattr(um, "_ALL_PAIRS", all_pairs)
    rng = np.random.default_rng(size)
    points = snapshots(count) if size == 3 else rng.normal(50, 3, (count, size))
    guess, variance = A if size == 3 else np.eye(size) * 1.01, 0.7
    logs = -np.sum((points[:, None] - points @ guess.T) ** 2, axis=2) / (2 * variance)
    np.fill_diagonal(logs, -np.inf)
    totals = logsumexp(logs, axis=1)
    shares = np.exp(logs - totals[:, None])
    fitted = points.T @ shares @ points @ np.linalg.inv(points.T * shares.sum(axis=0) @ points)
    residual = np.sum(shares * np.sum((points[:, None] - points @ fitted.T) ** 2, axis=2))
    height = totals.mean() - np.log((count - 1) * (2 * np.pi * variance) ** (size / 2))

    found = um.UnorderedModel(points).iterate(guess[None], np.array([variance]))
    for ours, expected in zip(found, (fitted, residual / points.size, height), strict=True):
        assert ours[0] == pytest.approx(expected, abs=1e-7)


@given(seeds)
def test_um_never_loses_likelihood(seed):
    model, heights = um.UnorderedModel(snapshots(40, seed)), []
    guess, variance = np.random.default_rng(seed).normal(np.eye(3), 0.3)[None], np.array([9.0])
    for _ in range(15):
        guess, variance, (height,) = model.iterate(guess, variance)
        heights.append(height)
    assert np.all(np.diff(heights) > -1e-9)


def test_common_start_likelihood_matches_scipy():
    points = snapshots(300)
    frame = Frame(points)
    mean, covariance, logs = START, np.zeros((3, 3)), []
    for _ in range(60):
        mean, covariance = A @ mean, A @ covariance @ A.T + 0.16 * np.eye(3)
        logs.append(multivariate_normal(mean, covariance).logpdf(points) - np.log(60))
    flow = plain_flows((frame.from_raw @ A @ frame.to_raw)[None], [frame.from_raw] @ START, 0.16)
    cloud = Cloud(points, frame)
    mixture = Mixture(cloud, flow, Ages(60, whole=True))

    in_frame = logsumexp(logs, axis=0) + np.linalg.slogdet(frame.to_raw)[1]
    expected = np.log(0.999 * np.exp(in_frame) + 0.001 * np.exp(frame.background(cloud.points)))
    assert mixture.score()[0][0] == pytest.approx(expected.sum())
    ages = np.arange(1, 61) @ np.exp(logs - logsumexp(logs, axis=0))
    assert mixture.posterior_ages()[0] == pytest.approx(ages)


@pytest.mark.parametrize("ages", [Ages(12, whole=True), Ages(12), Ages(5, share=0.4)])
@pytest.mark.parametrize("size", [1, 2, 4])
def test_common_start_gradient_matches_differences(ages, size):
    rng = np.random.default_rng(size)
    points = rng.normal(1, 1, (50, size))
    cloud = Cloud(points, Frame(points))
    matrices = rng.normal(np.eye(size), 0.05, (3, size, size))
    flows = Flows(matrices, rng.normal(size=(3, size)), *rng.uniform(0.1, 0.5, (3, 3)))
    for field, slopes in Mixture(cloud, flows, ages).score()[1]._asdict().items():
        nudge = 1e-5 * rng.standard_normal(slopes.shape)
        ends = (flows._replace(**{field: getattr(flows, field) + s * nudge}) for s in (1, -1))
        up, down = (Mixture(cloud, end, ages).score()[0] for end in ends)
        expected = (slopes * nudge).reshape(3, -1).sum(axis=1)
        assert (up - down) / 2 == pytest.approx(expected, rel=1e-4, abs=1e-9), field


def test_ascent_climbs_rosenbrocks_ridge_from_every_start():
    def objective(vectors):
        x, y = vectors.T
        slopes = np.column_stack([2 * (1 - x) + 400 * x * (y - x**2), -200 * (y - x**2)])
        return -((1 - x) ** 2) - 100 * (y - x**2) ** 2, slopes

    with np.errstate(all="ignore"):
        reached, _ = ascend(objective, np.random.default_rng(0).normal(size=(20, 2)), 300, 1e-12)
    assert reached == pytest.approx(np.ones((20, 2)), abs=1e-3)


def test_unfolding_matches_a_direct_maximisation():
    angles = np.sort(np.random.default_rng(0).uniform(0, 4, 14))
    points = np.column_stack([np.cos(angles), np.sin(angles)])
    gaps = np.sum((points[:, None] - points) ** 2, axis=2)
    i, j = np.repeat(np.arange(14), 5), np.argsort(gaps, axis=1)[:, 1:6].ravel()
    slack = {"type": "ineq", "fun": lambda y: gaps[i, j] - (y[i] - y[j]) ** 2}
    widest = minimize(lambda y: -np.var(y), 0.5 * angles, constraints=slack, tol=1e-9).x
    positions = unfold(points)
    assert positions.std() == pytest.approx(widest.std(), rel=0.02)
    assert abs(np.corrcoef(positions, widest)[0, 1]) > 0.999


def test_landmarks_unroll_a_spiral_with_a_gap_and_repeats():
    angles = np.r_[np.linspace(5, 9, 300), np.linspace(9.3, 14, 400), 14, 14]
    points = angles[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    assert abs(np.corrcoef(unfold(points), angles**2)[0, 1]) > 0.99


@pytest.mark.parametrize(
    "power", [s * t for n in range(1, 11) for t in (n, 1 / n) for s in (1, -1)]
)
def test_matrix_error_forgives_each_of_the_slides_powers(power):
    assert matrix_error(A, expm(GENERATOR / power)) < 1e-9


def test_scores_by_hand():
    assert matrix_error([[2.0]], [[2.0 ** (1 / 11)]]) == pytest.approx(2 - 2 ** (10 / 11))
    assert matrix_error(np.eye(2), np.zeros((2, 2))) == pytest.approx(np.sqrt(2))
    points, grow = [[1.0, 0.0], [0.0, 2.0]], 2 * np.eye(2)
    assert cosine_score(grow, 0.5 * np.eye(2), points) == pytest.approx(1)
    assert cosine_score(grow, [[2, -1], [1, 2]], points) == pytest.approx(np.sqrt(0.5))
    assert (
        cosine_score(grow, np.diag([2, 0.5]), points) == cosine_score(grow, np.eye(2), points) == 0
    )
