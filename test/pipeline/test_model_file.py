import contextlib
import copy

import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

import hybrid_model_learning as hml
from hybrid_model_learning.pipeline.model_file import model_text, parse_model

WRITTEN = """
format: 1
subsystems:
  motor:
    signals: {outputs: [speed], inputs: [voltage]}
    features:
      voltage: {signal: voltage, lag: 1}
    automaton:
      guards: [speed > 0]
      regimes:
        - {mode: free, A: 0.9, B: 0.1, Q: 1e-4, C: 1, R: 1e-3}
        - {mode: braked, A: 0.5, B: 0.1, Q: 1e-4, C: 1, R: 1e-3}
      transitions: [[0.99, 0.01], [0.05, 0.95]]
"""


@pytest.fixture(scope="module")
def wheels():
    run = hml.simulate("mixed", duration=60, rover="small")
    return run, hml.learn(current=run.current, velocity=run.velocity, period=run.period)


def test_a_saved_model_gives_the_same_results(wheels, tmp_path):
    run, learned = wheels
    hml.save_model(learned.model, tmp_path / "model.yaml")
    loaded = hml.load_model(tmp_path)
    again = hml.estimate(loaded, current=run.current, velocity=run.velocity)
    np.testing.assert_array_equal(again.modes, learned.modes)
    np.testing.assert_array_equal(again.probability, learned.probability)
    assert model_text(loaded) == model_text(learned.model)


def test_a_model_written_by_hand():
    motor = parse_model(WRITTEN).subsystems["motor"]
    assert motor.automaton.modes == ("free", "braked")
    assert motor.automaton.A.tolist() == [[[0.9]], [[0.5]]]
    assert motor.automaton.transitions.shape == (2, 2, 2)
    assert motor.features["voltage"].lag == 1


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("format: 1", "format: 2", "reads format 1"),
        ("format: 1", "", "not a model file"),
        ("R: 1e-3}", "R: -1}", "R of regime 1"),
        ("A: 0.9", "A: .nan", "not finite"),
        ("A: 0.9", "A: [1, 2]", "A must be"),
        ("A: 0.9", "Z: 0.9", "candidates"),
        ("[0.99, 0.01]", "[0.5, 0.1]", "summing to 1"),
        ("speed > 0", "torque > 0", "candidates"),
        ("lag: 1", "lag: -1", "lag of 0"),
        ("signal: voltage", "signal: volts", "voltage"),
        ("features:", "feature:", "feature"),
    ],
)
def test_a_malformed_model_names_its_fault(old, new, cause):
    with pytest.raises(hml.InputError, match=cause):
        parse_model(WRITTEN.replace(old, new))


def places(node, path=()):
    keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    for key in keys:
        yield (*path, key)
        yield from places(node[key], (*path, key))


JUNK = st.sampled_from(
    [None, "text", "", -1, 0, 1e308, 10**400, True, [], [[]], [1, [2]], {}, {"a": 1}]
)


@settings(max_examples=150)
@given(data=st.data(), junk=JUNK, by_hand=st.booleans())
def test_any_damage_is_refused_or_leaves_a_model_that_saves(wheels, data, junk, by_hand):
    document = yaml.load(WRITTEN if by_hand else model_text(wheels[1].model), yaml.CSafeLoader)
    *parents, last = data.draw(st.sampled_from([p for p in places(document) if "trace" not in p]))
    node = document
    for key in parents:
        node = node[key]
    node[last] = copy.deepcopy(junk)
    model = None
    with contextlib.suppress(hml.InputError):
        model = parse_model(yaml.dump(document, Dumper=yaml.CSafeDumper))
    assert model is None or model_text(parse_model(model_text(model))) == model_text(model)
