"""What the search benchmarks share: their logs, a timed fit and its scores."""

import os
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from hybrid_model_learning.arrays import Floats, Ints
from hybrid_model_learning.inference.passes import Posterior, smooth_modes
from hybrid_model_learning.learning.systems import SystemFit, learn_system
from hybrid_model_learning.model.automaton import Automaton
from hybrid_model_learning.model.features import Feature, feature_series
from hybrid_model_learning.model.series import Series
from hybrid_model_learning.simulation.systems import white_noise_run


class Case(NamedTuple):
    signals: dict[str, Floats]
    bounds: Ints
    outputs: tuple[str, ...]
    inputs: tuple[str, ...]
    modes: Ints  # the truth, which learning never sees; empty where there is none

    def series(self, features: dict[str, Feature] | None = None) -> Series:
        features = {u: Feature(u) for u in self.inputs} if features is None else features
        return feature_series(self.signals, self.outputs, features, self.bounds)

    def logs(self) -> list[tuple[Floats, Floats]]:
        data, cuts = self.series(), self.bounds[1:-1]
        return list(zip(np.split(data.outputs, cuts), np.split(data.inputs, cuts), strict=True))

    def learn(self, **options: Any) -> tuple[SystemFit, float]:
        """The fit, and the CPU seconds of all its threads."""
        start = time.process_time()
        fit = learn_system(self.signals, self.bounds, self.outputs, self.inputs, **options)
        return fit, time.process_time() - start

    def under(self, model: Automaton | SystemFit) -> Posterior:
        if isinstance(model, SystemFit):
            return smooth_modes(model.model, self.series(model.features))
        return smooth_modes(model, self.series())

    def log_likelihood(self, model: Automaton | SystemFit) -> float:
        """Per sample that the model describes: lags leave out a log's first few."""
        posterior = self.under(model)
        return posterior.log_likelihood / np.isfinite(posterior.misfit).sum()

    def accuracy(self, modes: Ints) -> float:
        """Under the best one-to-one match of modes. The Hamming distance is one less this."""
        counts = np.zeros((self.modes.max() + 1, modes.max() + 1))
        np.add.at(counts, (self.modes, modes), 1)
        return float(counts[linear_sum_assignment(-counts)].sum() / len(modes))


def simulated(model: Automaton, samples: int, seed: int, deviation: float = 1.0) -> Case:
    run = white_noise_run(model, samples, seed, deviation)
    columns = np.hstack([run.outputs, run.inputs]).T
    signals = dict(zip(model.outputs + model.inputs, columns, strict=True))
    return Case(signals, np.array([0, samples]), model.outputs, model.inputs, run.modes)


def recorded(
    folder: str, outputs: tuple[str, ...], inputs: tuple[str, ...], truth: str = ""
) -> Case:
    data = Path(os.environ.get("HML_DATA", "../shared/data")) / folder
    if not data.is_dir():
        raise SystemExit(f"{data} is absent: set HML_DATA to the folder of the real logs")
    logs = [np.genfromtxt(path, delimiter=",", names=True) for path in sorted(data.glob("*.csv"))]
    table = np.concatenate(logs)
    modes = table[truth].astype(int) if truth else np.empty(0, int)
    bounds = np.cumsum([0, *map(len, logs)])
    return Case({name: table[name] for name in outputs + inputs}, bounds, outputs, inputs, modes)


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*cells: str) -> None:
    print()
    row(*cells)
    print("|" + "---|" * len(cells))
