import sys
from pathlib import Path

import pytest

from hybrid_model_learning.pipeline.learning import learn_model
from hybrid_model_learning.pipeline.model_file import save_model
from hybrid_model_learning.simulation.scenarios import simulate_rover
from hybrid_model_learning.telemetry.wheel_names import wheels_from_joints

sys.path.append(str(Path(__file__).parents[2]))  # The tests drive as the benchmarks do.

from benchmarks.onboard_drive import recording_of_run


def _learned(scenario):
    run = simulate_rover(scenario, duration=400, seed=1)
    return learn_model(recording_of_run(run), wheels_from_joints(run.names))


@pytest.fixture(scope="session")
def mixed_model():
    return _learned("mixed")


@pytest.fixture(scope="session")
def healthy_model():
    return _learned("healthy")


@pytest.fixture(scope="session")
def healthy_file(healthy_model, tmp_path_factory):
    path = tmp_path_factory.mktemp("commissioned") / "model.yaml"
    save_model(healthy_model, path)
    return str(path)
