"""dynamax's particle filter, switching regression and linear EM, each compiled before timing."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from dynamax.hidden_markov_model import LinearRegressionHMM
from dynamax.linear_gaussian_ssm import LinearGaussianSSM
from dynamax.slds.inference import DiscreteParamsSLDS, LGParamsSLDS, ParamsSLDS, rbpfilter_optimal

from benchmarks.peers.jobs import (
    Array,
    Job,
    Log,
    Result,
    Run,
    best_start,
    held_out_scores,
    joined,
    lagged,
    padded_modes,
    regression_start,
    timed,
)

_ITERATIONS_PER_CALL = 5


def particle_filter(job: Job) -> Run:
    """`rbpfilter_optimal`, since plain `rbpfilter` never updates its modes."""
    model = {name: jnp.asarray(array) for name, array in job.model.items()}
    names = ("initial_mean", "initial_covariance", *"AQbBCRdD")
    parameters = ParamsSLDS(
        DiscreteParamsSLDS(model["initial_probability"], *[model["transitions"]] * 2),
        LGParamsSLDS(*(model[name] for name in names), initialized=True),
    )

    def modes(outputs: Array, inputs: Array) -> Array:
        found = rbpfilter_optimal(job.particles, parameters, outputs, jax.random.key(0), inputs)
        members = jax.nn.one_hot(found["states"], len(model["A"]))
        return jnp.einsum("kp,kpm->km", found["weights"], members).argmax(axis=1)

    data = [jnp.asarray(each) for each in joined(job.logs)]
    compiled = jax.jit(modes).lower(*data).compile()

    def run() -> Result:
        seconds, found = timed(lambda: np.asarray(compiled(*data)))
        return Result(seconds, modes=found)

    return run


def _climber(
    job: Job, iterate: Callable[[Any], tuple[Any, Array]], example: Any, times: list[float]
) -> Callable[[Any], tuple[float, Any]]:
    """EM that stops when it has converged, which `fit_em` alone does not."""

    def several(parameters: Any) -> tuple[Any, Array]:
        return jax.lax.scan(lambda old, _: iterate(old), parameters, length=_ITERATIONS_PER_CALL)

    compiled = jax.jit(several).lower(example).compile()

    def finished(parameters: Any) -> tuple[Any, Array]:
        return jax.block_until_ready(compiled(parameters))

    def climb(parameters: Any) -> tuple[float, Any]:
        best = -np.inf, parameters
        for _ in range(0, job.iterations, _ITERATIONS_PER_CALL):
            seconds, (parameters, trace) = timed(partial(finished, parameters))
            times.append(seconds / _ITERATIONS_PER_CALL)
            trace = np.asarray(trace)
            if not np.isfinite(trace).all():
                break
            best = float(trace[-1]), parameters
            if abs(trace[-1] - trace[-2]) < job.tolerance * job.samples:
                break
        return best

    return climb


def regression(job: Job) -> Run:
    """Several logs are joined, since a batch needs equal lengths."""
    outputs, regressors = joined(lagged(log, job.lags) for log in job.logs)
    hmm = LinearRegressionHMM(job.modes, regressors.shape[1], outputs.shape[1])
    sticky = 0.95 * np.eye(job.modes) + 0.05 / job.modes
    example, properties = hmm.initialize(transition_matrix=jnp.asarray(sticky))
    times: list[float] = []

    def iterate(old: Any) -> tuple[Any, Array]:
        new, trace = hmm.fit_em(old, properties, outputs, regressors, num_iters=1, verbose=False)
        return new, trace[0]

    climb, smoother = _climber(job, iterate, example, times), jax.jit(hmm.smoother)

    def fit(seed: int) -> tuple[float, Any]:
        start = map(jnp.asarray, regression_start(outputs, regressors, job.modes, seed))
        return climb(example._replace(emissions=type(example.emissions)(*start)))

    def run() -> Result:
        times.clear()
        seconds, (best, parameters, failed) = timed(lambda: best_start(job, fit))
        weights, offsets, _ = map(np.asarray, parameters.emissions)

        def score(log: Log) -> tuple[Array, float, Array]:
            y, z = lagged(log, job.lags)
            found = smoother(parameters, y, z)
            means = np.einsum("mpz,kz->kmp", weights, z) + offsets
            prediction = np.einsum("km,kmp->kp", found.predicted_probs, means)
            return np.argmax(found.smoothed_probs, axis=1), found.marginal_loglik, prediction

        return Result(
            seconds,
            float(np.median(times)),
            padded_modes((score(log)[0] for log in job.logs), job.lags),
            log_likelihood=best / len(outputs),
            failed_starts=failed,
            **held_out_scores(job, score),
        )

    return run


def linear_em(job: Job) -> Run:
    """Its covariances are made symmetric after each iteration, or else they drift to NaN."""
    outputs, inputs = joined(job.logs)
    system = LinearGaussianSSM(job.states, outputs.shape[1], inputs.shape[1])
    start, properties = system.initialize(jax.random.key(job.seed))
    times: list[float] = []

    def iterate(old: Any) -> tuple[Any, Array]:
        new, trace = system.fit_em(old, properties, outputs, inputs, num_iters=1, verbose=False)
        parts = (part._replace(cov=(part.cov + part.cov.T) / 2) for part in new)
        return type(new)(*parts), trace[0]

    climb = _climber(job, iterate, start, times)

    def run() -> Result:
        times.clear()
        seconds, (best, _) = timed(lambda: climb(start))
        return Result(seconds, float(np.median(times)), log_likelihood=best / len(outputs))

    return run
