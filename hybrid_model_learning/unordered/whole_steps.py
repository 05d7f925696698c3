"""Points that bunch at evenly spaced ages show the length of a step. Others leave it open."""

import numpy as np

from hybrid_model_learning.arrays import Floats
from hybrid_model_learning.unordered.climbing import Free, climb
from hybrid_model_learning.unordered.cloud import Cloud
from hybrid_model_learning.unordered.flows import Flows
from hybrid_model_learning.unordered.likelihood import Ages, Mixture

_FINE = 300  # Steps in the rival, whose ages blend.
_LIVES = np.arange(2.5, 150, 0.25)  # The steps in a life that are looked for.
_NOTABLE = 4.0  # A periodogram's height, which is exponential with mean 1 by chance.
_CONVINCING = 12.0  # Nats.


def in_whole_steps(cloud: Cloud, flow: Flows, ages: Ages, free: Free) -> tuple[Flows, Ages]:
    """The flow in the steps that the points show, or else as it was."""
    rival = climb(cloud, flow.with_longer_steps(ages.steps / _FINE), Ages(_FINE), free, 10)
    height = rival.values[0] + _CONVINCING
    lived, deviations = np.divide(Mixture(cloud, rival.flows, Ages(_FINE)).posterior_ages(), _FINE)
    for life, phase in _rhythms(lived, deviations):
        recut = rival.flows.with_longer_steps(_FINE / life)
        if free.start:
            recut = recut.take([0, 0, 0]).started_later(phase + np.array([-1, 0, 1]) - 0.5)
        for steps in range(max(2, round(life) - 1), round(life) + 2):
            whole = climb(cloud, recut, Ages(steps, whole=True), free, 25)
            if whole.values[0] > height:
                flow, ages, height = whole.leaders(1), Ages(steps, whole=True), whole.values[0]
    return flow, ages


def _rhythms(lived: Floats, deviations: Floats) -> list[tuple[float, float]]:
    """Peaks of the ages' periodogram: the steps in a life, and how far ages lie from mid-step."""
    rates = 2 * np.pi * _LIVES[:, None]
    waves = np.exp(1j * rates * lived - (rates * deviations) ** 2 / 2)
    sums = waves.sum(axis=1)
    power = np.abs(sums) ** 2 / (np.sum(np.abs(waves) ** 2, axis=1) + 1e-9)
    neighbours = np.maximum(power[:-2], power[2:])
    peaks = 1 + np.flatnonzero(power[1:-1] > np.maximum(neighbours, _NOTABLE))
    # Harmonics may stand higher than the rhythm itself, but their sums are smaller.
    best = peaks[np.argsort(-(np.abs(sums[peaks]) ** 0.5) * power[peaks])[:2]]
    return [(_LIVES[peak], np.angle(-sums[peak]) / (2 * np.pi)) for peak in best]
