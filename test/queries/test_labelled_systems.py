import numpy as np
import pytest

import hybrid_model_learning as hml
from hybrid_model_learning.model.automaton import automaton, sticky_transitions
from hybrid_model_learning.pipeline.model_file import model_text, parse_model
from hybrid_model_learning.simulation.systems import hidden_system, thesis_wheel, white_noise_run

NAMES = np.array(["rolling", "stuck"])


@pytest.fixture(scope="module")
def wheel():
    run = white_noise_run(thesis_wheel(), 3000, 0, 2.0)
    return run, hml.learn(run.outputs, run.inputs, modes=2, states=2)


def test_chosen_answers_beat_random_ones_even_with_slips(wheel):
    run, passive = wheel
    truth, random = NAMES[run.modes], np.random.default_rng(0)

    def errors(rows, slips=0):
        labels = np.full(len(truth), None)
        labels[rows] = NAMES[run.modes[rows] ^ (random.permutation(len(rows)) < slips)]
        found = hml.learn(run.outputs, run.inputs, start=passive.model, labels=labels).modes
        return (found != truth).sum()

    before = min(((passive.modes == "mode_1") == (run.modes == m)).sum() for m in (0, 1))
    chosen = [question.first_row for question in hml.ask(passive, 90)]
    assert len(set(chosen)) == 90
    gain = before - errors(chosen)
    assert gain > 0.2 * before
    assert gain > 3 * (before - errors(random.choice(len(truth), 90, replace=False)))
    assert errors(chosen, slips=9) < before


def test_questions_are_of_one_sample_unless_stretches_are_asked_for(wheel):
    _, passive = wheel
    assert all(q.first_row == q.last_row for q in hml.ask(passive))
    for question in hml.ask(passive, stretches=True):
        assert question.last_row > question.first_row
        assert len(set(passive.modes[question.first_row : question.last_row + 1])) == 1


def test_a_threshold_limits_the_questions(wheel):
    questions = hml.ask(wheel[1], 3000, criterion="information", threshold=0.5)
    assert 20 < len(questions) < 600
    assert min(question.value for question in questions) >= 0.5


def test_full_labels_give_their_modes_and_no_others():
    truth = hidden_system(0)
    run, later = (white_noise_run(truth, 2500, seed) for seed in (0, 1))
    result = hml.learn(run.outputs, run.inputs, states=4, labels=run.modes)
    assert sorted(result.summary["subsystems"]["system"]["modes"]) == ["0", "1", "2"]
    assert (result.modes == run.modes.astype(str)).all()
    found = hml.estimate(result.model, later.outputs, later.inputs).modes
    assert (found == later.modes.astype(str)).mean() > 0.95


def test_more_names_than_modes_is_an_error(wheel):
    run, _ = wheel
    with pytest.raises(hml.InputError, match=r"name 3 modes .* set to 2"):
        hml.learn(run.outputs, run.inputs, modes=2, labels=np.arange(3000) // 1000)


def terrain(name, seed):
    """Both have a gain of 0 and the same variance on average, so one regime cannot tell them."""
    gains = {"ice": [-1, 1], "mud": [-np.sqrt(2), 0, 0, np.sqrt(2)]}[name]
    model = automaton(
        D=np.reshape(gains, (-1, 1, 1)), R=[[0.02]], transitions=sticky_transitions(len(gains), 0.9)
    )
    return white_noise_run(model, 400, seed)


@pytest.fixture(scope="module")
def terrains():
    names = ["ice", "mud"] * 4
    runs = [terrain(name, seed) for seed, name in enumerate(names)]
    return [run.outputs for run in runs], [run.inputs for run in runs], names


def recognises_new_runs(model, scale=1.0):
    for name in ("ice", "mud"):
        run = terrain(name, 99)
        found = hml.estimate(parse_model(model_text(model)), scale * run.outputs, run.inputs).modes
        assert (found == name).mean() > 0.95


@pytest.mark.parametrize("scale", [1.0, 1e4])
def test_a_class_gets_several_regimes_in_any_units(terrains, scale):
    outputs, inputs, names = terrains
    outputs = [scale * each for each in outputs]
    model = hml.learn(outputs, inputs, labels=names).model
    assert model.subsystems["system"].automaton.regimes > 2
    recognises_new_runs(model, scale)
    recognises_new_runs(hml.learn(outputs, inputs, labels=names, start=model).model, scale)
    # A refit on ice alone does not forget mud.
    recognises_new_runs(hml.learn(outputs[0], inputs[0], start=model).model, scale)


def test_unlabelled_logs_take_the_names_of_the_labelled(terrains):
    outputs, inputs, names = terrains
    result = hml.learn(outputs, inputs, labels=[*names[:6], None, None], modes=2, guards="u1 > 0")
    assert (result.modes == np.repeat(names, 400)).mean() > 0.98


@pytest.mark.parametrize("labels", [["a"] * 7, 3, [np.zeros(5)] * 8])
def test_labels_of_the_wrong_shape_are_refused(terrains, labels):
    with pytest.raises(hml.InputError, match="labels"):
        hml.learn(*terrains[:2], labels=labels)
