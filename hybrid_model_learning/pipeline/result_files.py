"""The folder of results. Its files change together, or not at all."""

import json
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hybrid_model_learning.arrays import Floats
from hybrid_model_learning.files import staged
from hybrid_model_learning.pipeline.analysis import Analysis, LogModes
from hybrid_model_learning.pipeline.digests import SIGNAL_BYTES, digest_log
from hybrid_model_learning.pipeline.models import Model
from hybrid_model_learning.pipeline.summary import summarise
from hybrid_model_learning.results.digest import LogDigest
from hybrid_model_learning.results.mode_tables import ModeColumn, write_events, write_modes
from hybrid_model_learning.results.overwriting import checksums, keep_copies


class LogResult(NamedTuple):
    """What is kept of a log once its rows of `modes.csv` are in the file `part`."""

    digest: LogDigest
    received: dict[str, Floats]  # the start of each event by the recorder's clock
    part: Path


def write_results(
    analysis: Analysis, folder: Path, texts: Mapping[str, str] | None = None
) -> dict[str, Any]:
    """Writes the modes, the events, the summary, the report and `texts`. Returns the summary."""
    with staged(folder) as scratch:
        results = [
            log_result(analysis.model, log, scratch / f"{index}.part", len(analysis.logs))
            for index, log in enumerate(analysis.logs)
        ]
        return gather_results(analysis, results, scratch, texts or {})


def log_result(model: Model, log: LogModes, part: Path, logs: int) -> LogResult:
    recording = log.recording
    columns = [ModeColumn(n, t.names, t.modes, t.probability) for n, t in log.tracks.items()]
    write_modes(part, log.name, recording.time, np.flatnonzero(recording.arrived), columns)
    clock = recording.received
    received = {} if clock is None else {n: clock[e.first] for n, e in log.events.items()}
    return LogResult(digest_log(model, log, SIGNAL_BYTES // logs), received, part)


def gather_results(
    analysis: Analysis, results: Sequence[LogResult], scratch: Path, texts: Mapping[str, str]
) -> dict[str, Any]:
    """The logs of `analysis` serve only a fitted model's intervals, so an excerpt will do."""
    with results[0].part.rename(scratch / "modes.csv").open("ab") as modes:
        for result in results[1:]:
            with result.part.open("rb") as part:
                part.readline()
                shutil.copyfileobj(part, modes)
            result.part.unlink()
    for unfinished in scratch.glob("*.part"):
        unfinished.unlink()
    names = {name: each.names for name, each in analysis.model.subsystems.items()}
    write_events(scratch / "events.csv", [each[:2] for each in results], names)
    digests = [each.digest for each in results]
    summary = summarise(analysis, digests)
    (scratch / "report.html").write_bytes(report_of(analysis.model, summary, digests))
    for name, text in texts.items():
        (scratch / name).write_text(text, encoding="utf-8")
    summary["checksums"] = checksums(scratch)
    replaced = ["summary.json", *(path.name for path in scratch.iterdir())]
    summary["warnings"] = keep_copies(scratch.parent, replaced) + summary["warnings"]
    described = json.dumps(summary, indent=2, allow_nan=False) + "\n"
    (scratch / "summary.json").write_text(described, encoding="utf-8")
    return summary


def report_of(model: Model, summary: dict[str, Any], digests: Sequence[LogDigest]) -> bytes:
    from hybrid_model_learning.report.page import Fitted, report_page

    fitted = {n: Fitted(s.automaton, s.names, s.record.trace) for n, s in model.subsystems.items()}
    return report_page(summary, digests, fitted)
