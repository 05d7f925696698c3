"""`learn_unordered`, on samples whose truth is known."""

import numpy as np
import pytest
from scipy.linalg import expm

from hybrid_model_learning.errors import InputError
from hybrid_model_learning.unordered import (
    cosine_score,
    learn_unordered,
    sample_snapshots,
    slides,
    unordered_model,
)
from hybrid_model_learning.unordered.checks import ordinary_rows
from hybrid_model_learning.unordered.unordered_model import UnorderedModel

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

BASIS = np.array([[1.0, 0.5, -0.2], [0.1, 0.9, 0.4], [-0.4, 0.2, 1.1]])
TURN = np.array([[0.006, -0.15, 0], [0.15, 0.006, 0], [0, 0, 0.014]])
A, START = BASIS @ expm(TURN) @ np.linalg.inv(BASIS), BASIS @ [16.0, 6.0, 15.0]


def snapshots(count=200, life=100, noise=0.6, start=START):
    return sample_snapshots(A, start, noise, count, life, np.random.default_rng(1))


def distance(result, truth=A):
    """The error in A, as a share of a step."""
    return np.linalg.norm(result.A - truth) / np.linalg.norm(truth - np.eye(len(truth)))


def few(ages):
    return np.where(np.arange(len(ages)) < 5, ages, np.nan)


def test_auto_finds_the_flow_the_noise_and_the_ages():
    points, ages = snapshots()
    result = learn_unordered(points)
    assert distance(result) < 0.1
    assert result.noise_variance == pytest.approx(0.36, rel=0.25)
    assert np.median(np.abs(result.ages - ages)) < 4  # The true model's is 3.6.
    assert np.mean(np.abs(result.ages - ages) < 3 * result.age_deviations) > 0.8
    assert expm(result.generator) == pytest.approx(result.A)
    assert (result.rate, result.direction, result.warnings) == ("unknown", "growing spread", ())
    children = np.flatnonzero(result.predecessors >= 0)
    assert len(children) == 199
    assert np.all(result.ages[result.predecessors[children]] < result.ages[children])
    assert np.median(ages[children] - ages[result.predecessors[children]]) == pytest.approx(
        1, abs=1
    )


@pytest.mark.parametrize("seed", range(3))
def test_auto_on_random_skewed_spirals(seed):
    rng = np.random.default_rng(seed)
    basis = rng.normal(np.eye(3), 0.3)
    truth = basis @ expm(TURN * rng.uniform(-1.8, 1.8)) @ np.linalg.inv(basis)
    points = sample_snapshots(truth, basis @ [20, 10, 20], 0.6, 200, 100, rng)[0]
    assert cosine_score(truth, learn_unordered(points).A, points) > 0.97


@pytest.mark.parametrize(
    ("method", "init"), [("um", "random"), ("pm", "random"), ("pm", "mvu"), ("mvu", "random")]
)
def test_the_slides_methods_follow_a_clear_arc_from_a_known_start(method, init):
    points, ages = snapshots(120, life=40, noise=0.1)
    result = learn_unordered(points, method=method, init=init, start=START)
    assert cosine_score(A, result.A, points) > 0.9
    assert np.sum((points @ result.A.T - points) * (points @ A.T - points)) > 0
    assert np.corrcoef(result.ages, ages)[0, 1] > 0.9
    assert (result.method, result.direction) == (method, "known start")


@pytest.mark.parametrize(("unit", "birth"), [(1, 0), (2, 70)])
def test_known_ages_fix_the_rate(unit, birth):
    points, ages = snapshots(life=60)
    result = learn_unordered(points, ages=few(ages / unit + birth))
    assert distance(result, np.linalg.matrix_power(A, unit)) < 0.15
    assert np.median(np.abs(result.ages - ages / unit - birth)) < 3
    assert result.rate == result.direction == "known ages"


def test_known_ages_outweigh_the_inferred_direction():
    points, ages = snapshots(life=60)
    assert distance(learn_unordered(points, ages=few(61.0 - ages)), np.linalg.inv(A)) < 0.25


def test_known_ages_in_no_order_are_reported():
    points, ages = snapshots(life=60)
    result = learn_unordered(points, ages=ages[::-1], start=START)
    assert any("disagree" in warning for warning in result.warnings)


def test_a_known_start_and_oldest_age():
    result = learn_unordered(snapshots(life=60)[0], start=START, max_age=60)
    assert distance(result) < 0.1
    assert result.start == pytest.approx(START)
    assert (result.rate, result.direction) == ("oldest age", "known start")


def test_points_that_bunch_show_the_rate():
    points, ages = snapshots(life=24, noise=0.15)
    result = learn_unordered(points)
    assert result.rate == "whole steps"
    assert np.mean(result.ages.round() == ages) > 0.85


def test_scattered_starts_and_uneven_ages():
    rng = np.random.default_rng(0)
    points, ages = snapshots(500, start=rng.normal(START, 2, (500, 3)))
    points = points[rng.random(500) < np.exp(-ages / 50)]
    assert distance(learn_unordered(points)) < 0.2


def test_columns_in_other_units():
    points, ages = snapshots()
    result = learn_unordered(points * [1, 1000, 0.01])
    assert np.corrcoef(result.ages, ages)[0, 1] > 0.88  # The true model's is 0.91.
    assert "noise differs" in result.warnings[0]


def test_missing_and_wild_rows_are_left_out_and_keep_their_place():
    points, _ = snapshots()
    points[0, 1], points[3, 0], points[5, 2] = np.nan, np.inf, 9999
    result = learn_unordered(points)
    assert distance(result) < 0.1
    assert np.flatnonzero(np.isnan(result.ages)).tolist() == [0, 3, 5]
    assert not {0, 3, 5} & set(result.predecessors)
    assert result.incomplete_rows == 2
    assert result.warnings == (
        "left out 2 of 200 rows for missing values",
        "left out 1 of 200 rows as far outliers",
    )


@pytest.mark.parametrize("method", ["auto", "um", "pm"])
def test_samples_larger_than_a_method_takes_at_once(method, monkeypatch):
    monkeypatch.setattr(slides, "_MOST_REFINED", 500)
    monkeypatch.setattr(unordered_model, "_ALL_PAIRS", 500)
    points, _ = snapshots(2500) if method == "auto" else snapshots(600, life=40, noise=0.1)
    result = learn_unordered(points, method=method, restarts=8)
    if method == "um":  # It may be degenerate, but it is EM's fixed point on all the points.
        step = UnorderedModel(points).iterate(result.A[None], np.array([result.noise_variance]))
        assert step[0][0] == pytest.approx(result.A, abs=1e-3)
    else:
        assert cosine_score(A, result.A, points) > (0.999 if method == "auto" else 0.8)
    assert np.isfinite(result.ages).all()
    assert (method == "auto") != any("random 500 of the 600" in text for text in result.warnings)


@pytest.mark.parametrize(
    "cloud",
    [
        lambda rng: rng.normal(5, 1, (200, 3)) @ BASIS,
        lambda rng: rng.random((200, 2)),
        lambda rng: rng.exponential(size=(200, 2)),
        lambda rng: rng.integers(0, 9, (200, 2)),
        lambda rng: sample_snapshots(np.eye(3), START, 0.6, 200, 100, rng)[0],
    ],
    ids=["gaussian", "uniform", "skewed", "rounded", "diffusion"],
)
def test_no_dynamics(cloud):
    result = learn_unordered(cloud(np.random.default_rng(0)))
    assert not result.dynamics_found
    assert result.direction == result.rate == "unknown"
    assert "no dynamics found" in result.warnings[-1]


def test_a_wrong_start_is_named_as_a_cause():
    assert "given start" in learn_unordered(snapshots()[0], start=[0, 0, 900]).warnings[-1]


def test_fast_growth_is_not_taken_for_outliers():
    growth = expm([[0.1, -0.1], [0.1, 0.1]])
    points, _ = sample_snapshots(growth, np.ones(2), 0.1, 200, 100, np.random.default_rng(0))
    assert ordinary_rows(points).all()


GOOD = np.random.default_rng(0).normal(size=(30, 2))


@pytest.mark.parametrize(
    ("points", "options", "message"),
    [
        (GOOD[:19], {}, "too few points: 19"),
        (GOOD[:0], {}, "too few points: 0"),
        (np.tile(GOOD[:5], (9, 1)), {}, "too few points: 5"),
        (GOOD * [1, np.nan], {}, "'x1' is missing in 30 rows"),
        (GOOD * [1, 0] + 4, {"names": ["a", "b"]}, "'b' is constant"),
        (np.c_[GOOD, GOOD @ [2, 3] + 1], {}, "'x2' follows from"),
        (GOOD * (GOOD > [1, -9]), {}, "'x0' is constant in most rows"),
        (GOOD * 1e200, {}, "other units"),
        (GOOD[:, 0], {}, "a row each"),
        (np.ones((200, 21)), {}, "21 columns"),
        ([["a", "b"]], {}, "must be numbers"),
        (GOOD, {"method": "best"}, "method"),
        (GOOD, {"start": [1]}, "one finite number for each"),
        (GOOD, {"max_age": 0}, "max_age"),
        (GOOD, {"ages": [1, 2]}, "30 entries"),
        (GOOD, {"ages": np.full(30, np.nan)}, "set no rate"),
        (GOOD, {"ages": -np.ones(30)}, "negative"),
        (GOOD, {"ages": np.ones(30), "max_age": 3}, "give one of them"),
    ],
)
def test_bad_input_is_named(points, options, message):
    with pytest.raises(InputError, match=message):
        learn_unordered(points, **options)
