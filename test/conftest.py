import os
from pathlib import Path

import pytest
from hypothesis import settings

from hybrid_model_learning.cli.main import main

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("HML_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the real logs are absent: set HML_DATA to their folder")
    return folder


@pytest.fixture
def hml(capsys):
    """Runs the command in this process, and returns its exit code, output and error text."""

    def run(*arguments):
        code = main([str(argument) for argument in arguments])
        return code, *capsys.readouterr()

    return run
