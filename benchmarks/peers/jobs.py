"""What a peer is asked, and what it answers. This side runs in the peers' own environments."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

Array = Any
Log = tuple[Array, Array]  # outputs and inputs, each (samples, channels)


@dataclass
class Job:
    logs: list[Log]
    held_out: list[Log] = field(default_factory=list)
    model: dict[str, Array] = field(default_factory=dict)  # a known model, for the filters
    modes: int = 2
    states: int = 2
    lags: int = 2
    restarts: int = 5
    iterations: int = 100
    tolerance: float = 1e-5  # nats a sample; zero runs every iteration
    particles: int = 16
    recurrent: bool = False  # ssm only: switching depends on the last state or output
    seed: int = 0

    @property
    def samples(self) -> int:
        return sum(len(outputs) for outputs, _ in self.logs)


@dataclass
class Result:
    """Arrays run over the logs' samples, end to end. What a peer does not give is None."""

    seconds: float  # of CPU, without imports, compiling and the held-out logs
    iteration_seconds: float | None = None  # of one EM iteration
    modes: Array = None
    states: Array = None
    log_likelihood: float | None = None  # per sample
    held_out_modes: Array = None
    held_out_log_likelihood: float | None = None  # per sample, after each log's first `lags`
    held_out_prediction: Array = None  # one step ahead; NaN for each log's first `lags` samples
    model: dict[str, Array] | None = None  # a fitted model, as `automaton` takes it
    failed_starts: int = 0


Run = Callable[[], Result]


def timed(action: Callable[[], Any]) -> tuple[float, Any]:
    start = time.process_time()
    answer = action()
    return time.process_time() - start, answer


def lagged(log: Log, lags: int) -> Log:
    """The outputs after the first `lags`, and their regressors: earlier outputs, then inputs."""
    outputs, inputs = log
    columns = [outputs[lags - lag : len(outputs) - lag] for lag in range(1, lags + 1)]
    columns += [inputs[lags - lag : len(inputs) - lag] for lag in range(lags + 1)]
    return outputs[lags:], np.hstack(columns)


def joined(logs: Iterable[Log]) -> Log:
    outputs, inputs = zip(*logs, strict=True)
    return np.vstack(outputs), np.vstack(inputs)


def padded_modes(per_log: Iterable[Array], lags: int) -> Array:
    return np.concatenate([np.pad(modes, (lags, 0), mode="edge") for modes in per_log])


def held_out_scores(
    job: Job, score: Callable[[Log], tuple[Array, float, Array]]
) -> dict[str, Array]:
    """`score` gives a log's modes, log-likelihood and predictions, after its first `lags`."""
    if not job.held_out:
        return {}
    modes, log_likelihoods, predictions = zip(*map(score, job.held_out), strict=True)
    gap = np.full((job.lags, job.logs[0][0].shape[1]), np.nan)
    return {
        "held_out_modes": padded_modes(modes, job.lags),
        "held_out_log_likelihood": float(sum(log_likelihoods)) / sum(map(len, modes)),
        "held_out_prediction": np.vstack([np.vstack([gap, each]) for each in predictions]),
    }


def regression_start(outputs: Array, regressors: Array, modes: int, seed: int) -> list[Array]:
    """Weights, offsets and covariances, each mode's fitted to some random stretches.

    The peers' own starts are random weights or clusters of the outputs, and end lower.
    """
    random = np.random.default_rng(seed)
    design = np.column_stack([regressors, np.ones(len(outputs))])
    stretches = np.arange(len(outputs)) * modes * (2, 5, 20)[seed % 3] // len(outputs)
    owner = random.permutation(stretches[-1] + 1)[stretches] % modes
    fits = []
    for mode in range(modes):
        weight = np.where(owner == mode, 1.0, 0.01)[:, None]
        W = np.linalg.lstsq(weight * design, weight * outputs, rcond=None)[0]
        errors = weight * (outputs - design @ W)
        fits.append((W[:-1].T, W[-1], errors.T @ errors / np.square(weight).sum()))
    return [np.array(each) for each in zip(*fits, strict=True)]


def best_start(job: Job, fit: Callable[[int], tuple[float, Any]]) -> tuple[float, Any, int]:
    """The best score, its fit, and how many starts crashed or gave no finite score."""
    fits, failure = [], None
    for seed in range(job.seed * job.restarts, (job.seed + 1) * job.restarts):
        try:
            fits.append(fit(seed))
        except (AssertionError, ValueError, ArithmeticError, np.linalg.LinAlgError) as error:
            failure = error
    fits = [each for each in fits if np.isfinite(each[0])]
    if not fits:
        raise RuntimeError(f"every start failed: {failure!r}")
    return *max(fits, key=lambda each: each[0]), job.restarts - len(fits)
