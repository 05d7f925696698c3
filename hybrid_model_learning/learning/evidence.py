"""How well a fit explains its data once its parameters are paid for, in nats."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from hybrid_model_learning.arrays import Floats
from hybrid_model_learning.inference.layout import Moments, moments_of, pack
from hybrid_model_learning.inference.passes import filter_modes
from hybrid_model_learning.learning.em import Fit
from hybrid_model_learning.model.automaton import Automaton
from hybrid_model_learning.model.series import Series

# A prior's strength, in samples for each dimension. The one that suits the data best is used.
_STRENGTHS = np.logspace(-6, 0.5, 14)
_STAY_COUNT, _SWITCH_COUNT = 2.0, 0.5
_RIDGE = 1e-8
_LEAST_SEEN, _LEAST_SIGNIFICANCE = 10.0, 4.0


def moments(fit: Fit) -> Moments:
    return moments_of(fit.moments, pack(fit.model))


def usage(fit: Fit) -> Floats:
    """The expected number of samples in each regime."""
    sums = moments(fit)
    return np.maximum(sums.transitions.sum(axis=(0, 1)) + sums.initial[:, 0, 0], 0)


def switch_counts(fit: Fit) -> Floats:
    return np.maximum(moments(fit).transitions.sum(axis=0), 0)


def without_weakest(model: Automaton, data: Series) -> tuple[float, Automaton]:
    """The model that lacks the regime least missed, and its log-likelihood before any refit."""
    regimes = np.arange(model.regimes)
    smaller = [model.select(np.delete(regimes, regime)) for regime in regimes]
    scored = [(filter_modes(each, data).log_likelihood, each) for each in smaller]
    return max(scored, key=lambda pair: pair[0])


def coefficients(model: Automaton) -> Floats:
    """A regression's [D d], as (regimes, regressors, outputs)."""
    return np.concatenate([model.D, model.d[..., None]], axis=2).transpose(0, 2, 1)


def parameter_cost(model: Automaton, samples: float) -> float:
    """Schwarz's penalty, with each regime's parameters resting on its share of the samples."""
    m, n, p, q = model.regimes, len(model.states), len(model.outputs), len(model.inputs)
    each = (n + p) * (n + q + 1) + n * (n + 1) / 2 + p * (p + 1) / 2 + m - 1
    return (m * each - n * (n + 1)) / 2 * np.log1p(samples / m)


def schwarz_score(fit: Fit, samples: int) -> float:
    return fit.log_likelihood * samples - parameter_cost(fit.model, samples)


def regression_evidence(fit: Fit, samples: int) -> float:
    """Cheeseman and Stutz's marginal likelihood, with priors centred on what the regimes share.

    Schwarz's penalty would charge far too much for a brief regime of many channels.
    """
    model, grams = fit.model, moments(fit).observation
    z = len(model.inputs) + 1
    counts = grams[:, z - 1, z - 1]
    shared = parameter_cost(model.select([0]), counts.sum())
    own = _coefficient_cost(model, grams) + _noise_cost(model.R, counts)
    cost = model.sample_weight * (shared + own) + _transition_cost(switch_counts(fit))
    return (fit.log_likelihood * samples - cost) / model.sample_weight


class _Departures(NamedTuple):
    """How the regimes' coefficients differ from the pooled regression's, along their own axes."""

    seen: Floats  # (regimes, axes): how many usual samples' worth of data lie along each
    distances: Floats  # (regimes, axes): the squared difference for one such, in noise deviations
    parts: Floats  # (regimes, axes, outputs)
    axes: Floats  # (regimes, regressors, axes): the differences are axes @ parts


def _departures(model: Automaton, grams: Floats) -> _Departures:
    W, z = coefficients(model), len(model.inputs) + 1
    grams = grams[:, :z, :z]
    total = grams[:, -1, -1].sum() + _RIDGE
    pooled = grams.sum(axis=0) / total + _RIDGE * np.eye(z)
    root = np.linalg.cholesky(pooled)
    whiten = np.linalg.inv(root)
    seen, axes = np.linalg.eigh(whiten @ grams @ whiten.T)
    centre = np.linalg.solve(pooled, (grams @ W).sum(axis=0) / total)
    away = axes.transpose(0, 2, 1) @ root.T @ (W - centre)
    distances = (away @ np.linalg.inv(model.R) * away).sum(axis=2)
    return _Departures(np.maximum(seen, 0), distances, away, whiten.T @ axes)


def _coefficient_cost(model: Automaton, grams: Floats) -> float:
    """Under Zellner's prior, around the pooled regression."""
    seen, distances, _, _ = _departures(model, grams)
    p, strength = len(model.outputs), seen.shape[1] * _STRENGTHS[:, None, None]
    costs = p * np.log1p(seen / strength) + distances * seen * strength / (seen + strength)
    return float(costs.sum(axis=(1, 2)).min() / 2)


def without_guesses(fit: Fit) -> Automaton:
    """A regression whose regimes behave as the pooled one does, where they have seen nothing.

    Least squares leaves any number there, such as for a step of an input that a regime never met.
    """
    model = fit.model
    seen, distances, parts, axes = _departures(model, moments(fit).observation)
    guessed = (seen < _LEAST_SEEN) & (seen * distances < _LEAST_SIGNIFICANCE * len(model.outputs))
    W = (coefficients(model) - axes @ (guessed[..., None] * parts)).transpose(0, 2, 1)
    return replace(model, D=W[..., :-1], d=W[..., -1])


def _noise_cost(R: Floats, counts: Floats) -> float:
    """Under an inverse Wishart prior, around the regimes' mean precision."""
    p = R.shape[1]
    root = np.linalg.cholesky(np.average(np.linalg.inv(R), axis=0, weights=counts + _RIDGE))
    ratios = np.maximum(np.linalg.eigvalsh(root.T @ R @ root), _RIDGE)
    n, prior = counts[:, None], p + 10 * p * _STRENGTHS[:, None, None]
    halves = (prior - np.arange(p)) / 2
    evidence = gammaln(halves + n / 2) - gammaln(halves) + prior / 2 * np.log(prior / 2)
    evidence -= (prior + n) / 2 * np.log((prior + n * ratios) / 2)
    return float((-n / 2 * (np.log(ratios) + 1) - evidence).sum(axis=(1, 2)).min())


def _transition_cost(counts: Floats) -> float:
    """Under a Dirichlet prior."""
    prior = np.where(np.eye(len(counts)), _STAY_COUNT, _SWITCH_COUNT / len(counts))
    evidence = (gammaln(prior + counts) - gammaln(prior)).sum()
    evidence -= (gammaln((prior + counts).sum(axis=1)) - gammaln(prior.sum(axis=1))).sum()
    return count_likelihood(counts).sum() - evidence


def count_likelihood(counts: Floats) -> Floats:
    """The best log-likelihood of each row of counts."""
    shares = counts / np.maximum(counts.sum(axis=-1, keepdims=True), 1e-300)
    return (counts * np.log(np.maximum(shares, 1e-300))).sum(axis=-1)
