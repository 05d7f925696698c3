"""Which past values a model reads: each input's delay, and the lags of a regression."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri

from hybrid_model_learning.arrays import Floats
from hybrid_model_learning.learning.problem import Problem
from hybrid_model_learning.model.features import Feature

MOST_DELAY = 25
MOST_ORDER = 6
LEAST_LAG_GAIN = 0.005  # nats a sample
_MOST_REGRESSORS = 64
_MOST_DELAY_REGRESSORS = 200
_DELAY_SAMPLES = 10_000
_SAMPLES_PER_REGRESSOR = 8
_LEAST_COVERAGE = 0.3  # a missing lag masks its sample
_FALSE_ALARMS = 1e-4
_LEAST_MEAN_EFFECT, _LEAST_SPREAD_EFFECT, _CLEAR_EFFECT = 0.002, 0.01, 0.04  # nats a sample


@dataclass(frozen=True)
class Lags:
    delays: Mapping[str, int]  # of each input
    lagged: tuple[str, ...]  # the signals whose past values a regression may read
    most: int  # the highest order that the data can bear

    def features(self, order: int = 0) -> dict[str, Feature]:
        """The delayed inputs under their own names, then the past, nearest first."""
        features = {name: Feature(name, delay) for name, delay in self.delays.items()}
        for back in range(1, order + 1):
            for signal in self.lagged:
                name = f"{signal}[-{back}]"
                while name in features or name in self.lagged:
                    name += "'"
                features[name] = Feature(signal, self.delays.get(signal, 0) + back)
        return features

    def regressors(self, order: int) -> int:
        return len(self.delays) + order * len(self.lagged)

    def order_scores(self, grams: Floats, most: int, floors: Floats) -> Floats:
        """Schwarz's score of each order, in nats a sample, from the moments at order `most`."""
        constant, p = self.regressors(most), len(floors)
        counts = np.maximum(grams[:, constant, constant], 1e-9)
        grams = grams / counts[:, None, None]
        grams += 1e-10 * (1 + grams) * np.eye(len(grams[0]))
        weights, scores = counts * (counts > 2 * constant), np.empty(most + 1)
        for order in range(most + 1):
            kept = np.r_[: self.regressors(order), constant : len(grams[0])]
            roots = np.linalg.cholesky(grams[:, kept][:, :, kept])
            noise = np.maximum(roots.diagonal(axis1=1, axis2=2)[:, -p:] ** 2, floors)
            cost = p * self.regressors(order) * np.log1p(counts).sum()
            scores[order] = -(weights @ np.log(noise).sum(axis=1) + cost) / 2
        return scores / counts.sum()


def lowest_good_order(scores: Floats) -> int:
    return int(np.argmax(scores >= scores.max() - LEAST_LAG_GAIN))


def find_lags(problem: Problem) -> Lags:
    lagged = tuple(name for name in problem.signals if _has_a_past(problem, name))
    delays = dict.fromkeys(problem.inputs, 0) | _delays(problem.part(_DELAY_SAMPLES), lagged)
    for most in range(MOST_ORDER if lagged else 0, 0, -1):
        lags = Lags(delays, lagged, most)
        affordable = most == 1 or lags.regressors(most) <= _MOST_REGRESSORS
        if affordable and _bears(problem, lags.features(most)):
            return lags
    return Lags(delays, lagged, 0)


def _has_a_past(problem: Problem, name: str) -> bool:
    """It varies, and is mostly measured at the sample before one that counts."""
    known = ~np.isnan(problem.signals[name])
    wanted = np.any([~np.isnan(problem.signals[y]) for y in problem.outputs], axis=0)
    return problem.varies(name) and bool(known[:-1][wanted[1:]].sum() > wanted.sum() / 2)


def _bears(problem: Problem, features: Mapping[str, Feature]) -> bool:
    left, measured = (problem.series(each).measured.sum() for each in (features, {}))
    return left >= max(_LEAST_COVERAGE * measured, _SAMPLES_PER_REGRESSOR * (len(features) + 1))


def _delays(problem: Problem, lagged: tuple[str, ...]) -> dict[str, int]:
    """Each input's delay is the first lag at which it moves an output's mean or spread.

    The spread counts because gains that differ by mode can average to nothing.
    """
    inputs = [name for name in problem.inputs if name in lagged]
    if not inputs:
        return {}
    for width in (MOST_DELAY + 3, 14, 7, 4, 2):
        features = {f"{u} {k}": Feature(u, k) for u in inputs for k in range(width)}
        past = range(1, 1 + min(width // 2, MOST_ORDER, _MOST_REGRESSORS // len(problem.outputs)))
        features |= {
            f"{y} {k}": Feature(y, k) for y in problem.outputs if y in lagged for k in past
        }
        if width * len(inputs) <= _MOST_DELAY_REGRESSORS and _bears(problem, features):
            break
    else:
        return {}
    data = problem.series(features)
    regressors = data.table[:, : data.input_count + 1]
    magnitudes = np.abs(regressors)
    means, spreads = np.zeros((2, len(inputs), width))
    for y, floor in zip(data.outputs.T, problem.floors, strict=True):
        rows = ~np.isnan(y)
        if rows.sum() > 2 * regressors.shape[1]:
            residuals = _add_losses(means, regressors[rows], y[rows], floor)
            _add_losses(spreads, magnitudes[rows], np.abs(residuals), floor)
    chance = chdtri(len(problem.outputs) * np.arange(1, width + 1), _FALSE_ALARMS) / 2
    count = data.measured.sum()
    acts = means > np.maximum(chance, _LEAST_MEAN_EFFECT * count)
    acts |= spreads > np.maximum(chance, _LEAST_SPREAD_EFFECT * count)
    first = acts.argmax(axis=1)
    # A faint onset may be later than the true one. The regression's lags then reach it anyway.
    onset = np.maximum(means, spreads)[np.arange(len(inputs)), np.minimum(first + 2, width - 1)]
    delays = np.where(onset > _CLEAR_EFFECT * count, first, np.maximum(first - 3, 0))
    return dict(zip(inputs, delays.tolist(), strict=True))


def _add_losses(losses: Floats, regressors: Floats, target: Floats, floor: float) -> Floats:
    """Adds the likelihood lost without each input's first 1, 2, ... lags. Returns residuals."""
    gram = regressors.T @ regressors
    inverse = np.linalg.inv(gram + 1e-9 * len(target) * np.eye(len(gram)))
    coefficients = inverse @ (target @ regressors)
    residuals = target - regressors @ coefficients
    unexplained = residuals @ residuals + floor * len(target)
    width = losses.shape[1]
    for index, loss in enumerate(losses):
        own = slice(index * width, (index + 1) * width)
        steps = np.linalg.solve(np.linalg.cholesky(inverse[own, own]), coefficients[own])
        loss += (len(target) - len(gram)) / 2 * np.log1p(np.cumsum(steps**2) / unexplained)
    return residuals
