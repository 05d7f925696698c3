"""Runs a peer on given arrays, in a process of its own, on one thread and in float64.

    run_peer("ssm.autoregression", [(y, u)], held_out=[(y2, u2)], modes=3, lags=2, restarts=5)
    run_peer("filterpy.imm", [(y, u)], model=true_model)

A log is (outputs, inputs), with None for no inputs. `jobs.Job` lists the options, and
`jobs.Result` the answer.

| Peer | Job | Reads |
|---|---|---|
| filterpy.imm | filters modes, a step at a time | model |
| dynamax.particle_filter | filters modes | model, particles |
| statsmodels.smoother | smooths the states of one mode | model |
| dynamax.linear_em | fits one mode | states, iterations |
| ssm.slds | fits a switching linear system | modes, states, restarts, iterations, recurrent |
| ssm.autoregression | fits a switching regression | modes, lags, restarts, iterations, recurrent |
| dynamax.regression | the same | modes, lags, restarts, iterations |
| statsmodels.regression | the same, for one output | modes, lags, restarts, iterations |

The regressions read the last `lags` outputs, and the inputs from now to `lags` samples ago. Only
the filterpy and statsmodels filters take missing samples. No peer has guards: a known model's
transitions are averaged over its regions.
"""

import json
import os
import subprocess
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
from numpy.typing import ArrayLike

from benchmarks.peers.environments import interpreter
from benchmarks.peers.jobs import Result
from hybrid_model_learning.model.automaton import REGIME_ARRAYS, Automaton
from hybrid_model_learning.model.series import as_columns

Logs = Sequence[tuple[ArrayLike, ArrayLike | None]]

_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "JAX_ENABLE_X64": "1",
    "JAX_PLATFORMS": "cpu",
    # The second flag compiles each scan as one loop, which is faster than XLA's default.
    "XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false "
    "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=10000000",
    "NPROC": "1",  # the size of XLA's thread pools
}


class PeerError(Exception):
    """The peer crashed, or every one of its starts did."""


def run_peer(peer: str, logs: Logs, **options: Any) -> Result:
    return prepare_peer(peer, logs, **options)()


def prepare_peer(
    peer: str, logs: Logs, *, held_out: Logs = (), model: Automaton | None = None, **options: Any
) -> Callable[[], Result]:
    """A job that can be run many times, in turn with ours, and is compiled only once."""
    job = {"logs": _columns(logs), "held_out": _columns(held_out), **options}
    if model is not None:
        job["model"] = {name: getattr(model, name) for name in REGIME_ARRAYS}
        job["model"]["transitions"] = model.transitions.mean(axis=0)
    request = {"peer": peer, "key": uuid4().hex, "job": job}

    def run() -> Result:
        worker: Any = _worker("ssm" if peer.startswith("ssm.") else "peers")
        print(json.dumps(request, default=np.ndarray.tolist), file=worker.stdin, flush=True)
        answer = json.loads(worker.stdout.readline() or '{"error": "the process ended"}')
        if "error" in answer:
            raise PeerError(f"{peer}: {answer['error']}")
        request.pop("job", None)
        answer |= {key: np.array(value) for key, value in answer.items() if type(value) is list}
        return Result(**answer)

    return run


def _columns(logs: Logs) -> list[tuple[Any, Any]]:
    outputs = [as_columns("outputs", y) for y, _ in logs]
    return [
        (y, y[:, :0] if u is None else as_columns("inputs", u))
        for y, (_, u) in zip(outputs, logs, strict=True)
    ]


@cache
def _worker(environment: str) -> "subprocess.Popen[str]":
    """It ends with this process, which holds its input."""
    return subprocess.Popen(
        [interpreter(environment), "-m", "benchmarks.peers.worker"],
        cwd=Path(__file__).parents[2],
        env=os.environ | _ENVIRONMENT,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    )
