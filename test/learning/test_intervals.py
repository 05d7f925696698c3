from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import lfilter

from hybrid_model_learning.errors import InputError
from hybrid_model_learning.inference.passes import filter_modes
from hybrid_model_learning.learning.constraints import Constraints
from hybrid_model_learning.learning.em import fit_em
from hybrid_model_learning.learning.intervals import intervals, physical_figures
from hybrid_model_learning.learning.restrictions import in_basis
from hybrid_model_learning.model.automaton import automaton
from hybrid_model_learning.model.series import Evidence, series
from hybrid_model_learning.simulation.systems import thesis_wheel, white_noise_run

SLOPE = {"slope": lambda model: model.D[0, 0, 0]}


def run_of(model, samples, seed=0):
    drawn = white_noise_run(model, samples, seed)
    return series(drawn.outputs, drawn.inputs)


def fitted_intervals(start, data, figures=None, **rules):
    model = fit_em(start, data, **rules).model
    return intervals(model, data, figures or physical_figures(model), **rules)


def width(interval):
    return interval.high - interval.low


def two_lines(**more):
    return automaton(D=[[[1.0]], [[2.0]]], R=[[1.0]], regime_modes=["a", "b"], **more)


@pytest.mark.parametrize("memory", [0.0, 0.95])
def test_nine_in_ten_cover_the_truth_whether_or_not_the_noise_is_white(memory):
    start, hits = automaton(D=[[1.0]], R=[[1.0]], tail_dof=5), []
    for seed in range(150):
        u, noise = lfilter([1], [1, -memory], np.random.default_rng(seed).standard_t(5, (2, 1500)))
        _, low, high = fitted_intervals(start, series(u + noise, u), SLOPE)["slope"]
        hits.append(low < 1 < high)
    assert 0.85 <= np.mean(hits) <= 0.95


def test_the_width_is_that_of_the_likelihoods_curvature_where_modes_overlap():
    truth, ratios = two_lines(transitions=[[0.7, 0.3], [0.3, 0.7]]), []
    frozen = {"d": True, "R": True, "transitions": True, "D": [[[False]], [[True]]]}
    for seed in range(8):
        data = run_of(truth, 5000, seed)
        model = fit_em(truth, data, frozen=frozen).model
        low, middle, high = (
            filter_modes(replace(model, D=np.add(model.D, [[[h]], [[0]]])), data).log_likelihood
            for h in (-0.01, 0, 0.01)
        )
        error = 0.01 / np.sqrt(2 * middle - low - high)
        ratios.append(width(intervals(model, data, SLOPE, frozen=frozen)["slope"]) / (3.29 * error))
    assert 0.95 < np.mean(ratios) < 1.25


def test_intervals_do_not_depend_on_the_state_basis():
    truth = automaton(A=[[0.9, 0.2], [0, 0.5]], B=[[0], [1]], C=[[1, 0]], Q=np.eye(2) / 9, R=[[1]])
    data = run_of(truth, 4000)
    model = fit_em(truth, data, tolerance=1e-8).model
    figures = physical_figures(model)
    found = intervals(model, data, figures)
    other = intervals(in_basis(model, np.array([[300.0, 1], [-200, 2]])), data, figures)
    assert found.keys() == figures.keys() >= {"mode_1: time constant"}
    for name, interval in found.items():
        assert other[name] == pytest.approx(interval, rel=0.01)
        assert abs(interval.value - figures[name](truth)) < width(interval) < 2 * interval.value


def test_the_default_figures_are_the_textbook_ones():
    lag = automaton(A=[[0.9]], B=[[0.5]], C=[[2.0]], D=[[1.0]], R=[[1.0]], regime_modes=["m"])
    values = {name: figure(lag) for name, figure in physical_figures(lag).items()}
    assert values == pytest.approx({"m: gain of y1 per u1": 11, "m: time constant": 9.4912}, 1e-4)
    assert not physical_figures(replace(lag, A=lag.A + 0.2))
    rate = physical_figures(thesis_wheel())["rolling: rate to stuck when velocity > 0"]
    assert (rate(thesis_wheel()), rate.time_power) == (0.5, -1)


def test_tying_pools_the_evidence():
    truth = automaton(D=[[1.0]], d=[[0.0], [9.0], [18.0], [27.0]], R=[[1.0]])
    runs = [run_of(truth, 3000, seed) for seed in range(6)]
    apart, tied = (
        np.mean([width(fitted_intervals(truth, run, SLOPE, **rules)["slope"]) for run in runs])
        for rules in ({}, {"constraints": Constraints(tied=["D"])})
    )
    assert 0.3 < tied / apart < 0.65


def test_what_the_data_do_not_show_gets_no_interval():
    random = np.random.default_rng(0)
    u = np.column_stack([random.normal(size=(3000, 2)), np.ones(3000)])
    y = u[:, 0] + random.normal(0, 0.1, 3000)
    y[1000:1010] += 50
    start = automaton(
        D=[[1.0, 0, 0]],
        d=[[0.0], [50.0], [-50.0]],
        R=[[0.01]],
        regime_modes=["usual", "rare", "no"],
    )
    found = fitted_intervals(start, series(y, u), frozen={"D": [False, True, False]})
    assert set(found) == {"usual: gain of y1 per u1", "usual: rate to rare"}
    assert found["usual: rate to rare"].high > 10 * found["usual: rate to rare"].low > 0


def test_labels_gaps_and_several_sequences_are_taken_into_account():
    truth = two_lines(transitions=[[0.6, 0.4], [0.4, 0.6]])
    drawn = white_noise_run(truth, 4000, 0)
    drawn.outputs[500:900] = np.nan
    data = series(drawn.outputs, drawn.inputs, bounds=[0, 7, 2500, 4000])
    labels = Evidence(drawn.modes.astype(np.int32), -30 * (1 - np.eye(2, 3)), ("a", "b"))
    blind, told = (fitted_intervals(truth, each) for each in (data, data.given(labels)))
    assert width(told["a: rate to b"]) < width(blind["a: rate to b"]) / 2


@pytest.mark.parametrize("samples", [1, 5, 30])
def test_a_tiny_log_has_no_intervals(samples):
    for model in (two_lines(), thesis_wheel()):
        assert intervals(model, run_of(model, samples), physical_figures(model)) == {}


def test_the_level_is_a_probability():
    with pytest.raises(InputError, match="level"):
        intervals(two_lines(), run_of(two_lines(), 100), SLOPE, level=90)
