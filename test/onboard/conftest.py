import pytest

from hybrid_model_learning.pipeline.learning import learn_model
from hybrid_model_learning.simulation.scenarios import simulate_rover
from hybrid_model_learning.telemetry.wheel_names import wheels_from_joints


def _learned(scenario):
    from benchmarks.onboard_drive import recording_of_run

    run = simulate_rover(scenario, duration=400, seed=1)
    return learn_model(recording_of_run(run), wheels_from_joints(run.names))


@pytest.fixture(scope="session")
def mixed_model():
    return _learned("mixed")
