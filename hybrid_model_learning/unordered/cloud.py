"""The points, in the coordinates where the search works."""

from math import lgamma

import numpy as np

from hybrid_model_learning.arrays import Floats
from hybrid_model_learning.unordered.linear import moment_root
from hybrid_model_learning.unordered.mixture import in_blocks

_BACKGROUND_DEGREES = 8


class Frame:
    """A linear map, with no shift, to a second moment of I and a mean along the first axis.

    `units` are the sizes of the columns' noise, relative to σ.
    """

    def __init__(self, points: Floats, units: Floats | float = 1.0) -> None:
        root = moment_root(points)
        axes = np.linalg.svd(np.linalg.solve(root, points.mean(axis=0))[:, None])[0]
        self.to_raw = root @ axes
        self.from_raw = np.linalg.inv(self.to_raw)
        self.units = units * np.ones(len(root))
        self.noise_shape = self.from_raw * self.units**2 @ self.from_raw.T
        self.to_even = self.to_raw / self.units[:, None]  # To where the noise is round.
        mapped = points @ self.from_raw.T
        self.mean, self.deviations = mapped.mean(axis=0), mapped.std(axis=0)

    def background(self, points: Floats) -> Floats:
        """The log density of a broad Student's t, for the points that a flow does not reach."""
        size, degrees = len(self.mean), _BACKGROUND_DEGREES
        distances = np.sum(((points - self.mean) / self.deviations) ** 2, axis=1)
        constant = lgamma((degrees + size) / 2) - lgamma(degrees / 2)
        constant -= size / 2 * np.log(degrees * np.pi) + np.log(self.deviations).sum()
        return constant - (degrees + size) / 2 * np.log1p(distances / degrees)


class Cloud:
    """Points in a frame, with the features in which every age's log density is linear."""

    def __init__(self, raw: Floats, frame: Frame) -> None:
        self.raw, self.frame = raw, frame
        self.points = points = raw @ frame.from_raw.T
        size = points.shape[1]
        self.pairs = rows, columns = np.tril_indices(size)
        self.products = np.empty((size, size), int)  # The feature that holds x[i] x[j].
        self.products[rows, columns] = self.products[columns, rows] = np.arange(len(rows))
        self.products += size + 1
        ones, products = np.ones(len(points)), points[:, rows] * points[:, columns]
        self.features = np.column_stack([ones, points, products, frame.background(points)])
        self.blocks = in_blocks(self.features)
