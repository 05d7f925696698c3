"""`modes.csv` and `events.csv`."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hybrid_model_learning.arrays import Floats, Ints
from hybrid_model_learning.results.digest import LogDigest
from hybrid_model_learning.results.mode_lines import mode_lines, spelled_numbers
from hybrid_model_learning.telemetry.tables import guarded

_BLOCK = 32_768  # rows


class ModeColumn(NamedTuple):
    subsystem: str
    names: Sequence[str]
    modes: Ints
    probability: Floats


def write_modes(
    path: Path, log: str, time: Floats, rows: Ints, columns: Iterable[ModeColumn]
) -> None:
    """One log's table. Its times are spelled once, for all the subsystems."""
    blocks = [rows[first : first + _BLOCK] for first in range(0, len(rows), _BLOCK)]
    spelled = [spelled_numbers(time[block]) for block in blocks]
    with path.open("wb") as file:
        file.write(b"log,subsystem,time,mode,probability\n")
        for subsystem, names, modes, probability in columns:
            start, cells = _cells(log, subsystem) + ",", [_cells(name) for name in names]
            for block, times in zip(blocks, spelled, strict=True):
                file.write(mode_lines(start, times, cells, modes[block], probability[block]))


def write_events(
    path: Path,
    logs: Sequence[tuple[LogDigest, Mapping[str, Floats]]],
    names: Mapping[str, Sequence[str]],
) -> None:
    """Each log comes with its events' starts by the recorder's clock, if it has one."""
    dated = any(received for _, received in logs)
    header = ["log", "subsystem", "start", "end", "mode", "probability", "received"][: 6 + dated]
    with path.open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(header)
        for log, received in logs:
            for name, found in log.subsystems.items():
                events, modes = found.events, np.array([guarded(mode) for mode in names[name]])
                columns = [
                    events.start,
                    events.end,
                    modes[events.modes],
                    events.probability.round(4),
                ]
                if dated:
                    columns.append(_dates(received.get(name, np.nan * events.start)))
                owner = guarded(log.name), guarded(name)
                table.writerows(
                    (*owner, *row) for row in zip(*(c.tolist() for c in columns), strict=True)
                )


def _dates(seconds: Floats) -> np.ndarray:
    moments = np.round(np.nan_to_num(seconds) * 1e3).astype("datetime64[ms]")
    return np.where(np.isfinite(seconds), np.datetime_as_string(moments, timezone="UTC"), "")


def _cells(*texts: str) -> str:
    line = io.StringIO()
    csv.writer(line).writerow(map(guarded, texts))
    return line.getvalue().removesuffix("\r\n")
