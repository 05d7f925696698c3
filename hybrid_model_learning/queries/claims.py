"""Which fitted mode each of an operator's names means, in a system that is no wheel."""

import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import count

import numpy as np

from hybrid_model_learning.arrays import Floats
from hybrid_model_learning.model.automaton import UNKNOWN, Automaton, check_sizes
from hybrid_model_learning.queries.answers import Answered, meanings, name_key

_KEEPING_A_NAME = 6.0  # nats: more than one wrong answer can outweigh
_LEAST_SLIP = 1e-3
_WITHIN = 0.9  # of a spare mode's labelled samples under one name make it that name's regime
_LEAST_LABELLED = 0.2  # of its samples


def is_unnamed(mode: str, kinds: Mapping[str, str]) -> bool:
    """Whether it still has the name that learning gave it."""
    return mode in (UNKNOWN, kinds.get(mode)) or bool(re.fullmatch(r"mode_\d+", mode))


def claim_modes(
    model: Automaton, beliefs: Floats, said: Answered, *, settled: bool, merge: bool
) -> Automaton:
    """Gives each name the mode that makes its answers likeliest, or else a copy of that mode.

    `beliefs` is (samples, modes), without the answers. The names of a `settled` model mean
    something already. With `merge`, a spare mode that lies within one name becomes its regime.
    """
    from scipy.optimize import linear_sum_assignment

    slip, modes = max(said.error, _LEAST_SLIP), model.modes
    support = np.log(slip + (1 - 2 * slip) * said.means(beliefs).clip(0, 1))
    scores = np.zeros((len(said.names) + 1, len(modes)))
    np.add.at(scores, said.name_of[:-1], np.nan_to_num(support))
    same = said.matches(modes, {})
    scores = scores[:-1] + _KEEPING_A_NAME * settled * same
    free = np.flatnonzero(np.logical_or(same.any(axis=0), [is_unnamed(m, {}) for m in modes]))
    # A settled mode keeps its spelling.
    spelled = [(meanings(name, modes, {}) or [name])[0] for name in said.names]
    claimants, claimed = linear_sum_assignment(scores[:, free], maximize=True)
    names = {int(free[m]): spelled[n] for n, m in zip(claimants, claimed, strict=True)}
    for mode in (mode for mode in free.tolist() if merge and mode not in names):
        shares = np.bincount(said.codes + 1, beliefs[:, mode], len(spelled) + 1)
        labelled = shares[1:].sum()
        if labelled > _LEAST_LABELLED * shares.sum() and shares[1:].max() > _WITHIN * labelled:
            names[mode] = spelled[shares[1:].argmax()]
    taken = {name_key(name) for name in spelled}
    numbered = (f"mode_{n}" for n in count(1) if f"mode_{n}" not in {*taken, *modes})
    for mode, earlier in enumerate(modes):
        if mode not in names:
            names[mode] = next(numbered) if name_key(earlier) in taken else earlier
    regimes = list(range(model.regimes))
    regime_modes = [names[mode] for mode in model.mode_of_regime.tolist()]
    for n in (n for n in range(len(spelled)) if n not in claimants):
        copies = np.flatnonzero(model.mode_of_regime == scores[n].argmax()).tolist()
        regimes, regime_modes = regimes + copies, regime_modes + [spelled[n]] * len(copies)
    check_sizes(regimes=len(regimes))
    return replace(model.select(regimes), regime_modes=tuple(regime_modes))
