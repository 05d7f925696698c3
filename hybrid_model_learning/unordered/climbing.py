"""Climbs the common-start likelihood, under a weak prior, from many flows at once."""

from typing import NamedTuple

import numpy as np

from hybrid_model_learning.arrays import Floats
from hybrid_model_learning.unordered.ascent import ascend
from hybrid_model_learning.unordered.cloud import Cloud
from hybrid_model_learning.unordered.flows import Flows, cayley, inverse_cayley
from hybrid_model_learning.unordered.likelihood import Ages, Mixture

# Prior deviations of a whole life's turning and stretching, in a frame's coordinates, and of tilt.
_TURNING, _STRETCHING, _TILTING = 30.0, 5.0, 3.0
_AT_ONCE = 2**17  # Numbers in a batch's largest array, so that the batch stays in the cache.
_LEAST_BATCH = 32  # Flows, so that the loops over them vectorise.
_LEAST_VARIANCE = 1e-11  # Of the points' own. Below it the features lose their precision.


class Free(NamedTuple):
    """What a climb may change, besides σ²."""

    A: bool = True
    start: bool = True
    population: bool = False  # How far the starts scatter, and how unevenly the ages fall.


class Ranked(NamedTuple):
    """Flows, the best first."""

    flows: Flows
    values: Floats  # Log posteriors, of all the points together.

    def leaders(self, count: int) -> Flows:
        """The best, without those that have reached the same peak as the one before."""
        distinct = np.flatnonzero(np.r_[True, self.values[1:] < self.values[:-1] - 0.05])
        return self.flows.take(distinct[:count])


def climb(cloud: Cloud, flows: Flows, ages: Ages, free: Free, rounds: int) -> Ranked:
    posterior = _Posterior(cloud, ages, free)
    at_once = max(_LEAST_BATCH, _AT_ONCE // (ages.steps * (flows.start.shape[1] + 1) ** 2))
    with np.errstate(all="ignore"):  # Wild candidates overflow, and lose.
        batches = np.array_split(posterior.pack(flows), -(-len(flows.A) // at_once))
        climbed = [ascend(posterior, batch, rounds, 0.01) for batch in batches]
        reached, values = map(np.concatenate, zip(*climbed, strict=True))
        order = np.argsort(-values)[: max(1, int(np.isfinite(values).sum()))]
        return Ranked(posterior.unpack(reached[order]), values[order])


class _Posterior:
    """A function of vectors: A's generator, the start, both log variances, and the tilt."""

    def __init__(self, cloud: Cloud, ages: Ages, free: Free) -> None:
        self._cloud, self._ages = cloud, ages
        deviations = cloud.frame.deviations
        self._size = size = len(deviations)
        # Roughly how well one point tells each of them.
        errors = [np.repeat(deviations, size) * 1.5 / ages.steps, 0.4 * deviations, [1, 4, 4]]
        self._units = np.concatenate(errors) / np.sqrt(len(cloud.points) * ages.share)
        self._free = np.repeat([free.A, free.start, True, free.population], [size**2, size, 1, 2])
        self._floor = _LEAST_VARIANCE / np.sum(np.diag(cloud.frame.noise_shape) / deviations**2)

    def pack(self, flows: Flows) -> Floats:
        variances = np.column_stack([flows.noise_variance, flows.start_variance]) - self._floor
        logs = np.log(np.maximum(variances, 1e-3 * self._floor))
        generators = inverse_cayley(np.nan_to_num(flows.A)).reshape(len(logs), -1)
        return np.column_stack([generators, flows.start, logs, flows.tilt]) / self._units

    def unpack(self, scaled: Floats) -> Flows:
        vectors = scaled * self._units
        noise, scatter = np.exp(vectors[:, -3:-1].T) + self._floor
        start = vectors[:, self._size**2 : -3]
        return Flows(cayley(self._generators(scaled)), start, noise, scatter, vectors[:, -1])

    def _generators(self, scaled: Floats) -> Floats:
        return (scaled * self._units)[:, : self._size**2].reshape(-1, self._size, self._size)

    def __call__(self, scaled: Floats) -> tuple[Floats, Floats]:
        flows, generators = self.unpack(scaled), self._generators(scaled)
        values, by = Mixture(self._cloud, flows, self._ages).score()
        mirrored = generators.transpose(0, 2, 1)
        pull = (generators + mirrored) / _STRETCHING**2 + (generators - mirrored) / _TURNING**2
        pull *= (self._ages.steps / self._ages.share) ** 2 / 2
        values -= (np.sum(pull * generators, axis=(1, 2)) + (flows.tilt / _TILTING) ** 2) / 2
        halves = (flows.A + np.eye(self._size)).transpose(0, 2, 1) / 2
        slopes = [
            (halves @ by.A @ halves - pull).reshape(len(values), -1),
            by.start,
            by.noise_variance * (flows.noise_variance - self._floor),
            by.start_variance * (flows.start_variance - self._floor),
            by.tilt - flows.tilt / _TILTING**2,
        ]
        return values, np.column_stack(slopes) * (self._units * self._free)
