"""One named class, such as a terrain, as a switching regression of more and more regimes."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hybrid_model_learning.arrays import Floats, Ints
from hybrid_model_learning.inference.layout import moments_of, no_moments, pack, parameters_of
from hybrid_model_learning.inference.passes import expected_moments, labels_for, smooth_modes
from hybrid_model_learning.learning.em import Fit, climb
from hybrid_model_learning.model.automaton import Automaton, automaton, normalised
from hybrid_model_learning.model.series import Series

_TAIL_DOF = 8.0
_PRIOR_SAMPLES = 5.0
_ROWS_A_COEFFICIENT = 8  # A regime is split only if each half would have this many.
_ITERATIONS, _TOLERANCE = 15, 2e-3


def imagined_samples(data: Series) -> Floats:
    """The second moments of a few samples like all of `data`, which every regime also sees.

    A regime that was met at a single speed then still makes sense at others.
    """
    means = np.nan_to_num(data.table).sum(axis=0) / np.isfinite(data.table).sum(axis=0).clip(1)
    rows = np.where(np.isnan(data.table), means, data.table)[data.measured]
    spread = rows.var(axis=0)
    ridge = np.diag(1e-6 * np.where(spread > 0, spread, np.maximum(means**2, 1e-6)))
    return _PRIOR_SAMPLES * (rows.T @ rows / len(rows) + ridge)


def obedient_samples(model: Automaton, data: Series) -> Floats:
    """As `imagined_samples`, with each regime's own outputs, so an unseen one stays as it is."""
    z = data.input_count + 1
    W = parameters_of(pack(model)).observation
    lift = np.concatenate([np.broadcast_to(np.eye(z), (model.regimes, z, z)), W], axis=2)
    moments = lift.transpose(0, 2, 1) @ imagined_samples(data)[:z, :z] @ lift
    moments[:, z:, z:] += _PRIOR_SAMPLES * model.R
    return moments


def grown_regimes(data: Series, prior: Floats, floors: Floats) -> Iterator[Automaton]:
    """Fits of about 1, 2, 4, ... regimes to standardised signals, without end."""
    parts = np.zeros(len(data), int)
    while True:
        model = fit_with_prior(_start(data, parts, prior), data, prior, floors).model
        beliefs = smooth_modes(model, data).regime_probabilities
        model = replace(model, initial_probability=normalised(beliefs.sum(axis=0) + 1))
        yield model
        parts = _halved(data, beliefs.argmax(axis=1))
        while parts.max() < model.regimes:
            yield model


def _halved(data: Series, parts: Ints) -> Ints:
    """Cuts each large part across the direction in which its signals vary most."""
    parts, table = np.unique(parts, return_inverse=True)[1], np.nan_to_num(data.table)
    for part in range(parts.max() + 1):
        rows = np.flatnonzero(parts == part)
        if len(rows) >= 2 * _ROWS_A_COEFFICIENT * table.shape[1]:
            centred = table[rows] - table[rows].mean(axis=0)
            beyond = centred @ np.linalg.eigh(centred.T @ centred)[1][:, -1] > 0
            parts[rows[beyond != beyond[0]]] = parts.max() + 1
    return parts


def _start(data: Series, parts: Ints, prior: Floats) -> Automaton:
    count, z = parts.max() + 1, data.input_count + 1
    table, measured = np.nan_to_num(data.table), data.measured
    tables = [table[measured & (parts == part)] for part in range(count)]
    grams = np.array([rows.T @ rows for rows in tables]) + prior
    W = np.linalg.solve(grams[:, :z, :z], grams[:, :z, z:]).transpose(0, 2, 1)
    R = (grams[:, z:, z:] - W @ grams[:, :z, z:]) / grams[:, z - 1, z - 1, None, None]
    moves = np.bincount(parts[:-1] * count + parts[1:], minlength=count**2).reshape(count, count)
    return automaton(
        D=W[..., :-1],
        d=W[..., -1],
        R=(R + R.transpose(0, 2, 1)) / 2,
        transitions=normalised(moves + 1.0),
        tail_dof=_TAIL_DOF,
    )


def fit_with_prior(
    model: Automaton, data: Series, prior: Floats, floors: Floats, *, switching: bool = True
) -> Fit:
    """EM on the data and on imagined samples. It learns transitions only with `switching`."""
    flat, labels = pack(model), labels_for(model, data)
    imagined = no_moments(flat)
    moments_of(imagined, flat).observation[:] = prior
    identity = np.broadcast_to(np.eye(len(model.outputs)), model.R.shape)

    def e_step(flat: Floats) -> tuple[float, Floats]:
        log_likelihood, sums = expected_moments(flat, data, labels)
        now = parameters_of(flat)
        residual = np.concatenate([-now.observation, identity], axis=1)
        squares = np.linalg.solve(now.R, residual.transpose(0, 2, 1) @ prior @ residual)
        spread = _PRIOR_SAMPLES * np.linalg.slogdet(now.R)[1].sum()
        penalty = model.sample_weight * (spread + np.einsum("mii->", squares)) / 2
        return log_likelihood - penalty, sums + imagined

    frozen = {"initial_probability": True, "tail_dof": True, "transitions": not switching}
    return climb(
        model, e_step, len(data), floors, frozen=frozen, iterations=_ITERATIONS,
        tolerance=_TOLERANCE, accelerate=False,
    )  # fmt: skip
