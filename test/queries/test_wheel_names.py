import numpy as np
import pytest

import hybrid_model_learning as hml
from hybrid_model_learning.pipeline.model_file import model_text, parse_model
from hybrid_model_learning.wheels.kinds import KINDS

NAMES = np.array(["rolling", "parked", "sticking", "slipping", "jammed"])


@pytest.fixture(scope="module")
def run():
    return hml.simulate("mixed", duration=200)


@pytest.fixture(scope="module")
def passive(run):
    return learn(run)


def learn(run, **options):
    return hml.learn(current=run.current, velocity=run.velocity, period=run.period, **options)


def blind(run, result):
    model = parse_model(model_text(result.model))
    return hml.estimate(model, current=run.current, velocity=run.velocity).modes


def stretch(run, kind, wheel=None):
    """The longest in that true kind, as an answer's subsystem and rows."""
    inside = run.modes == KINDS.index(kind)
    wheel = inside.sum(axis=0).argmax() if wheel is None else wheel
    edges = np.flatnonzero(np.diff(inside[:, wheel], prepend=False, append=False)).reshape(-1, 2)
    first, stop = edges[np.diff(edges).argmax()].tolist()
    return f"wheel_{wheel + 1}", first + 10, stop - 10


def test_five_questions_name_every_mode_of_every_wheel(run, passive):
    answers = []
    for question in hml.ask(passive, 5):
        truth = run.modes[question.first_row : question.last_row + 1]
        kinds = truth[:, int(question.subsystem[-1]) - 1]
        assert len(kinds) * run.period >= 0.5
        answers.append(question.answer(str(NAMES[np.bincount(kinds).argmax()])))
    named = learn(run, labels=answers)
    assert (blind(run, named) == NAMES[run.modes]).mean() > 0.98
    for wheel in named.model.subsystems.values():
        assert all(NAMES[KINDS.index(k)] == m for m, k in wheel.kinds.items() if m != "unknown")
    assert not any("what do you call it" in question.description for question in hml.ask(named))
    assert (learn(run, start=named.model).modes == NAMES[run.modes]).mean() > 0.98


def test_dont_know_is_not_asked_again_and_changes_nothing(run, passive):
    first = hml.ask(passive, 1)[0]
    shrugged = learn(run, labels=[first.answer("")])
    assert first[:3] not in [question[:3] for question in hml.ask(shrugged, 100)]
    assert (shrugged.modes == passive.modes).all()


def test_a_kind_means_its_mode_under_any_name(run):
    named = learn(run, labels=[hml.Answer(*stretch(run, "high_load"), "sticking")])
    again = learn(run, start=named.model, labels=np.array(KINDS)[run.modes])
    expected = np.array([*KINDS[:2], "sticking", *KINDS[3:]])[run.modes]
    assert (again.modes == expected).all()


def test_a_second_name_makes_a_second_mode(run):
    name, first, last = stretch(run, "nominal", 1)
    middle = (first + last) // 2
    labels = [hml.Answer(name, first, middle, "nominal"), hml.Answer(name, middle + 1, last, "ice")]
    result = learn(run, labels=labels)
    assert result.model.subsystems[name].kinds["ice"] == "nominal"
    assert set(result.modes[middle + 1 : last + 1, 1]) == {"ice"}
    assert "ice" not in np.delete(result.modes, 1, axis=1)


def test_a_fault_that_the_signals_deny_is_reported_and_raises_no_alarms(run):
    result = learn(run, labels=[hml.Answer(*stretch(run, "nominal", 1), "high_load", "row 7")])
    assert any("row 7: high_load conflicts" in line for line in result.warnings)
    assert (blind(run, result)[:, 1] == "high_load").mean() < 0.01


def test_a_fault_that_is_always_called_nominal_is_dropped(run):
    labels = np.array([*KINDS[:2], "nominal", *KINDS[3:]])[run.modes]
    result = learn(run, labels=labels)
    assert not any("high_load" in each.kinds for each in result.model.subsystems.values())


def test_one_name_a_log_needs_no_stillness_named(run):
    halves = {role: np.array_split(getattr(run, role), 2) for role in ("current", "velocity")}
    result = hml.learn(**halves, period=run.period, labels=["sand", "rock"])
    assert set(result.track("wheel_2", 0).labels) == {"sand"}
    assert set(result.track("wheel_2", 1).labels) == {"rock"}
    assert result.model.subsystems["wheel_2"].kinds["sand"] == "nominal"


@pytest.mark.parametrize("lost", [["current"], ["velocity"], ["current", "velocity"]])
def test_a_name_claims_no_mode_from_rows_that_show_nothing(run, lost):
    name, first, last = stretch(run, "nominal", 1)
    signals = {role: getattr(run, role).copy() for role in ("current", "velocity")}
    for role in lost:
        signals[role][first - 10 : last + 10, 1] = np.nan
    result = hml.learn(**signals, period=run.period, labels=[hml.Answer(name, first, last, "rubs")])
    assert not any("rubs" in wheel.names for wheel in result.model.subsystems.values())


def test_faults_are_asked_about_before_healthy_modes(passive):
    asked = [each.description for each in hml.ask(passive) if "call it" in each.description]
    healthy = ["of nominal" in words or "of idle" in words for words in asked]
    assert healthy == sorted(healthy) and set(healthy) == {False, True}


def test_a_label_on_blank_rows_is_reported():
    run = hml.simulate("healthy", duration=60, seed=1)
    current = run.current.copy()
    current[1000:1200] = np.nan
    velocity = np.where(np.isnan(current), np.nan, run.velocity)
    labels = [hml.Answer(None, 1050, 1100, "mud", "line 2")]
    result = hml.learn(current=current, velocity=velocity, period=run.period, labels=labels)
    assert any("line 2: mud is not used" in line for line in result.summary["warnings"])


@pytest.mark.parametrize(
    ("scenario", "seed"), [("slipping", 1), ("slipping", 7)], ids=["unknown", "a false alarm"]
)
def test_a_true_answer_about_an_odd_moment_does_not_make_rolling_a_fault(scenario, seed):
    run = hml.simulate(scenario, seed=seed, duration=300)
    result = learn(run)
    for _ in range(9):
        (question,) = hml.ask(result, 1)
        wheel = list(result.model.subsystems).index(question.subsystem)
        kind = np.bincount(run.modes[question.first_row : question.last_row + 1, wheel]).argmax()
        labels = [*result.answers, question.answer(str(NAMES[kind]))]
        result = learn(run, start=result.model, labels=labels)
    assert (result.modes == NAMES[run.modes]).mean() > 0.99
    assert (learn(run, labels=labels).modes == NAMES[run.modes]).mean() > 0.99
