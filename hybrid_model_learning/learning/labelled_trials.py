"""Judging a model of named classes on labelled samples that it has not seen."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hybrid_model_learning.arrays import Floats, Ints
from hybrid_model_learning.inference.passes import smooth_modes
from hybrid_model_learning.model.automaton import Automaton
from hybrid_model_learning.model.series import Series
from hybrid_model_learning.queries.answers import Answered

_FOLDS, _LEAST_GROUPS = 3, 12
_PIECE = 200  # rows. A long log is judged in pieces, so that it is more than one verdict.
_TRAINING_ROWS, _TEST_ROWS = 6000, 1200  # the most for one class in one fold


class Fold(NamedTuple):
    training: list[Ints]  # each class's rows
    test: Ints


def folds_of(said: Answered, bounds: Ints) -> list[Fold]:
    """Whole sequences are held out if every class is in several, and else long blocks."""
    codes, classes = said.codes, len(said.names)
    groups = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
    if len(bounds) <= _FOLDS or (np.count_nonzero(_tally(groups, codes), axis=0) < _FOLDS).any():
        labelled = np.cumsum(codes >= 0)
        blocks = labelled * _LEAST_GROUPS // (labelled[-1] + 1)
        groups = np.cumsum(np.diff(groups + blocks, prepend=0) > 0)
    shares = _tally(groups, codes) / np.bincount(codes + 1, minlength=classes + 1)[1:].clip(1)
    # The largest groups go first, each to the fold that has least of its classes.
    held, fold_of = np.zeros((_FOLDS, classes)), np.zeros(len(shares), int)
    for group in np.argsort(-shares.sum(axis=1), kind="stable"):
        fold_of[group] = (held @ shares[group]).argmin()
        held[fold_of[group]] += shares[group]
    fold, folds = fold_of[groups], []
    own = [np.flatnonzero(codes == code) for code in range(classes)]
    for number in np.unique(fold[codes >= 0]):
        training = [rows[fold[rows] != number] for rows in own]
        folds.append(
            Fold(
                # A class that lies wholly in this fold cannot be held out.
                [
                    thinned(t if len(t) else rows, _TRAINING_ROWS)
                    for t, rows in zip(training, own, strict=True)
                ],
                _test_rows([rows[fold[rows] == number] for rows in own], codes),
            )
        )
    return folds


def _tally(groups: Ints, codes: Ints) -> Ints:
    """(groups, classes): the labelled rows."""
    width = codes.max() + 2
    counts = np.bincount(groups * width + codes + 1, minlength=(groups[-1] + 1) * width)
    return counts.reshape(-1, width)[:, 1:]


def thinned(rows: Ints, most: int) -> Ints:
    """About `most` of the rows, in evenly spread pieces."""
    share, piece = min(most / max(len(rows), 1), 1.0), np.arange(len(rows)) // _PIECE
    return rows[np.ceil((piece + 1) * share) > np.ceil(piece * share)]


def _test_rows(by_class: list[Ints], codes: Ints) -> Ints:
    """Whole pieces of the log, so that the switches within them are judged too."""
    rows = np.sort(np.concatenate(by_class))
    pieces = np.unique(np.concatenate([thinned(each, _TEST_ROWS) // _PIECE for each in by_class]))
    rows = rows[np.isin(rows // _PIECE, pieces)]
    return thinned(rows, _TEST_ROWS * len(by_class))


def credit(model: Automaton, data: Series, said: Answered, rows: Ints) -> Floats:
    """(2, classes): the probability given to the true class, summed over rows, and the rows."""
    test, codes = data.take(rows), said.codes[rows]
    test = replace(test, fresh=test.fresh | (rows % _PIECE == 0))
    beliefs = smooth_modes(model, test).probabilities @ said.matches(model.modes, {}).T
    right, classes = beliefs[np.arange(len(rows)), codes], len(said.names)
    return np.array([np.bincount(codes, right, classes), np.bincount(codes, minlength=classes)])


def balanced(credits: list[Floats]) -> float:
    """The expected balanced accuracy."""
    right, rows = np.sum(credits, axis=0)
    return float((right[rows > 0] / rows[rows > 0]).mean())
