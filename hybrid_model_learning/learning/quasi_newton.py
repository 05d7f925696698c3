"""Limited-memory BFGS on the likelihood, with EM's own step as the preconditioner.

This is Jamshidian and Jennrich's second accelerator (1997). A leap is a mixture of past steps, so
frozen, tied and forbidden entries stay as the M-step left them.
"""

from collections import deque
from collections.abc import Iterator

import numpy as np

from hybrid_model_learning.arrays import Floats
from hybrid_model_learning.inference.layout import Parameters, moments_of, parameters_of

_MEMORY = 25
_MOST_STRETCH = 8.0  # of EM's step, in directions that the memory knows nothing of
_LENGTHS = (1.0, 0.3, 0.1)
_LEAST_SHARE = 0.2  # of a probability that the M-step gave


class QuasiNewton:
    def __init__(self, flat: Floats, floors: Floats) -> None:
        self._floors, self._leaping = floors, _leaping(flat)
        self._last: Floats | None = None
        self._changes: deque[Floats] = deque(maxlen=_MEMORY)

    def forget(self) -> None:
        self._changes.clear()

    def leaps(self, flat: Floats, target: Floats, sums: Floats) -> Iterator[Floats]:
        """Valid models beyond the M-step's `target`, the boldest first."""
        plain = parameters_of(target)
        now = self._leaping * _position_gradient_step(flat, target, plain, sums)
        if self._last is not None and (change := now - self._last)[0] @ change[1] < 0:
            self._changes.append(change)
        self._last = now
        if not self._changes:
            return
        leap = self._direction(*now[1:]) - now[2]
        for length in _LENGTHS if np.isfinite(leap).all() else ():
            candidate = target + length * leap
            model = parameters_of(candidate)
            if (model.transitions < _LEAST_SHARE * plain.transitions).any():
                model.transitions[:] = plain.transitions
            if self._has_valid_noise(model, plain):
                yield candidate

    def _direction(self, gradient: Floats, step: Floats) -> Floats:
        """The two-loop recursion, as two triangular systems."""
        moves, gradients, steps = np.array(self._changes).transpose(1, 0, 2)
        curvatures = -np.triu(moves @ gradients.T)
        inverse = np.linalg.inv(curvatures)
        weights = inverse @ (moves @ gradient)
        latest = curvatures[-1, -1]
        stretch = latest / max(gradients[-1] @ steps[-1], latest / _MOST_STRETCH)
        direction = max(stretch, 1) * (step + weights @ steps)
        return (
            direction + (curvatures.diagonal() * weights + gradients @ direction) @ inverse @ moves
        )

    def _has_valid_noise(self, model: Parameters, plain: Parameters) -> bool:
        try:
            _, leapt, stepped = (np.linalg.cholesky(each) for each in (model.Q, model.R, plain.R))
        except np.linalg.LinAlgError:
            return False
        least = np.minimum(self._floors, stepped.diagonal(axis1=1, axis2=2) ** 2)
        return bool((leapt.diagonal(axis1=1, axis2=2) ** 2 >= 0.999 * least).all())


def _position_gradient_step(
    flat: Floats, target: Floats, plain: Parameters, sums: Floats
) -> Floats:
    """Three packed vectors. `plain` is the view of `target`."""
    vectors = np.array([flat, flat, target - flat])
    model, slope, moments = parameters_of(flat), parameters_of(vectors[1]), moments_of(sums, flat)
    for name, noise in (("dynamics", "Q"), ("observation", "R")):
        if getattr(model, noise).size:
            arrays = getattr(model, name), getattr(model, noise), getattr(moments, name)
            getattr(slope, name)[:], getattr(slope, noise)[:] = regression_gradient(*arrays)
    ratios = plain.transitions / np.maximum(model.transitions, 1e-300)
    slope.transitions[:] = moments.transitions.sum(axis=2, keepdims=True) * (ratios - 1)
    return vectors


def _leaping(flat: Floats) -> Floats:
    """Ones for the entries that leap. The start and the tail rest on little, so they do not."""
    mask = flat.copy()
    model = parameters_of(mask)
    mask[:] = 0
    for entries in (model.dynamics, model.Q, model.observation, model.R, model.transitions):
        entries[:] = 1
    return mask


def regression_gradient(W: Floats, noise: Floats, grams: Floats) -> tuple[Floats, Floats]:
    """By Fisher's identity, the likelihood's gradient is that of the expected complete data's."""
    z, size = W.shape[1:]
    precision = np.linalg.inv(noise + (1e-12 * noise + 1e-100) * np.eye(size))
    unexplained = grams[:, :z, z:] - grams[:, :z, :z] @ W
    scatter = grams[:, z:, z:] - grams[:, z:, :z] @ W - W.transpose(0, 2, 1) @ unexplained
    excess = scatter - grams[:, z - 1, z - 1, None, None] * noise
    return unexplained @ precision, precision @ excess @ precision / 2
