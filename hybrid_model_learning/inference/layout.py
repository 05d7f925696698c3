"""A model, and its expected statistics, each as one flat vector.

One vector is cheap to hand to a kernel, and EM can add, scale and extrapolate it as it stands.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from hybrid_model_learning.arrays import Floats
from hybrid_model_learning.compiled import step
from hybrid_model_learning.inference.small import view
from hybrid_model_learning.model.automaton import Automaton
from hybrid_model_learning.model.guards import regions

# The vector's header. TAIL is 1 / tail_dof, so that Gaussian noise is a finite zero.
REGIMES, STATES, OUTPUTS, INPUTS, REGIONS, GUARDED, SAMPLE_WEIGHT, TAIL, HEADER = range(9)
# Rows of transitions are read this many entries at a time, so as many zeros follow the last.
LANES = 8


class Parameters(NamedTuple):
    """Views of a packed model. Coefficients have a row per regressor: x, then u, then 1."""

    dynamics: Floats  # (regimes, regressors, states): [A B b] transposed
    Q: Floats
    observation: Floats  # (regimes, regressors, outputs): [C D d] transposed
    R: Floats
    initial_probability: Floats
    initial_mean: Floats  # (regimes, 1, states)
    initial_covariance: Floats
    transitions: Floats
    guarded: Floats  # (guarded signals, 2): group and index, as `Automaton.locate` gives them
    limits: Floats  # (regions, guarded signals, 2): a region is low < signal <= high
    tail: float
    sample_weight: float


class Moments(NamedTuple):
    """Views of the expected statistics: per regime, sums of z z' for z = [regressors, targets]."""

    dynamics: Floats
    observation: Floats
    initial: Floats
    transitions: Floats  # (regions, from, to) expected counts
    tail: Floats  # the data's part of the score for tail_dof, and the samples and channels in it


# Stands for an open bound, so that differences of packed vectors stay finite.
UNBOUNDED = 1e300


def carve(flat: Floats, start: int, shape: tuple[int, ...]) -> tuple[Floats, int]:
    """The array of this shape that lies at `start`, and where the next one starts."""
    stop = start + math.prod(shape)
    return flat[start:stop].reshape(shape), stop


@overload(carve, jit_options={"_nrt": False, "forceinline": True})  # type: ignore[typeddict-unknown-key]
def _compiled_carve(flat, start, shape):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202
    def part(flat, start, shape):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202
        array = view(flat, (start,), shape)
        return array, start + array.size

    return part


@step
def parameters_in(flat: Floats) -> Parameters:
    m, n, p, q = int(flat[REGIMES]), int(flat[STATES]), int(flat[OUTPUTS]), int(flat[INPUTS])
    areas, signals = int(flat[REGIONS]), int(flat[GUARDED])
    dynamics, at = carve(flat, HEADER, (m, n + q + 1, n))
    Q, at = carve(flat, at, (m, n, n))
    observation, at = carve(flat, at, (m, n + q + 1, p))
    R, at = carve(flat, at, (m, p, p))
    start, at = carve(flat, at, (m,))
    mean, at = carve(flat, at, (m, 1, n))
    spread, at = carve(flat, at, (m, n, n))
    transitions, at = carve(flat, at, (areas, m, m))
    guarded, at = carve(flat, at + LANES, (signals, 2))
    limits, at = carve(flat, at, (areas, signals, 2))
    tail, weight = flat[TAIL], flat[SAMPLE_WEIGHT]
    return Parameters(
        dynamics, Q, observation, R, start, mean, spread, transitions, guarded, limits, tail, weight
    )


@step
def moments_in(sums: Floats, flat: Floats) -> Moments:
    m, n, p, q = int(flat[REGIMES]), int(flat[STATES]), int(flat[OUTPUTS]), int(flat[INPUTS])
    regressors = n + q + 1
    dynamics, at = carve(sums, 0, (m, regressors + n, regressors + n))
    observation, at = carve(sums, at, (m, regressors + p, regressors + p))
    initial, at = carve(sums, at, (m, 1 + n, 1 + n))
    transitions, at = carve(sums, at, (int(flat[REGIONS]), m, m))
    tail, at = carve(sums, at, (3,))
    return Moments(dynamics, observation, initial, transitions, tail)


@step
def mirror(gram: Floats) -> None:
    for a in range(len(gram)):
        for b in range(a):
            gram[b, a] = gram[a, b]


def parameters_of(flat: Floats) -> Parameters:
    return parameters_in.py_func(flat)  # type: ignore[attr-defined]


def moments_of(sums: Floats, flat: Floats) -> Moments:
    return moments_in.py_func(sums, flat)  # type: ignore[attr-defined]


def no_moments(flat: Floats) -> Floats:
    m, n, p, q, areas = (int(size) for size in flat[:GUARDED].tolist())
    z = n + q + 1
    return np.zeros(m * ((z + n) ** 2 + (z + p) ** 2 + (1 + n) ** 2 + areas * m) + 3)


def pack(model: Automaton) -> Floats:
    areas = regions(model.guards)
    limits = [
        (low.edge if low else -UNBOUNDED, high.edge if high else UNBOUNDED)
        for region in areas
        for low, high in region.values()
    ]
    sizes = (model.regimes, len(model.states), len(model.outputs), len(model.inputs))
    parts: list[Any] = [
        [*sizes, len(areas), len(areas[0]), model.sample_weight, 1 / model.tail_dof],
        _coefficients(model.A, model.B, model.b),
        model.Q,
        _coefficients(model.C, model.D, model.d),
        model.R,
        model.initial_probability,
        model.initial_mean,
        model.initial_covariance,
        model.transitions,
        np.zeros(LANES),
        [model.locate(signal) for signal in areas[0]],
        limits,
    ]
    return np.concatenate(parts, axis=None, dtype=float)


def unpack(flat: Floats, like: Automaton) -> Automaton:
    """The model with these parameters, and the names and guards of `like`."""
    packed, n = parameters_of(flat.copy()), len(like.states)
    F, G = packed.dynamics.transpose(0, 2, 1), packed.observation.transpose(0, 2, 1)
    return replace(
        like,
        A=F[..., :n],
        B=F[..., n:-1],
        b=F[..., -1],
        Q=packed.Q,
        C=G[..., :n],
        D=G[..., n:-1],
        d=G[..., -1],
        R=packed.R,
        initial_probability=packed.initial_probability,
        initial_mean=packed.initial_mean[:, 0],
        initial_covariance=packed.initial_covariance,
        transitions=packed.transitions,
        tail_dof=1 / float(packed.tail) if packed.tail else math.inf,
    )


def _coefficients(on_state: Floats, on_input: Floats, offset: Floats) -> Floats:
    return np.concatenate([on_state, on_input, offset[..., None]], axis=2).transpose(0, 2, 1)
