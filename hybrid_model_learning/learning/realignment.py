"""Changing each regime's state basis, which is the move that EM is slowest to make.

Only the samples around switches say how the bases fit together, but every sample resists EM's
change of them. So the likelihood is climbed over the bases alone, with all else following exactly.
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from hybrid_model_learning.arrays import Floats
from hybrid_model_learning.inference.layout import moments_of, pack, parameters_of
from hybrid_model_learning.learning.em import EStep, Fit
from hybrid_model_learning.learning.evidence import moments, switch_counts
from hybrid_model_learning.learning.quasi_newton import regression_gradient
from hybrid_model_learning.model.automaton import Automaton

_STEPS = 6
_FIRST_STEP = 5.0  # in standard errors


def realigned(fit: Fit, e_step: EStep) -> Automaton:
    model, n, counts = fit.model, len(fit.model.states), switch_counts(fit)
    # In these scales the likelihood curves about equally in every direction.
    switches = (counts + counts.T).sum(axis=1) - 2 * counts.diagonal() + n + 1
    affine = np.r_[:n, n + len(model.inputs)]
    seen = moments(fit).dynamics.sum(axis=0)[np.ix_(affine, affine)]
    right = np.linalg.inv(_root(seen / seen[-1, -1]))
    left = _FIRST_STEP * _root(model.Q.mean(axis=0)) / np.sqrt(switches)[:, None, None]

    def changes(scaled: Floats) -> Floats:
        matrices = np.tile(np.eye(n + 1), (model.regimes, 1, 1))
        matrices[:, :n] += left @ scaled.reshape(-1, n, n + 1) @ right
        return matrices

    def loss(scaled: Floats) -> tuple[float, Floats]:
        matrices = changes(scaled)
        flat = pack(in_other_bases(model, matrices))
        log_likelihood, sums = e_step(flat)
        gradient = _basis_gradient(flat, sums) @ np.linalg.inv(matrices).transpose(0, 2, 1)
        return -log_likelihood, -(left.transpose(0, 2, 1) @ gradient @ right.T).ravel()

    start = np.zeros(model.regimes * n * (n + 1))
    options = {"maxiter": _STEPS, "maxfun": _STEPS, "maxls": 3}
    found = minimize(loss, start, jac=True, method="L-BFGS-B", options=options)
    return in_other_bases(model, changes(found.x)) if np.isfinite(found.fun) else model


def in_other_bases(model: Automaton, changes: Floats) -> Automaton:
    """Regime m's state becomes T x + t, where changes[m] is [[T, t], [0, 1]]."""
    T, t = changes[:, :-1, :-1], changes[:, :-1, -1:]
    inverse = np.linalg.inv(T)
    A, C = T @ model.A @ inverse, model.C @ inverse
    b, d = T @ model.b[..., None] + t - A @ t, model.d[..., None] - C @ t
    Q = T @ model.Q @ T.transpose(0, 2, 1)
    return replace(model, A=A, B=T @ model.B, b=b[..., 0], Q=Q, C=C, d=d[..., 0])


def _basis_gradient(flat: Floats, sums: Floats) -> Floats:
    """Of the log-likelihood, by each regime's [T t] at no change."""
    model, seen = parameters_of(flat), moments_of(sums, flat)
    n, W, V = model.Q.shape[1], model.dynamics, model.observation
    for_W, for_Q = regression_gradient(W, model.Q, seen.dynamics)
    for_V, _ = regression_gradient(V, model.R, seen.observation)
    read = W[:, :n] @ for_W.transpose(0, 2, 1) + V[:, :n] @ for_V.transpose(0, 2, 1)
    for_T = for_W.transpose(0, 2, 1) @ W + 2 * for_Q @ model.Q - read[..., :n]
    return np.concatenate([for_T, (for_W[:, -1] - read[..., -1])[..., None]], axis=2)


def _root(spread: Floats) -> Floats:
    values, vectors = np.linalg.eigh(spread)
    return vectors * np.sqrt(np.maximum(values, 1e-9 * values[-1]))
