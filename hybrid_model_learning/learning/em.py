"""Expectation maximisation, accelerated, keeping its best iterate."""

import math
from collections.abc import Callable
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from hybrid_model_learning.arrays import Floats
from hybrid_model_learning.errors import InputError
from hybrid_model_learning.inference.layout import TAIL, pack, unpack
from hybrid_model_learning.inference.passes import expected_moments, labels_for
from hybrid_model_learning.learning.constrained_step import MStep
from hybrid_model_learning.learning.constraints import Constraints, Frozen
from hybrid_model_learning.learning.quasi_newton import QuasiNewton
from hybrid_model_learning.learning.units import unit_of
from hybrid_model_learning.model.automaton import Automaton
from hybrid_model_learning.model.series import Series

# From a packed model to the log-likelihood and the expected moments, of one log or of a fleet.
EStep = Callable[[Floats], tuple[float, Floats]]
# Told each iteration's number and log-likelihood per sample. Returning True stops the run.
Progress = Callable[[int, float], bool | None]

_LEAPS = 2  # tried before EM's own step
_SHORTER_STEPS = (0.3, 0.05)
_LEAST_RELATIVE_VARIANCE = 1e-8
_FLOOR_SAMPLES = 20_000


class Fit(NamedTuple):
    model: Automaton  # the best iterate
    log_likelihood: float  # per sample
    trace: tuple[float, ...]  # each iterate's log-likelihood per sample
    stop_reason: str  # converged, likelihood_fell, iteration_limit or cancelled
    moments: Floats  # the model's expected moments


def fit_em(
    model: Automaton,
    data: Series,
    *,
    frozen: Frozen | None = None,
    constraints: Constraints | None = None,
    floors: Floats | None = None,
    iterations: int = 200,
    tolerance: float = 1e-5,
    accelerate: bool = True,
    progress: Progress | None = None,
) -> Fit:
    """Climbs from `model` until an iteration gains under `tolerance` nats a sample."""
    labels = labels_for(model, data)
    return climb(
        model,
        lambda flat: expected_moments(flat, data, labels),
        len(data),
        noise_floors(data) if floors is None else floors,
        frozen=frozen,
        constraints=constraints,
        iterations=iterations,
        tolerance=tolerance,
        accelerate=accelerate,
        progress=progress,
    )


def climb(
    model: Automaton,
    e_step: EStep,
    samples: int,
    floors: Floats,
    *,
    frozen: Frozen | None = None,
    constraints: Constraints | None = None,
    iterations: int = 200,
    tolerance: float = 1e-5,
    accelerate: bool = True,
    progress: Progress | None = None,
) -> Fit:
    """EM with any E-step. A step is taken only if it raises the likelihood."""
    m_step = MStep(model, frozen, constraints)
    flat, e_step = pack(m_step.start), m_step.guarded(e_step)
    best, sums = e_step(flat)
    if not math.isfinite(best):
        raise InputError("the starting model gives the data no finite likelihood")
    trace, reason = [best / samples], "iteration_limit"
    newton, small_gains, jumped = QuasiNewton(flat, floors), 0, False
    while len(trace) <= iterations:
        target = flat.copy()
        m_step(target, sums, floors)
        gaussian: list[Floats] = []
        if flat[TAIL] and not target[TAIL]:  # The jump to Gaussian noise may lose: it has one try.
            gaussian, jumped = [] if jumped else [target.copy()], True
            target[TAIL] = flat[TAIL]
        leaps = islice(newton.leaps(flat, target, sums), _LEAPS) if accelerate else ()
        shorter = (flat + length * (target - flat) for length in _SHORTER_STEPS)
        for candidate in chain(gaussian, leaps, [target], shorter):
            if candidate is target:
                newton.forget()
            log_likelihood, moments = e_step(candidate)
            gain = (log_likelihood - best) / samples
            if gain >= 0 and np.isfinite(moments).all():
                flat, best, sums = candidate, log_likelihood, moments
                break
            if candidate is target and abs(gain) < tolerance:
                break
        else:
            reason = "likelihood_fell"
            break
        trace.append(best / samples)
        small_gains = small_gains + 1 if gain < tolerance else 0
        if gain < 0 or small_gains > 2 * accelerate:  # A leap needs a few steps to build on.
            reason = "converged"
            break
        if progress and progress(len(trace) - 1, trace[-1]):
            reason = "cancelled"
            break
    return Fit(unpack(flat, model), trace[-1], tuple(trace), reason, sums)


def noise_floors(data: Series) -> Floats:
    """Each output's least noise variance: that of its quantisation, or a speck of its own."""
    floors = []
    for channel in data.outputs[:: 1 + len(data) // _FLOOR_SAMPLES].T:
        values = channel[~np.isnan(channel)]
        levels = np.unique(values)
        if len(levels) < 2:
            floors.append(_LEAST_RELATIVE_VARIANCE * float(np.square(levels).sum() or 1))
            continue
        quantum = np.quantile(np.diff(levels), 0.25) if len(levels) < len(values) / 2 else 0.0
        variance = unit_of(values).scale ** 2
        floors.append(max(min(quantum**2 / 12, variance / 10), _LEAST_RELATIVE_VARIANCE * variance))
    return np.array(floors)
