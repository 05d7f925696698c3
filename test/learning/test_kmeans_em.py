from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import Bounds, approx_fprime
from scipy.stats import chi2
from sklearn.metrics import silhouette_score

from hybrid_model_learning.errors import InputError
from hybrid_model_learning.inference.passes import filter_modes
from hybrid_model_learning.learning.kmeans_clusters import (
    Gaussians,
    best_separated,
    gaussians_of,
    k_means,
    silhouette,
)
from hybrid_model_learning.learning.kmeans_em import kmeans_em, random_restarts, shape_for
from hybrid_model_learning.learning.kmeans_objectives import MAXIMISERS, log_s, log_s_r
from hybrid_model_learning.learning.kmeans_space import ModelSpace
from hybrid_model_learning.learning.restrictions import in_basis
from hybrid_model_learning.model.automaton import automaton
from hybrid_model_learning.model.series import series
from hybrid_model_learning.simulation.auv import auv, auv_dive
from hybrid_model_learning.simulation.systems import hidden_system, thesis_wheel, white_noise_run

# The example of the thesis's figure 3-8.
HILLS = Gaussians(np.array([[5.0, 0], [0, 5]]), np.array([np.diag([1, 0.3]), np.diag([0.5, 1])]))
PRIOR = Gaussians(np.zeros((1, 2)), np.eye(2)[None] / 50)


def run_of(model, samples=500):
    drawn = white_noise_run(model, samples, 0)
    return series(drawn.outputs, drawn.inputs)


def blobs():
    random = np.random.default_rng(0)
    return random.normal(0, 5, (3, 6)).repeat([7, 4, 2], axis=0) + random.normal(size=(13, 6))


def per_sample(model, data):
    return filter_modes(model, data).log_likelihood / len(data)


def test_a_point_ignores_mode_order_and_the_states_basis_and_origin():
    model, random = hidden_system(0), np.random.default_rng(1)
    space, origin = ModelSpace(model, run_of(model)), random.normal(size=4)
    other = in_basis(model.select([2, 0, 1]), random.normal(size=(4, 4)))
    other = replace(
        other,
        b=other.A @ origin - origin,
        d=other.C @ origin,
        initial_mean=other.initial_mean - origin,
    )
    assert space.point_of(other) == pytest.approx(space.point_of(model), abs=1e-6)
    assert (
        np.abs(space.point_of(replace(model, A=0.5 * model.A)) - space.point_of(model)).max() > 0.1
    )


def test_a_point_keeps_the_model_and_its_guarded_transitions():
    model = replace(thesis_wheel(), Q=thesis_wheel().Q * 100, R=thesis_wheel().R * 100)
    data = run_of(model)
    space = ModelSpace(model, data)
    again = space.start_at(space.point_of(model))
    assert again.transitions == pytest.approx(model.select([1, 0]).transitions)
    assert per_sample(again, data) == pytest.approx(per_sample(model, data), abs=0.01)


def test_a_search_ignores_units_and_repeats_itself():
    data = auv_dive(200, 0)
    scaled = series(data.outputs * [57.3, 1000] + 40, data.inputs * 8 - 1)
    one, again, other = (
        kmeans_em(auv(), each, runs=4, first=2, iterations=2).runs[-1].end
        for each in (data, data, scaled)
    )
    assert (one == again).all()
    assert other == pytest.approx(one, abs=1e-3)


@pytest.mark.parametrize("count", [2, 3, 8])
def test_silhouettes_are_scikit_learns(count):
    labels = k_means(blobs(), count)
    assert labels.max() == count - 1
    assert silhouette(blobs(), labels) == pytest.approx(silhouette_score(blobs(), labels))


def test_silhouettes_choose_the_number_of_clusters():
    assert sorted(np.bincount(best_separated(blobs()))) == [2, 4, 7]
    assert not k_means(np.ones((5, 3)), 3).any()


def test_membership_is_the_share_of_a_cluster_that_lies_further_out():
    hills = gaussians_of(blobs(), k_means(blobs(), 3))
    mean, precision = hills.means[0], hills.precisions[0]
    offsets = np.random.default_rng(0).multivariate_normal(0 * mean, np.linalg.inv(precision), 9000)
    distances = ((offsets @ precision) * offsets).sum(axis=1)
    share = np.mean(distances > distances[0])
    assert hills.membership(mean + offsets[0])[0] == pytest.approx(share, abs=0.02)


def test_the_objectives_and_their_gradients_are_the_formulas():
    point = np.array([3.0, 1.5])
    distances, far = np.array([4 + 0.3 * 1.5**2, 4.5 + 3.5**2]), point @ point / 50
    s = np.exp(-far / 2) * chi2.cdf(distances, 2).prod()
    s_r = (distances / (2 + distances)).prod() / (1 + far**2 / 4)
    for objective, expected in ((log_s, s), (log_s_r, s_r)):
        value, gradient = objective(HILLS, PRIOR, point)
        assert np.exp(value) == pytest.approx(expected)
        numeric = approx_fprime(point, lambda x, f=objective: f(HILLS, PRIOR, x)[0])
        assert gradient == pytest.approx(numeric, abs=1e-5)


def test_s_q_finds_the_furthest_equidistant_point_in_the_box():
    box = Bounds([-4, -4], [6, 6])
    found = HILLS.distances(MAXIMISERS["s_Q"](HILLS, PRIOR, np.zeros(2), box))[0]
    grid = np.stack(np.meshgrid(*[np.linspace(-4, 6, 401)] * 2), axis=-1).reshape(-1, 1, 2)
    distances = ((grid - HILLS.means) ** 2 * np.einsum("kaa->ka", HILLS.precisions)).sum(axis=2)
    equal = distances[np.ptp(distances, axis=1) < 0.2]
    assert found == pytest.approx(equal.max(), rel=0.02)


@pytest.mark.parametrize("objective", MAXIMISERS)
def test_each_objective_learns_the_auv_from_starts_outside_the_known_clusters(objective):
    data = auv_dive(300, 2)
    search = kmeans_em(shape_for(data, states=4), data, objective=objective, runs=7, first=3)
    assert search.best.log_likelihood > per_sample(auv(), data)
    ends = np.array([run.end for run in search.runs])
    for count, run in enumerate(search.runs[3:], 1):
        assert run.labels.max() + 1 == count
        assert gaussians_of(ends[: count + 2], run.labels).membership(run.start).max() <= 0.05


@pytest.mark.parametrize(
    "truth",
    [hidden_system(3, modes=2, states=2, outputs=1), automaton(D=[[[2.0]], [[-1.0]]], R=[[0.1]])],
)
def test_it_learns_switching_models(truth):
    data = run_of(truth)
    like = shape_for(data, states=len(truth.states), modes=2)
    options = {"runs": 10, "first": 3, "clusters": "silhouette", "iterations": 60}
    # With states, half of such searches find the best maximum, and rounding decides which.
    searches = (kmeans_em(like, data, seed=seed, **options) for seed in range(12))
    search = next(each for each in searches if each.best.log_likelihood > per_sample(truth, data))
    assert -1 <= search.runs[-1].silhouette <= 1


def test_a_search_can_be_stopped_and_taken_up():
    data = auv_dive(100, 0)
    seen = []
    first = random_restarts(auv(), data, iterations=2, progress=lambda r: seen.append(r) or True)
    assert len(first.runs) == len(seen) == 1
    resumed = kmeans_em(auv(), data, runs=3, first=first.runs, iterations=2)
    whole = kmeans_em(auv(), data, runs=3, first=1, iterations=2)
    assert resumed.best.trace == whole.best.trace


@pytest.mark.parametrize(
    ("options", "guards", "message"),
    [
        ({"objective": "sr"}, [], "objective named 'sr'"),
        ({"clusters": "auto"}, [], "clusters named 'auto'"),
        ({"runs": 0}, [], "at least one run"),
        ({}, ["x1 > 0"], "reads a state"),
    ],
)
def test_bad_options_are_refused(options, guards, message):
    data = auv_dive(50, 0)
    with pytest.raises(InputError, match=message):
        kmeans_em(shape_for(data, states=4, modes=2, guards=guards), data, **options)
