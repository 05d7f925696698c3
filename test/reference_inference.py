"""Slow, plain inference to test the kernels against, and random models to test them on."""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp
from scipy.stats import multivariate_normal, multivariate_t, norm

from hybrid_model_learning.model.automaton import automaton
from hybrid_model_learning.model.guards import parse_guard, regions
from hybrid_model_learning.model.sampling import sample
from hybrid_model_learning.model.series import Evidence, series


def random_model(states, outputs, regimes=2, seed=0, **options):
    """Every array is full, and differs between regimes."""
    random = np.random.default_rng(seed)

    def normal(*shape, scale=0.5):
        return scale * random.normal(size=(regimes, *shape))

    def covariance(size):
        root = normal(size, size, scale=0.3)
        return root @ root.transpose(0, 2, 1) + 0.1 * np.eye(size)

    areas = len(regions([parse_guard(str(guard)) for guard in options.get("guards", ())]))
    arrays = {
        "A": normal(states, states, scale=0.3),
        "B": normal(states, 2),
        "b": normal(states),
        "Q": covariance(states),
        "C": normal(outputs, states, scale=1),
        "D": normal(outputs, 2),
        "d": normal(outputs),
        "R": covariance(outputs),
        "initial_probability": random.dirichlet(np.full(regimes, 5)),
        "initial_mean": normal(states),
        "initial_covariance": covariance(states),
        "transitions": random.dirichlet(np.full(regimes, 3), (areas, regimes)),
    }
    return automaton(**arrays | options)


def random_log(model, samples, seed=0, missing=0.0, bounds=None, evidence=False):
    random = np.random.default_rng([seed, 7])
    drawn = sample(model, random.normal(size=(samples, len(model.inputs))), seed=seed)
    outputs = np.where(random.random(drawn.outputs.shape) < missing, np.nan, drawn.outputs)
    data = series(outputs, drawn.inputs, bounds=bounds)
    if not evidence:
        return data
    table = random.normal(size=(3, len(model.modes) + 1))
    table[0, 0] = -np.inf
    return data.given(
        Evidence(random.integers(3, size=samples, dtype=np.int32), table, model.modes)
    )


def _region_chances(model, regime, mean, P, last_input, new_input):
    def chance(signal, low, high):
        group, index = model.locate(signal)
        row = (np.eye(len(mean)), model.C[regime], np.zeros((len(new_input), len(mean))))[group]
        rest = (0 * mean, model.D[regime] @ last_input + model.d[regime], new_input)[group]
        centre, variance = row[index] @ mean + rest[index], row[index] @ P @ row[index]
        edges = np.array([low.edge if low else -np.inf, high.edge if high else np.inf])
        below = norm.cdf(edges, centre, variance**0.5) if variance else 1.0 * (centre <= edges)
        return below[1] - below[0]

    return np.array(
        [
            np.prod([chance(signal, *bounds) for signal, bounds in region.items()])
            for region in regions(model.guards)
        ]
    )


def _kalman_step(model, m, mean, P, y, u):
    mean = model.A[m] @ mean + model.B[m] @ u + model.b[m]
    P = model.A[m] @ P @ model.A[m].T + model.Q[m]
    seen = ~np.isnan(y)
    if not seen.any():
        return mean, P, 0.0
    C, error = model.C[m][seen], (y - model.C[m] @ mean - model.D[m] @ u - model.d[m])[seen]
    S, dof = C @ P @ C.T + model.R[m][seen][:, seen], model.tail_dof
    gain = P @ C.T @ np.linalg.inv(S)
    if np.isinf(dof):
        density = multivariate_normal.logpdf(error, cov=S)
    else:
        density = multivariate_t.logpdf(error, shape=S, df=dof)
        gain *= min(1, (dof + seen.sum()) / (dof + error @ np.linalg.solve(S, error)))
    return mean + gain @ error, P - gain @ C @ P, model.sample_weight * density


def _extended(model, data, k, source, mean, P, target):
    """The belief after sample k, and log p(y[k], target | source)."""
    if data.fresh[k]:
        chance = model.initial_probability[target]
        mean, P = model.initial_mean[target], model.initial_covariance[target]
    else:
        chances = _region_chances(model, source, mean, P, data.inputs[k - 1], data.inputs[k])
        chance = chances @ model.transitions[:, source, target]
    mean, P, fit = _kalman_step(model, target, mean, P, data.outputs[k], data.inputs[k])
    if data.evidence is not None:
        fit += data.evidence.by_regime(model.regime_modes)[data.evidence.rows[k], target]
    return mean, P, fit + (np.log(chance) if chance else -np.inf)


class Enumeration(NamedTuple):
    paths: np.ndarray  # (paths, samples), the likeliest first
    log_joint: np.ndarray

    @property
    def log_likelihood(self):
        return logsumexp(self.log_joint)

    @property
    def probabilities(self):
        members = np.eye(self.paths.max() + 1)[self.paths]
        return np.tensordot(np.exp(self.log_joint - self.log_likelihood), members, 1)


def enumerate_paths(model, data):
    """Every possible regime trajectory, each with its own Kalman filter."""
    found = [((), None, None, 0.0)]
    for k in range(len(data)):
        earlier, found = found, []
        for (path, mean, P, score), m in product(earlier, range(model.regimes)):
            *belief, gain = _extended(model, data, k, path[-1] if k else 0, mean, P, m)
            if gain > -np.inf:
                found.append(((*path, m), *belief, score + gain))
    found.sort(key=lambda each: -each[-1])
    return Enumeration(*(np.array([each[part] for each in found]) for part in (0, -1)))


def merged_filter(model, data):
    """The textbook second-order filter: probabilities, states and the log-likelihood."""
    beliefs, probabilities, states, total = [], [], [], 0.0
    for k in range(len(data)):
        sources = [(None, None, 0.0)] if data.fresh[k] else beliefs
        beliefs = []
        for target in range(model.regimes):
            pairs = [_extended(model, data, k, m, *b[:2], target) for m, b in enumerate(sources)]
            means, spreads, scores = map(np.array, zip(*pairs, strict=True))
            scores = np.maximum(scores + [belief[2] for belief in sources], -1e4)
            shares = np.exp(scores - logsumexp(scores))
            offsets = means - shares @ means
            P = np.tensordot(shares, spreads, 1) + offsets.T * shares @ offsets
            beliefs.append((shares @ means, P, logsumexp(scores)))
        before = logsumexp([source[2] for source in sources])
        after = logsumexp([belief[2] for belief in beliefs])
        total += after - before
        probabilities.append(np.exp([belief[2] - after for belief in beliefs]))
        states.append(probabilities[-1] @ [belief[0] for belief in beliefs])
    return np.array(probabilities), np.array(states), total
