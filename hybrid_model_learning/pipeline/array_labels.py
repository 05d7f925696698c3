"""The `labels` of Python's `learn`, as answers."""

from pathlib import Path
from typing import Any

import numpy as np

from hybrid_model_learning.errors import InputError
from hybrid_model_learning.pipeline.label_rows import LogClocks, clock_of
from hybrid_model_learning.pipeline.sources import Sources
from hybrid_model_learning.queries.answers import Answer
from hybrid_model_learning.results.labels import read_labels


def array_labels(labels: Any, sources: Sources) -> tuple[Answer, ...]:
    """From answers, a labels file, a name for each log, or a name for each sample."""
    if labels is None:
        return ()
    if isinstance(labels, str | Path):
        clocks = LogClocks(map(clock_of, sources.logs), sources.subsystems)
        return tuple(clocks.answers(read_labels(labels)))
    listed = isinstance(labels, list | tuple)
    if listed and all(isinstance(each, Answer) for each in labels):
        return tuple(labels)
    counts = [len(log.recording.values) for log in sources.logs]
    if not hasattr(labels, "__len__") or len(labels) not in (len(counts), sum(counts)):
        raise InputError(
            f"labels must have an entry for each of the {sum(counts)} samples,"
            f" or for each of the {len(counts)} logs"
        )
    starts = np.cumsum([0, *counts]).tolist()
    if len(labels) != len(counts):
        whole = np.asarray(labels, object)
        labels = [whole[start : start + n] for start, n in zip(starts, counts, strict=False)]
    return tuple(
        answer
        for each, start, count in zip(labels, starts, counts, strict=False)
        for answer in _of_log(np.asarray(each, object), start, count, list(sources.subsystems))
    )


def _of_log(cells: np.ndarray, start: int, count: int, subsystems: list[str]) -> list[Answer]:
    if cells.shape not in ((), (count,), (count, len(subsystems))):
        raise InputError(
            f"labels has shape {cells.shape}; expected ({count},) or ({count}, {len(subsystems)})"
        )
    owners: list[str | None] = [*subsystems] if cells.ndim == 2 else [None]
    columns = np.broadcast_to(cells, (count, *cells.shape[1:])).reshape(count, -1).T
    answers = []
    for owner, column in zip(owners, np.where(columns == columns, columns, ""), strict=True):  # NaN
        firsts = np.flatnonzero(np.append(True, column[1:] != column[:-1])).tolist()
        for first, stop in zip(firsts, [*firsts[1:], count], strict=True):
            if name := _name(column[first]):
                place = f"the label of sample {start + first}"
                answers.append(Answer(owner, start + first, start + stop - 1, name, place))
    return answers


def _name(cell: object) -> str:
    """Empty for no label. As in scikit-learn, that is what -1 means."""
    if isinstance(cell, float | np.floating) and float(cell).is_integer():
        cell = int(cell)
    return "" if cell is None or cell == -1 else str(cell).strip()
