"""ssm's switching linear dynamical system and autoregressive hidden Markov model."""

from typing import Any

import autograd.scipy.misc
import autograd.scipy.special
import numpy as np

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

autograd.scipy.misc.logsumexp = autograd.scipy.special.logsumexp  # where ssm 0.0.1 looks for it

import ssm  # noqa: E402


def slds(job: Job) -> Run:
    """Laplace EM. ssm has no filter: for a held-out likelihood, filter with the fitted `model`."""
    outputs, inputs = (list(each) for each in zip(*job.logs, strict=True))
    sizes = (outputs[0].shape[1], job.modes, job.states)
    transitions, times = "recurrent" if job.recurrent else "standard", []

    def fit(seed: int) -> tuple[float, Any]:
        np.random.seed(seed)  # noqa: NPY002
        system = ssm.SLDS(
            *sizes, M=inputs[0].shape[1], emissions="gaussian", transitions=transitions
        )
        if seed % 2 == 0:  # ssm's own start can crash when states outnumber outputs.
            system.initialize(outputs, inputs)
        seconds, (bounds, posterior) = timed(
            lambda: system.fit(outputs, inputs, initialize=False, num_iters=job.iterations)
        )
        times.append(seconds / job.iterations)
        return float(bounds[-1]), (system, posterior)

    def modes(posterior: Any) -> Array:
        return np.concatenate([each[0].argmax(axis=1) for each in posterior.mean_discrete_states])

    def run() -> Result:
        times.clear()
        seconds, (bound, (system, posterior), failed) = timed(lambda: best_start(job, fit))
        result = Result(seconds, float(np.median(times)), modes(posterior), failed_starts=failed)
        result.log_likelihood = bound / job.samples
        result.model = None if job.recurrent else _arrays(system)
        if job.held_out:
            others = [list(each) for each in zip(*job.held_out, strict=True)]
            posterior = ssm.variational.SLDSStructuredMeanFieldVariationalPosterior(system, *others)
            system.approximate_posterior(*others, variational_posterior=posterior, num_iters=25)
            result.held_out_modes = modes(posterior)
        return result

    return run


def _arrays(system: Any) -> dict[str, Array]:
    dynamics, emissions = system.dynamics, system.emissions
    return {
        "A": dynamics.As,
        "B": dynamics.Vs,
        "b": dynamics.bs,
        "Q": dynamics.Sigmas,
        "C": emissions.Cs[0],
        "D": emissions.Fs[0],
        "d": emissions.ds[0],
        "R": np.diag(np.exp(emissions.inv_etas[0])),
        "transitions": system.transitions.transition_matrix,
    }


def autoregression(job: Job) -> Run:
    """Every other start is ssm's own, by k-means."""
    lags, width = job.lags, job.logs[0][0].shape[1]
    transitions, times = "recurrent" if job.recurrent else "standard", []

    def lagged_inputs(log: Log) -> Array:
        return np.pad(lagged(log, lags)[1][:, lags * width :], [(lags, 0), (0, 0)])

    outputs, inputs = [y for y, _ in job.logs], [lagged_inputs(log) for log in job.logs]
    regression = joined(lagged(log, lags) for log in job.logs)

    def fit(seed: int) -> tuple[float, Any]:
        np.random.seed(seed)  # noqa: NPY002
        hmm = ssm.HMM(
            job.modes, width, M=inputs[0].shape[1], transitions=transitions,
            observations="ar", observation_kwargs={"lags": lags},
        )  # fmt: skip
        if seed % 2:
            hmm.initialize(outputs, inputs)
        else:
            part = hmm.observations
            weights, part.bs, part.Sigmas = regression_start(*regression, job.modes, seed)
            part.As, part.Vs = np.split(weights, [lags * width], axis=2)
        options = {"num_em_iters": job.iterations, "tolerance": job.tolerance * job.samples}
        seconds, trace = timed(lambda: hmm.fit(outputs, inputs, initialize=False, **options))
        times.append(seconds / (len(trace) - 1))
        return float(trace[-1]), hmm

    def run() -> Result:
        times.clear()
        seconds, (_, hmm, failed) = timed(lambda: best_start(job, fit))

        def score(log: Log) -> tuple[Array, float, Array]:
            y, u = log[0], lagged_inputs(log)
            smoothed, _, log_likelihood = hmm.expected_states(y, u)
            # A log's first samples have a fixed unit Gaussian, the same in every mode.
            log_likelihood += 0.5 * (np.square(y[:lags]) + np.log(2 * np.pi)).sum()
            means = hmm.observations._compute_mus(y, u, None, None)
            prediction = np.einsum("km,mkp->kp", hmm.filter(y, u), means)
            return smoothed[lags:].argmax(axis=1), log_likelihood, prediction[lags:]

        modes, log_likelihoods, _ = zip(*map(score, job.logs), strict=True)
        return Result(
            seconds,
            float(np.median(times)),
            padded_modes(modes, lags),
            log_likelihood=sum(log_likelihoods) / len(regression[0]),
            failed_starts=failed,
            **held_out_scores(job, score),
        )

    return run
