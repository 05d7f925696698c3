"""Levenberg-Marquardt on the error of a predictor's free run, in standard units."""

import math
from typing import NamedTuple

import numpy as np

from hybrid_model_learning.arrays import Floats, Ints
from hybrid_model_learning.compiled import lean_kernel
from hybrid_model_learning.model.predictor import lagged_inputs, simulate

_SLOWEST_POLE = 1 - 1e-6
_DAMPINGS = 7


class Law(NamedTuple):
    """A predictor's numbers, on the regressors of `RunProblem`."""

    laws: Floats  # (1 + terms, regressors)
    gains: Floats

    @property
    def size(self) -> int:
        return self.laws.size + self.gains.size

    def moved(self, step: Floats) -> "Law":
        laws, gains = np.split(step, [self.laws.size])
        return Law(self.laws + laws.reshape(self.laws.shape), self.gains + gains)


class Run(NamedTuple):
    law: Law
    outputs: Floats  # as `simulate` gives them
    errors: Floats  # zero where nothing was measured
    cost: float  # their mean square


class RunProblem:
    """Its regressors are each signal's value and differences, far less collinear than its lags."""

    def __init__(
        self,
        y: Floats,
        signals: dict[str, Floats],
        bounds: Ints,
        delays: dict[str, int],
        order: int,
    ) -> None:
        self.y, self.bounds, self.order, self.measured = y, bounds, order, np.isfinite(y)
        self.inputs = tuple((u, lag + k) for u, lag in delays.items() for k in range(order + 1))
        self.causes = lagged_inputs(self.inputs, signals, bounds)
        known = np.flatnonzero(self.measured)
        self.starts = y[known[known.searchsorted(bounds[:-1]).clip(max=len(known) - 1)]]
        self.basis, at = np.eye(order + self.causes.shape[1]), 0
        for size in (order, *[order + 1] * len(delays)):
            signed = [[(-1) ** i * math.comb(j, i) for j in range(size)] for i in range(size)]
            self.basis[at : at + size, at : at + size] = signed
            at += size

    def plain(self, law: Law) -> Floats:
        """The laws on the lags themselves."""
        return law.laws @ self.basis.T

    def run(self, law: Law) -> Run | None:
        """None if the linear part is unstable. The other terms are bounded."""
        laws = self.plain(law)
        if not np.isfinite(laws).all():
            return None
        if np.abs(np.roots([1, *-laws[0, : self.order]])).max() > _SLOWEST_POLE:
            return None
        outputs = simulate(laws, law.gains, self.causes, self.bounds, self.starts)
        errors = np.where(self.measured, self.y - outputs[:, 0], 0.0)
        return Run(law, outputs, errors, float(errors @ errors / self.measured.sum()))

    def regressors(self, run: Run) -> Floats:
        return np.hstack([run.outputs[:, 1:], self.causes]) @ self.basis

    def slopes(self, run: Run, further: Floats | None = None) -> Floats:
        """The run's derivatives by the law's numbers, and by the gains of `further` terms."""
        regressors, law = self.regressors(run), run.law
        switching = regressors @ law.laws[1:].T
        weights = np.column_stack([np.ones(len(switching)), law.gains * (np.abs(switching) < 1)])
        terms = switching.clip(-1, 1)
        terms = terms if further is None else np.hstack([terms, further])
        slopes = np.empty((len(terms), law.laws.size + terms.shape[1]))
        feedback = weights @ self.plain(law)[:, : self.order]
        _carry(regressors, weights, terms, feedback, self.bounds, slopes)
        slopes[~self.measured] = 0.0
        return slopes

    def polished(self, run: Run, iterations: int, tolerance: float = 2e-3) -> Run:
        damping, idle = 1e-3, 0
        for _ in range(iterations):
            slopes = self.slopes(run)
            gram, pull = slopes.T @ slopes, run.errors @ slopes
            if not np.isfinite(gram).all():
                break
            scales = np.diag(gram.diagonal() + 1e-12 * gram.diagonal().max())
            for _ in range(_DAMPINGS):
                trial = self.run(run.law.moved(np.linalg.solve(gram + damping * scales, pull)))
                if trial and trial.cost < run.cost:
                    break
                damping *= 6
            else:
                break
            idle = (idle + 1) * (trial.cost > (1 - tolerance) * run.cost)
            run, damping = trial, max(damping / 6, 1e-9)
            if idle == 2:
                break
        return run


@lean_kernel
def _carry(
    regressors: Floats, weights: Floats, terms: Floats, feedback: Floats, bounds: Ints, out: Floats
) -> None:
    """Each number's direct effect on a sample, and what the loop carries on of its earlier ones."""
    width = regressors.shape[1]
    for sequence in range(len(bounds) - 1):
        for k in range(bounds[sequence], bounds[sequence + 1]):
            for law in range(weights.shape[1]):
                for column in range(width):
                    out[k, law * width + column] = weights[k, law] * regressors[k, column]
            for term in range(terms.shape[1]):
                out[k, weights.shape[1] * width + term] = terms[k, term]
            for lag in range(min(feedback.shape[1], k - bounds[sequence])):
                now, before, share = out[k], out[k - 1 - lag], feedback[k, lag]
                for column in range(len(now)):
                    now[column] += share * before[column]
