"""These tests run the installed nodes as processes, over DDS: `make test-nodes`."""

import itertools
import os
import subprocess

import pytest

# Domains up to 101 stay clear of the kernel's own ports. Each test gets the next.
_DOMAINS = itertools.islice(itertools.cycle(range(20, 102)), os.getpid() % 82, None)


class _Skipped(pytest.Module):
    def collect(self):
        pytest.skip("needs ROS 2 and the colcon build: run `make test-nodes`")


def pytest_pycollect_makemodule(module_path, parent):
    if "HML_INSTALL_SPACE" not in os.environ:
        return _Skipped.from_parent(parent, path=module_path)
    return None


@pytest.fixture
def ros(tmp_path):
    """A `harness.Ros`. Nodes that still run at the end must stop cleanly on SIGINT."""
    from harness import Ros

    with Ros(tmp_path, next(_DOMAINS)) as graph:
        yield graph


@pytest.fixture(scope="session", autouse=True)
def doctor():
    """It compiles the kernels once, so that no test's patience has to cover that."""
    done = subprocess.run(["hml", "doctor", "--ros"], capture_output=True, text=True, cwd="/")
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
