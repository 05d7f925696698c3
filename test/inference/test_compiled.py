"""The vector arithmetic, and the cache of compiled kernels."""

import os
import subprocess
import sys

import numpy as np
import pytest

from hybrid_model_learning.compiled import compact_kernel
from hybrid_model_learning.inference.entrywise import exp, log
from hybrid_model_learning.inference.small import load, store


@compact_kernel
def _exp_and_log(values, results):
    for at in range(0, values.shape[1], 8):
        store(results, (0, at), exp(load(values, (0, at), 8, 1)))
        store(results, (1, at), log(load(values, (1, at), 8, 1)))


def test_the_vector_exp_and_log_are_numpys():
    powers = np.r_[np.linspace(-700, 700, 4001), np.linspace(-1, 1, 998), np.nan]
    values = np.array([powers, np.exp(powers)])
    _exp_and_log(values, results := np.empty_like(values))
    assert results[0] == pytest.approx(values[1], rel=2e-13, abs=0, nan_ok=True)
    assert results[1] == pytest.approx(np.log(values[1]), rel=1e-14, abs=0, nan_ok=True)


PART = "from hybrid_model_learning.compiled import step\n@step\ndef part(x):\n    return x + {}\n"
WHOLE = """
from hybrid_model_learning.compiled import lean_kernel
from part import part
@lean_kernel
def whole(x):
    return part(x)
print(whole(1), sum(whole.stats.cache_hits.values()))
"""


def test_kernels_are_cached_when_their_folder_cannot_be_written(tmp_path):
    (tmp_path / "whole.py").write_text(WHOLE)
    (tmp_path / "__pycache__").touch()  # Unlike a permission, this also stops root.

    def run(addend, home):
        (tmp_path / "part.py").write_text(PART.format(addend))
        environment = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"}
        environment |= {"HOME": str(tmp_path / home), "XDG_CACHE_HOME": str(tmp_path / home)}
        command = [sys.executable, tmp_path / "whole.py"]
        return subprocess.check_output(command, env=environment, text=True).split()

    assert run(1, "home") == ["2", "0"]
    assert run(1, "home") == ["2", "1"]
    assert run(5, "home") == ["6", "0"]  # An edited step is noticed.
    assert run(5, "__pycache__") == ["6", "0"]  # With nowhere to write, it still runs.
