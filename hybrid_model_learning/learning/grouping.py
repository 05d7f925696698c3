"""Which regimes are modes. A mode differs from the others and lasts; the rest are refinements."""

import numpy as np

from hybrid_model_learning.arrays import Bools, Floats, Ints
from hybrid_model_learning.learning.em import Fit
from hybrid_model_learning.learning.evidence import coefficients, moments, switch_counts, usage
from hybrid_model_learning.model.automaton import normalised

_LEAST_DIVERGENCE = 0.6  # nats a sample
_LEAST_MEMORY = 0.2  # of the chain between two modes: 0 if each sample is drawn afresh
_LEAST_STAY, _LEAST_SAMPLES = 1.5, 8.0
_ECHO_BREVITY, _ECHO_NOISE, _LEAST_RETURNS = 0.25, 2.0, 0.7


def group_regimes(fit: Fit, order: int, modes: int | None = None) -> Ints:
    """Each regime's mode, in a regression on `order` lags: as many as stand apart, or `modes`."""
    counts, used = switch_counts(fit), usage(fit) + 1e-9
    divergences, echo = _divergences(fit), echoes(fit, order)
    groups = np.arange(fit.model.regimes)
    while (size := groups.max() + 1) > (modes or 1):
        members = np.eye(size)[groups]
        weights = members * (used * np.where(echo, 1e-6, 1))[:, None]
        weights /= weights.sum(axis=0)
        flows, samples = members.T @ counts @ members, used @ members
        rates = flows / samples[:, None]
        apart = np.minimum(
            weights.T @ divergences @ weights / _LEAST_DIVERGENCE,
            (1 - rates - rates.T) / _LEAST_MEMORY,
        )
        # What does not last joins the mode that it trades the most samples with.
        trade = (flows + flows.T) * (1 - np.eye(size))
        brief = _stays(flows, samples) < _LEAST_STAY
        brief |= (samples < _LEAST_SAMPLES) | (~echo @ members == 0)
        apart[brief] = np.minimum(apart, 0.9 - trade / (trade.sum(axis=1)[:, None] + 1))[brief]
        np.fill_diagonal(apart, np.inf)
        first, second = np.unravel_index(apart.argmin(), apart.shape)
        if modes is None and apart[first, second] >= 1:
            break
        groups = np.unique(np.where(groups == first, second, groups), return_inverse=True)[1]
    return groups


def echoes(fit: Fit, order: int) -> Bools:
    """Brief regimes that only cover the samples whose lags span a switch or a spike.

    They lead from one lasting regime to another, or are noisy. A brief mode of its own goes back.
    """
    counts, used = switch_counts(fit), usage(fit) + 1e-9
    stays = _stays(counts, used)
    brief = (stays < order + 2) & (stays < _ECHO_BREVITY * np.average(stays, weights=used))
    noise = np.linalg.slogdet(fit.model.R)[1] / len(fit.model.outputs)
    echo = noise > np.average(noise[~brief], weights=used[~brief]) + np.log(_ECHO_NOISE)
    returning = (_reached(counts, brief) * _reached(counts.T, brief)).sum(axis=1)
    echo[brief] |= returning < _LEAST_RETURNS
    return echo & brief


def _reached(counts: Floats, brief: Bools) -> Floats:
    """From each brief regime, the chance of each lasting one being the first that is reached."""
    rates = normalised(counts + 1e-6)[brief]
    return np.linalg.solve(np.eye(len(rates)) - rates[:, brief], rates[:, ~brief])


def _stays(flows: Floats, samples: Floats) -> Floats:
    """The mean length of a visit."""
    return samples / np.maximum(samples - flows.diagonal(), 1)


def _divergences(fit: Fit) -> Floats:
    """The mean of the two Kullback-Leibler divergences of each pair, each on its own samples."""
    model = fit.model
    W, precisions = coefficients(model), np.linalg.inv(model.R)
    grams = moments(fit).observation[:, : W.shape[1], : W.shape[1]]
    grams = grams / np.maximum(grams[:, -1:, -1:], 1e-9)
    away = W[:, None] - W
    errors = away.transpose(0, 1, 3, 2) @ grams[:, None] @ away + model.R[:, None]
    one_way = ((errors * precisions).sum(axis=(2, 3)) - len(model.outputs)) / 2
    return (one_way + one_way.T) / 2
