"""Whether the points hold dynamics at all: a flow against densities that need none."""

from typing import NamedTuple

import numpy as np
from scipy.special import digamma

from hybrid_model_learning.arrays import Floats
from hybrid_model_learning.unordered.auto import Peak
from hybrid_model_learning.unordered.climbing import Free, climb
from hybrid_model_learning.unordered.flows import plain_flows
from hybrid_model_learning.unordered.likelihood import Ages
from hybrid_model_learning.unordered.unordered_model import UnorderedModel

_BANDWIDTHS = np.array([0.15, 0.3, 0.6, 1.0])  # Times the rule of thumb for a Gaussian.
_SPACING = 4  # Ranks between the values whose gap tells the density.
_POOR_FIT = -0.1  # Nats a point, against a kernel density.
_LUCK = 10.0  # Nats that a search may find in noise, beyond its parameters' due.


class Evidence(NamedTuple):
    """Nats a point by which the flow beats its rivals, once each has paid for its parameters."""

    over_stillness: float  # The best of a plain cloud, pure diffusion and independent columns.
    over_smoothing: float  # A kernel density, which follows any shape.

    @property
    def doubt(self) -> str | None:
        if self.over_stillness <= 0:
            return (
                "no dynamics found: a cloud without a flow explains these points as well, "
                "so do not rely on A or the ages"
            )
        if self.over_smoothing < _POOR_FIT:
            return (
                "one linear flow from one start fits these points poorly: they may be separate "
                "groups, or follow dynamics that are not linear about the origin"
            )
        return None


def weigh_evidence(peak: Peak) -> Evidence:
    cloud, frame = peak.cloud, peak.cloud.frame
    count, size = cloud.points.shape
    flow = peak.ranked.values[0] - (size**2 + size + 3)

    raw = cloud.raw
    standard = (cloud.points - frame.mean) / frame.deviations
    gaussian = -np.sum(standard**2 + np.log(2 * np.pi * frame.deviations**2)) / 2
    blob = max(gaussian, cloud.features[:, -1].sum()) - size * (size + 3) / 2
    still = plain_flows(np.eye(size)[None], frame.mean[None], raw.var(axis=0).mean() / 8)
    diffusion = climb(cloud, still, Ages(16), Free(A=False), 30).values[0] - size - 1
    rivals = [blob, diffusion]
    if size > 1:
        entropy = sum(_entropy(column) for column in raw.T)
        rivals.append(count * (np.linalg.slogdet(frame.to_raw)[1] - entropy) - 3 * size)
    smoothed = _smoothed(standard) - count * np.log(frame.deviations).sum()
    return Evidence(float(flow - _LUCK - max(rivals)) / count, float(flow - smoothed) / count)


def _entropy(column: Floats) -> float:
    """From the spacings of the sorted values, which suits any shape of density."""
    values, counts = np.unique(column, return_counts=True)
    if len(values) == 1:
        return -np.inf
    # Rounded values are spread evenly over what they may have been.
    ends = np.cumsum(counts)
    ranks = np.arange(ends[-1]) - np.repeat(ends - counts / 2, counts) + 0.5
    spread = np.repeat(values, counts) + ranks * np.repeat(np.gradient(values) / counts, counts)
    gaps = spread[_SPACING:] - spread[:-_SPACING]
    return float(np.log(gaps).mean() + digamma(len(column) + 1) - digamma(_SPACING))


def _smoothed(points: Floats) -> float:
    """The leave-one-out log likelihood of a kernel density, which is UM's with A = I."""
    count, size = points.shape
    widths = _BANDWIDTHS * count ** (-1 / (size + 4))
    A = np.tile(np.eye(size), (len(widths), 1, 1))
    return count * float(UnorderedModel(points).iterate(A, widths**2)[2].max())
