"""The sqlite3 files of ROS 2 bags, opened so that nothing is written beside them."""

import os
import shutil
import sqlite3
import tempfile
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from hybrid_model_learning.arrays import Ints
from hybrid_model_learning.errors import InputError
from hybrid_model_learning.telemetry.storage import Batch, Topic, batched

MAGIC = b"SQLite format 3\0"


class SqliteFile:
    def __init__(self, path: Path, name: str) -> None:
        self._name = name
        self.warnings: list[str] = []
        with ExitStack() as stack:
            try:
                self._database = self._connect(path, stack)
                topics = self._database.execute(
                    "SELECT rowid, '' || name, '' || type FROM topics WHERE name || type NOT NULL"
                ).fetchall()
                self._names = {key: topic for key, topic, _ in topics}
                definitions, counts = self._definitions(), self._counts()
            except (sqlite3.DatabaseError, UnicodeError) as error:
                raise InputError(f"{name} cannot be read as a bag: {error}") from None
            self.topics = [
                Topic(topic, kind, counts.get(key, 0), definitions.get(kind, ""))
                for key, topic, kind in topics
            ]
            self._stack = stack.pop_all()

    def close(self) -> None:
        self._stack.close()

    def batches(self, topics: Collection[str]) -> Iterator[Batch]:
        keys = [int(key) for key, topic in self._names.items() if topic in topics]
        rows = self._rows("timestamp, CAST(data AS BLOB)", keys)
        return batched((self._names[key], time, place, data) for place, key, time, data in rows)

    def received(self) -> dict[str, Ints]:
        times = defaultdict(list)
        for _, key, time in self._rows("timestamp", self._names):
            times[self._names[key]].append(time)
        return {topic: np.array(values) for topic, values in times.items()}

    def _connect(self, path: Path, stack: ExitStack) -> sqlite3.Connection:
        journal = path.with_name(f"{path.name}-wal")
        options = "?immutable=1"
        with path.open("rb") as file:
            page = max(int.from_bytes(file.read(18)[16:], "big"), 512)
        torn = path.stat().st_size % page
        if journal.is_file() and journal.stat().st_size:
            # SQLite writes as it recovers a journal, so it is given copies.
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            shutil.copyfile(journal, scratch / journal.name)
            path, options = shutil.copyfile(path, scratch / path.name), ""
            self.warnings.append(
                f"{self._name} was not closed: its -wal file is read too, up to the last commit"
            )
        elif torn:  # SQLite would fill the rest of the last page with zeros, and read them.
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            path = shutil.copyfile(path, scratch / path.name)
            os.truncate(path, path.stat().st_size - torn)
        database = sqlite3.connect(path.absolute().as_uri() + options, uri=True)
        stack.callback(database.close)
        database.execute("PRAGMA writable_schema = ON")  # Lets a truncated file be opened.
        return database

    def _definitions(self) -> dict[str, str]:
        query = (
            "SELECT topic_type, printf('%s', encoded_message_definition) FROM message_definitions"
        )
        try:
            return dict(self._database.execute(query).fetchall())
        except sqlite3.OperationalError:  # Bags up to Humble have none.
            return {}

    def _counts(self) -> dict[int, int]:
        query = "SELECT topic_id, count(*) FROM messages GROUP BY topic_id"
        try:
            return dict(self._database.execute(query).fetchall())
        except sqlite3.DatabaseError:
            counts: dict[int, int] = defaultdict(int)
            for _, key, _ in self._rows("timestamp", self._names):
                counts[key] += 1
            return counts

    def _rows(self, columns: str, keys: Collection[int]) -> Iterator[Any]:
        chosen = ", ".join("?" * len(keys))
        query = f"""SELECT rowid, topic_id, {columns} FROM messages WHERE topic_id IN ({chosen})
            AND typeof(timestamp) = 'integer' AND typeof(data) != 'null' ORDER BY rowid"""
        try:
            yield from self._database.execute(query, list(keys))
        except sqlite3.DatabaseError:
            self.warnings.append(
                f"{self._name} is truncated or damaged: the messages after the damage are lost"
            )
