"""Expectation maximisation, accelerated, keeping its best iterate."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hybrid_model_learning.arrays import Floats
from hybrid_model_learning.errors import InputError
from hybrid_model_learning.inference.layout import HEADER, Parameters, pack, parameters_of, unpack
from hybrid_model_learning.inference.passes import expected_moments, labels_for
from hybrid_model_learning.learning.constrained_step import MStep
from hybrid_model_learning.learning.constraints import Constraints, Frozen
from hybrid_model_learning.model.automaton import Automaton
from hybrid_model_learning.model.series import Series

# From a packed model to the log-likelihood and the expected moments, of one log or of a fleet.
EStep = Callable[[Floats], tuple[float, Floats]]
# Told each iteration's number and log-likelihood per sample. Returning True stops the run.
Progress = Callable[[int, float], bool | None]

_MEMORY = 6  # past steps in Anderson's extrapolation
_SHORTER_STEPS = (1.0, 0.3, 0.05)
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
    history: list[tuple[Floats, Floats]] = []
    small_gains = 0
    while len(trace) <= iterations:
        target = flat.copy()
        m_step(target, sums, floors)
        history = [*history[-_MEMORY:], (target, target - flat)]
        leap = _extrapolated(history) if accelerate and len(history) > 2 else None
        gain = -math.inf
        for length in (None, *_SHORTER_STEPS)[leap is None :]:
            candidate = target + (length - 1) * (target - flat) if length else np.asarray(leap)
            log_likelihood, moments = e_step(candidate)
            gain = (log_likelihood - best) / samples
            if gain >= 0 and np.isfinite(moments).all():
                flat, best, sums = candidate, log_likelihood, moments
                break
            history = history[-1:]
            if length == 1 and abs(gain) < tolerance:
                break
        else:
            reason = "likelihood_fell"
            break
        trace.append(best / samples)
        small_gains = small_gains + 1 if gain < tolerance else 0
        if gain < 0 or small_gains > 2 * accelerate:  # Extrapolation needs a few steps to build on.
            reason = "converged"
            break
        if progress and progress(len(trace) - 1, trace[-1]):
            reason = "cancelled"
            break
    return Fit(unpack(flat, model), trace[-1], tuple(trace), reason, sums)


def _extrapolated(history: list[tuple[Floats, Floats]]) -> Floats | None:
    """Anderson's step, shortened until it is a valid model."""
    targets, steps = (np.array(each) for each in zip(*history, strict=True))
    changes = np.diff(steps[:, HEADER:], axis=0)
    gram = changes @ changes.T
    if not (np.isfinite(gram).all() and gram.trace() > 0):
        return None
    gram += 1e-10 * gram.trace() * np.eye(len(gram))
    leap = -np.linalg.solve(gram, changes @ steps[-1, HEADER:]) @ np.diff(targets, axis=0)
    leap[:HEADER] = 0
    for length in (1, 0.5, 0.2):
        candidate = targets[-1] + length * leap
        model, plain = parameters_of(candidate), parameters_of(targets[-1])
        # These rest on a sample or two, and head for the edge of what is valid.
        model.initial_probability[:] = plain.initial_probability
        model.initial_covariance[:] = plain.initial_covariance
        if _is_valid(model):
            return candidate
    return None


def _is_valid(model: Parameters) -> bool:
    try:
        np.linalg.cholesky(model.Q), np.linalg.cholesky(model.R)
    except np.linalg.LinAlgError:
        return False
    return bool(model.transitions.min() >= 0)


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
        variance = values.var()
        floors.append(max(min(quantum**2 / 12, variance / 10), _LEAST_RELATIVE_VARIANCE * variance))
    return np.array(floors)
