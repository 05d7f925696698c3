from dataclasses import replace

import numpy as np
import pytest
import yaml
from scipy.optimize import minimize

from hybrid_model_learning.errors import InputError
from hybrid_model_learning.inference.layout import moments_of, pack, parameters_of
from hybrid_model_learning.inference.passes import NO_LABELS, expected_moments, filter_modes
from hybrid_model_learning.learning.constrained_step import MStep
from hybrid_model_learning.learning.constraints import (
    Constraints,
    constraints_document,
    constraints_from,
)
from hybrid_model_learning.learning.em import fit_em, noise_floors
from hybrid_model_learning.model.automaton import automaton
from hybrid_model_learning.model.series import series
from hybrid_model_learning.simulation.systems import hidden_system, white_noise_run


def run_of(model, samples=1000, seed=0):
    drawn = white_noise_run(model, samples, seed)
    return series(drawn.outputs, drawn.inputs)


def radius(model):
    return np.abs(np.linalg.eigvals(model.A)).max()


def regression():
    return automaton(
        D=[[[1.0, 2.0]], [[1.0, -2.0]], [[1.0, 0.0]]],
        d=[[0.0], [1.0], [5.0]],
        R=[[[0.1]], [[0.3]], [[0.2]]],
        regime_modes=["a", "b", "c"],
    )


def test_a_tied_fit_is_the_constrained_maximum_of_the_likelihood():
    truth = regression()
    data = run_of(truth)
    constraints = Constraints(tied={"D": [True, False], "R": True}, fixed=["transitions"])
    fit = fit_em(truth, data, constraints=constraints, tolerance=1e-10)

    def model_at(v):
        D = np.column_stack([np.full(3, v[0]), v[1:4]])[:, None]
        return replace(fit.model, D=D, d=v[4:7, None], R=np.full((3, 1, 1), np.exp(v[7])))

    start = [1, 2, -2, 0, 0, 1, 5, -1.5]
    best = model_at(minimize(lambda v: -filter_modes(model_at(v), data).log_likelihood, start).x)
    for name in ("D", "d", "R"):
        assert getattr(fit.model, name) == pytest.approx(getattr(best, name), abs=1e-4)


@pytest.mark.parametrize("accelerate", [False, True])
def test_every_kind_of_constraint_holds_together(accelerate):
    truth = hidden_system(1)
    constraints = Constraints(
        fixed=["D", "b"],
        tied={"C": True, "R": True, "Q": [[[True]], [[False]], [[True]]]},
        forbidden=[("mode_1", "mode_3")],
        modal=True,
        stable=0.8,
    )
    fit = fit_em(
        truth, run_of(truth), constraints=constraints, iterations=15, accelerate=accelerate
    )
    A, model = fit.model.A, fit.model
    assert np.diff(fit.trace).min() >= 0
    assert fit.trace[-1] > fit.trace[0] + 0.5
    assert not model.D.any() and not model.b.any()
    assert np.ptp(model.C, axis=0).max() < 1e-12 and np.ptp(model.R, axis=0).max() < 1e-12
    assert model.Q[0] == pytest.approx(model.Q[2]) and model.Q[0] != pytest.approx(model.Q[1])
    assert model.transitions[0, 0, 2] == 0
    assert model.transitions.sum(axis=2) == pytest.approx(1)
    assert not A[:, :2, 2:].any() and not A[:, 2:, :2].any()
    for i in (0, 2):
        assert A[:, i, i] == pytest.approx(A[:, i + 1, i + 1])
        assert A[:, i, i + 1] == pytest.approx(-A[:, i + 1, i])
    assert radius(model) <= 0.8


@pytest.mark.parametrize("seed", range(3))
def test_the_stable_step_is_as_good_as_a_general_optimiser(seed):
    truth = hidden_system(seed, modes=1)
    data, step = run_of(truth), MStep(truth, constraints=Constraints(stable=0.7))
    flat = pack(step.start)
    sums = expected_moments(flat, data, NO_LABELS)[1]
    model, gram = parameters_of(flat), moments_of(sums, flat).dynamics[0] / len(data)
    precision, before = np.linalg.inv(model.Q[0]), model.dynamics[0].flatten()

    def misfit(W):
        residual = np.vstack([-W.reshape(6, 4), np.eye(4)])
        return np.trace(precision @ residual.T @ gram @ residual)

    def room(W):
        return 0.7 - np.sort(np.abs(np.linalg.eigvals(W.reshape(6, 4)[:4])))

    best = minimize(misfit, before, method="SLSQP", constraints={"type": "ineq", "fun": room})
    step(flat, sums, noise_floors(data))
    assert room(model.dynamics[0]).min() >= 0
    assert misfit(before) - misfit(model.dynamics[0]) > 0.99 * (misfit(before) - best.fun) > 0


def test_modal_form_costs_a_linear_system_nothing():
    truth = hidden_system(2, modes=1)
    data, start = run_of(truth), MStep(truth, constraints=Constraints(modal=True)).start
    assert np.count_nonzero(start.A) == 8
    assert filter_modes(start, data).log_likelihood == pytest.approx(
        filter_modes(truth, data).log_likelihood
    )
    assert pytest.approx(start.B) == MStep(start, constraints=Constraints(modal=True)).start.B


def test_a_fixed_entry_fixes_those_tied_to_it_and_frozen_adds_to_fixed():
    truth = regression()
    constraints = Constraints(fixed={"d": [[0], [1], [0]]}, tied={"d": [[1], [1], [0]]})
    model = fit_em(truth, run_of(truth), constraints=constraints, frozen={"R": True}).model
    assert model.d[:2, 0].tolist() == [1, 1] and model.d[2, 0] != 5
    assert (model.R == truth.R).all()


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"fixed": ["A"], "stable": 0.5}, "stable: .* of mode_"),
        ({"fixed": ["A"], "modal": True}, r"modal: A\[0\]\[.\] of mode_1"),
        ({"fixed": ["B"], "tied": ["B"]}, "tied B: .* different values"),
        ({"tied": {"R": [[1, 0], [0, 0]]}}, "tied R: .* whole"),
        ({"tied": ["transitions"]}, "tied named 'transitions'"),
        ({"tied": {"C": [1, 0, 1]}}, r"tied C must be a mask of shape \(3, 2, 4\)"),
        ({"fixed": {"Q": np.eye(4).tolist()}}, "fixed Q: .* blocks"),
        ({"fixed": {"A": 0.9}}, "fixed A must be true"),
        ({"fixed": {"A": [[1], [1, 0]]}}, "fixed A must be true"),
        ({"fixed": 3}, "fixed must list"),
        ({"forbidden": [["mode_1", "stuck"]]}, "forbidden transition named 'stuck'"),
        ({"forbidden": [["mode_2", f"mode_{k}"] for k in (1, 2, 3)]}, "mode_2 is left with no"),
        ({"forbidden": [["mode_1", "mode_2"]], "fixed": "transitions"}, "mode_1 to mode_2 is also"),
        ({"forbidden": ["mode_1", "mode_2"]}, "forbidden must list pairs"),
        ({"stable": 1.5}, "stable must be"),
        ({"modal": "yes please"}, "modal must be"),
        ({"stabel": True}, "constraint named 'stabel'; candidates: stable"),
        (["stable"], "constraints must be a mapping"),
    ],
)
def test_an_impossible_constraint_is_refused_by_name(document, message):
    with pytest.raises(InputError, match=message):
        MStep(hidden_system(0), constraints=constraints_from(document))


def test_a_repeated_pole_has_no_modal_form():
    model = automaton(A=[[0.5, 1], [0, 0.5]], C=[[1, 0]], R=[[1]])
    with pytest.raises(InputError, match=r"modal: .* repeated pole"):
        MStep(model, constraints=Constraints(modal=True))


def test_free_entries_can_stabilise_a_fixed_one():
    model = automaton(A=[[1.2, 1], [-0.1, 0.5]], C=[[1, 0]], R=[[1]])
    start = MStep(model, constraints=Constraints({"A": [[1, 1], [0, 0]]}, stable=True)).start
    assert start.A[0, 0].tolist() == [1.2, 1] and radius(start) < 1


def test_constraints_survive_yaml():
    constraints = Constraints({"A": np.eye(2, dtype=bool)}, ["C"], [("a", "b")], True, 0.99)
    text = yaml.safe_dump(constraints_document(constraints))
    assert constraints_from(yaml.safe_load(text)) == constraints
    assert constraints_document(Constraints()) == {} and not constraints_from({})
