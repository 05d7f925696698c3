"""Candidate answers, many at a time, and the moves that turn one into another."""

from typing import NamedTuple

import numpy as np

from hybrid_model_learning.arrays import Bools, Floats, Ints
from hybrid_model_learning.unordered.linear import matrix_power


class Flows(NamedTuple):
    """Candidates along the first axis, in a frame's coordinates."""

    A: Floats
    start: Floats
    noise_variance: Floats
    start_variance: Floats
    tilt: Floats  # The log of how much commoner the oldest age is than the youngest.

    def take(self, which: Ints | Bools | slice | list[int]) -> "Flows":
        return Flows(*(part[which] for part in self))

    def with_longer_steps(self, ratio: float | Floats) -> "Flows":
        """The same motion, in steps `ratio` times as long."""
        A = matrix_power(self.A, ratio)
        return self._replace(A=A, noise_variance=self.noise_variance * ratio)

    def started_later(self, steps: float | Floats) -> "Flows":
        return self._replace(start=(matrix_power(self.A, steps) @ self.start[..., None])[..., 0])

    def backwards(self, steps: int) -> "Flows":
        """The same path, from its other end."""
        return self.started_later(steps)._replace(A=np.linalg.pinv(self.A), tilt=-self.tilt)

    def agreement(self, points: Floats) -> Floats:
        """The mean cosine between each flow's steps and the first's. Negative is backwards."""
        steps = points @ self.A.transpose(0, 2, 1) - points
        steps /= np.linalg.norm(steps, axis=2, keepdims=True) + 1e-300
        return np.sum(steps * steps[0], axis=2).mean(axis=1)


def plain_flows(A: Floats, start: Floats, noise_variance: Floats | float) -> Flows:
    """The slides' setting: one start, and all ages equally likely."""
    zeros = np.zeros(len(A))
    return Flows(A, start, noise_variance + zeros, zeros, zeros)


def joined(*groups: Flows) -> Flows:
    return Flows(*map(np.concatenate, zip(*groups, strict=True)))


def cayley(generators: Floats) -> Floats:
    """Close to the matrix exponential: it too turns a skew matrix into a pure rotation."""
    identity = np.eye(generators.shape[-1])
    return 2 * np.linalg.inv(identity - generators / 2) - identity


def inverse_cayley(A: Floats) -> Floats:
    identity = np.eye(A.shape[-1])
    return 2 * identity - 4 * np.linalg.pinv(A + identity)
