"""The search for the flow of greatest common-start likelihood.

A whole path is hard to guess, but its first few steps are not. So flows grow from many starts, a
few steps at a time, while a background explains the points that they have not reached.
"""

import numpy as np

from hybrid_model_learning.arrays import Floats
from hybrid_model_learning.unordered.climbing import Free, Ranked, climb
from hybrid_model_learning.unordered.cloud import Cloud
from hybrid_model_learning.unordered.flows import Flows, joined
from hybrid_model_learning.unordered.likelihood import Ages
from hybrid_model_learning.unordered.starts import shoots, whirls

STEPS = 48
WORTHWHILE = 6.0  # Nats that a richer model must gain.

# Each race: its guesses, how many, the steps in a life, and those taken at each stage.
_RACES = (
    (shoots, 96, 24, (5, 9, 15, 24)),
    (shoots, 96, 48, (5, 9, 16, 28, 48)),
    (whirls, 64, 24, (24, 24)),
)
_SURVIVORS = 0.55
_MOST_RACES, _MOST_HOPS = 4, 5


def search(cloud: Cloud, start: Floats | None, rng: np.random.Generator) -> tuple[Ranked, Free]:
    """Flows of `STEPS` steps, and whether they needed a freer population than the slides'."""
    free = Free(start=start is None)
    ranked = _hop(cloud, _race(cloud, start, rng), free, rng)
    # Until a fresh race confirms the peak. Races cost far more with many columns.
    for _ in range(min(_MOST_RACES - 1, 12 // len(cloud.frame.mean))):
        earlier, again = ranked, _hop(cloud, _race(cloud, start, rng), free, rng)
        ranked = climb(cloud, joined(earlier.leaders(4), again.leaders(4)), Ages(STEPS), free, 0)
        if abs(again.values[0] - earlier.values[0]) < 2:
            break
    return loosen(cloud, ranked, free, rng)


def loosen(
    cloud: Cloud, ranked: Ranked, free: Free, rng: np.random.Generator
) -> tuple[Ranked, Free]:
    """Lets the starts scatter and the ages fall unevenly, if the points call for it."""
    if free.population:
        return ranked, free
    flows, looser = ranked.leaders(3), free._replace(population=True)
    flows = flows._replace(start_variance=2 * flows.noise_variance)  # Zero has no gradient.
    loose = climb(cloud, flows, Ages(STEPS), looser, 30)
    if loose.values[0] < ranked.values[0] + WORTHWHILE:
        return ranked, free
    return _hop(cloud, loose.flows, looser, rng), looser


def _race(cloud: Cloud, start: Floats | None, rng: np.random.Generator) -> Flows:
    winners, free = [], Free(start=start is None)
    for guess, count, steps, stages in _RACES:
        places = np.resize(rng.permutation(len(cloud.points)), count)
        starts = cloud.points[places] if start is None else np.tile(start, (count // 2, 1))
        flows = guess(cloud, starts, steps, rng)
        for taken in stages:
            ranked = climb(cloud, flows, Ages(taken, share=taken / steps), free, 16)
            flows = ranked.leaders(max(4, int(_SURVIVORS * len(flows.A))))
        winners.append(ranked.leaders(4).with_longer_steps(steps / STEPS))
    return joined(*winners)


def _hop(cloud: Cloud, flows: Flows, free: Free, rng: np.random.Generator) -> Ranked:
    """Climbs, then tries the best path backwards and with either end moved, while that gains."""
    ranked = climb(cloud, flows, Ages(STEPS), free, 30)
    for _ in range(_MOST_HOPS):
        best, height = ranked.leaders(2), ranked.values[0]
        tries = best.take(np.zeros(8, int))
        ends, paces = rng.normal(0, 0.1, (2, 8)) * [[free.start], [1]]
        if free.start:
            tries = joined(tries.take(slice(6)), tries.take(slice(2)).backwards(STEPS))
            tries = tries.started_later(STEPS * ends)
            best = joined(best, best.backwards(STEPS))
        tries = tries.with_longer_steps(np.exp(paces - ends))
        ranked = climb(cloud, joined(best, tries), Ages(STEPS), free, 30)
        if ranked.values[0] < height + 1:
            break
    return ranked
