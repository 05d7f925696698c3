"""How a model switches in the long run, and what its guards change, in words."""

from collections.abc import Sequence

import numpy as np

from hybrid_model_learning.arrays import Bools, Floats
from hybrid_model_learning.model.automaton import Automaton, normalised
from hybrid_model_learning.model.guards import Guard, regions

_NO_DIFFERENCE, _ALL_THE_DIFFERENCE = 1.15, 500.0


def long_run_shares(model: Automaton) -> Floats:
    """How often each regime holds, if the guards' regions are equally likely."""
    lazy = (model.transitions.mean(axis=0) + np.eye(model.regimes)) / 2
    return normalised(np.linalg.matrix_power(lazy, 2**20).mean(axis=0) + 1e-9)


def guards_holding(guards: Sequence[Guard]) -> Bools:
    """(regions, guards): which guards hold in each region."""
    lows = [[region[guard.signal][0] for guard in guards] for region in regions(guards)]
    edges = np.array([[low.edge if low else -np.inf for low in row] for row in lows])
    return edges >= [guard.edge for guard in guards]


def guard_sentences(model: Automaton, switches: Bools | None = None) -> list[str]:
    """Each guard's clearest effect: "mode_1 turns into mode_2 5 times as often when v > 0".

    `switches` (modes, modes) marks those that are of interest, if not all are.
    """
    weights = np.eye(len(model.modes))[model.mode_of_regime].T * long_run_shares(model)
    rates = weights / weights.sum(axis=1, keepdims=True) @ model.by_mode(model.transitions)
    rates *= 1 - np.eye(len(model.modes)) if switches is None else switches
    holding, sentences = guards_holding(model.guards), []
    for index, guard in enumerate(model.guards):
        # Pairs of regions that this guard alone tells apart.
        differ = holding[:, None] != holding
        above, below = np.nonzero(
            (differ.sum(2) == 1) & differ[..., index] & holding[:, index, None]
        )
        high, low = rates[above].mean(axis=0) + 1e-12, rates[below].mean(axis=0) + 1e-12
        effects = (high - low) * np.log(high / low)
        pair = np.unravel_index(effects.argmax(), effects.shape)
        ratio = max(high[pair] / low[pair], low[pair] / high[pair])
        switch = f"{model.modes[pair[0]]} turns into {model.modes[pair[1]]}"
        when = guard.words(holds=bool(high[pair] > low[pair]))
        if ratio < _NO_DIFFERENCE:
            sentences.append(f"the modes switch about as often whether or not {guard}")
        elif ratio > _ALL_THE_DIFFERENCE:
            sentences.append(f"{switch} almost only when {when}")
        else:
            sentences.append(f"{switch} {float(f'{ratio:.2g}'):g} times as often when {when}")
    return sentences
