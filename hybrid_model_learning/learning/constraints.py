"""What the M-step may not change."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hybrid_model_learning.arrays import Floats
from hybrid_model_learning.errors import InputError, not_found
from hybrid_model_learning.inference.layout import TAIL, pack
from hybrid_model_learning.model.automaton import COVARIANCES, REGIME_ARRAYS, Automaton

# An array's name, and which of its entries stay: True for all, or a mask that broadcasts to it.
Frozen = Mapping[str, ArrayLike]

_ARRAYS = (*REGIME_ARRAYS, "transitions")


def frozen_mask(model: Automaton, frozen: Frozen) -> Floats:
    """A packed model with ones for the frozen entries."""
    for name in frozen.keys() - {*_ARRAYS, "tail_dof"}:
        raise not_found("parameter to freeze named", name, (*_ARRAYS, "tail_dof"))
    masks: dict[str, Any] = {}
    for name in _ARRAYS:
        values = getattr(model, name)
        try:
            masks[name] = np.broadcast_to(np.asarray(frozen.get(name, False), bool), values.shape)
        except ValueError:
            raise InputError(f"frozen {name} must be a mask of shape {values.shape}") from None
        if name in COVARIANCES and name in frozen:
            _check_covariance_mask(name, masks[name], values)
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
                f"frozen {name}: a covariance's free entries must form blocks on its diagonal, "
                "with zeros beside them"
            )
