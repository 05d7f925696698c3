"""Keeps a copy of whatever a run would overwrite that no earlier run left just so."""

import json
import shutil
import zlib
from collections.abc import Iterable
from itertools import count
from pathlib import Path

_EDITABLE = ("model.yaml", "events.csv", "modes.csv")


def checksums(written: Path) -> dict[str, int]:
    """Of the files that people correct by hand."""
    return {name: _checksum(written / name) for name in _EDITABLE if (written / name).is_file()}


def keep_copies(folder: Path, names: Iterable[str]) -> list[str]:
    """Returns a warning for each copy."""
    try:
        known = dict(json.loads((folder / "summary.json").read_bytes())["checksums"])
    except (OSError, ValueError, LookupError, TypeError):
        known = {}
    warnings = []
    for path in (folder / name for name in sorted(names) if (folder / name).is_file()):
        if known and (path.name not in _EDITABLE or known.get(path.name) == _checksum(path)):
            continue
        copies = (path.with_name(f"{path.name}.{number}.bak") for number in count(1))
        copy = shutil.copy2(path, next(each for each in copies if not each.exists()))
        warnings.append(f"{path} was changed or written by someone else; it is kept as {copy}")
    return warnings


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(2**20):
            checksum = zlib.crc32(block, checksum)
    return checksum
