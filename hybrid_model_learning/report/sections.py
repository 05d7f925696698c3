"""The rows of the page's tables."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timezone
from typing import Any, NamedTuple

import numpy as np

from hybrid_model_learning.model.automaton import UNKNOWN
from hybrid_model_learning.report.diagrams import Fitted
from hybrid_model_learning.results.digest import RESIDUAL_BINS, RESIDUAL_STEP, LogDigest
from hybrid_model_learning.results.findings import episodes, is_notable, own_faults, shares
from hybrid_model_learning.wheels.kinds import KINDS

Summary = dict[str, Any]
_USUAL_SIZE = 0.6745  # the median size of a standard normal
_BARS = 24


class Finding(NamedTuple):
    subsystem: int
    name: str
    mode: str
    words: str
    text: str
    notes: list[str]


class Findings(NamedTuple):
    faults: list[Finding]  # the longest first, and `unknown` last
    faulty: int  # wheels
    wheels: int
    healthy: list[str]
    systems: list[tuple[str, str, list[str]]]


def findings(summary: Summary) -> Findings:
    ranked, healthy, systems, faulty = [], [], [], 0
    for index, (name, found) in enumerate(summary["subsystems"].items()):
        own, notes = own_faults(found), [guard["effect"] for guard in found["guards"]]
        if not found["kinds"]:
            systems.append((name, shares(found), notes))
        elif not own:
            healthy.append(name)
        faulty += bool(own.keys() - {UNKNOWN})
        for mode, use in own.items():
            words = mode.replace("_", " ") if mode in KINDS else mode
            words = "fitted no mode" if mode == UNKNOWN else words
            about = [note for note in notes if mode in note and found["kinds"]]
            finding = Finding(index, name, mode, words, episodes(use), about)
            ranked.append((mode == UNKNOWN, -use["seconds"], finding))
    wheels = len(summary["subsystems"]) - len(systems)
    return Findings([each[-1] for each in sorted(ranked)], faulty, wheels, healthy, systems)


def comparison(summary: Summary) -> dict[str, Any]:
    """Each subsystem's use of each mode."""
    found = summary["subsystems"]
    modes = list(dict.fromkeys(mode for each in found.values() for mode in each["use"]))
    modes.sort(key=lambda m: (m == UNKNOWN, KINDS.index(m) if m in KINDS else len(KINDS)))
    totals = {n: sum(use["seconds"] for use in each["use"].values()) for n, each in found.items()}
    return {"modes": modes, "totals": {name: total or 1.0 for name, total in totals.items()}}


def history(
    summary: Summary, logs: Sequence[LogDigest], models: Mapping[str, Fitted]
) -> list[dict[str, Any]]:
    """A row for each log, by date where all have one: each subsystem's time out of the ordinary."""
    marked = {
        name: np.array([is_notable(found, mode) for mode in models[name].names])
        for name, found in summary["subsystems"].items()
    }
    rows = []
    for index, log in enumerate(logs):
        cells: list[tuple[Any, ...] | None] = []
        for name, notable in marked.items():
            if name not in log.subsystems:
                cells.append(None)
                continue
            events, seconds = log.subsystems[name].events, log.seconds(name)
            own, rolled = notable[events.modes] & ~events.shared, np.isfinite(events.load)
            load = (
                np.average(events.load[rolled], weights=seconds[rolled]) if rolled.any() else None
            )
            cells.append((seconds[own].sum() / seconds.sum(), int(own.sum()), load))
        ground = sum(each.last - each.first + 1 for each in log.ground) / log.rows
        rows.append(
            {"index": index, "log": log, "date": _date(log), "cells": cells, "ground": ground}
        )
    return sorted(rows, key=lambda row: row["date"]) if all(r["date"] for r in rows) else rows


def _date(log: LogDigest) -> str:
    if log.received is None or not 1e8 < log.received < 1e10:  # A simulator's clock has no date.
        return ""
    return datetime.fromtimestamp(log.received, timezone.utc).strftime("%Y-%m-%d %H:%M:%S")


def figure_table(found: Summary) -> dict[str, Any]:
    rows: dict[tuple[str, str], dict[str, Any]] = {}
    for figure in found["figures"]:
        rows.setdefault((figure["mode"], figure["regime"]), {})[figure["name"]] = figure
    return {"rows": rows, "columns": list(dict.fromkeys(f["name"] for f in found["figures"]))}


def figure_text(value: float) -> str:
    return f"{value:.0f}" if 1e3 <= abs(value) < 1e6 else f"{value:.3g}"


def residual_check(name: str, found: Summary, logs: Sequence[LogDigest]) -> dict[str, Any] | None:
    digests = [log.subsystems[name] for log in logs if name in log.subsystems]
    counts = np.sum([each.residuals for each in digests], axis=0)
    if not counts.any():
        return None
    below = counts.cumsum() / counts.sum()
    size = (below.searchsorted(0.5) + 0.5) * RESIDUAL_STEP / _USUAL_SIZE
    large = 1 - below[round(3 / RESIDUAL_STEP) - 1]
    seconds = {mode: use["seconds"] for mode, use in found["use"].items()}
    unknown = seconds.get(UNKNOWN, 0.0) / (sum(seconds.values()) or 1.0)
    if size > 2 or unknown > 0.05:
        verdict = "Fits badly: learn from these logs"
    else:
        verdict = "Fits, with many outliers" if large > 0.1 else "Fits"
    bars = np.add.reduceat(counts, np.arange(_BARS) * (RESIDUAL_BINS // _BARS))
    weights = [each.residuals.sum() for each in digests]
    return {
        "size": size,
        "large": large,
        "persistence": np.average([each.persistence for each in digests], weights=weights),
        "verdict": verdict,
        "bars": (26 * np.sqrt(bars / bars.max())).round(1).tolist(),
    }


def quality(logs: Sequence[LogDigest]) -> list[dict[str, Any]]:
    rows = []
    for log in logs:
        lost = 1 - log.arrived / log.rows
        sparse = [
            (f"{name} {each.name}", each.missing)
            for name, digest in log.subsystems.items()
            for each in digest.outlines
            if each.missing > lost + 0.01
        ]
        rows.append({"log": log, "lost": lost, "sparse": sparse})
    return rows
