"""Which regimes are modes. A mode differs from the others and lasts; the rest are refinements."""

import numpy as np

from hybrid_model_learning.arrays import Bools, Floats, Ints
from hybrid_model_learning.learning.em import Fit
from hybrid_model_learning.learning.evidence import coefficients, moments, switch_counts, usage
from hybrid_model_learning.model.automaton import normalised

_LEAST_DIVERGENCE = 0.6  # nats a sample
_LONG_STAY, _LONG_VISIT_CREDIT = 30.0, 2.0
_LEAST_MEMORY = 0.2  # of the chain between two modes: 0 if each sample is drawn afresh
_LEAST_STAY, _LEAST_SAMPLES = 1.5, 8.0
_ECHO_BREVITY, _ECHO_NOISE, _LEAST_RETURNS = 0.25, 2.0, 0.7
_LONGEST_ECHO = 3.0  # times the longest visit to one brief regime


def group_regimes(fit: Fit, order: int, modes: int | None = None) -> Ints:
    """Each regime's mode, in a regression on `order` lags: as many as stand apart, or `modes`."""
    counts, used = switch_counts(fit), usage(fit) + 1e-9
    (divergences, of_slopes), echo = _divergences(fit), echoes(fit, order)
    long = _stays(counts, used) >= _LONG_STAY
    # Heavy noise hides a change of dynamics in each sample, but not over a long visit.
    divergences = np.maximum(divergences, _LONG_VISIT_CREDIT * of_slopes * np.outer(long, long))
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


def brief_regimes(fit: Fit, order: int) -> Bools:
    """Those whose visits are no longer than their lags, and far shorter than is usual."""
    used = usage(fit) + 1e-9
    stays = _stays(switch_counts(fit), used)
    return (stays < order + 2) & (stays < _ECHO_BREVITY * np.average(stays, weights=used))


def echoes(fit: Fit, order: int) -> Bools:
    """Brief regimes that only cover the samples whose lags span a switch or a spike.

    They lead from one lasting regime to another, or are noisy. A brief mode of its own goes back.
    Regimes that take turns with each other for long are the phases of one mode.
    """
    counts, used, brief = switch_counts(fit), usage(fit) + 1e-9, brief_regimes(fit, order)
    noise = np.linalg.slogdet(fit.model.R)[1] / len(fit.model.outputs)
    echo = noise > np.average(noise[~brief], weights=used[~brief]) + np.log(_ECHO_NOISE)
    (after, length), (before, _) = _reached(counts, brief), _reached(counts.T, brief)
    echo[brief] |= (after * before).sum(axis=1) < _LEAST_RETURNS
    echo[brief] &= length < _LONGEST_ECHO * (order + 2)
    return echo & brief


def _reached(counts: Floats, brief: Bools) -> tuple[Floats, Floats]:
    """From each brief regime, each lasting one's chance of coming first, and the wait for it."""
    rates = normalised(counts + 1e-6)[brief]
    visits = np.linalg.inv(np.eye(len(rates)) - rates[:, brief])
    return visits @ rates[:, ~brief], visits.sum(axis=1)


def _stays(flows: Floats, samples: Floats) -> Floats:
    """The mean length of a visit."""
    return samples / np.maximum(samples - flows.diagonal(), 1)


def _divergences(fit: Fit) -> tuple[Floats, Floats]:
    """The mean of the two Kullback-Leibler divergences of each pair, each on its own samples.

    Also the part of that which is due to their slopes, and not to an offset or to their noises.
    """
    model = fit.model
    W, precisions = coefficients(model), np.linalg.inv(model.R)
    grams = moments(fit).observation[:, : W.shape[1], : W.shape[1]]
    grams = grams / np.maximum(grams[:, -1:, -1:], 1e-9)
    away = W[:, None] - W

    def distances(moments: Floats) -> Floats:
        errors = away.transpose(0, 1, 3, 2) @ moments[:, None] @ away
        return (errors * precisions).sum(axis=(2, 3)) / 2

    of_noise = ((model.R[:, None] * precisions).sum(axis=(2, 3)) - len(model.outputs)) / 2
    one_way = distances(grams) + of_noise
    of_slopes = distances(grams - grams[:, :, -1:] * grams[:, -1:])
    return (one_way + one_way.T) / 2, (of_slopes + of_slopes.T) / 2
