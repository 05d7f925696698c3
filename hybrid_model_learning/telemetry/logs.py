"""Opening logs, and finding them in folders."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from hybrid_model_learning.errors import InputError
from hybrid_model_learning.names import words
from hybrid_model_learning.telemetry.bag_files import is_bag_file, is_bag_folder
from hybrid_model_learning.telemetry.bags import Bag
from hybrid_model_learning.telemetry.base_log import Log
from hybrid_model_learning.telemetry.table_logs import TableLog

__all__ = ["Log", "expand_logs", "log_names", "open_log"]

_LOG_SUFFIXES = (".csv", ".tsv", ".parquet", ".bag", ".active", ".mcap", ".db3", ".zstd")
_RESULTS = ("answers", "queries", "events", "modes", "prediction")


@contextmanager
def open_log(path: Path | str, msg_paths: Sequence[Path | str] = ()) -> Iterator[Log]:
    """A bag or a table. `msg_paths` are folders of `.msg` files, for types that a bag lacks."""
    path = _existing(path)
    if path.is_dir() and not is_bag_folder(path):
        logs = expand_logs([path])
        if len(logs) > 1:
            some = ", ".join(log_names(logs)[:5])
            raise InputError(f"{path} holds {len(logs)} logs; name one, such as {some}")
        path = logs[0]
    is_bag = path.is_dir() or is_bag_file(path)
    with closing(Bag(path, msg_paths) if is_bag else TableLog(path)) as log:
        yield log


def expand_logs(paths: Iterable[Path | str]) -> list[Path]:
    """Each log once. A folder that is not a bag stands for the logs in and below it."""
    given = [_existing(path) for path in paths]
    logs: dict[Path, Path] = {}
    for path in given:
        if _is_labels_of(path, given):  # as `logs/*` gives it
            continue
        found = list(_logs_in(path, set())) if path.is_dir() else [path]
        if not found:
            raise InputError(f"{path}: no bags or tables in this folder")
        for log in found:
            logs.setdefault(log.resolve(), log)
    return list(logs.values())


def log_names(paths: Sequence[Path | str]) -> list[str]:
    """Each log's file name, with as many of its folders as tell it from the others."""
    parts = [Path(os.path.abspath(path)).parts[1:] for path in paths]  # noqa: PTH100
    depths = dict.fromkeys(parts, 1)
    while True:
        names = {path: "/".join(path[-depth:]) for path, depth in depths.items()}
        uses = Counter(names.values())
        clashing = [path for path in depths if uses[names[path]] > 1 and depths[path] < len(path)]
        if not clashing:
            return [names[path] for path in parts]
        for path in clashing:
            depths[path] += 1


def _existing(given: Path | str) -> Path:
    path = Path(given)
    if not (path.is_file() or path.is_dir()):
        raise InputError(f"{path}: {'not a file' if path.exists() else 'no such file or folder'}")
    return path.parent if path.name == "metadata.yaml" else path


def _is_labels_of(path: Path, logs: Sequence[Path]) -> bool:
    stem = path.name.removesuffix(".labels.csv")
    return stem != path.name and bool(stem) and path.with_name(stem) in logs


def _logs_in(folder: Path, seen: set[Path]) -> Iterator[Path]:
    if folder.resolve() in seen:
        return
    seen.add(folder.resolve())
    if is_bag_folder(folder):
        yield folder
        return
    has_results = (folder / "summary.json").exists() and (folder / "modes.csv").exists()
    for path in sorted(folder.iterdir()):
        if path.name.startswith("."):
            continue
        if path.is_dir():
            yield from _logs_in(path, seen)
        elif path.suffix.lower() in _LOG_SUFFIXES and path.is_file():
            names = words(path.stem)
            is_ours = "labels" in names[:1] + names[-1:] or (has_results and path.stem in _RESULTS)
            if not is_ours or is_bag_file(path):
                yield path
