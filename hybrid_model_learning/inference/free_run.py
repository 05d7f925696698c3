"""A free run: the outputs' distribution given the inputs alone, by Monte Carlo.

Each path switches by the model's own transitions and guards, and is fed its own past outputs.
Paths come in pairs with opposite noise, so that a linear model's mean is exact.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from hybrid_model_learning.arrays import Floats, Ints
from hybrid_model_learning.compiled import lean_kernel, step
from hybrid_model_learning.errors import InputError
from hybrid_model_learning.model.automaton import Automaton
from hybrid_model_learning.model.features import Feature

BAND = 0.9
RUNAWAY = 1e30  # An unstable run is held here.
_FORMS = ("value", "sign", "magnitude", "difference")
_SETTLING = 200  # samples at the first input, before a model that feeds back starts
_WORK, _FEWEST_PAIRS, _MOST_PAIRS = 4_000_000, 24, 256
_BLOCK = 200_000  # values drawn at once


class FreeRun(NamedTuple):
    """Each is (samples, outputs)."""

    mean: Floats
    low: Floats
    high: Floats


class _Wiring(NamedTuple):
    fed: Ints  # (features, 4): the input's column, its output, its lag and its form
    guarded: Ints  # (guards, 3): the signal's group and place, and its step among the regions
    edges: Floats


class _Paths(NamedTuple):
    regimes: Ints  # (paths,), and negative (-1 - regime) before the first sample
    states: Floats  # (paths, states)
    clean: Floats  # (paths, outputs): the last, without noise
    past: Floats  # (paths, lags, outputs), the latest first


def free_run(
    model: Automaton,
    features: Mapping[str, Feature],
    signals: Mapping[str, Floats],
    bounds: Ints,
    *,
    seed: int = 0,
    pairs: int | None = None,
) -> FreeRun:
    """Reads none of the outputs among `signals`. A missing input keeps its last value."""
    count, random = int(bounds[-1]), np.random.default_rng(seed)
    pairs = pairs or min(max(_WORK // count, _FEWEST_PAIRS), _MOST_PAIRS)
    wiring, inputs = _wiring(model, features), _driving_inputs(model, features, signals, bounds)
    run = np.empty((3, count, len(model.outputs)))
    block = max(_BLOCK // (pairs * (len(model.states) + len(model.outputs))), 1)
    places = (2 * pairs + 1) * np.array([1 - BAND, 1 + BAND]) / 2 - 1
    low, high = places.round().clip(0, 2 * pairs - 1).astype(int)
    for start, stop in zip(bounds[:-1].tolist(), bounds[1:].tolist(), strict=True):
        if start == stop:
            continue
        paths = _start(model, wiring, inputs[start], pairs, random)
        for first in range(start, stop, block):
            rows = slice(first, min(first + block, stop))
            outputs = _advance(model, wiring, paths, inputs[rows], random)
            run[0, rows] = outputs.mean(axis=2)
            outputs.sort(axis=2)
            run[1, rows], run[2, rows] = outputs[..., low], outputs[..., high]
    return FreeRun(*run)


def _driving_inputs(
    model: Automaton, features: Mapping[str, Feature], signals: Mapping[str, Floats], bounds: Ints
) -> Floats:
    """The features, with zero for those that are fed back."""
    inputs = np.zeros((int(bounds[-1]), len(features)))
    for column, feature in enumerate(features.values()):
        if feature.signal not in model.outputs:
            values = held_values(feature.signal, signals[feature.signal], bounds)
            made = feature.of(values, bounds)
            # Before a sequence, the signal is taken to have rested at its first value.
            resting = Feature(feature.signal, 0, feature.form).of(values, bounds)
            resting = np.repeat(resting[bounds[:-1].clip(0, len(made) - 1)], np.diff(bounds))
            inputs[:, column] = np.where(np.isnan(made), np.nan_to_num(resting), made)
    return inputs


def held_values(name: str, values: Floats, bounds: Ints) -> Floats:
    """An input with its last value in each gap, and its first before that."""
    known = np.flatnonzero(np.isfinite(values))
    if not len(known):
        raise InputError(f"input {name!r} has no values")
    if len(known) == len(values):
        return values
    latest = known.searchsorted(np.arange(len(values)), side="right") - 1
    first_own = np.repeat(known.searchsorted(bounds[:-1]), np.diff(bounds))
    return values[known[np.maximum(latest, first_own).clip(0, len(known) - 1)]]


def _wiring(model: Automaton, features: Mapping[str, Feature]) -> _Wiring:
    fed = []
    for column, (name, feature) in enumerate(features.items()):
        if feature.signal in model.outputs:
            if feature.lag < 1 + (feature.form == "difference"):
                raise InputError(f"feature {name!r} reads an output that is not yet predicted")
            output = model.outputs.index(feature.signal)
            fed.append((column, output, feature.lag, _FORMS.index(feature.form)))
    named = [guard.signal for guard in model.guards]
    signals = list(dict.fromkeys(named))
    steps = {
        signal: math.prod(named.count(later) + 1 for later in signals[place + 1 :])
        for place, signal in enumerate(signals)
    }
    return _Wiring(
        np.array(fed, np.int64).reshape(-1, 4),
        np.array([(*model.locate(s), steps[s]) for s in named], np.int64).reshape(-1, 3),
        np.array([guard.edge for guard in model.guards], float),
    )


def _start(
    model: Automaton,
    wiring: _Wiring,
    inputs: Floats,
    pairs: int,
    random: np.random.Generator,
) -> _Paths:
    """From the model's initial distribution. Past outputs have none, so they settle first."""
    shares = model.initial_probability.cumsum()
    regimes = np.tile(shares.searchsorted((np.arange(pairs) + 0.5) / pairs * shares[-1]), 2)
    noise = random.normal(size=(pairs, len(model.states)))
    spread = np.einsum("kab,kb->ka", _roots(model.initial_covariance)[regimes[:pairs]], noise)
    states = model.initial_mean[regimes] + np.vstack([spread, -spread])
    lags = wiring.fed[:, 2].max(initial=0) + 1
    level = _resting_level(model, wiring, inputs)
    paths = _Paths(
        -1 - regimes, states, np.tile(level, (2 * pairs, 1)), np.tile(level, (2 * pairs, lags, 1))
    )
    if len(wiring.fed):
        _advance(model, wiring, paths, np.tile(inputs, (_SETTLING, 1)), random)
    return paths


def _resting_level(model: Automaton, wiring: _Wiring, inputs: Floats) -> Floats:
    """The outputs that the regimes, averaged by their use, would hold at these inputs."""
    p, use = len(model.outputs), model.initial_probability
    inner = model.C @ np.linalg.pinv(np.eye(len(model.states)) - model.A)
    gains = np.einsum("m,mpq->pq", use, inner @ model.B + model.D)
    offset = use @ (np.einsum("mpn,mn->mp", inner, model.b) + model.d)
    linear = wiring.fed[wiring.fed[:, 3] == 0]
    loop = gains[:, linear[:, 0]] @ np.eye(p)[linear[:, 1]]
    return np.linalg.pinv(np.eye(p) - loop) @ (gains @ inputs + offset)


def _roots(covariances: Floats) -> Floats:
    values, vectors = np.linalg.eigh(covariances)
    return np.ascontiguousarray(vectors * np.sqrt(values.clip(0))[:, None, :])


def _advance(
    model: Automaton, wiring: _Wiring, paths: _Paths, inputs: Floats, random: np.random.Generator
) -> Floats:
    """Moves the paths on, and returns their outputs as (samples, outputs, paths)."""
    n, p, size = len(model.states), len(model.outputs), (len(inputs), len(paths.regimes) // 2)
    noise = random.standard_normal((*size, n + p))
    if math.isfinite(model.tail_dof):
        noise[..., n:] /= np.sqrt(random.chisquare(model.tail_dof, (*size, 1)) / model.tail_dof)
    # A row for each state and then each output. Columns: states, fed inputs, and noises.
    fed, zeros = wiring.fed[:, 0], np.zeros((model.regimes, n, p))
    laws = np.block(
        [
            [model.A, model.B[..., fed], _roots(model.Q), zeros],
            [model.C, model.D[..., fed], zeros.swapaxes(1, 2), _roots(model.R)],
        ]
    )
    driven = np.einsum("kq,mrq->kmr", inputs, np.hstack([model.B, model.D]))
    driven += np.hstack([model.b, model.d])
    cumulative = model.transitions.cumsum(axis=2)
    outputs = np.empty((len(inputs), p, len(paths.regimes)))
    arrays = (laws, driven, cumulative / cumulative[..., -1:], inputs, random.random(size), noise)
    scratch = np.empty(inputs.shape[1]), np.empty(n + p)
    packed: list[Any] = [*map(np.ascontiguousarray, arrays), *wiring, *paths, *scratch, outputs]
    _walk(*packed)
    return outputs


@step
def _fed_back(past: Floats, path: int, output: int, lag: int, form: int) -> float:
    value = past[path, lag - 1, output]
    if form == 3:
        return (past[path, lag - 2, output] - past[path, lag, output]) / 2
    return value if form == 0 else np.sign(value) if form == 1 else abs(value)


@lean_kernel
def _walk(
    laws: Floats,
    driven: Floats,
    cumulative: Floats,
    inputs: Floats,
    chances: Floats,
    noise: Floats,
    fed: Ints,
    guarded: Ints,
    edges: Floats,
    regimes: Ints,
    states: Floats,
    clean: Floats,
    past: Floats,
    u: Floats,
    new: Floats,
    outputs: Floats,
) -> None:
    n, p, pairs = states.shape[1], clean.shape[1], chances.shape[1]
    for k in range(len(inputs)):
        for column in range(len(u)):
            u[column] = inputs[k, column]
        for path in range(2 * pairs):
            pair, sign = (path, 1.0) if path < pairs else (path - pairs, -1.0)
            for f in range(len(fed)):
                u[fed[f, 0]] = _fed_back(past, path, fed[f, 1], fed[f, 2], fed[f, 3])

            region, before, m = 0, regimes[path], max(-1 - regimes[path], 0)
            for g in range(len(edges)):
                group, at = guarded[g, 0], guarded[g, 1]
                value = u[at] if group == 2 else clean[path, at] if group else states[path, at]
                region += guarded[g, 2] * (value > edges[g])
            while before >= 0 and chances[k, pair] >= cumulative[region, before, m]:
                m += 1
                if m == len(laws) - 1:
                    break
            regimes[path] = m

            for lag in range(past.shape[1] - 1, 0, -1):
                for output in range(p):
                    past[path, lag, output] = past[path, lag - 1, output]
            for row in range(n + p):
                total, error = driven[k, m, row], 0.0
                for state in range(n):
                    total += laws[m, row, state] * (states[path, state] if row < n else new[state])
                for f in range(len(fed)):
                    total += laws[m, row, n + f] * u[fed[f, 0]]
                for source in range(n + p):
                    error += laws[m, row, n + len(fed) + source] * noise[k, pair, source]
                new[row] = min(max(total + sign * error, -RUNAWAY), RUNAWAY)
                if row >= n:
                    clean[path, row - n] = total
                    outputs[k, row - n, path] = past[path, 0, row - n] = new[row]
            for state in range(n):
                states[path, state] = new[state]
