from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

from hybrid_model_learning.errors import InputError
from hybrid_model_learning.inference.passes import smooth_modes
from hybrid_model_learning.model.automaton import automaton
from hybrid_model_learning.model.series import Evidence, series
from hybrid_model_learning.queries.answers import Answer, answered
from hybrid_model_learning.queries.claims import claim_modes
from hybrid_model_learning.queries.stretches import open_stretches
from hybrid_model_learning.queries.value import choose_samples, mutual_information


def levels(means, transitions):
    names = "abc"[: len(means)]
    d = np.array(means, float)[:, None]
    return automaton(d=d, R=[[1.0]], transitions=transitions, regime_modes=list(names))


TWO = levels([0, 1], [[0.9, 0.1], [0.2, 0.8]])
THREE = levels([0, 1, 2], [[0.8, 0.1, 0.1], [0.2, 0.7, 0.1], [0.1, 0.3, 0.6]])


def every_path(model, y):
    paths = np.array(list(product(range(model.regimes), repeat=len(y))))
    weights = norm.pdf(y - model.d[paths, 0]).prod(axis=1)
    weights *= model.transitions[0][paths[:, :-1], paths[:, 1:]].prod(axis=1)
    return paths, weights / weights.sum()


def marginals(paths, weights):
    return np.stack([weights @ (paths == mode) for mode in range(paths.max() + 1)], axis=1)


def told(model, y, answers, error):
    said = answered(answers, None, len(y), error)
    return smooth_modes(model, said.given(series(y), model.modes, {})).probabilities


def test_answers_update_beliefs_by_bayes_rule():
    y = np.random.default_rng(0).normal(1, 1, 7)
    paths, weights = every_path(THREE, y)
    weights *= np.where(paths[:, 1] == 2, 0.9, 0.05) * (paths[:, 4:6] == 0).all(axis=1)
    answers = [Answer(None, 1, 1, "C"), Answer(None, 4, 5, "a"), Answer(None, 6, 6, "?")]
    expected = marginals(paths, weights / weights.sum())
    np.testing.assert_allclose(told(THREE, y, answers, 0.1), expected, atol=1e-9)


def test_answers_add_to_other_evidence():
    earlier = Evidence(np.array([1, 0, 1], np.int32), np.array([[0, 0, 0], [-1, -2, 0.0]]), "ba")
    said = answered([Answer(None, 0, 0, "a")], None, 3, 0.25)
    both = said.given(series(np.zeros(3)).given(earlier), ("a", "b"), {}).evidence
    expected = [[-2 + np.log(0.75), -1 + np.log(0.25)], [0, 0], [-2, -1]]
    np.testing.assert_allclose(both.by_regime(("a", "b"))[both.rows], expected)


def test_an_impossible_answer_leaves_finite_beliefs():
    stuck = levels([0, 100], np.eye(2))
    answers = [Answer(None, 0, 3, "a"), Answer(None, 4, 7, "b"), Answer(None, 9, 9, "b")]
    np.testing.assert_allclose(told(stuck, np.zeros(10), answers, 0.0).sum(axis=1), 1)


def test_the_shorter_answer_holds_and_then_the_later():
    spans = [(2, 3, "b"), (0, 5, "a"), (5, 5, "c"), (5, 5, "B"), (0, 0, "unknown")]
    said = answered([Answer("x", *span) for span in spans] + [Answer("y", 6, 6, "a")], "x", 7)
    assert [said.names[code] for code in said.codes[:6]] == list("aabbab")
    assert said.codes[6] == -1


def test_rows_outside_the_recording_are_refused():
    with pytest.raises(InputError, match="rows 3 to 9 are not among 9"):
        answered([Answer(None, 3, 9, "a")], None, 9)


def test_information_is_that_of_the_joint_distribution():
    beliefs = np.array([0.5, 0.3, 0.2])
    joint = beliefs[:, None] * np.where(np.eye(3), 0.9, 0.05)
    expected = (joint * np.log2(joint / np.outer(beliefs, joint.sum(axis=0)))).sum()
    assert mutual_information(beliefs[None], 0.1)[0] == pytest.approx(expected)


@pytest.mark.parametrize("error", [0.0, 0.1])
@pytest.mark.parametrize("seed", range(3))
def test_the_first_question_has_the_greatest_expected_drop_in_error(seed, error):
    y = np.random.default_rng(seed).normal(0.5, 1, 8)
    paths, weights = every_path(TWO, y)
    beliefs, drops = marginals(paths, weights), []
    for row in range(len(y)):
        replies = (weights * np.where(paths[:, row] == q, 1 - error, error) for q in (0, 1))
        right = sum(marginals(paths, reply).max(axis=1).sum() for reply in replies)
        drops.append(right - beliefs.max(axis=1).sum())
    (pick,) = choose_samples(TWO, beliefs, series(y).fresh, np.zeros(8, bool), 1, error)
    assert pick.first_row == np.argmax(drops)
    assert pick.value == pytest.approx(max(drops), abs=1e-4)


@pytest.mark.parametrize("criterion", ["error", "information"])
def test_a_batch_does_not_repeat_itself(criterion):
    sticky = levels([0, 1], [[0.9999, 1e-4], [1e-4, 0.9999]])
    data = series(np.repeat([0.5, 0.502, 0.504], 50), bounds=[0, 50, 100, 150])
    beliefs = smooth_modes(sticky, data).probabilities
    picks = choose_samples(sticky, beliefs, data.fresh, np.zeros(150, bool), 3, 0.0, criterion)
    assert sorted(pick.first_row // 50 for pick in picks) == [0, 1, 2]


@given(st.lists(st.tuples(st.integers(0, 2), st.booleans()), min_size=1), st.integers(2, 9))
def test_a_stretch_lies_within_one_mode(rows, longest):
    modes, absent = (np.repeat(each, 3) for each in zip(*rows, strict=True))
    absent &= np.arange(len(modes)) % 4 > 0
    probability, fresh = np.linspace(0.5, 1, len(modes)), np.arange(len(modes)) == 0
    found = open_stretches(modes, probability, fresh, np.zeros_like(fresh), absent, longest)
    for first, last, mode, _, doubt in zip(*found, strict=True):
        assert set(modes[first : last + 1]) == {mode}
        assert last - first < longest
        assert not absent[[first, last]].any()
        assert doubt == pytest.approx(1 - probability[first : last + 1].mean())


def claimed(names, answers, *, settled=False, merge=False):
    model = automaton(d=[[0.0], [1.0], [2.0]], R=[[1.0]], regime_modes=names)
    beliefs = np.eye(3)[np.repeat([0, 1, 2], 10)]
    said = answered([Answer(None, *answer) for answer in answers], None, 30)
    return claim_modes(model, beliefs, said, settled=settled, merge=merge).regime_modes


NUMBERED = ["mode_1", "mode_2", "mode_3"]


def test_names_claim_modes_by_the_most_answers():
    answers = [(21, 21, "ice"), (25, 25, "ice"), (2, 2, "ice"), (4, 4, "mud")]
    assert claimed(NUMBERED, answers) == ("mud", "mode_2", "ice")


def test_a_name_that_is_a_number_moves_without_a_clash():
    assert claimed(NUMBERED, [(21, 25, "mode_1")]) == ("mode_4", "mode_2", "mode_1")


def test_settled_names_survive_a_slip_and_a_new_name():
    answers = [(12, 12, "A"), (22, 24, "new")]
    assert claimed(["a", "b", "c"], answers, settled=True) == ("a", "b", "c", "new")


def test_a_spare_mode_within_a_name_becomes_its_regime():
    assert claimed(NUMBERED, [(0, 19, "mud")], merge=True) == ("mud", "mud", "mode_3")
