"""A labels file of each subsystem's kinds of mode, for `hml score`."""

import csv
import io
import os
from collections.abc import Iterable
from pathlib import Path

from hybrid_model_learning.errors import InputError
from hybrid_model_learning.files import staged, write_atomically
from hybrid_model_learning.onboard.kinds import KIND_NAMES
from hybrid_model_learning.telemetry.tables import guarded

_MARGIN = 1000  # ns, so that a label holds its end samples however a reader rounds their stamps


class KindRecord:
    """Keeps a row for each stretch of one kind, so that a long run takes little memory."""

    def __init__(self, name: str, parameter: str) -> None:
        """The path is checked now, so that a long run does not end with nowhere to write."""
        self._path = path = Path(name).expanduser()
        self._stretches: dict[str, list[list[int]]] = {}
        if os.path.lexists(path):
            raise InputError(f"parameter: {parameter}: {path} already exists; choose a new name")
        try:
            with staged(path.parent):
                pass
        except OSError as error:
            raise InputError(f"parameter: {parameter}: {path}: {error.strerror}") from None

    def add(self, stamp: int, subsystems: Iterable[str], kinds: Iterable[int]) -> None:
        for name, kind in zip(subsystems, kinds, strict=True):
            stretches = self._stretches.setdefault(name, [])
            if stretches and stretches[-1][2] == kind and stamp >= stretches[-1][1]:
                stretches[-1][1] = stamp
            else:
                stretches.append([stamp, stamp, kind])

    def write(self) -> None:
        if not self._stretches:
            return
        text = io.StringIO()
        table = csv.writer(text, lineterminator="\n")
        table.writerow(["subsystem", "start", "end", "mode"])
        for name, stretches in self._stretches.items():
            for first, last, kind in stretches:
                times = (f"{stamp / 1e9:.6f}" for stamp in (first - _MARGIN, last + _MARGIN))
                table.writerow([guarded(name), *times, KIND_NAMES[kind]])
        write_atomically(self._path, text.getvalue())
