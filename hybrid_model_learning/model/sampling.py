"""Drawing a sequence from a model."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hybrid_model_learning.arrays import Floats, Ints
from hybrid_model_learning.errors import InputError
from hybrid_model_learning.model.automaton import Automaton, normalised
from hybrid_model_learning.model.series import as_columns
from hybrid_model_learning.model.switching import guards_holding


class Sample(NamedTuple):
    outputs: Floats  # (samples, outputs)
    inputs: Floats  # (samples, inputs)
    states: Floats  # (samples, states)
    regimes: Ints  # (samples,)
    modes: Ints  # (samples,) indices into the model's `modes`


def sample(model: Automaton, inputs: ArrayLike | int, *, seed: int = 0) -> Sample:
    """One sequence, driven by `inputs`; a model without inputs takes the number of samples."""
    counted = isinstance(inputs, int | np.integer) and inputs >= 0
    u = as_columns("inputs", np.empty((inputs, 0)) if counted else inputs)  # type: ignore[arg-type]
    if not np.isfinite(u).all():
        raise InputError("inputs has an entry that is not finite")
    if u.shape[1] != len(model.inputs):
        raise InputError(f"inputs has {u.shape[1]} channels; the model has {len(model.inputs)}")
    random = np.random.default_rng(seed)
    count, n, p = len(u), len(model.states), len(model.outputs)
    chance, w = random.random(count), random.normal(size=(count, n))
    v = random.normal(size=(count, p))
    if np.isfinite(model.tail_dof):
        v /= np.sqrt(random.chisquare(model.tail_dof, (count, 1)) / model.tail_dof)
    root_Q, root_R = _roots(model.Q), _roots(model.R)
    cumulative = np.cumsum(model.transitions, axis=-1)
    cumulative /= cumulative[..., -1:]
    places = [model.locate(guard.signal) for guard in model.guards]
    region_where = {tuple(row): r for r, row in enumerate(guards_holding(model.guards).tolist())}

    m = int(random.choice(model.regimes, p=normalised(model.initial_probability)))
    x = model.initial_mean[m] + _roots(model.initial_covariance)[m] @ random.normal(size=n)
    states, clean, regimes = np.empty((count, n)), np.empty((count, p)), np.empty(count, int)
    for k in range(count):
        if k:
            signals = (x, clean[k - 1], u[k])
            holding = tuple(
                signals[group][index] > guard.edge
                for guard, (group, index) in zip(model.guards, places, strict=True)
            )
            m = int(cumulative[region_where[holding], m].searchsorted(chance[k], side="right"))
        x = model.A[m] @ x + model.B[m] @ u[k] + model.b[m] + root_Q[m] @ w[k]
        states[k], regimes[k], clean[k] = x, m, model.C[m] @ x + model.D[m] @ u[k] + model.d[m]
    outputs = clean + np.einsum("kab,kb->ka", root_R[regimes], v)
    return Sample(outputs, u, states, regimes, model.mode_of_regime[regimes])


def _roots(covariances: Floats) -> Floats:
    values, vectors = np.linalg.eigh(covariances)
    return vectors * np.sqrt(np.maximum(values, 0))[:, None, :]
