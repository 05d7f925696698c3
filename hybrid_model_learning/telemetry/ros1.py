"""ROS 1 bags, through rosbags."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np

from hybrid_model_learning.arrays import Ints
from hybrid_model_learning.errors import InputError
from hybrid_model_learning.telemetry.storage import Batch, Row, Topic, batched

MAGIC = b"#ROSBAG V"


class Ros1File:
    def __init__(self, path: Path, name: str) -> None:
        from rosbags.rosbag1 import Reader

        self._name = name
        self.warnings: list[str] = []
        self._reader = Reader(path)
        try:
            self._reader.open()
        except Exception as error:  # rosbags lets many kinds of error out of a damaged file.
            raise InputError(f"{name} cannot be read ({error}); try `rosbag reindex`") from None
        self.topics = [
            Topic(link.topic, link.msgtype, link.msgcount, link.msgdef.data)
            for link in self._reader.connections
        ]

    def close(self) -> None:
        self._reader.close()

    def batches(self, topics: Collection[str]) -> Iterator[Batch]:
        return batched(self._rows(topics))

    def received(self) -> dict[str, Ints]:
        times: dict[str, list[int]] = defaultdict(list)
        for link in self._reader.connections:
            times[link.topic] += [entry.time for entry in self._reader.indexes.get(link.id, ())]
        return {topic: np.sort(np.array(values, np.int64)) for topic, values in times.items()}

    def _rows(self, topics: Collection[str]) -> Iterator[Row]:
        links = [link for link in self._reader.connections if link.topic in topics]
        try:
            for place, (link, time, data) in enumerate(
                self._reader.messages(links) if links else ()
            ):
                yield link.topic, time, place, data
        except Exception as error:
            self.warnings.append(f"{self._name}: the messages after damage are lost ({error})")
