"""What the M-step may not change."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hybrid_model_learning.arrays import Bools, Floats
from hybrid_model_learning.errors import InputError, not_found
from hybrid_model_learning.inference.layout import TAIL, pack
from hybrid_model_learning.model.automaton import COVARIANCES, REGIME_ARRAYS, Automaton

# An array's name, and which of its entries stay: True for all, or a mask that broadcasts to it.
Frozen = Mapping[str, ArrayLike]

_ARRAYS = (*REGIME_ARRAYS, "transitions")
_FIXABLE = (*_ARRAYS, "tail_dof")
_TIEABLE = tuple(name for name, axes in REGIME_ARRAYS.items() if axes)
_STABLE_RADIUS = 1 - 1e-6


@dataclass(frozen=True)
class Constraints:
    """What a fit must respect. A list of arrays' names stands for masks that cover them."""

    fixed: Frozen | Sequence[str] = field(default_factory=dict)  # keep the starting values
    tied: Frozen | Sequence[str] = field(default_factory=dict)  # one value in the marked regimes
    forbidden: Sequence[tuple[str, str]] = ()  # modes, (from, to)
    modal: bool = False  # A is block diagonal: real poles, and blocks [[σ, ω], [-ω, σ]]
    stable: bool | float = False  # each A's poles lie within the unit circle, or this radius

    def __post_init__(self) -> None:
        object.__setattr__(self, "fixed", _masks("fixed", self.fixed, _FIXABLE))
        object.__setattr__(self, "tied", _masks("tied", self.tied, _TIEABLE))
        object.__setattr__(self, "forbidden", _pairs(self.forbidden))
        if not isinstance(self.modal, bool):
            raise InputError("modal must be true or false")
        is_radius = isinstance(self.stable, int | float) and 0 < self.stable <= 1
        if not (is_radius or self.stable is False):
            raise InputError("stable must be true, false, or a radius above 0 and at most 1")

    def __bool__(self) -> bool:
        return any(getattr(self, each.name) for each in fields(self))

    @property
    def radius(self) -> float:
        return _STABLE_RADIUS if self.stable is True else float(self.stable or np.inf)


def constraints_from(document: Mapping[str, Any] | None) -> Constraints:
    """Reads the `constraints` key of a subsystem in the model file."""
    keys = [each.name for each in fields(Constraints)]
    if not isinstance(document, Mapping | None):
        raise InputError(f"constraints must be a mapping with any of: {', '.join(keys)}")
    for key in (document or {}).keys() - set(keys):
        raise not_found("constraint named", str(key), keys)
    return Constraints(**{k: value for k, value in (document or {}).items() if value is not None})


def constraints_document(constraints: Constraints) -> dict[str, Any]:
    document = {each.name: getattr(constraints, each.name) for each in fields(constraints)}
    document["forbidden"] = [list(pair) for pair in constraints.forbidden]
    for key in ("fixed", "tied"):
        whole = all(mask is True for mask in document[key].values())
        document[key] = list(document[key]) if whole else dict(document[key])
    return {key: value for key, value in document.items() if value}


def _masks(key: str, given: Any, names: Sequence[str]) -> dict[str, Any]:
    """Masks as plain lists, so that constraints compare, and go to YAML, as they stand."""
    if isinstance(given, str):
        given = [given]
    if isinstance(given, list | tuple):
        given = dict.fromkeys(map(str, given), True)
    if not isinstance(given, Mapping):
        raise InputError(f"{key} must list arrays by name, or map their names to masks")
    masks = {}
    for name, mask in given.items():
        if name not in names:
            raise not_found(f"parameter that can be {key} named", str(name), names)
        try:
            marks = np.asarray(mask, float)
        except (TypeError, ValueError, OverflowError):
            marks = np.array(np.nan)
        if not ((marks == 0) | (marks == 1)).all() or (name == "tail_dof" and marks.ndim):
            raise InputError(
                f"{key} {name} must be true, or a rectangular mask of true and false; "
                "the values themselves come from the model"
            )
        masks[name] = marks.astype(bool).tolist()
    return masks


def _pairs(given: Any) -> tuple[tuple[str, str], ...]:
    if isinstance(given, list | tuple) and all(
        isinstance(pair, list | tuple) and len(pair) == 2 for pair in given
    ):
        return tuple((str(source), str(target)) for source, target in given)
    raise InputError("forbidden must list pairs of modes: [[from, to], ...]")


def spread_masks(key: str, model: Automaton, masks: Any) -> dict[str, Bools]:
    """A mask of its own shape for each of the model's arrays."""
    spread = {}
    for name in _ARRAYS:
        shape = getattr(model, name).shape
        try:
            spread[name] = np.broadcast_to(np.asarray(masks.get(name, False), bool), shape)
        except ValueError:
            raise InputError(f"{key} {name} must be a mask of shape {shape}") from None
    return spread


def frozen_mask(model: Automaton, frozen: Frozen) -> Floats:
    """A packed model with ones for the frozen entries."""
    for name in frozen.keys() - set(_FIXABLE):
        raise not_found("parameter to freeze named", name, _FIXABLE)
    masks: dict[str, Any] = spread_masks("fixed", model, frozen)
    for name in frozen.keys() & COVARIANCES:
        _check_covariance_mask(name, masks[name], getattr(model, name))
    flat = pack(replace(model, **masks))
    flat[TAIL] = bool(frozen.get("tail_dof", False))
    return flat


def _check_covariance_mask(name: str, masks: Any, values: Floats) -> None:
    """The M-step is exact where free entries form blocks that zeros cut off from the rest."""
    for mask, covariance in zip(masks, values, strict=True):
        free = ~mask
        in_blocks = ((free @ free.T) == free).all()
        beside_free = mask & (free.diagonal()[:, None] | free.diagonal())
        if not in_blocks or covariance[beside_free].any():
            raise InputError(
                f"fixed {name}: a covariance's free entries must form blocks on its diagonal, "
                "with zeros beside them"
            )
