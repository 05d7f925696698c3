"""Laying a run's labels on any number of logs, holding one at a time."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np

from hybrid_model_learning.arrays import Floats
from hybrid_model_learning.pipeline.answer_files import Gathered, gather_labels, laid_on
from hybrid_model_learning.pipeline.label_rows import Clock, LogClocks, clock_of
from hybrid_model_learning.pipeline.sources import LogFile, Reader, readable
from hybrid_model_learning.pipeline.workers import Workers
from hybrid_model_learning.queries.answers import by_log, is_dont_know, name_key
from hybrid_model_learning.settings.analysis import LearnSettings

Span = tuple[int, int]  # a log's rows, from the first up to the second


def with_labels(
    settings: LearnSettings, reader: Reader, files: Sequence[LogFile], workers: Workers
) -> tuple[list[LogFile], Gathered]:
    """The files, each with its answers. A label that fits no log is refused before any learning."""
    said = gather_labels(settings.labels, settings.out)
    ends = [time for label in (*said.kept, *said.given) for time in (label.start, label.end)]
    times = np.unique([time for time in ends if time is not None])
    found, _ = readable(workers.map(partial(_clock, reader, times), files))
    names = [clock.name for clock in found]
    unread = sorted({file.name for file in files}.difference(names))
    clocks = LogClocks(found, reader.subsystems, unread, settings.cut)
    gathered = laid_on(said, settings.out, clocks)
    own = dict(zip(names, by_log(gathered.answers, clocks.counts), strict=True))
    return [file._replace(answers=own.get(file.name, ())) for file in files], gathered


def _clock(reader: Reader, times: Floats, file: LogFile) -> Clock:
    return clock_of(reader.read(file)).around(times)


def labelled_spans(files: Sequence[LogFile], rows: int, length: int) -> dict[str, list[Span]]:
    """By log, about `rows` in all, in pieces of up to `length`. Every name gets an equal share."""
    pieces: dict[tuple[str | None, str], list[tuple[str, Span]]] = defaultdict(list)
    context = length // 10
    for file in files:
        for subsystem, first, last, mode, _ in file.answers:
            for start in () if is_dont_know(mode) else range(first, last + 1, length):
                span = max(start - context, 0), min(start + length, last + 1) + context
                pieces[subsystem, name_key(mode)].append((file.name, span))
    spans = defaultdict(list)
    for found in pieces.values():
        every = 1 + sum(stop - start for _, (start, stop) in found) * len(pieces) // rows
        for name, span in found[min(every, len(found)) // 2 :: every]:
            spans[name].append(span)
    return dict(spans)
