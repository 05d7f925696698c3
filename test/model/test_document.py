import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from reference_inference import random_model

from hybrid_model_learning.errors import InputError
from hybrid_model_learning.model.automaton import REGIME_ARRAYS, automaton
from hybrid_model_learning.model.document import automaton_document, automaton_from


def assert_same(one, other):
    for name, value in vars(one).items():
        assert np.array_equal(getattr(other, name), value), name


@given(
    st.integers(0, 3),
    st.integers(1, 3),
    st.lists(st.text(min_size=1, max_size=4), min_size=1, max_size=3),
    st.lists(st.sampled_from(["y1 > 0.1", "u1 >= -3e-7", "u1 < 2"]), unique=True),
    st.floats(1, 50) | st.just(np.inf),
)
def test_a_model_survives_its_file(n, p, modes, guards, tail_dof):
    options = {"guards": guards, "tail_dof": tail_dof, "sample_weight": 1 if n else 0.3}
    model = random_model(n, p, len(modes), regime_modes=modes, **options)
    assert_same(model, automaton_from(yaml.safe_load(yaml.safe_dump(automaton_document(model)))))


junk = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.just(10**400)
    | st.floats()
    | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=2)
    ),
    max_leaves=5,
)
SOUND = automaton_document(random_model(2, 1, guards=["x1 > 0"], tail_dof=4))


@settings(max_examples=250)
@given(st.sampled_from([*SOUND, *REGIME_ARRAYS, "mode", "sample_weight", 3]), junk, st.booleans())
@pytest.mark.filterwarnings("error")
def test_any_damage_gives_a_sound_model_or_one_line(key, value, in_regime):
    first, second = SOUND["regimes"]
    change = {"regimes": [first, second | {key: value}]} if in_regime else {key: value}
    try:
        model = automaton_from(SOUND | change)
    except InputError as error:
        assert "\n" not in str(error)
    else:
        assert_same(model, automaton_from(automaton_document(model)))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"regimes": []}, "regimes must be a list"),
        ({"regimes": [{"d": 1}]}, "needs R"),
        ({"regimes": [{"R": 0}]}, "R of regime 1 must be symmetric and positive"),
        ({"regimes": [{"R": [[1, 0.5], [0, 1]]}]}, "symmetric"),
        ({"regimes": [{"R": [[1e-300, 1e300], [1e300, 1e-300]]}]}, "positive"),
        ({"regimes": [{"R": 1, "Q": -1e-30}]}, "Q of regime 1"),
        ({"regimes": [{"R": 1, "r": 1}]}, "no model array 'r'"),
        ({"regimes": [{"R": 1, "d": float("nan")}]}, "d has an entry that is not finite"),
        ({"regimes": [{"R": 1, "d": [1, 2]}]}, "has shape"),
        ({"regimes": [{"R": 1}] * 129}, "1 to 128 regimes"),
        ({"regimes": [{"R": 1, "mode": 1}]}, "must be a name"),
        ({"transitions": [[0.5]]}, "summing to 1"),
        ({"transitions": [[10**400]]}, "transitions"),
        ({"guards": ["speed > 0"]}, "no signal for a guard named 'speed'"),
        ({"outputs": ["a"], "inputs": ["a"]}, "names more than one"),
        ({"states": [f"x{k}" for k in range(17)]}, "0 to 16 states"),
        ({"tail_dof": 0}, "tail_dof"),
        ({"tail_dof": 10**400}, "tail_dof"),
        ({"sample_weight": 2}, "sample_weight"),
        ({"gaurds": []}, "candidates: guards"),
    ],
)
def test_refusals_name_the_cause(change, cause):
    with pytest.raises(InputError, match=cause):
        automaton_from({"regimes": [{"R": 1}]} | change)


def test_a_regime_may_leave_out_what_has_a_default():
    model = automaton_from({"regimes": [{"R": 1, "A": 0.5, "initial_covariance": 4}, {"R": 2}]})
    assert model.A.ravel().tolist() == [0.5, 0]
    assert model.initial_covariance.ravel().tolist() == [4, 1]
    assert model.modes == ("mode_1", "mode_2")


def test_splitting_a_regime_keeps_the_modes_transitions():
    model = random_model(0, 1, regimes=2)
    split = model.select([0, 1, 0])
    assert split.modes == model.modes
    assert split.by_mode(split.transitions)[:, :2] == pytest.approx(model.transitions)
    assert split.by_mode(split.initial_probability) == pytest.approx(model.initial_probability)


def test_arrays_without_a_regime_axis_are_shared():
    model = automaton(R=np.eye(2), d=[[0, 0], [1, 1], [2, 2]])
    assert (model.regimes, model.R.shape, model.A.shape) == (3, (3, 2, 2), (3, 0, 0))
