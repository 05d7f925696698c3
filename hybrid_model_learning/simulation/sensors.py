"""What the telemetry makes of the true motion."""

import numpy as np

from hybrid_model_learning.arrays import Bools, Floats, Ints
from hybrid_model_learning.simulation.rovers import Rover

_LONGEST_DROPOUT = 5  # messages
_MOST_JITTER = 0.4  # periods, so that the stamps stay in order


class Sensors:
    """Each random stream is drawn from row by row, so results do not depend on the batch size."""

    def __init__(self, rover: Rover, random: np.random.Generator) -> None:
        self._rover = rover
        self._offset = random.normal(0, rover.current_noise / 2, rover.wheels)
        streams = random.spawn(6)
        self._current_noise, self._current_spikes, self._velocity_noise = streams[:3]
        self._velocity_spikes, self._jitter, self._losses = streams[3:]
        self._counts: Floats = np.zeros((1, rover.wheels))
        self._silent_until = 0

    def current(self, true: Floats) -> Floats:
        rover = self._rover
        noise = rover.current_noise * self._current_noise.standard_normal(true.shape)
        error = self._offset + noise + _spikes(self._current_spikes, rover.spikes, true)
        resolution = 2 * rover.current_limit / 2**rover.current_bits
        return np.round((true + rover.current_limit * error) / resolution) * resolution

    def velocity(self, counts: Floats) -> Floats:
        """Counts over the last period, which is itself timed with some error."""
        rover = self._rover
        counted = np.diff(counts, axis=0, prepend=self._counts)
        self._counts = counts[-1:].copy()
        resolution = 2 * np.pi / rover.encoder_counts / rover.period
        timing = 1 + rover.velocity_noise * self._velocity_noise.standard_normal(counts.shape)
        spikes = rover.top_wheel_speed * _spikes(self._velocity_spikes, rover.spikes / 5, counts)
        return np.round(counted * timing + spikes / resolution) * resolution

    def stamps(self, samples: Ints) -> Floats:
        jitter = self._rover.jitter * self._jitter.standard_normal(len(samples))
        return (samples + 1 + np.clip(jitter, -_MOST_JITTER, _MOST_JITTER)) * self._rover.period

    def arrived(self, samples: Ints) -> Bools:
        chance, size = self._losses.random((len(samples), 2)).T
        length = 1 + (_LONGEST_DROPOUT * size**4).astype(int)  # Most dropouts are one message.
        ends = np.where(chance < self._rover.lost, samples + length, self._silent_until)
        silent_until = np.maximum.accumulate(np.maximum(ends, self._silent_until))
        self._silent_until = int(silent_until[-1])
        return samples >= silent_until


def _spikes(random: np.random.Generator, chance: float, like: Floats) -> Floats:
    """Zero, but for rare values between -1 and 1."""
    draw = random.random(like.shape)
    rare = draw < chance
    spikes = np.zeros(like.shape)
    spikes[rare] = 2 * draw[rare] / chance - 1
    return spikes
