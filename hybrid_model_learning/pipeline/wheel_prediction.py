"""A wheel's current, from its motion alone."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from hybrid_model_learning.arrays import Floats
from hybrid_model_learning.inference.free_run import BAND, FreeRun
from hybrid_model_learning.inference.passes import filter_modes
from hybrid_model_learning.pipeline.models import Model
from hybrid_model_learning.telemetry.recording import Recording
from hybrid_model_learning.wheels.balance import SHARED

_HALVINGS = 14
_GROUND = 0.6  # × the rolling current: the scale assumed of the load of slopes and soft ground
_GRID = np.sinh(np.linspace(-5, 5, 401))  # deviations, closest where the density bends most


def predict_wheels(model: Model, recording: Recording) -> Iterator[tuple[str, FreeRun]]:
    """In the log's units and sign, or as a magnitude where the model uses only that."""
    if not model.drivetrain:
        return
    currents: Collection[str | None] = {wheel.current for wheel in model.wheels.values()}
    hidden = [signal in currents for signal in recording.signals]
    blind = replace(recording, values=np.where(hidden, np.nan, recording.values))
    for data in model.data(blind, model.subsystems.keys() - model.wheels.keys()):
        automaton, signals = model.subsystems[data.name].automaton, model.wheels[data.name]
        shares = filter_modes(automaton, data.series).regime_probabilities
        means = data.series.inputs @ automaton.D[:, 0].T + automaton.d[:, 0]
        scale = signals.scales.get(str(signals.current), 1.0)
        sign = model.drivetrain.wheels[data.name].current_sign
        means *= np.sign(scale) * (sign or 1)
        ground = _GROUND * model.drivetrain.rolling_current * automaton.D[:, 0, SHARED]
        spreads = np.sqrt(automaton.R[:, 0, 0] + ground**2)
        low, high = (
            _quantile(shares, means, spreads, automaton.tail_dof, level, folded=not sign)
            for level in ((1 - BAND) / 2, (1 + BAND) / 2)
        )
        mean = (shares * (means if sign else np.abs(means))).sum(axis=1)
        run = np.array([mean, low, high])[..., None] / abs(scale)
        run[:, np.isnan(recording.values[:, recording.signals.index(str(signals.velocity))])] = (
            np.nan
        )
        yield data.name, FreeRun(*run)


def _quantile(
    shares: Floats, means: Floats, spreads: Floats, dof: float, level: float, *, folded: bool
) -> Floats:
    """Of the regimes' mixture at each sample, or of its magnitude, by bisection."""
    from scipy.special import stdtr

    table = stdtr(min(dof, 1e6), _GRID)

    def below(values: Floats) -> Floats:
        return (shares * np.interp((values[:, None] - means) / spreads, _GRID, table)).sum(axis=1)

    high = (np.abs(means) + spreads * np.interp(1 - (1 - BAND) / 4, table, _GRID)).max(axis=1)
    low = np.zeros_like(high) if folded else -high
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        short = below(middle) - (below(-middle) if folded else 0) < level
        low, high = np.where(short, middle, low), np.where(short, high, middle)
    return (low + high) / 2
