"""A table of snapshots in; the summary, the points' ages and the report out."""

import json
from pathlib import Path

import numpy as np

from hybrid_model_learning.arrays import Floats
from hybrid_model_learning.errors import InputError, not_found
from hybrid_model_learning.files import staged
from hybrid_model_learning.names import positions
from hybrid_model_learning.report.snapshots import render_report
from hybrid_model_learning.settings.unordered import UnorderedOptions, UnorderedSettings
from hybrid_model_learning.telemetry.tables import Coded, Table, read_table, write_table
from hybrid_model_learning.unordered import SnapshotDynamics, learn_unordered
from hybrid_model_learning.unordered.checks import check_width

_FILES = "summary.json", "ages.csv", "report.html"


def learn_table(settings: UnorderedSettings) -> tuple[list[str], SnapshotDynamics]:
    """Learns from the table and writes the results. Returns the coordinates' names too."""
    table = read_table(settings.table)
    _check_folder(settings.out, settings.table)
    names = _coordinates(table, settings)
    points = np.column_stack([_coordinate(table, name, bool(settings.column)) for name in names])
    result = learn_unordered(
        points,
        names=names,
        start=settings.start,
        ages=None if settings.age is None else table.numbers(settings.age),
        **settings.model_dump(include=set(UnorderedOptions.model_fields)),
    )
    with staged(settings.out) as scratch:
        summary, ages, report = (scratch / name for name in _FILES)
        summary.write_text(json.dumps(_summary(names, result), indent=2) + "\n", encoding="utf-8")
        _write_ages(ages, result)
        page = render_report(settings.table.name, names, points, result)
        report.write_text(page, encoding="utf-8", errors="backslashreplace")
    return names, result


def _check_folder(out: Path, table: Path) -> None:
    if out.exists() and not out.is_dir():
        raise InputError(f"{out}: not a folder")
    if any((out / name).exists() and (out / name).samefile(table) for name in _FILES):
        raise InputError(f"{table}: the results would replace it; choose another --out")
    if (out / "model.yaml").exists() or (out / "modes.csv").exists():
        raise InputError(f"{out}: holds another command's results; choose another --out")


def _coordinates(table: Table, settings: UnorderedSettings) -> list[str]:
    """In the table's order, whatever the order of the options."""

    def places(names: tuple[str, ...]) -> set[int]:
        for name in names:
            if name not in table:
                raise InputError(f"{table.path}: {not_found('column', name, table.columns)}")
        return {place for name in names for place in positions(name, table.columns)}

    chosen = places(settings.column) or set(range(len(table.columns)))
    chosen -= places(settings.ignore) | places(() if settings.age is None else (settings.age,))
    check_width(len(chosen))
    return [table.columns[place] for place in sorted(chosen)]


def _coordinate(table: Table, name: str, asked_for: bool) -> Floats:
    try:
        values = table.numbers(name)
    except InputError as error:
        raise InputError(f"{error}; correct it, or leave the column out with --ignore") from None
    if not asked_for and len(values) > 2 and values[0] % 1 == 0 and np.all(np.diff(values) == 1):
        raise InputError(
            f"{table.path}: column {name!r} only numbers the rows; leave it out with --ignore"
        )
    return values


def _summary(names: list[str], result: SnapshotDynamics) -> dict[str, object]:
    return {
        "A": result.A.tolist(),
        "noise_variance": result.noise_variance,
        "method": result.method,
        "columns": names,
        "start": result.start.tolist(),
        "rate": result.rate,
        "direction": result.direction,
        "dynamics_found": result.dynamics_found,
        "evidence": result.evidence,
        "points": int(np.isfinite(result.ages).sum()),
        "incomplete_rows": result.incomplete_rows,
        "warnings": list(result.warnings),
    }


def _write_ages(path: Path, result: SnapshotDynamics) -> None:
    count = len(result.ages)
    columns = {
        "row": np.arange(1, count + 1),
        "age": result.ages,
        "age_deviation": result.age_deviations,
        # As text, since a column of numbers with blanks would be written with decimal points.
        "predecessor": Coded(result.predecessors + 1, ["", *map(str, range(1, count + 1))]),
    }
    write_table(path, columns)
