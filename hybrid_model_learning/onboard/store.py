"""The state folder. Each file is replaced whole or not at all, and nothing is ever deleted.

lock
current/state.json      the models and the baseline; model.yaml and shadow.yaml are copies
current/buffer.npz
current/answers/N.npz   an answer, with the rows that it is about
set_aside/TIME/         an earlier `current`
"""

import fcntl
import json
import os
import shutil
import tempfile
import time
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from hybrid_model_learning.errors import InputError
from hybrid_model_learning.files import staged
from hybrid_model_learning.onboard.buffer import Chunk, Stretch
from hybrid_model_learning.onboard.fitting import Label
from hybrid_model_learning.onboard.revisions import Revision
from hybrid_model_learning.onboard.sources import Source

TEMPORARY = "temporary"
UNREADABLE = (OSError, ValueError, LookupError, TypeError, EOFError, zipfile.BadZipFile)
_ARRAYS = ("time", "values", "arrived", "first", "marks")
_SCALARS = [field.name for field in fields(Chunk) if field.name not in _ARRAYS]


class State(BaseModel):
    origin: str = ""
    in_force: Revision | None = None
    previous: Revision | None = None
    shadow: Revision | None = None
    paused: bool = False  # by a rollback
    answers_used: int = 0
    driving: float = 0.0  # seconds
    top_speed: float = 0.0
    baseline: dict[str, float] = {}  # each wheel's nominal load ratio, once the model settled
    drifts: dict[str, float] = {}


def state_folder(state_dir: str, namespace: str) -> Path | None:
    """None for temporary state."""
    if state_dir:
        return None if state_dir == TEMPORARY else Path(state_dir).expanduser().absolute()
    home = Path(os.environ.get("ROS_HOME") or "~/.ros").expanduser()
    return home / "hybrid_model_learning" / ("rover" + namespace.rstrip("/").replace("/", "."))


def read_state(folder: Path, source: Source) -> State | None:
    """None if there is none. An error if it is damaged, or is not of this source's signals."""
    try:
        state = State.model_validate_json((folder / "current" / "state.json").read_bytes())
    except FileNotFoundError:
        if any((folder / "current").rglob("*.npz")):
            raise InputError("state.json is missing") from None
        return None
    except ValueError:
        raise InputError("state.json is damaged") from None
    for revision in filter(None, (state.in_force, state.shadow)):
        if not source.suits(revision.model, state.origin):
            raise InputError("it is of other joints, signals or scales, or of another model file")
    return state


class Store:
    def __init__(self, folder: Path | None) -> None:
        self._temporary = not folder
        self.folder = folder or Path(tempfile.mkdtemp(prefix="hybrid_model_learning-"))
        self.current = self.folder / "current"
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            self._lock = (self.folder / "lock").open("a")
        except OSError as error:
            raise InputError(f"parameter: state_dir: {self.folder}: {error.strerror}") from None
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._lock.close()
            raise InputError(f"parameter: state_dir: another learner uses {self.folder}") from None
        for unfinished in list(self.current.rglob(".staging-*")):
            shutil.rmtree(unfinished, ignore_errors=True)

    def close(self) -> None:
        self._lock.close()
        if self._temporary:
            shutil.rmtree(self.folder, ignore_errors=True)

    def set_aside(self) -> Path | None:
        if not self.current.exists():
            return None
        shelf = self.folder / "set_aside"
        shelf.mkdir(exist_ok=True)
        place = tempfile.mkdtemp(prefix=time.strftime("%Y-%m-%dT%H%M%S-"), dir=shelf)
        return self.current.replace(place)

    def write_state(self, state: State) -> None:
        with staged(self.current) as scratch:
            (scratch / "state.json").write_text(state.model_dump_json(), encoding="utf-8")
            for name, revision in (("model.yaml", state.in_force), ("shadow.yaml", state.shadow)):
                if revision:
                    (scratch / name).write_text(revision.text, encoding="utf-8")

    def write_buffer(self, chunks: Sequence[Chunk]) -> None:
        _write_chunks(self.current / "buffer.npz", chunks, {})

    def read_buffer(self) -> list[Chunk]:
        path = self.current / "buffer.npz"
        return _read_chunks(path)[0] if path.exists() else []

    def answer_files(self) -> list[Path]:
        return sorted(self.current.glob("answers/" + "[0-9]" * 8 + ".npz"))

    def write_answer(self, label: Label) -> None:
        stretch, files = label.stretch, self.answer_files()
        about = {"subsystem": stretch.subsystem, "first": stretch.first, "last": stretch.last}
        number = int(files[-1].stem) + 1 if files else 1
        path = self.current / "answers" / f"{number:08}.npz"
        _write_chunks(path, stretch.chunks, about | {"mode": label.mode})
        if not files:  # The new folder's own entry must survive a loss of power too.
            with staged(self.current):
                pass

    def read_answers(self) -> Iterator[Label | Path]:
        """The newest first. A damaged one is given as its path."""
        for path in reversed(self.answer_files()):
            try:
                chunks, about = _read_chunks(path)
                mode = about.pop("mode")
                yield Label(Stretch(**about, chunks=chunks), mode)
            except UNREADABLE:
                yield path


def _write_chunks(path: Path, chunks: Sequence[Chunk], about: dict[str, Any]) -> None:
    arrays: dict[str, Any] = {a: np.concatenate([getattr(c, a) for c in chunks]) for a in _ARRAYS}
    scalars = [{name: getattr(chunk, name) for name in _SCALARS} for chunk in chunks]
    index = {"about": about, "lengths": [len(chunk) for chunk in chunks], "chunks": scalars}
    with staged(path.parent) as scratch, (scratch / path.name).open("wb") as file:
        np.savez(file, index=json.dumps(index), **arrays)


def _read_chunks(path: Path) -> tuple[list[Chunk], dict[str, Any]]:
    with path.open("rb") as file, np.load(file) as saved:
        index = json.loads(saved["index"].item())
        edges = np.cumsum(index["lengths"])[:-1]
        pieces: dict[str, Any] = {name: np.split(saved[name], edges) for name in _ARRAYS}
    chunks = [
        Chunk(**scalars, **{name: pieces[name][c].copy() for name in _ARRAYS})
        for c, scalars in enumerate(index["chunks"])
    ]
    return chunks, index["about"]
