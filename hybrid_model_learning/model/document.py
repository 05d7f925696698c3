"""An automaton as plain lists and mappings: its part of the model file."""

import math
from typing import Any

import numpy as np

from hybrid_model_learning.errors import InputError, not_found
from hybrid_model_learning.model.automaton import REGIME_ARRAYS, Automaton, automaton, check_sizes

_NAME_LISTS = ("states", "outputs", "inputs", "guards")
_NUMBERS = ("tail_dof", "sample_weight")
_KEYS = (*_NAME_LISTS, *_NUMBERS, "regimes", "transitions")


def automaton_document(model: Automaton) -> dict[str, Any]:
    document: dict[str, Any] = {
        key: [str(name) for name in getattr(model, key)] for key in _NAME_LISTS
    }
    if math.isfinite(model.tail_dof):
        document["tail_dof"] = float(model.tail_dof)
    if model.sample_weight != 1:
        document["sample_weight"] = float(model.sample_weight)
    arrays = {name: getattr(model, name) for name in REGIME_ARRAYS if getattr(model, name).size}
    document["regimes"] = [
        {"mode": mode} | {name: array[regime].tolist() for name, array in arrays.items()}
        for regime, mode in enumerate(model.regime_modes)
    ]
    return document | {"transitions": model.transitions.tolist()}


def automaton_from(document: dict[str, Any]) -> Automaton:
    """Checks everything. An array that a regime leaves out is zero, or has its default."""
    for key in document.keys() - set(_KEYS):
        raise not_found("automaton key", str(key), _KEYS)
    for key in _NAME_LISTS:
        names = document.get(key, [])
        if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
            raise InputError(f"{key} must be a list of texts")
    for key in document.keys() & _NUMBERS:
        value = document[key]
        if not (isinstance(value, float) or (type(value) is int and abs(value) < 2**63)):
            raise InputError(f"{key} must be a number")
    regimes = document.get("regimes")
    if not (regimes and isinstance(regimes, list) and all(isinstance(r, dict) for r in regimes)):
        raise InputError("regimes must be a list of mappings, each with at least R")
    modes = [regime.get("mode", f"mode_{index + 1}") for index, regime in enumerate(regimes)]
    if not all(isinstance(mode, str) and mode for mode in modes):
        raise InputError("each regime's mode must be a name")
    named = {str(name) for regime in regimes for name in regime} - {"mode"}
    check_sizes(regimes=len(regimes))
    arrays = {name: _stacked(name, [each.get(name) for each in regimes]) for name in sorted(named)}
    options = {key: value for key, value in document.items() if key != "regimes"}
    return automaton(regime_modes=modes, **options, **arrays)


def _stacked(name: str, values: list[Any]) -> Any:
    if name not in REGIME_ARRAYS:
        raise not_found("model array", name, REGIME_ARRAYS)
    try:
        given = [
            np.array(v, float, ndmin=len(REGIME_ARRAYS[name])) for v in values if v is not None
        ]
        filled, default = iter(given), np.zeros_like(given[0])
        if name == "initial_covariance":
            default = np.eye(len(default))
        return np.array([default if v is None else next(filled) for v in values])
    except (TypeError, ValueError, IndexError, OverflowError):
        raise InputError(f"{name} must be numbers, of one shape in every regime") from None
