"""Bags: a folder of storage files, or one file. `metadata.yaml` is not needed, and not trusted."""

import tempfile
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from hybrid_model_learning.arrays import Floats
from hybrid_model_learning.errors import InputError, not_found
from hybrid_model_learning.telemetry.bag_files import (
    missing_files,
    open_storage,
    storage_files,
    unpack_file,
)
from hybrid_model_learning.telemetry.base_log import Log, Samples
from hybrid_model_learning.telemetry.columns import Columns
from hybrid_model_learning.telemetry.definitions import MessageTypes
from hybrid_model_learning.telemetry.extraction import Extractor
from hybrid_model_learning.telemetry.layouts import Slot, Slots, numbers_in
from hybrid_model_learning.telemetry.paths import (
    MessagePath,
    Named,
    absolute,
    element_names,
    parse_path,
    pick,
)
from hybrid_model_learning.telemetry.ros1 import Ros1File
from hybrid_model_learning.telemetry.storage import Batch, Storage, Topic, seconds, uncompressed

_MOST_LAYOUTS = 1000  # kept of one topic, to list its signals


class Bag(Log):
    is_bag = True

    def __init__(self, path: Path, msg_paths: Sequence[Path | str] = ()) -> None:
        self.path = path
        self._types = MessageTypes(msg_paths)
        self._files: list[Storage] = []
        self._skeletons: dict[str, list[Any]] = {}
        files = storage_files(path) if path.is_dir() else [path]
        self._warnings = missing_files(path, files)
        with ExitStack() as stack:
            for file in files:
                self._open(file, stack)
            if not self._files:
                raise InputError(f"{path}: {'; '.join(self._warnings) or 'no bag files in it'}")
            self._stack = stack.pop_all()
        merged: dict[str, Topic] = {}
        for topic in (topic for file in self._files for topic in file.topics):
            name = absolute(topic.name)
            count = merged[name].messages if name in merged else 0
            merged[name] = merged.get(name, topic)._replace(messages=count + topic.messages)
        self._topics = dict(sorted(merged.items()))
        self.topics = list(self._topics.values())

    def close(self) -> None:
        self._stack.close()

    @property
    def warnings(self) -> list[str]:
        found = (warning for file in self._files for warning in file.warnings)
        return list(dict.fromkeys([*self._warnings, *found]))

    def received(self) -> dict[str, Floats]:
        """No message is decoded for this."""
        parts = defaultdict(list)
        for file in self._files:
            for topic, times in file.received().items():
                parts[self._topics[absolute(topic)].name].append(seconds(times))
        return {topic: np.concatenate(times) for topic, times in parts.items()}

    def skeletons(self, topic: str) -> list[Any]:
        """One message of each shape on the topic, with its texts but not its numbers."""
        topic = absolute(topic)
        if topic not in self._skeletons:
            extractor = self._extractor(topic)
            found: dict[tuple[bytes, ...], Any] = {}
            for batch in self._batches([topic]):
                for layout, rows in extractor.groups(batch):
                    message = batch.message(rows[0])
                    if len(found) < _MOST_LAYOUTS:
                        found.setdefault(tuple(message[s] for s in layout.shape), layout.skeleton)
            self._skeletons[topic] = list(found.values())
        return self._skeletons[topic]

    def signals(self, topic: str) -> list[str]:
        """The path of every number on the topic."""
        found = (steps for skeleton in self.skeletons(topic) for steps in numbers_in(skeleton))
        return [str(MessagePath(topic, steps)) for steps in dict.fromkeys(found)]

    def samples(self, signals: Sequence[str]) -> list[Samples]:
        wanted: dict[str, dict[str, MessagePath]] = defaultdict(dict)
        for signal in signals:
            path = self._parsed(signal)
            wanted[absolute(path.topic)][signal] = path
        extractors = {topic: self._extractor(topic) for topic in wanted}
        parts = {}
        for topic, paths in wanted.items():
            like = np.empty((0, len(paths))), np.empty(0), np.empty(0), np.empty(0, np.int64)
            parts[topic] = Columns(like, self._topics[topic].messages)
        for batch in self._batches(wanted):
            topic = absolute(batch.topic)
            steps = [path.steps for path in wanted[topic].values()]
            stamps, values = extractors[topic].numbers(batch, steps)
            parts[topic].add((values, stamps, seconds(batch.received), batch.places))
        found = [Samples(tuple(wanted[topic]), *parts[topic].finish()) for topic in wanted]
        for (topic, paths), samples in zip(wanted.items(), found, strict=True):
            self._check(topic, paths, samples, extractors[topic].undecodable)
        return found

    def _open(self, file: Path, stack: ExitStack) -> None:
        try:
            source = file
            if file.suffix.lower() == ".zstd":
                source = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "unpacked"
                self._warnings += unpack_file(file, source)
            self._files.append(open_storage(source, file.name))
            stack.callback(self._files[-1].close)
        except InputError as error:
            self._warnings.append(str(error))

    def _parsed(self, signal: str) -> MessagePath:
        topic = absolute(signal.partition(".")[0])
        if topic not in self._topics:
            raise InputError(f"{self.path}: {not_found('topic', topic, self._topics)}")
        if "." not in signal:
            raise InputError(f"{self.path}: {not_found('signal', signal, self.signals(topic))}")
        return parse_path(signal)

    def _extractor(self, name: str) -> Extractor:
        topic = self._topics[name]
        ros1 = isinstance(self._files[0], Ros1File)
        try:
            return Extractor(self._types.fields(topic.type, topic.definition, ros1=ros1), ros1=ros1)
        except InputError as error:
            raise InputError(f"{self.path}: {name}: {error}") from None

    def _batches(self, topics: Collection[str]) -> Iterator[Batch]:
        last = 0
        for file in self._files:
            before = last + 1
            names = {topic.name for topic in file.topics if absolute(topic.name) in topics}
            for stored in file.batches(names) if names else ():
                places = stored.places + before
                last = max(last, int(places[-1]))
                yield from uncompressed(stored._replace(places=places))

    def _check(
        self, topic: str, paths: dict[str, MessagePath], samples: Samples, undecodable: int
    ) -> None:
        """Tells a misspelt signal from one that is only empty."""
        kind = self._topics[topic].type
        if undecodable and undecodable == len(samples.values):
            raise InputError(f"{self.path}: {topic}: no message fits the definition of {kind}")
        if undecodable:
            self._warnings.append(f"{topic}: messages skipped as undecodable: {undecodable}")
        for (signal, path), column in zip(paths.items(), samples.values.T, strict=True):
            is_absent = len(column) and np.isnan(column[0]) and np.isnan(column).all()
            if is_absent and not any(_has_place(one, path) for one in self.skeletons(topic)):
                raise InputError(f"{self.path}: {not_found('signal', signal, self.signals(topic))}")


def _has_place(skeleton: Any, path: MessagePath) -> bool:
    *steps, last = path.steps
    array = pick(skeleton, steps)
    if isinstance(array, Slots) and isinstance(last, Named):
        return last.name in element_names(pick(skeleton, steps[:-1]), array)
    is_empty = isinstance(array, Slots) and isinstance(last, int) and not len(array)
    return is_empty or isinstance(pick(skeleton, path.steps), Slot)
