"""The value of asking about one sample, and batches of questions that do not repeat each other."""

import heapq
import math
from typing import Literal, NamedTuple

import numpy as np

from hybrid_model_learning.arrays import Bools, Floats, Ints
from hybrid_model_learning.compiled import lean_kernel, step
from hybrid_model_learning.model.automaton import Automaton

# The expected number of samples put right, or the thesis's mutual information in bits.
Criterion = Literal["error", "information"]

_CANDIDATES_A_QUESTION, _LEAST_CANDIDATES = 10, 1000
_BLOCKS_A_CANDIDATE = 10
_FARTHEST = 1000  # samples that one answer is credited with, on each side
_FAINTEST = 0.02  # the least pull of an answer on a neighbour that counts
_SURE = 1e-9


class Pick(NamedTuple):
    first_row: int
    last_row: int
    value: float


def mutual_information(probabilities: Floats, error: float) -> Floats:
    """H(Q) - H(Q | mode) in bits, for each row (Gil's 4.6, 4.7 and 4.15)."""
    count = probabilities.shape[-1]
    noise = np.where(np.eye(count, dtype=bool), 1 - error, error / max(count - 1, 1))

    def entropy(p: Floats) -> Floats:
        return -(p * np.log2(np.maximum(p, 1e-300))).sum(axis=-1)

    return np.maximum(entropy(probabilities @ noise) - probabilities @ entropy(noise), 0.0)


def stickiness(model: Automaton) -> Floats:
    """For each mode, the odds of being in it after being in it, over those after any other."""
    moves = model.by_mode(model.transitions.mean(axis=0)).clip(_SURE, 1 - _SURE)
    odds = np.ones(len(model.modes))
    for mode in range(len(odds) if len(odds) > 1 else 0):
        own = model.mode_of_regime == mode
        stay, enter = moves[own, mode].mean(), moves[~own, mode].mean()
        odds[mode] = stay * (1 - enter) / ((1 - stay) * enter)
    return odds


@step
def _both(p: float, q: float, odds: float) -> float:
    """P(A and B) from P(A), P(B) and their odds ratio, which evidence on each leaves as it was."""
    s = 1 + (p + q) * (odds - 1)
    return 2 * odds * p * q / (s + math.sqrt(max(s * s - 4 * odds * (odds - 1) * p * q, 0.0)))


@lean_kernel
def _gain(
    beliefs: Floats, fresh: Bools, odds: Floats, error: float, row: int, taken: Floats, take: bool
) -> float:
    """The drop in expected mode errors from an answer at `row`, beyond what is `taken`.

    Whether a sample is in `row`'s likeliest mode is taken for a Markov chain, so the answer's
    pull on a neighbour is a product of slopes. With `take`, this enters each sample's drop in
    `taken[0]`, and the share of its variance that the answer explains in `taken[1]`.
    """
    mode = 0
    for other in range(beliefs.shape[1]):
        mode = other if beliefs[row, other] > beliefs[row, mode] else mode
    here = min(beliefs[row, mode], 1 - _SURE)
    yes, total = here * (1 - error) + (1 - here) * error, 0.0
    for way in (1, -1):
        k, p, pull = row, here, 1.0
        while True:
            if k != row or way == 1:
                rival = 0.0
                for other in range(beliefs.shape[1]):
                    rival = rival if other == mode else max(rival, beliefs[k, other])
                lead, shift = p - rival, 2 * pull * here * (1 - here) * (1 - 2 * error)
                drop = (abs(lead * yes + shift) + abs(lead * (1 - yes) - shift) - abs(lead)) / 2
                total += max(drop - taken[0, k], 0.0)
                if take:
                    taken[0, k] = max(taken[0, k], drop)
                    taken[1, k] = max(taken[1, k], pull**2 * here * (1 - here) / (p * (1 - p)))
            k += way
            if not 0 <= k < len(fresh) or fresh[k + (way < 0)] or abs(k - row) > _FARTHEST:
                break
            q = min(max(beliefs[k, mode], _SURE), 1 - _SURE)
            pull *= (_both(p, q, odds[mode]) - p * q) / (p * (1 - p))
            p = q
            if abs(pull) < _FAINTEST:
                break
    return total


@lean_kernel
def _most_doubtful(beliefs: Floats, asked: Bools, block: int, rows: Ints, doubts: Floats) -> None:
    """In each block of rows, the one whose likeliest mode is least likely."""
    for b in range(len(rows)):
        doubts[b] = -1.0
        for k in range(b * block, min((b + 1) * block, len(asked))):
            best = 0.0
            for mode in range(beliefs.shape[1]):
                best = max(best, beliefs[k, mode])
            if 1 - best > doubts[b] and not asked[k]:
                rows[b], doubts[b] = k, max(1 - best, 0.0)


def choose_samples(
    model: Automaton,
    beliefs: Floats,
    fresh: Bools,
    asked: Bools,
    count: int,
    error: float,
    criterion: Criterion = "error",
) -> list[Pick]:
    """Greedily, each valued for what the earlier ones leave. `beliefs` is (samples, modes)."""
    beliefs = np.ascontiguousarray(beliefs, float)
    most = max(_CANDIDATES_A_QUESTION * count, _LEAST_CANDIDATES)
    block = max(len(beliefs) // (_BLOCKS_A_CANDIDATE * most), 1)
    rows = np.zeros(-(-len(beliefs) // block), np.int64)
    doubts = np.empty(len(rows))
    _most_doubtful(beliefs, asked, block, rows, doubts)
    best = np.argsort(-doubts, kind="stable")[:most]
    rows = rows[best[doubts[best] >= 0]]
    odds, taken = stickiness(model), np.zeros((2, len(beliefs)))
    bits = dict(zip(rows.tolist(), mutual_information(beliefs[rows], error).tolist(), strict=True))

    def value(row: int) -> float:
        if criterion == "information":
            return bits[row] * max(1 - float(taken[1, row]), 0.0)
        # Information breaks the tie among samples that no one answer would turn.
        return _gain(beliefs, fresh, odds, float(error), row, taken, False) + 1e-6 * bits[row]

    heap = [(-value(row), row) for row in bits]
    heapq.heapify(heap)
    picks: list[Pick] = []
    while heap and len(picks) < count:
        row = heapq.heappop(heap)[1]
        worth = value(row)
        if heap and worth < -heap[0][0]:  # Values only fall, so a stale one is an upper bound.
            heapq.heappush(heap, (-worth, row))
        else:
            _gain(beliefs, fresh, odds, float(error), row, taken, True)
            picks.append(Pick(row, row, worth))
    return picks
