"""Whole-log filtering and smoothing, and the expected statistics that EM needs."""

import threading
from typing import NamedTuple

import numpy as np

from hybrid_model_learning.arrays import Floats, Ints
from hybrid_model_learning.errors import InputError
from hybrid_model_learning.inference.backward import (
    merged_backward,
    moments_from_gradients,
    no_gradients,
)
from hybrid_model_learning.inference.layout import REGIONS, STATES, TAIL, carve, no_moments, pack
from hybrid_model_learning.inference.merged import merged_filter, record_width
from hybrid_model_learning.inference.regression import regression_backward, regression_filter
from hybrid_model_learning.inference.regression_blocks import BLOCK, regression_moments
from hybrid_model_learning.inference.small import sized
from hybrid_model_learning.model.automaton import Automaton
from hybrid_model_learning.model.series import Series

# Floats of working memory. A longer log is smoothed in blocks, each filtered a second time.
_SMOOTHER_MEMORY = 12_000_000
_FILTER_MEMORY = 30_000
_per_thread = threading.local()


class Posterior(NamedTuple):
    """Beliefs about each sample: given the samples up to it if `causal`, and else given all."""

    probabilities: Floats  # (samples, modes)
    regime_probabilities: Floats  # (samples, regimes)
    states: Floats  # (samples, states)
    covariances: Floats | None  # (samples, states, states), from smoothers only
    misfit: Floats  # (samples,) squared normalised innovation per channel; NaN if none is measured
    log_likelihood: float  # of all samples
    causal: bool

    @property
    def modes(self) -> Ints:
        return self.probabilities.argmax(axis=1)


class Labels(NamedTuple):
    """Evidence as the kernels take it. No rows means no evidence."""

    rows: Ints
    log_likelihood: Floats  # (rows, regimes)


NO_LABELS = Labels(np.empty(0, np.int32), np.empty((0, 0)))


def labels_for(model: Automaton, data: Series) -> Labels:
    """Also the one check that the data suit the model."""
    for what, expected, found in (
        ("outputs", model.outputs, data.outputs),
        ("inputs", model.inputs, data.inputs),
    ):
        if len(expected) != found.shape[1]:
            raise InputError(f"{what} has {found.shape[1]} channels; the model has {len(expected)}")
    if data.evidence is None:
        return NO_LABELS
    rows, table = data.evidence.rows, data.evidence.by_regime(model.regime_modes)
    if rows.shape != (len(data),) or not 0 <= rows.min() <= rows.max() < len(table):
        raise InputError("the evidence must give each sample one of its rows")
    return Labels(np.ascontiguousarray(rows, np.int32), table.astype(float, copy=False))


def filter_modes(model: Automaton, data: Series) -> Posterior:
    """p(m[k], x[k] | y[0..k]), by the merged filter."""
    return posterior(model, data, labels_for(model, data), causal=True)


def smooth_modes(model: Automaton, data: Series) -> Posterior:
    """p(m[k], x[k] | all y), by the merged filter and its backward pass."""
    return posterior(model, data, labels_for(model, data), causal=False)


def posterior(model: Automaton, data: Series, labels: Labels, *, causal: bool) -> Posterior:
    flat, count, n = pack(model), len(data), len(model.states)
    probabilities, misfit = np.empty((count, model.regimes)), np.empty(count)
    states, covariances = np.empty((count, n)), None if causal else np.empty((count, n, n))
    if n:
        results = (probabilities, states, misfit)
        log_likelihood = _merged_passes(flat, data, labels, results, covariances, np.empty(0))
    else:
        distances = np.empty((model.regimes, 0))
        log_likelihood = regression_filter(
            flat, data.table, data.fresh, *labels, 0, probabilities, distances, misfit
        )
        if not causal:
            regression_backward(flat, data.table, data.fresh, probabilities, no_moments(flat))
    by_mode = model.by_mode(probabilities)
    return Posterior(by_mode, probabilities, states, covariances, misfit, log_likelihood, causal)


def expected_moments(flat: Floats, data: Series, labels: Labels) -> tuple[float, Floats]:
    """The E-step: the log-likelihood, and statistics that add across logs and scale."""
    sums = no_moments(flat)
    if flat[STATES]:
        nothing = np.empty((0, 0))
        results = (nothing, nothing, np.empty(0))
        return _merged_passes(flat, data, labels, results, np.empty((0, 0, 0)), sums), sums
    count, regimes = len(data), int(flat[0])
    blocks = -(-count // BLOCK) if flat[TAIL] else 0  # Only the tails' weights need the distances.
    memory = _workspace((regimes + 1) * count + blocks * regimes * BLOCK)
    distances, at = carve(memory, 0, (regimes, blocks * BLOCK))
    probabilities, at = carve(memory, at, (count, regimes))
    log_likelihood = regression_filter(
        flat, data.table, data.fresh, *labels, 0, probabilities, distances, memory[at:]
    )
    regression_backward(flat, data.table, data.fresh, probabilities, sums)
    regression_moments(flat, data.table, probabilities, distances, sums)
    return log_likelihood, sums


def _merged_passes(
    flat: Floats,
    data: Series,
    labels: Labels,
    results: tuple[Floats, Floats, Floats],
    covariances: Floats | None,
    sums: Floats,
) -> float:
    """The filter, then (unless `covariances` is None) the backward pass, in bounded memory."""
    regimes, n, p, q = (int(size) for size in flat[:REGIONS].tolist())
    sizes, count = (sized(n), sized(p)), len(data)
    belief_size, pairs_size = regimes * (1 + n + n * n), regimes**2 * record_width(n, p)
    allowed = _FILTER_MEMORY if covariances is None else _SMOOTHER_MEMORY
    block = min(count, max(allowed // (belief_size + pairs_size), 4))
    if covariances is not None and block < count:  # Small blocks stay in the processor's cache.
        block = min(block, max(4 * _FILTER_MEMORY // (belief_size + pairs_size), int(count**0.5)))
    memory = _workspace((block + 1) * belief_size + block * pairs_size)
    beliefs = memory[: (block + 1) * belief_size].reshape(block + 1, regimes, -1)
    tape = memory[beliefs.size :].reshape(block * regimes**2, -1)

    def forward(start: int, belief: Floats) -> tuple[float, int, int]:
        stop, beliefs[0] = min(start + block, count), belief
        inputs = (flat, data.table, data.fresh, *labels, start, stop)
        return *merged_filter(*inputs, beliefs, tape, *results, *sizes), stop

    checkpoints, log_likelihood = {}, 0.0
    for start in range(0, count, block):
        belief = beliefs[block].copy()
        if covariances is not None:
            checkpoints[start] = belief
        gained, pairs, stop = forward(start, belief)
        log_likelihood += gained
    if covariances is None:
        return log_likelihood

    adjoints, gradients = np.empty((2, *beliefs.shape[1:])), no_gradients(regimes, n, p, q)
    for start, belief in reversed(checkpoints.items()):
        if start + block < count:
            _, pairs, stop = forward(start, belief)
        merged_backward(
            flat, data.table, data.fresh, start, stop, beliefs, tape, pairs, adjoints,
            results[0], results[1], covariances, sums, gradients, *sizes,
        )  # fmt: skip
    if len(sums):
        moments_from_gradients(flat, sums, gradients)
    return log_likelihood


def _workspace(size: int) -> Floats:
    """Memory that is kept between calls: touching new pages costs as much as filtering."""
    if size > _SMOOTHER_MEMORY:
        return np.empty(size)
    if not hasattr(_per_thread, "memory"):
        _per_thread.memory = np.empty(_SMOOTHER_MEMORY)
    return _per_thread.memory[:size]
