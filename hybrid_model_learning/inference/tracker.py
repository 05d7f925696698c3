"""The streaming tracker: the batch filter's own steps, one sample at a time in fixed memory."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hybrid_model_learning.arrays import Bools, Floats, Ints
from hybrid_model_learning.compiled import compact_kernel, lean_kernel, step
from hybrid_model_learning.errors import InputError
from hybrid_model_learning.inference.layout import carve, pack, parameters_in
from hybrid_model_learning.inference.merged import filter_samples, record_width
from hybrid_model_learning.inference.novelty import Novelty, count_misfit
from hybrid_model_learning.inference.regression import filter_regression
from hybrid_model_learning.inference.small import Size, sized, view
from hybrid_model_learning.model.automaton import Automaton
from hybrid_model_learning.model.series import LARGEST_READING

_LIMIT, _SAMPLES, _COUNT, _UNKNOWN, _LOG_LIKELIHOOD, _TALLIES = range(6)


class _Memory(NamedTuple):
    """A log of two samples: the last one in row 0, and the new one in row 1."""

    tallies: Floats
    table: Floats
    log_evidence: Floats
    probabilities: Floats
    states: Floats
    misfit: Floats
    distances: Floats
    beliefs: Floats
    size: int


@step
def _memory_in(memory: Floats, regimes: int, n: int, columns: int) -> _Memory:
    tallies, at = carve(memory, 0, (_TALLIES,))
    table, at = carve(memory, at, (2, columns))
    evidence, at = carve(memory, at, (1, regimes))
    probabilities, at = carve(memory, at, (2, regimes))
    states, at = carve(memory, at, (2, n))
    misfit, at = carve(memory, at, (2,))
    distances, at = carve(memory, at, (regimes, 0))
    beliefs, at = carve(memory, at, (2, regimes, 1 + n + n * n))
    return _Memory(
        tallies,
        table,
        evidence,
        probabilities,
        states,
        misfit,
        distances,
        beliefs,
        at,
    )


@step
def _mask_missing(now: _Memory, fresh: Bools, inputs: int) -> None:
    """As `series` does: a missing input masks the outputs, and holds its last value."""
    masked = False
    for a in range(now.table.shape[1]):
        absent = not abs(now.table[1, a]) < LARGEST_READING
        if a < inputs and absent:
            now.table[1, a], masked = 0.0 if fresh[1] else now.table[0, a], True
        elif a > inputs and (absent or masked):
            now.table[1, a] = math.nan


@step
def _move_on(now: _Memory, fresh: Bools, log_likelihood: float) -> None:
    tallies = now.tallies
    tallies[_LOG_LIKELIHOOD] += log_likelihood
    tallies[_COUNT], tallies[_UNKNOWN] = count_misfit(
        tallies[_COUNT], tallies[_UNKNOWN] > 0, now.misfit[1], tallies[_LIMIT], tallies[_SAMPLES]
    )
    fresh[1] = False
    for a in range(now.table.shape[1]):
        now.table[0, a] = now.table[1, a]
    for regime in range(now.beliefs.shape[1]):
        now.probabilities[0, regime] = now.probabilities[1, regime]
        for a in range(now.beliefs.shape[2]):
            now.beliefs[0, regime, a] = now.beliefs[1, regime, a]


@lean_kernel
def _track_states(
    flat: Floats, memory: Floats, fresh: Bools, labels: Ints, n: Size, p: Size
) -> None:
    model = parameters_in(flat)
    regimes, inputs = len(model.R), model.dynamics.shape[1] - len(n) - 1
    now = _memory_in(memory, regimes, len(n), inputs + 1 + len(p))
    tape = view(memory, (now.size,), (regimes**2, (len(memory) - now.size) // regimes**2))
    _mask_missing(now, fresh, inputs)
    log_likelihood, _ = filter_samples(
        model, now.table, fresh, labels, now.log_evidence, len(fresh) - 1, len(fresh),
        now.beliefs, tape, now.probabilities, now.states, now.misfit, n, p,
    )  # fmt: skip
    _move_on(now, fresh, log_likelihood)


@compact_kernel
def _track_regression(flat: Floats, memory: Floats, fresh: Bools, labels: Ints) -> None:
    model = parameters_in(flat)
    regimes, regressors, p = model.observation.shape
    now = _memory_in(memory, regimes, 0, regressors + p)
    _mask_missing(now, fresh, regressors - 1)
    log_likelihood = filter_regression(
        model, now.table, fresh, labels, now.log_evidence, len(fresh) - 1,
        now.probabilities, now.distances, now.misfit,
    )  # fmt: skip
    _move_on(now, fresh, log_likelihood)


class Tracker:
    """p(m[k], x[k] | y[0..k]), live. It gives what `filter_modes` gives on the whole log.

    `regime_probabilities` and `state` are views, which each step overwrites. `log_evidence` holds
    what else is known of each regime; it counts at every step until it is changed.
    """

    def __init__(self, model: Automaton, novelty: Novelty | None = None) -> None:
        self.model = model
        regimes, n, p, q = model.regimes, len(model.states), len(model.outputs), len(model.inputs)
        columns = q + 1 + p
        size = _TALLIES + 2 + 2 * (columns + n) + regimes * (5 + 2 * (n + n * n))
        memory = np.zeros(size + (regimes**2 * record_width(n, p) if n else 0))
        self._now: _Memory = _memory_in.py_func(memory, regimes, n, columns)  # type: ignore[attr-defined]
        self._now.tallies[[_LIMIT, _SAMPLES]] = novelty or Novelty()
        self._kernel: Any = _track_states if n else _track_regression
        self._fresh, sizes = np.ones(2, bool), (sized(n), sized(p)) if n else ()
        self._arguments = (pack(model), memory, self._fresh, np.zeros(2, np.int32), *sizes)
        self._row = self._now.table[1]
        self._row[q] = 1.0
        self._inputs, self._outputs = self._row[:q], self._row[q + 1 :]
        self._wide = [at for at, channels in enumerate((p, q)) if channels > 1]
        self._membership = None if len(model.modes) == regimes else model.by_mode(np.eye(regimes))
        self.regime_probabilities, self.state = self._now.probabilities[1], self._now.states[1]
        self.log_evidence = self._now.log_evidence[0]
        self.restart()

    def restart(self) -> None:
        """The next sample starts a new sequence."""
        self._fresh[1] = True
        self._now.tallies[[_COUNT, _UNKNOWN]] = 0.0

    def step(self, outputs: ArrayLike, inputs: ArrayLike = ()) -> Floats:
        """Takes a sample, with NaN where nothing was measured. Returns each mode's probability."""
        try:
            self._outputs[...], self._inputs[...] = outputs, inputs
            for at in self._wide:  # numpy would spread one number over all channels.
                if len((outputs, inputs)[at]) == 1:  # type: ignore[arg-type]
                    raise ValueError
        except (TypeError, ValueError):
            sizes = f"{len(self._outputs)} outputs and {len(self._inputs)} inputs"
            raise InputError(f"a sample must be numbers: {sizes}") from None
        self._kernel(*self._arguments)
        return self.probabilities

    def step_row(self, row: Floats) -> Floats:
        """As `step`, for a row of a `Series` table."""
        self._row[...] = row
        self._kernel(*self._arguments)
        return self.probabilities

    @property
    def probabilities(self) -> Floats:
        if self._membership is None:
            return self.regime_probabilities.copy()
        return self.regime_probabilities.dot(self._membership)

    @property
    def unknown(self) -> bool:
        """Whether the latest samples fit no mode."""
        return bool(self._now.tallies[_UNKNOWN])

    @property
    def log_likelihood(self) -> float:
        """Of all samples so far."""
        return float(self._now.tallies[_LOG_LIKELIHOOD])
