"""The least change to a quadratic problem's answer that leaves every pole within a radius."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from hybrid_model_learning.arrays import Floats

_LINEARISATIONS, _STRIDES = 10, 16
_MARGIN = 1e-9  # Poles aim this far inside, so that rounding leaves them inside.


def is_stable(A: Floats, radius: float) -> bool:
    return bool(np.isfinite(A).all() and np.abs(np.linalg.eigvals(A)).max() <= radius)


class StableSet:
    """The steps after which each regime's A is stable.

    `matrices` gives every A after a step. `slope` turns a gradient in one regime's A into a
    gradient in the step. Distances are measured by `curvature`.
    """

    def __init__(
        self,
        matrices: Callable[[Floats], Floats],
        slope: Callable[[Floats, int], Floats],
        curvature: Floats,
        radius: float,
    ) -> None:
        self._matrices, self._slope, self._radius = matrices, slope, radius
        self._curvature, self._whiten = curvature, np.linalg.inv(np.linalg.cholesky(curvature))

    def towards(self, wanted: Floats) -> Floats:
        """From a stable start, along the edge, in shorter strides where that bends.

        Merely shortening the step would stop EM where it first meets the edge.
        """
        step, stride, least = np.zeros_like(wanted), 1.0, wanted @ self._curvature @ wanted
        for _ in range(_STRIDES):
            trial = self.nearest(step + stride * (wanted - step), step)
            shortfall = (wanted - trial) @ self._curvature @ (wanted - trial)
            if not (shortfall <= least and is_stable(self._matrices(trial), self._radius)):
                stride /= 4
                continue
            step, stride, least, gain = trial, min(2 * stride, 1), shortfall, least - shortfall
            if gain < 1e-5 * least:
                break
        return step

    def nearest(self, wanted: Floats, step: Floats) -> Floats:
        """Sequential quadratic programming from `step`. It may end on an unstable point."""
        from scipy.optimize import nnls

        for _ in range(_LINEARISATIONS):
            limits = [
                (value, self._slope(gradient, regime))
                for regime, A in enumerate(self._matrices(step))
                for value, gradient in _jury_conditions(A / self._radius)
            ]
            values, slopes = (np.array(each) for each in zip(*limits, strict=True))
            slopes /= self._radius
            excess = values + slopes @ (wanted - step) + _MARGIN
            excess[np.abs(slopes).max(axis=1) < 1e-12] = -1  # A fixed pole may lie on the edge.
            # The least |v| with normals' v >= excess, by Lawson and Hanson's reduction.
            normals = self._whiten @ slopes.T
            unit = max(np.abs(normals).max(), 1e-100)
            system, goal = np.vstack([normals / unit, excess]), np.append(0 * step, 1.0)
            weights = nnls(system, goal, maxiter=100 * len(excess))[0]
            slack = 1 - weights @ excess
            if not slack > 1e-12:
                break
            step = wanted - self._whiten.T @ (system[:-1] @ weights) / (slack * unit)
            if is_stable(self._matrices(step), self._radius):
                break
        return step


def _jury_conditions(A: Floats) -> Iterator[tuple[float, Floats]]:
    """Values that are at most 0 if A is stable, with their gradients.

    They take the poles in pairs, since a pole's own magnitude has no gradient where two meet.
    """
    poles, right = np.linalg.eig(A)
    slopes = np.einsum("ka,bk->kab", np.linalg.pinv(right), right)
    pairs: list[Any] = [
        (poles[k], slopes[k], poles[k].conj(), slopes[k].conj())
        for k in np.flatnonzero(poles.imag > 0)
    ]
    real = sorted(np.flatnonzero(poles.imag == 0), key=lambda k: poles[k].real)
    while len(real) > 1:
        closest = int(np.diff(poles[real].real).argmin())
        j, k = real.pop(closest), real.pop(closest)
        pairs.append((poles[j], slopes[j], poles[k], slopes[k]))
    pairs += [(poles[k], slopes[k], 0.0, 0.0) for k in real]
    for a, slope_a, b, slope_b in pairs:
        product, slope = (a * b).real, (a * slope_b + b * slope_a).real
        yield product - 1, slope
        for side in (1, -1):
            yield side * (a + b).real - product - 1, side * (slope_a + slope_b).real - slope
