import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
from harness import EXECUTABLES, INSTALL_SPACE

import hybrid_model_learning

SOURCE = Path(__file__).parents[2] / "hybrid_model_learning"


def test_every_file_of_the_package_is_installed():
    def contents(folder):
        files = (path for path in folder.rglob("*") if path.is_file())
        return {p.relative_to(folder) for p in files if "__pycache__" not in p.parts}

    installed = Path(hybrid_model_learning.__file__).parent
    assert installed.is_relative_to(INSTALL_SPACE)
    assert contents(SOURCE) <= contents(installed)
    # The interface generator writes an empty one to the same place.
    assert (installed / "__init__.py").read_text() == (SOURCE / "__init__.py").read_text()


def test_the_executables_name_the_interpreter_of_the_build():
    names = {"mode_estimator", "model_learner", "rover_simulator", "operator_console", "hml"}
    assert {path.name for path in EXECUTABLES.iterdir()} == names
    for path in EXECUTABLES.iterdir():
        interpreter = Path(path.read_text().splitlines()[0].removeprefix("#!"))
        assert interpreter.parent == Path(sys.executable).parent


def test_the_dependencies_were_installed_around_the_systems_numpy_and_scipy():
    if not (Path(sys.prefix) / "wheels").exists():
        pytest.skip("a sourced ROS 2 has its own versions")
    assert (version("numpy"), version("scipy")) == ("1.26.4", "1.11.4")


def test_hml_runs_from_the_install_space(tmp_path):
    simulate = ["hml", "simulate", "stalled", "--duration", "5", "--out", tmp_path / "bag"]
    subprocess.run(simulate, check=True)
    assert (tmp_path / "bag" / "metadata.yaml").exists()


def test_doctor_finds_the_nodes(doctor):
    assert "ok    ROS 2 nodes" in doctor
