"""What the page's script reads: JSON, with each long array as base64."""

import base64
import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hybrid_model_learning.report.diagrams import Fitted
from hybrid_model_learning.results.digest import LogDigest, Outline, SubsystemDigest
from hybrid_model_learning.results.findings import GROUND_WORDS

_EVENT_TYPES = {
    "first": "u4",
    "last": "u4",
    "start": "f8",
    "end": "f8",
    "modes": "u1",
    "probability": "f4",
    "load": "f4",
    "shared": "u1",
}


def payload(
    summary: dict[str, Any], logs: Sequence[LogDigest], models: Mapping[str, Fitted]
) -> str:
    """No `<` is left in it, so that no name can end the element that holds it."""
    document = {
        "subsystems": [
            {
                "name": _text(name),
                "modes": [
                    {
                        "name": _text(mode),
                        "kind": found["kinds"].get(mode),
                        "seen": mode in found["use"],
                    }
                    for mode in models[name].names
                ],
            }
            for name, found in summary["subsystems"].items()
        ],
        "groundWords": GROUND_WORDS,
        "logs": [_log(log, list(summary["subsystems"])) for log in logs],
    }
    return json.dumps(document, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")


def _log(log: LogDigest, names: list[str]) -> dict[str, Any]:
    return {
        "name": _text(log.name),
        "period": log.period,
        "rows": log.rows,
        "sequences": log.sequences.tolist(),
        "tracks": [_track(log.subsystems[n]) if n in log.subsystems else None for n in names],
        "ground": [
            [*e[:-1], e.load_ratio if np.isfinite(e.load_ratio) else None] for e in log.ground
        ],
        "sharedLoad": log.shared_load and _outline(log.shared_load),
    }


def _track(digest: SubsystemDigest) -> dict[str, Any]:
    events = {name: _packed(getattr(digest.events, name), t) for name, t in _EVENT_TYPES.items()}
    return {"events": events, "signals": list(map(_outline, digest.outlines))}


def _outline(outline: Outline) -> dict[str, Any]:
    levels = [_packed(row, "u2") for row in outline.levels]
    return outline._asdict() | {"name": _text(outline.name), "levels": levels}


def _packed(values: np.ndarray, code: str) -> dict[str, str]:
    return {"type": code, "base64": base64.b64encode(values.astype("<" + code).data).decode()}


def _text(name: str) -> str:
    """As the tables spell a name that is not UTF-8."""
    return name.encode(errors="backslashreplace").decode()
