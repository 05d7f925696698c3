import numpy as np
import pytest

import hybrid_model_learning as hml

SAMPLES = np.linspace(1, 2, 50)


@pytest.fixture(scope="module")
def run():
    return hml.simulate("sticking", duration=60, rover="small")


def test_wheels_by_name_and_several_logs(run):
    def logs(values):
        named = dict(zip(run.names, values.T, strict=True))
        return [
            {name: column[part] for name, column in named.items()}
            for part in (slice(700), slice(700, None))
        ]

    result = hml.learn(current=logs(run.current), velocity=logs(run.velocity), period=run.period)
    assert list(result.model.subsystems) == list(run.names)
    assert [len(log.recording.time) for log in result.logs] == [700, len(run.time) - 700]
    assert result.modes.shape == run.modes.shape
    assert run.names[0] in str(result)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"current": SAMPLES, "velocity": SAMPLES}, "period"),
        ({"current": SAMPLES, "period": 1}, "current and velocity"),
        ({"current": SAMPLES, "velocity": SAMPLES[1:], "period": 1}, "50 samples but"),
        (
            {"current": np.ones((50, 2)), "velocity": SAMPLES, "period": 1},
            "velocity has 1 channels",
        ),
        ({"current": SAMPLES, "velocity": SAMPLES, "period": -1}, "positive"),
        ({"outputs": np.ones((5, 5, 5))}, "outputs has shape"),
        ({"outputs": ["a", "b"]}, "numbers"),
        ({"outputs": SAMPLES[:3]}, "too few"),
        ({"outputs": SAMPLES, "modes": 1.5}, "whole number"),
        ({"outputs": np.full(50, np.nan)}, "NaN"),
    ],
)
def test_wrong_arrays_are_named_on_entry(arguments, cause):
    with pytest.raises(hml.InputError, match=cause):
        hml.learn(**arguments)
