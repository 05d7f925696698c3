"""The folder of results. Its files change together, or not at all."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hybrid_model_learning.files import staged
from hybrid_model_learning.pipeline.analysis import Analysis
from hybrid_model_learning.pipeline.digests import digests_of
from hybrid_model_learning.pipeline.models import Model
from hybrid_model_learning.pipeline.summary import summarise
from hybrid_model_learning.results.digest import LogDigest
from hybrid_model_learning.telemetry.tables import Coded, write_table


def write_results(
    analysis: Analysis, folder: Path, texts: Mapping[str, str] | None = None
) -> dict[str, Any]:
    """Writes the modes, the events, the summary, the report and `texts`. Returns the summary."""
    digests = digests_of(analysis)
    summary = summarise(analysis, digests)
    with staged(folder) as scratch:
        write_table(scratch / "modes.csv", _mode_columns(analysis))
        write_table(scratch / "events.csv", _event_columns(analysis))
        (scratch / "report.html").write_bytes(report_of(analysis.model, summary, digests))
        described = json.dumps(summary, indent=2, allow_nan=False) + "\n"
        for name, text in {"summary.json": described, **(texts or {})}.items():
            (scratch / name).write_text(text, encoding="utf-8")
    return summary


def report_of(model: Model, summary: dict[str, Any], digests: Sequence[LogDigest]) -> bytes:
    from hybrid_model_learning.report.page import Fitted, report_page

    fitted = {n: Fitted(s.automaton, s.names, s.record.trace) for n, s in model.subsystems.items()}
    return report_page(summary, digests, fitted)


def _mode_columns(analysis: Analysis) -> dict[str, Any]:
    pieces = []
    for log in analysis.logs:
        arrived = log.recording.arrived
        time = log.recording.time[arrived]
        for name, track in log.tracks.items():
            probability = track.probability[arrived].astype(float).round(4)
            mode = Coded(track.modes[arrived], track.names)
            pieces.append(
                (log.name, name, {"time": time, "mode": mode, "probability": probability})
            )
    return _stacked(pieces)


def _event_columns(analysis: Analysis) -> dict[str, Any]:
    pieces, any_received = [], any(log.recording.received is not None for log in analysis.logs)
    for log in analysis.logs:
        time, received = log.recording.time, log.recording.received
        for name, events in log.events.items():
            columns: dict[str, Any] = {
                "start": time[events.first],
                "end": time[events.last],
                "mode": Coded(events.modes, log.tracks[name].names),
                "probability": events.probability.round(4),
            }
            if any_received:
                count = len(events.first)
                dates = [""] * count if received is None else _dates(received[events.first])
                columns["received"] = Coded(np.arange(count), dates)
            pieces.append((log.name, name, columns))
    return _stacked(pieces)


def _dates(seconds: Any) -> list[str]:
    moments = np.round(seconds * 1e3).astype("datetime64[ms]")
    return np.datetime_as_string(moments, timezone="UTC").tolist()


def _stacked(pieces: list[tuple[str, str, dict[str, Any]]]) -> dict[str, Any]:
    """One table from each log's and subsystem's columns."""
    logs, subsystems, parts = zip(*pieces, strict=True)
    owner = np.repeat(
        np.arange(len(pieces), dtype=np.int32), [len(p["probability"]) for p in parts]
    )
    table: dict[str, Any] = {"log": Coded(owner, logs), "subsystem": Coded(owner, subsystems)}
    for name in parts[0]:
        columns = [part[name] for part in parts]
        if isinstance(columns[0], Coded):
            offsets = np.cumsum([0, *(len(column.names) for column in columns)])
            codes = [
                c.codes.astype(np.int32) + at
                for c, at in zip(columns, offsets.tolist(), strict=False)
            ]
            table[name] = Coded(np.concatenate(codes), [n for c in columns for n in c.names])
        else:
            table[name] = np.concatenate(columns)
    return table
