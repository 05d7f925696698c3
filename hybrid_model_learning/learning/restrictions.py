"""Constraints applied to one model: which entries move, which move together, and a legal start."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hybrid_model_learning.arrays import Bools, Floats, Ints
from hybrid_model_learning.errors import InputError, not_found
from hybrid_model_learning.inference.layout import HEADER, TAIL, pack, unpack
from hybrid_model_learning.learning.constraints import (
    Constraints,
    Frozen,
    frozen_mask,
    spread_masks,
)
from hybrid_model_learning.model.automaton import COVARIANCES, REGIME_ARRAYS, Automaton

_WORST_BASIS = 1e7  # condition number


class Restrictions(NamedTuple):
    """Each array is laid out as the packed model is."""

    start: Automaton  # a model near the given one that meets every equality
    mask: Floats  # as from `frozen_mask`
    groups: Ints  # entries with the same number share one value,
    signs: Floats  # up to this sign


def restrict(model: Automaton, frozen: Frozen | None, constraints: Constraints) -> Restrictions:
    given: Any = constraints.fixed
    fixed: dict[str, Any] = spread_masks("fixed", model, given)
    frozen_mask(model, frozen or {})
    for name, mask in spread_masks("fixed", model, frozen or {}).items():
        fixed[name] = fixed[name] | mask
    tied = spread_masks("tied", model, constraints.tied)
    model = _without_forbidden(model, constraints, fixed["transitions"])
    if constraints.modal and model.states and not _basis_matters(model, fixed, tied):
        model = _in_modal_basis(model)

    places, flat = places_in(model), pack(model)
    signs, links = np.ones(len(flat)), _tie_links(places, tied)
    if constraints.modal:
        model, fixed["A"] = _modal_pattern(model, fixed["A"], places.A, links, signs)
        flat = pack(model)
    groups = _connected(len(flat), links)
    held = pack(replace(model, **fixed)) != 0
    held[:HEADER] = False
    held = _share_values(flat, held, groups, signs, places)
    model = unpack(flat, model)
    fixed = {name: held[getattr(places, name)] for name in fixed}
    fixed["tail_dof"] = given.get("tail_dof") or (frozen or {}).get("tail_dof", False)
    return Restrictions(model, frozen_mask(model, fixed), groups, signs)


def places_in(model: Automaton) -> Any:
    """The model with, for each entry of its arrays, that entry's place in the packed vector."""
    flat = pack(model)
    flat[TAIL], flat[HEADER:] = 0, np.arange(HEADER, len(flat))
    places = unpack(flat, model)
    names = (*REGIME_ARRAYS, "transitions")
    return replace(places, **{name: getattr(places, name).astype(int) for name in names})


def in_basis(model: Automaton, basis: Floats) -> Automaton:
    """The same model, with states z such that x = basis z. No guard may read a state."""
    inverse = np.linalg.inv(basis)
    Q, spread = (inverse @ each @ inverse.T for each in (model.Q, model.initial_covariance))
    return replace(
        model,
        A=inverse @ model.A @ basis,
        B=inverse @ model.B,
        b=model.b @ inverse.T,
        Q=(Q + Q.swapaxes(1, 2)) / 2,
        C=model.C @ basis,
        initial_mean=model.initial_mean @ inverse.T,
        initial_covariance=(spread + spread.swapaxes(1, 2)) / 2,
    )


def _without_forbidden(model: Automaton, constraints: Constraints, fixed: Bools) -> Automaton:
    if not constraints.forbidden:
        return model
    modes, banned = np.array(model.regime_modes), np.zeros(model.transitions.shape, bool)
    for source, target in constraints.forbidden:
        for mode in {source, target} - set(model.modes):
            raise not_found("mode for a forbidden transition named", mode, model.modes)
        pair = np.outer(modes == source, modes == target)
        if (model.transitions * fixed * pair).any():
            raise InputError(f"forbidden: {source} to {target} is also fixed above zero")
        banned |= pair
    freed = (model.transitions * banned).sum(axis=2, keepdims=True)
    open_ = model.transitions * ~(banned | fixed)
    room = open_.sum(axis=2, keepdims=True)
    for _, regime, _ in np.argwhere((freed > 0) & (room == 0)):
        raise InputError(f"forbidden: {modes[regime]} is left with no transition that it can take")
    gained = open_ * freed / np.where(room > 0, room, 1)
    return replace(model, transitions=model.transitions * ~banned + gained)


def _basis_matters(model: Automaton, fixed: dict[str, Bools], tied: dict[str, Bools]) -> bool:
    on_states = [name for name, axes in REGIME_ARRAYS.items() if "n" in axes]
    return any(guard.signal in model.states for guard in model.guards) or any(
        (fixed[name].any() and (getattr(model, name).any() or not _whole(fixed[name])))
        or not _whole(tied[name])
        for name in on_states
    )


def _whole(masks: Bools) -> bool:
    return all(mask.all() or not mask.any() for mask in masks)


def _in_modal_basis(model: Automaton) -> Automaton:
    """Unless it is there already: in the basis of the first regime's poles, the slowest first."""
    A = model.A[0]
    turning = _turning(model.A)
    if not model.A[:, ~_blocks(len(A), turning)].any() and all(
        np.allclose([A[i, i], A[i, i + 1]], [A[i + 1, i + 1], -A[i + 1, i]]) for i in turning
    ):
        return model
    poles, vectors = np.linalg.eig(A)
    columns = []
    for index in np.argsort(-np.abs(poles), kind="stable"):
        if poles[index].imag >= 0:
            vector = vectors[:, index]
            columns += [vector.real, vector.imag] if poles[index].imag else [vector.real]
    basis = np.column_stack(columns)
    if not np.linalg.cond(basis) < _WORST_BASIS:
        mode = model.regime_modes[0]
        raise InputError(f"modal: A of {mode} has a repeated pole, and no modal form")
    model = in_basis(model, basis)
    model.A[0][np.abs(model.A[0]) < 1e-8] = 0  # Rounding must not look like a block.
    return replace(model, A=model.A * _blocks(len(A), _turning(model.A[:1])))


def _turning(A: Floats) -> list[int]:
    """Where the 2 × 2 blocks start: at neighbouring states that turn into each other."""
    starts: list[int] = []
    for i in range(A.shape[1] - 1):
        if i - 1 not in starts and (A[:, i, i + 1] * A[:, i + 1, i] < 0).any():
            starts.append(i)
    return starts


def _blocks(states: int, turning: list[int]) -> Bools:
    inside = np.eye(states, dtype=bool)
    for i in turning:
        inside[i, i + 1] = inside[i + 1, i] = True
    return inside


def _modal_pattern(
    model: Automaton, fixed: Bools, places: Ints, links: list[Ints], signs: Floats
) -> tuple[Automaton, Bools]:
    """Zeros A outside its blocks, and adds the blocks' equalities to `links` and `signs`."""
    turning = _turning(model.A)
    outside = ~_blocks(len(model.states), turning)
    for regime, row, column in np.argwhere(model.A * fixed * outside):
        raise InputError(
            f"modal: A[{row}][{column}] of {model.regime_modes[regime]} must be 0, but is fixed"
        )
    for i in turning:
        links.append(np.array([places[:, i, i], places[:, i + 1, i + 1]]))
        links.append(np.array([places[:, i, i + 1], places[:, i + 1, i]]))
        signs[places[:, i + 1, i]] = -1
    return replace(model, A=model.A * ~outside), fixed | outside


def _tie_links(places: Any, tied: dict[str, Bools]) -> list[Ints]:
    links = []
    for name, mask in tied.items():
        if name in COVARIANCES and not _whole(mask):
            raise InputError(f"tied {name}: a covariance is tied whole, or not at all")
        entries = getattr(places, name)
        first = np.take_along_axis(entries, mask.argmax(axis=0)[None], axis=0)
        links.append(np.array([entries[mask], np.broadcast_to(first, mask.shape)[mask]]))
    return links


def _connected(size: int, links: list[Ints]) -> Ints:
    """For each entry, the first entry that a chain of links joins it to."""
    groups, (left, right) = np.arange(size), np.hstack(links)
    while (groups[left] != groups[right]).any():
        np.minimum.at(groups, left, groups[right])
        np.minimum.at(groups, right, groups[left])
    return groups


def _share_values(flat: Floats, held: Bools, groups: Ints, signs: Floats, places: Any) -> Bools:
    """Gives each group its fixed member's value, or else its mean. Returns what is now fixed."""
    values = flat * signs
    shared = np.bincount(groups, values) / np.maximum(np.bincount(groups), 1)
    shared[groups[held]] = values[held]
    clash = held & ~np.isclose(shared[groups], values, rtol=1e-9, atol=0)
    for name in REGIME_ARRAYS if clash.any() else ():
        if clash[getattr(places, name)].any():
            modal = name == "A" and signs.min() < 0
            raise InputError(
                f"{'modal or tied' if modal else 'tied'} {name}: "
                "entries that must be equal are fixed at different values"
            )
    flat[:] = shared[groups] * signs
    return np.bincount(groups, held)[groups] > 0
