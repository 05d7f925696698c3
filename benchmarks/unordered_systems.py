"""The systems on which learning from snapshots is measured. The slides do not give theirs."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from hybrid_model_learning.arrays import Floats
from hybrid_model_learning.unordered.linear import sample_snapshots


class System(NamedTuple):
    A: Floats
    start: Floats

    def sample(self, noise: float, count: int, rng: np.random.Generator, ages: int = 100) -> Floats:
        return sample_snapshots(self.A, self.start, noise, count, ages, rng)[0]


def spiral(basis: Floats, angle: float, radial: float, *axial: float) -> Floats:
    """Turns by `angle` a step in the plane of the basis's first two columns."""
    turn = radial * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    return basis @ block_diag(turn, *axial) @ np.linalg.inv(basis)


def random_spiral(rng: np.random.Generator, size: int = 3) -> System:
    """One to five turns in 100 steps, growing or shrinking, in a random skewed basis."""
    basis = np.zeros((size, size))
    while np.linalg.cond(basis) > 6:
        basis = np.eye(size) + 0.4 * rng.standard_normal((size, size))
    basis = np.linalg.qr(rng.standard_normal((size, size)))[0] @ basis
    rates = rng.uniform(0.98, 1.025, size - 1)
    return System(spiral(basis, rng.uniform(0.06, 0.3), *rates), basis @ rng.uniform(8, 20, size))


_SKEW_1 = np.array([[1.0, 0.4, 0.2], [-0.3, 1.0, 0.3], [0.2, -0.4, 1.0]])
_SKEW_2 = np.array([[1.0, -0.6, 0.5], [0.2, 0.8, -0.4], [0.5, 0.3, 1.0]])
SYSTEMS = {
    "2D": System(spiral(_SKEW_1[:2, :2], 0.07, 1.015), np.array([10.0, 10.0])),
    "3D-1": System(spiral(_SKEW_1, 0.12, 1.005, 1.015), np.array([15.0, 10.0, 12.0])),
    "3D-2": System(spiral(_SKEW_2, 0.24, 1.012, 0.985), np.array([25.0, -5.0, 25.0])),
}
