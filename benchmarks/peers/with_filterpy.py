"""filterpy's interacting multiple model filter."""

import numpy as np
from filterpy.kalman import IMMEstimator, KalmanFilter

from benchmarks.peers.jobs import Array, Job, Result, Run, joined, timed


def imm(job: Job) -> Run:
    """For models without D and d, which filterpy lacks."""
    model, (outputs, inputs) = job.model, joined(job.logs)
    drives = np.column_stack([inputs, np.ones(len(inputs))])
    missing = np.isnan(outputs).any(axis=1)

    def kalman(mode: int) -> KalmanFilter:
        one = KalmanFilter(model["A"].shape[1], outputs.shape[1], drives.shape[1])
        one.F, one.Q, one.H, one.R = (model[name][mode] for name in "AQCR")
        one.B = np.column_stack([model["B"][mode], model["b"][mode]])
        one.x, one.P = model["initial_mean"][mode].copy(), model["initial_covariance"][mode].copy()
        return one

    def track() -> list[Array]:
        filters = [kalman(mode) for mode in range(len(model["A"]))]
        estimator = IMMEstimator(filters, model["initial_probability"], model["transitions"])
        probabilities = []
        for y, u, absent in zip(outputs, drives, missing, strict=True):
            estimator.predict(u)
            estimator.update(None if absent else y)
            probabilities.append(estimator.mu)
        return probabilities

    def run() -> Result:
        seconds, probabilities = timed(track)
        return Result(seconds, modes=np.argmax(probabilities, axis=1))

    return run
