"""The geometry of the page's small drawings: the automaton, and the climb of the likelihood."""

import cmath
import math
from itertools import permutations
from typing import NamedTuple

import numpy as np

from hybrid_model_learning.arrays import Floats
from hybrid_model_learning.model.automaton import UNKNOWN, Automaton
from hybrid_model_learning.model.guards import region_words, regions
from hybrid_model_learning.results.findings import duration

_CENTRE, _RADII, _BOX = 190 + 115j, (135.0, 92.0), (54.0, 19.0)  # pixels
_RAREST = 1e-6  # a sample
_MOST_SWITCHES = 24


class Fitted(NamedTuple):
    automaton: Automaton
    names: tuple[str, ...]  # the modes, as events number them
    trace: tuple[float, ...]


class Switch(NamedTuple):
    source: str
    target: str
    waits: list[str]  # in each region, the mean time in `source` for each such switch
    path: str
    width: float
    guarded: bool


class Diagram(NamedTuple):
    places: dict[str, complex]
    switches: list[Switch]
    regions: list[str]


def diagram(fitted: Fitted, period: float) -> Diagram:
    model = fitted.automaton
    modes = [mode for mode in model.modes if mode != UNKNOWN]
    turns = [cmath.rect(1, math.pi * (1 + 2 * k / len(modes))) for k in range(len(modes))]
    places = {
        mode: _CENTRE + complex(_RADII[0] * turn.real, _RADII[1] * turn.imag) * (len(modes) > 1)
        for mode, turn in zip(modes, turns, strict=True)
    }
    rates = _mode_rates(model)
    pairs = {
        (a, b): rates[:, model.modes.index(a), model.modes.index(b)]
        for a, b in permutations(modes, 2)
    }
    likeliest = sorted(pairs, key=lambda pair: -pairs[pair].max())[:_MOST_SWITCHES]
    switches = [
        Switch(
            *pair,
            [duration(period / each) if each > _RAREST else "never" for each in rate.tolist()],
            _arc(places[pair[0]], places[pair[1]]),
            round(0.6 + 2 * math.sqrt(rate.max() / pairs[likeliest[0]].max()), 1),
            bool(rate.max() > 2 * rate.min()),
        )
        for pair, rate in pairs.items()
        if pair in likeliest and rate.max() > _RAREST
    ]
    return Diagram(places, switches, [region_words(each) for each in regions(model.guards)])


def _mode_rates(model: Automaton) -> Floats:
    """(regions, from, to), with a mode's regimes weighted by their use in the long run."""
    lazy = (model.transitions.mean(axis=0) + np.eye(model.regimes)) / 2
    use = np.linalg.matrix_power(lazy, 2**20).mean(axis=0) + 1e-12
    weights = np.eye(len(model.modes))[model.mode_of_regime].T * use
    return weights / weights.sum(axis=1, keepdims=True) @ model.by_mode(model.transitions)


def _arc(start: complex, end: complex) -> str:
    """Bowed to one side, so that the way back has room, and stopping short of the boxes."""
    bend = (start + end) / 2 + 18j * (end - start) / abs(end - start)

    def rim(centre: complex) -> complex:
        way = bend - centre
        return centre + way / max(abs(way.real) / _BOX[0], abs(way.imag) / _BOX[1], 1.0)

    points = [f"{point.real:.0f} {point.imag:.0f}" for point in (rim(start), bend, rim(end))]
    return "M{}Q{} {}".format(*points)


def trace_line(trace: tuple[float, ...]) -> str:
    """Points in a box of 120 by 28."""
    values = np.array([value for value in trace if math.isfinite(value)])
    if len(values) < 2:
        return ""
    heights = 26 - 24 * (values - values.min()) / (np.ptp(values) or 1.0)
    points = zip(np.linspace(2, 118, len(values)), heights, strict=True)
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
