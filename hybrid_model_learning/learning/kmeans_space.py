"""Models as points in a box, where distance ignores units, mode order and state basis."""

from dataclasses import replace
from typing import Any

import numpy as np

from hybrid_model_learning.arrays import Floats
from hybrid_model_learning.inference.layout import moments_of, pack
from hybrid_model_learning.inference.passes import expected_moments, labels_for
from hybrid_model_learning.learning.restrictions import in_basis
from hybrid_model_learning.learning.units import Unit, in_units, unit_of
from hybrid_model_learning.model.automaton import Automaton, normalised
from hybrid_model_learning.model.features import Feature
from hybrid_model_learning.model.series import Series

_COEFFICIENTS, _NOISES = ("A", "B", "b", "C", "D", "d"), ("Q", "R")
_LEAST_DEVIATION, _LEAST_CHANCE = 0.03, 0.01  # of a start; EM is slow to leave zero
_FURTHEST = 3.0  # One degenerate fit must not stretch every cluster.
_HORIZON = 20  # samples over which a state's effect on the outputs is summed


class ModelSpace:
    """The models with the sizes, names and guards of `like`, on one log.

    A point lists the coefficients, the noises' Cholesky factors and the transitions. Signals and
    states have zero mean and unit variance on the log, so all of these are of order 1.
    """

    def __init__(self, like: Automaton, data: Series) -> None:
        self._like, self._data, self._labels = like, data, labels_for(like, data)
        columns = (*data.outputs.T, *data.inputs.T)
        self._units = dict(zip(like.outputs + like.inputs, map(unit_of, columns), strict=True))
        self._features = {name: Feature(name) for name in like.inputs}
        self._entries = {name: np.ones(getattr(like, name).shape, bool) for name in _COEFFICIENTS}
        self._entries |= {
            name: np.tril(np.ones(getattr(like, name).shape, bool)) for name in _NOISES
        }
        self._entries["transitions"] = np.full(like.transitions.shape, like.regimes > 1)
        low = {name: np.full(mask.shape, -1.0) for name, mask in self._entries.items()}
        for name in _NOISES:
            low[name] += (1 + _LEAST_DEVIATION) * np.eye(low[name].shape[1])
        low["transitions"][:] = _LEAST_CHANCE
        self.low = self._listed(low)
        self.high = np.ones_like(self.low)

    def random_point(self, random: np.random.Generator) -> Floats:
        return random.uniform(self.low, self.high)

    def point_of(self, model: Automaton, moments: Floats | None = None) -> Floats:
        """`moments` are the model's own on the log, if they are at hand."""
        if moments is None:
            moments = expected_moments(pack(model), self._data, self._labels)[1]
        back = {name: Unit(-mean / scale, 1 / scale) for name, (mean, scale) in self._units.items()}
        model = self._canonical(in_units(model, self._features, back), moments)
        arrays = {name: getattr(model, name) for name in self._entries}
        for name in _NOISES:
            variances, axes = np.linalg.eigh(arrays[name])
            root = axes * np.sqrt(np.abs(variances))[:, None]
            # Cholesky's factor, by a route that a singular covariance survives.
            upper = np.linalg.qr(root.swapaxes(1, 2))[1]
            signs = np.where(np.einsum("maa->ma", upper) < 0, -1, 1)
            arrays[name] = upper.swapaxes(1, 2) * signs[:, None]
        return self._listed(arrays).clip(-_FURTHEST, _FURTHEST)

    def start_at(self, point: Floats) -> Automaton:
        """The model at the nearest point of the box, with no pole outside the unit circle."""
        like, ends = self._like, np.cumsum([mask.sum() for mask in self._entries.values()])
        parts = np.split(point.clip(self.low, self.high), ends[:-1])
        arrays: dict[str, Any] = {
            name: np.zeros(mask.shape) for name, mask in self._entries.items()
        }
        for (name, mask), part in zip(self._entries.items(), parts, strict=True):
            arrays[name][mask] = part
        for name in _NOISES:
            arrays[name] = arrays[name] @ arrays[name].swapaxes(1, 2)
            arrays[name] += 1e-6 * np.eye(arrays[name].shape[1])
        arrays["A"] /= np.abs(np.linalg.eigvals(arrays["A"])).max(axis=1, initial=1)[:, None, None]
        arrays["transitions"] = normalised(arrays["transitions"])
        standard = replace(
            like,
            **arrays,
            initial_probability=np.full(like.regimes, 1 / like.regimes),
            initial_mean=np.zeros_like(like.b),
            initial_covariance=np.zeros_like(like.Q) + np.eye(len(like.states)),
        )
        return in_units(standard, self._features, self._units)

    def _listed(self, arrays: dict[str, Floats]) -> Floats:
        return np.concatenate([arrays[name][mask] for name, mask in self._entries.items()])

    def _canonical(self, model: Automaton, moments: Floats) -> Automaton:
        """Regimes in order of use, but for those that labels name."""
        grams, n = moments_of(moments, pack(model)).observation, len(model.states)
        one = n + len(model.inputs)
        use, total = grams[:, one, one], grams.sum(axis=0) / grams[:, one, one].sum()
        if n:
            mean = total[:n, one]
            model = _balanced(model, use, mean, total[:n, :n] - np.outer(mean, mean))
        named = self._data.evidence.modes if self._data.evidence else ()
        order = np.arange(model.regimes)
        free = np.flatnonzero([mode not in named for mode in model.regime_modes])
        order[free] = free[np.argsort(-use[free], kind="stable")]
        return model.select(order)


def _balanced(model: Automaton, use: Floats, mean: Floats, covariance: Floats) -> Automaton:
    """States that are centred and white, the one with most effect on the outputs first."""
    model = replace(model, b=model.b + model.A @ mean - mean, d=model.d + model.C @ mean)
    sizes = np.sqrt(np.abs(covariance.diagonal())).clip(1e-100)
    variances, axes = np.linalg.eigh(covariance / np.outer(sizes, sizes))
    white = sizes[:, None] * axes * np.sqrt(variances.clip(1e-12))
    effects, observability = model.C, np.zeros_like(covariance)
    for _ in range(_HORIZON):
        seen = effects @ white
        observability += np.einsum("m,mpa,mpb->ab", use, seen, seen)
        effects = effects @ model.A
    basis = white @ np.linalg.eigh(observability)[1][:, ::-1]
    C = model.C @ basis
    return in_basis(model, basis * np.where(use @ (C * np.abs(C)).sum(axis=1) < 0, -1, 1))
