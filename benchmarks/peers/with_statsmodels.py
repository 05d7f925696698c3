"""statsmodels' Kalman smoother and Markov switching regression."""

from typing import Any

import numpy as np
from statsmodels.tsa.regime_switching.markov_regression import MarkovRegression
from statsmodels.tsa.statespace import kalman_smoother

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
    timed,
)

_SEARCHES = 20


def smoother(job: Job) -> Run:
    """Asked for the states and their covariances only, which is what ours gives."""
    model, (outputs, inputs) = {name: a[0] for name, a in job.model.items()}, joined(job.logs)
    A, Q, drives = model["A"], model["Q"], inputs @ model["B"].T + model["b"]
    wanted = kalman_smoother.SMOOTHER_STATE | kalman_smoother.SMOOTHER_STATE_COV
    system = kalman_smoother.KalmanSmoother(outputs.shape[1], len(A), smoother_output=wanted)
    system.bind(np.ascontiguousarray(outputs - inputs @ model["D"].T - model["d"]))
    system["transition"], system["selection"], system["state_cov"] = A, np.eye(len(A)), Q
    system["design"], system["obs_cov"] = model["C"], model["R"]
    system["state_intercept"] = np.roll(drives, -1, axis=0).T
    system.initialize_known(
        A @ model["initial_mean"] + drives[0], A @ model["initial_covariance"] @ A.T + Q
    )

    def run() -> Result:
        seconds, smoothed = timed(system.smooth)
        log_likelihood = smoothed.llf_obs.mean()
        return Result(seconds, states=smoothed.smoothed_state.T, log_likelihood=log_likelihood)

    return run


def regression(job: Job) -> Run:
    """Each start is its own search over 20 random ones, then EM, then BFGS."""

    def markov(data: Log) -> MarkovRegression:
        return MarkovRegression(data[0], job.modes, exog=data[1], switching_variance=True)

    data = joined(lagged(log, job.lags) for log in job.logs)

    def fit(seed: int) -> tuple[float, Any]:
        options = {"search_reps": _SEARCHES, "maxiter": job.iterations, "cov_type": "none"}
        fitted = markov(data).fit(rng=seed, **options)
        return fitted.llf, fitted.params

    def run() -> Result:
        seconds, (best, parameters, failed) = timed(lambda: best_start(job, fit))

        def score(log: Log) -> tuple[Array, float, Array]:
            found = markov(lagged(log, job.lags)).smooth(parameters, cov_type="none")
            prediction = found.predict(probabilities="predicted")[:, None]
            return found.smoothed_marginal_probabilities.argmax(axis=1), found.llf, prediction

        return Result(
            seconds,
            timed(lambda: markov(data)._em_iteration(parameters))[0],
            padded_modes((score(log)[0] for log in job.logs), job.lags),
            log_likelihood=best / len(data[0]),
            failed_starts=failed,
            **held_out_scores(job, score),
        )

    return run
