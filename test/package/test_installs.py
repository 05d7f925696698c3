"""The package as users get it: built, and run outside the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PRESETS = """
import hybrid_model_learning.telemetry.presets as presets
from hybrid_model_learning.results.mode_messages import MESSAGE, message_types
assert MESSAGE in message_types().types and presets.load_preset("leo").subsystems
print(presets.__file__)
"""


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def pip(*arguments):
    return run(sys.executable, "-m", "pip", *arguments, "--no-deps", "--quiet")


def python_in(site, *arguments):
    environment = os.environ | {
        "PYTHONPATH": str(site),
        "NUMBA_CACHE_DIR": str(site.parent / "cache"),
    }
    return run(sys.executable, *arguments, cwd=site.parent, env=environment)


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    if not (shutil.which("git") and (ROOT / ".git").exists()):
        pytest.skip("this is no git checkout")
    folder = tmp_path_factory.mktemp("source") / "clone"
    run("git", "clone", "--quiet", ROOT, folder)
    return folder


def test_the_demo_runs_from_a_wheel(clone, tmp_path):
    pip("wheel", clone, "--wheel-dir", tmp_path)
    pip("install", *tmp_path.glob("*.whl"), "--target", tmp_path / "site")
    assert python_in(tmp_path / "site", "-c", PRESETS).startswith(str(tmp_path))
    assert "stalled" in python_in(tmp_path / "site", tmp_path / "site" / "bin" / "hml", "demo")
    assert (tmp_path / "hml-demo" / "report.html").stat().st_size > 10_000


def test_a_git_url_gives_the_same_files(clone, tmp_path):
    pip("install", f"git+{clone.as_uri()}", "--target", tmp_path / "site")
    assert python_in(tmp_path / "site", "-c", PRESETS).startswith(str(tmp_path))
    for name in run("git", "-C", clone, "ls-files", "hybrid_model_learning").splitlines():
        assert (tmp_path / "site" / name).read_bytes() == (clone / name).read_bytes()
