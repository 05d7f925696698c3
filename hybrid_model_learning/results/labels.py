"""Labels files: what someone knows of the modes, as stretches of time."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from hybrid_model_learning.errors import InputError
from hybrid_model_learning.names import folded

MOST_BYTES = 256 * 2**20


class Label(NamedTuple):
    """None stands for every log, every subsystem, or an open end. Both ends are inclusive."""

    log: str | None
    subsystem: str | None
    start: float | None
    end: float | None
    mode: str
    place: str = "a label"  # names the label in an error
    origin: str = ""  # the file that a saved label came from; empty for the answer to a question


def read_labels(path: Path | str) -> list[Label]:
    """The rows that name a mode. A row with an empty `mode` is a question still open."""
    from hybrid_model_learning.telemetry.tables import read_table

    if Path(path).is_file() and Path(path).stat().st_size > MOST_BYTES:
        raise InputError(f"{path}: larger than the limit of {MOST_BYTES // 2**20} MB for labels")
    table = read_table(path)
    modes = table.texts("mode")
    by_sample = "time" in table and "start" not in table and "end" not in table  # as modes.csv
    logs, subsystems = (
        [text or None for text in table.texts(name)] if name in table else [None] * len(table)
        for name in ("log", "subsystem")
    )
    starts, ends = (
        [None if math.isnan(time) else time for time in table.seconds(name).tolist()]
        if name in table
        else [None] * len(table)
        for name in (("time", "time") if by_sample else ("start", "end"))
    )
    origins = table.texts("origin") if "origin" in table else [""] * len(table)
    rows = zip(logs, subsystems, starts, ends, modes, strict=True)
    labels = [Label(*row, table.place(i), origins[i]) for i, row in enumerate(rows) if row[-1]]
    whole: dict[tuple[str | None, ...], Label] = {}
    for label in labels:
        if label.start is None and label.end is None:
            # The usual cause is a column under another name, which would else pass unnoticed.
            other = whole.setdefault((*label[:2], label.origin), label)
            if folded(other.mode) != folded(label.mode):
                raise InputError(
                    f"{label.place}: {label.mode} and {other.mode} both cover the whole of"
                    f" {label.log or 'every log'}; set them apart with log, start and end columns"
                )
        if label.start is not None and label.end is not None and label.end < label.start:
            raise InputError(f"{label.place}: end {label.end} is before start {label.start}")
    return labels


def write_labels(path: Path, labels: Sequence[Label], **more: Sequence[object]) -> None:
    """`more` are further columns."""
    from hybrid_model_learning.telemetry.tables import write_table

    columns: dict[str, Sequence[object]] = {}
    for index, name in enumerate(Label._fields[:5]):
        blank = math.nan if name in ("start", "end") else ""
        columns[name] = [blank if label[index] is None else label[index] for label in labels]
    write_table(path, columns | more)
