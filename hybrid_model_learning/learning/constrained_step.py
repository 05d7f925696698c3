"""The M-step under constraints that join entries together, or bound the poles."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hybrid_model_learning.arrays import Floats, Ints
from hybrid_model_learning.errors import InputError
from hybrid_model_learning.inference.layout import HEADER, moments_of, pack, parameters_of, unpack
from hybrid_model_learning.learning.constraints import Constraints, Frozen, frozen_mask
from hybrid_model_learning.learning.maximise import maximise
from hybrid_model_learning.learning.restrictions import restrict
from hybrid_model_learning.learning.stability import StableSet, is_stable
from hybrid_model_learning.model.automaton import Automaton

MOST_UNKNOWNS = 3000  # in one constrained regression, which is solved as a dense system
_RIDGE = 1e-9
# Each regression's moments, coefficients and noise.
_REGRESSIONS = (
    ("dynamics", "dynamics", "Q"),
    ("observation", "observation", "R"),
    ("initial", "initial_mean", "initial_covariance"),
)


class _Unknowns(NamedTuple):
    """A regression's free values. Each entry of its coefficients is `sign` times one of them."""

    numbers: Ints  # (regimes, entries)
    sign: Floats  # (regimes, entries); zero for a fixed entry
    size: int

    def spread(self, values: Floats, like: Floats) -> Floats:
        return (self.sign * values[self.numbers]).reshape(like.shape)

    def gather(self, gradient: Floats, regime: int | slice = slice(None)) -> Floats:
        weights = self.sign[regime].ravel() * gradient.ravel()
        return np.bincount(self.numbers[regime].ravel(), weights, self.size).astype(float)


class MStep:
    """EM's M-step for one model. It starts from `start`, which meets the constraints."""

    def __init__(
        self, model: Automaton, frozen: Frozen | None = None, constraints: Constraints | None = None
    ) -> None:
        self._radius = constraints.radius if constraints and model.states else math.inf
        self._joint: dict[str, _Unknowns] = {}
        self._pooled: dict[str, Ints] = {}
        if not constraints:
            self.start, self._mask = model, frozen_mask(model, frozen or {})
            return
        self.start, self._mask, groups, signs = restrict(model, frozen, constraints)
        header = pack(model)[:HEADER]
        group, sign = (parameters_of(np.append(header, each[HEADER:])) for each in (groups, signs))
        fixed = parameters_of(self._mask)
        for _, name, noise in _REGRESSIONS:
            free, numbers = getattr(fixed, name) == 0, getattr(group, name)
            distinct = np.unique(numbers[free])
            bounded = name == "dynamics" and self._radius < math.inf
            if len(distinct) < free.sum() or bounded:
                if len(distinct) > MOST_UNKNOWNS:
                    raise InputError(
                        f"constraints: tied, modal and stable take at most {MOST_UNKNOWNS} "
                        f"free coefficients in the {name}, not {len(distinct)}"
                    )
                index = (distinct.searchsorted(numbers) * free).reshape(model.regimes, -1)
                weights = (getattr(sign, name) * free).reshape(model.regimes, -1)
                self._joint[name] = _Unknowns(index, weights, max(len(distinct), 1))
                getattr(fixed, name)[:] = 1  # They are solved here, so `maximise` leaves them.
            corners = getattr(group, noise).reshape(model.regimes, -1)[:, :1]
            if len(np.unique(corners)) < corners.size:
                self._pooled[noise] = np.flatnonzero((corners == corners.T).sum(axis=1) > 1)
        if not self.allows(pack(self.start)):
            self.start = self._stabilised(self.start)

    def __call__(self, flat: Floats, sums: Floats, floors: Floats) -> None:
        """Updates `flat` in place."""
        if not (self._joint or self._pooled):
            maximise(flat, sums, self._mask, floors)
            return
        model, moments = parameters_of(flat), moments_of(sums, flat)
        for grams, name, noise in _REGRESSIONS:
            if name in self._joint:
                W = getattr(model, name)
                self._solve(name, W, getattr(model, noise), getattr(moments, grams))
        maximise(flat, sums, self._mask, floors)
        for grams, name, noise in _REGRESSIONS:
            if noise in self._pooled:
                regimes, constant = self._pooled[noise], getattr(model, name).shape[1] - 1
                counts = np.maximum(getattr(moments, grams)[regimes, constant, constant], 1e-100)
                each = getattr(model, noise)[regimes]
                # As a change from the first, so that fixed entries stay to the last digit.
                mean = each[0] + np.average(each - each[0], axis=0, weights=counts)
                getattr(model, noise)[regimes] = mean

    def allows(self, flat: Floats) -> bool:
        """Whether a mixture of legal models is legal. Equalities survive it; stability may not."""
        return self._radius == math.inf or self._is_stable(parameters_of(flat).dynamics)

    def guarded(
        self, e_step: Callable[[Floats], tuple[float, Floats]]
    ) -> Callable[[Floats], tuple[float, Floats]]:
        """An E-step that gives an illegal model no likelihood."""
        if self._radius == math.inf:
            return e_step
        return lambda flat: e_step(flat) if self.allows(flat) else (-math.inf, np.empty(0))

    def _solve(self, name: str, W: Floats, noise: Floats, grams: Floats) -> None:
        """Generalised least squares over all regimes at once, in place."""
        unknowns, z = self._joint[name], W.shape[1]
        scales = np.sqrt(np.einsum("maa->ma", noise)).clip(1e-100)
        outer = scales[:, :, None] * scales[:, None, :]
        precisions = np.linalg.inv(noise / outer + _RIDGE * np.eye(noise.shape[1])) / outer
        gradient = unknowns.gather((grams[:, :z, z:] - grams[:, :z, :z] @ W) @ precisions)
        curvature = np.zeros((unknowns.size, unknowns.size))
        for index, sign, gram, precision in zip(*unknowns[:2], grams, precisions, strict=True):
            block = np.kron(gram[:z, :z], precision) * np.outer(sign, sign)
            np.add.at(curvature, (index[:, None], index), block)
        diagonal = curvature.diagonal()
        curvature += np.diag(np.where(diagonal > 1e-100, _RIDGE * diagonal, 1.0))
        step = np.linalg.solve(curvature, gradient)
        if name == "dynamics" and not self._is_stable(W + unknowns.spread(step, W)):
            step = self._stable_set(W, curvature).towards(step)
        W += unknowns.spread(step, W)

    def _is_stable(self, W: Floats) -> bool:
        return is_stable(W[:, : W.shape[2]], self._radius)

    def _stable_set(self, W: Floats, curvature: Floats) -> StableSet:
        unknowns, (_, z, n) = self._joint["dynamics"], W.shape
        return StableSet(
            lambda step: (W + unknowns.spread(step, W))[:, :n],
            lambda slope, regime: unknowns.gather(np.vstack([slope, np.zeros((z - n, n))]), regime),
            curvature,
            self._radius,
        )

    def _stabilised(self, model: Automaton) -> Automaton:
        """The nearest stable model, or failing that one whose free entries of A have shrunk."""
        flat, unknowns, n = pack(model), self._joint["dynamics"], len(model.states)
        W = parameters_of(flat).dynamics
        nearest = self._stable_set(W, np.eye(unknowns.size)).nearest(*np.zeros((2, unknowns.size)))
        free = W * (unknowns.sign != 0).reshape(W.shape)
        free[:, n:] = 0
        for change in (
            unknowns.spread(nearest, W),
            *np.multiply.outer(-np.arange(1, 21) / 20, free),
        ):
            if self._is_stable(W + change):
                W += change
                return unpack(flat, model)
        worst = np.abs(np.linalg.eigvals((W - free)[:, :n])).max(axis=1).argmax()
        raise InputError(
            f"stable: the fixed entries of A hold a pole of {model.regime_modes[worst]} "
            f"outside the radius {self._radius:.4g}"
        )
