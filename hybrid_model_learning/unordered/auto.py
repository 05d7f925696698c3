"""`auto`: searches the common-start likelihood on a few points, and finishes on all of them."""

from typing import NamedTuple

import numpy as np

from hybrid_model_learning.arrays import Floats
from hybrid_model_learning.unordered.climbing import Free, Ranked, climb
from hybrid_model_learning.unordered.clock import LIFE, Reading
from hybrid_model_learning.unordered.cloud import Cloud, Frame
from hybrid_model_learning.unordered.flows import Flows, joined
from hybrid_model_learning.unordered.likelihood import Ages, Mixture
from hybrid_model_learning.unordered.linear import subsample
from hybrid_model_learning.unordered.search import STEPS, WORTHWHILE, loosen, search
from hybrid_model_learning.unordered.whole_steps import in_whole_steps

_MOST_SEARCHED, _MOST_COMPARED = 256, 2048
_UNLIKE_SPREADS = 4.0  # Columns that differ by more may be in different units.


class Peak(NamedTuple):
    """The best flows on a sample of the points."""

    cloud: Cloud
    ranked: Ranked
    free: Free


def find_peak(points: Floats, start: Floats | None, rng: np.random.Generator) -> Peak:
    compared = subsample(points, _MOST_COMPARED, rng)
    peak = _peak_in(Frame(points), compared, start, rng)
    spreads = points.std(axis=0)
    if spreads.max() > _UNLIKE_SPREADS * spreads.min():
        units = spreads / np.sqrt(np.mean(spreads**2))
        other = _peak_in(Frame(points, units), compared, start, rng)
        if other.ranked.values[0] > peak.ranked.values[0] + WORTHWHILE:
            return other
    return peak


def _peak_in(frame: Frame, points: Floats, start: Floats | None, rng: np.random.Generator) -> Peak:
    few = Cloud(subsample(points, max(_MOST_SEARCHED, 64 * points.shape[1]), rng), frame)
    ranked, free = search(few, None if start is None else frame.from_raw @ start, rng)
    cloud = Cloud(points, frame)
    if len(cloud.points) > len(few.points):
        ranked = climb(cloud, ranked.leaders(4), Ages(STEPS), free, 40)
        ranked, free = loosen(cloud, ranked, free, rng)
    return Peak(cloud, ranked, free)


def read_peak(points: Floats, peak: Peak, trusted: bool) -> list[Reading]:
    """The best flow and, unless the start is known, the best that runs the other way.

    Only a `trusted` flow, one that fits, has a say on the rate and the direction of time.
    """
    cloud, free = peak.cloud, peak.free
    flows = peak.ranked.leaders(3).with_longer_steps(STEPS / LIFE)
    if free.start:
        flows = joined(flows, flows.take([0]).backwards(LIFE))
    ranked = climb(cloud, flows, Ages(LIFE), free, 60)
    best, ages = ranked.leaders(1), Ages(LIFE)
    if trusted:
        best, ages = in_whole_steps(cloud, best, ages, free)
    everything = Cloud(points, cloud.frame)
    forward = _read(everything, climb(everything, best, ages, free, 40).flows, ages)
    if not free.start:
        return [forward]
    opposed = np.flatnonzero(ranked.flows.agreement(cloud.points) < 0)
    if not len(opposed):  # The reversed flow has climbed away to something else.
        return [forward, _read(everything, best.backwards(ages.steps), ages)]
    backward = _read(everything, ranked.flows.take(opposed[:1]), Ages(LIFE))
    handicap = trusted * (ranked.values[0] - ranked.values[opposed[0]])
    return [forward, backward._replace(handicap=handicap)]


def _read(cloud: Cloud, flow: Flows, ages: Ages) -> Reading:
    frame, mixture = cloud.frame, Mixture(cloud, flow, ages)
    return Reading(
        frame.to_raw @ flow.A[0] @ frame.from_raw,
        float(flow.noise_variance[0]),
        frame.to_raw @ flow.start[0],
        *mixture.posterior_ages(),
        life=ages.steps,
        whole_steps=ages.whole,
    )
