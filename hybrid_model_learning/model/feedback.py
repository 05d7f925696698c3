"""A model whose inputs include its own past outputs, as one linear system for each regime."""

from collections.abc import Mapping

import numpy as np

from hybrid_model_learning.arrays import Floats
from hybrid_model_learning.model.automaton import Automaton
from hybrid_model_learning.model.features import Feature


def loop_poles(model: Automaton, features: Mapping[str, Feature], regime: int) -> Floats:
    """The magnitudes of the poles, greatest first, with the outputs fed back."""
    n, p = len(model.states), len(model.outputs)
    fed = {
        column: (feature.lag - 1) * p + model.outputs.index(feature.signal)
        for column, feature in enumerate(features.values())
        if feature.signal in model.outputs and feature.form == "value" and feature.lag > 0
    }
    past = (max(fed.values(), default=-1) // p + 1) * p
    picks = np.zeros((len(model.inputs), n + past))
    picks[list(fed), [n + place for place in fed.values()]] = 1.0
    loop = np.eye(n + past, k=-p)
    loop[:n] = model.A[regime] @ np.eye(n, n + past) + model.B[regime] @ picks
    if past:
        loop[n : n + p] = model.C[regime] @ loop[:n] + model.D[regime] @ picks
    return -np.sort(-np.abs(np.linalg.eigvals(loop)))


def steady_gains(
    model: Automaton, features: Mapping[str, Feature], signals: tuple[str, ...], regime: int
) -> Floats:
    """(outputs, signals): how far each output settles for a unit step in each signal."""
    inner = np.linalg.pinv(np.eye(len(model.states)) - model.A[regime])
    per_feature = model.C[regime] @ inner @ model.B[regime] + model.D[regime]
    named = (*model.outputs, *signals)
    reads = [[f.signal == s and f.form == "value" for s in named] for f in features.values()]
    per_signal = per_feature @ np.reshape(reads, (len(features), len(named)))
    p = len(model.outputs)
    return np.linalg.pinv(np.eye(p) - per_signal[:, :p]) @ per_signal[:, p:]
