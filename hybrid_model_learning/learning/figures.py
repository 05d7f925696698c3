"""The physical figures of a model: those that no choice of state basis changes."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import product

import numpy as np

from hybrid_model_learning.arrays import Floats, Ints
from hybrid_model_learning.model.automaton import Automaton
from hybrid_model_learning.model.guards import region_words, regions


@dataclass(frozen=True)
class Figure:
    """A function of a model. In seconds, it is its value times period ** time_power."""

    of: Callable[[Automaton], float]
    positive: bool = False  # Its interval is then symmetric in its logarithm.
    time_power: int = 0
    mode: str = ""

    def __call__(self, model: Automaton) -> float:
        return self.of(model)


def physical_figures(model: Automaton) -> dict[str, Figure]:
    """Each mode's steady gains, time constants and switching rates, with time in samples.

    A mode of several regimes has them for each, as `mode#1`, `mode#2` and so on.
    """
    figures = {}
    for regime, mode in enumerate(model.regime_modes):
        several = model.regime_modes.count(mode) > 1
        label = f"{mode}#{model.regime_modes[: regime + 1].count(mode)}" if several else mode
        for name, figure in (*_responses(model, regime), *_rates(model, regime)):
            figures[f"{label}: {name}"] = figure
    return figures


def _responses(model: Automaton, regime: int) -> Iterator[tuple[str, Figure]]:
    mode, poles = model.regime_modes[regime], _pole_magnitudes(model)[regime]
    if (poles >= 1).any():  # It never settles.
        return
    for (row, output), (column, cause) in product(*map(enumerate, (model.outputs, model.inputs))):
        yield (
            f"gain of {output} per {cause}",
            Figure(partial(_gain, regime, row, column), mode=mode),
        )
    # A complex pair has one. Past the slowest, those under a sample are not resolved.
    distinct = np.flatnonzero((np.diff(poles, prepend=2) != 0) & (poles > 0))
    for rank, pole in enumerate(distinct.tolist(), 1):
        if rank == 1 or poles[pole] > math.exp(-1):
            name = "time constant" if rank == 1 else f"time constant {rank}"
            yield name, Figure(partial(_time_constant, regime, pole), True, 1, mode)


def _rates(model: Automaton, regime: int) -> Iterator[tuple[str, Figure]]:
    mode, owners = model.regime_modes[regime], model.mode_of_regime
    for index, other in enumerate(model.modes):
        targets = np.flatnonzero(owners == index)
        for area, region in enumerate(regions(model.guards)):
            if other != mode and _rate(area, regime, targets, model) > 0:
                name = f"rate to {other}" + (f" when {region_words(region)}" if region else "")
                yield name, Figure(partial(_rate, area, regime, targets), True, -1, mode)


def _gain(regime: int, row: int, column: int, model: Automaton) -> float:
    return float(_steady_gains(model)[regime, row, column])


def _time_constant(regime: int, pole: int, model: Automaton) -> float:
    magnitude = _pole_magnitudes(model)[regime, pole]
    return -1 / math.log(magnitude) if 0 < magnitude < 1 else math.nan


def _rate(region: int, regime: int, targets: Ints, model: Automaton) -> float:
    return float(model.transitions[region, regime, targets].sum())


@lru_cache(maxsize=1)  # A model's figures are asked for one after another.
def _steady_gains(model: Automaton) -> Floats:
    if not model.states:
        return model.D
    return model.C @ np.linalg.pinv(np.eye(len(model.states)) - model.A) @ model.B + model.D


@lru_cache(maxsize=1)
def _pole_magnitudes(model: Automaton) -> Floats:
    return -np.sort(-np.abs(np.linalg.eigvals(model.A)), axis=1)
