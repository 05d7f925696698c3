"""`summary.json`, and the same in words."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from hybrid_model_learning.arrays import Floats
from hybrid_model_learning.model.automaton import UNKNOWN
from hybrid_model_learning.model.switching import guard_sentences
from hybrid_model_learning.pipeline.analysis import Analysis
from hybrid_model_learning.pipeline.digests import digests_of
from hybrid_model_learning.pipeline.mode_figures import mode_figures
from hybrid_model_learning.pipeline.models import Subsystem
from hybrid_model_learning.results.digest import EventTable, GroundEvent, LogDigest
from hybrid_model_learning.results.findings import episodes, ground_findings, own_faults, shares
from hybrid_model_learning.wheels.kinds import FAULT_KINDS, ROLLING_KINDS

_LEAST_ROLLING = 5.0  # seconds
_NONE_ALONE = "no fault that stands out from slopes and turns, with no other wheel to compare"


def summarise(analysis: Analysis, digests: Sequence[LogDigest] | None = None) -> dict[str, Any]:
    """Given `digests`, it reads the logs of `analysis` only for a fitted model's intervals."""
    logs = digests_of(analysis) if digests is None else digests
    figures = mode_figures(analysis.model, analysis.logs if analysis.fitted else [])
    subsystems = {
        name: _subsystem(subsystem, name, having) | {"figures": figures[name]}
        for name, subsystem in analysis.model.subsystems.items()
        if (having := [log for log in logs if name in log.subsystems])
    }
    return {
        "causal": analysis.causal,
        "logs": [log.name for log in logs],
        "subsystems": subsystems,
        "ground": [_ground(log, event) for log in logs for event in log.ground],
        "warnings": [*analysis.warnings, *_too_brief(analysis, subsystems)],
    }


def _too_brief(analysis: Analysis, subsystems: dict[str, dict[str, Any]]) -> list[str]:
    rolled = [
        sum(
            use["seconds"]
            for mode, use in each["use"].items()
            if each["kinds"].get(mode) in ROLLING_KINDS
        )
        for each in subsystems.values()
        if each["kinds"]
    ]
    if not (analysis.fitted and rolled and max(rolled) < _LEAST_ROLLING):
        return []
    return [f"the wheels roll for only {max(rolled):.1f} s, which is too little to show a fault"]


def _subsystem(subsystem: Subsystem, name: str, logs: Sequence[LogDigest]) -> dict[str, Any]:
    tables = [log.subsystems[name].events for log in logs]
    events = EventTable(*map(np.concatenate, zip(*tables, strict=True)))
    seconds = np.concatenate([log.seconds(name) for log in logs])
    use = {
        mode: _use(EventTable(*(c[chosen] for c in events)), seconds[chosen], subsystem.kind(mode))
        for index, mode in enumerate(subsystem.names)
        if (chosen := events.modes == index).any()
    }
    modes = [mode for mode in subsystem.names if mode != UNKNOWN]
    # Every wheel's model holds these two, so that it can be used on any other log.
    spare = [m for m in modes if m not in use and subsystem.kind(m) in ("nominal", "idle")]
    log_likelihood = sum(log.subsystems[name].log_likelihood for log in logs)
    return {
        "modes": [mode for mode in modes if mode not in spare],
        "unseen": [mode for mode in modes if mode not in use],
        "kinds": {mode: subsystem.kinds[mode] for mode in modes if mode in subsystem.kinds},
        "use": use,
        "states": len(subsystem.automaton.states),
        "delays": _delays(subsystem),
        "log_likelihood": log_likelihood / sum(log.arrived for log in logs),
        "stop_reason": subsystem.record.stop_reason,
        "guards": _guards(subsystem) if subsystem.automaton.guards else [],
        "runners_up": list(subsystem.record.runners_up),
    }


def _delays(subsystem: Subsystem) -> dict[str, int]:
    """The samples after which each input first counts."""
    features = subsystem.features.values()
    lags = {u: [f.lag for f in features if f.signal == u] for u in subsystem.signals.inputs}
    return {name: min(found) for name, found in lags.items() if found}


def _guards(subsystem: Subsystem) -> list[dict[str, Any]]:
    model = subsystem.automaton
    kinds = np.array([subsystem.kind(mode) for mode in model.modes])
    # That a wheel starts and stops with its velocity is no news; when its faults begin is.
    onsets = np.outer(kinds == "nominal", np.isin(kinds, FAULT_KINDS))
    sentences = guard_sentences(model, onsets if subsystem.kinds else None)
    return [
        {"signal": guard.signal, "threshold": guard.threshold, "effect": sentence}
        for guard, sentence in zip(model.guards, sentences, strict=True)
    ]


def _use(events: EventTable, seconds: Floats, kind: str) -> dict[str, Any]:
    use = _total(seconds)
    if events.shared.any():
        use["on_all_wheels"] = _total(seconds[events.shared])
    rolled = np.isfinite(events.load) & ~events.shared
    if kind in ROLLING_KINDS and rolled.any():
        loads, weights = events.load[rolled], seconds[rolled]
        order = loads.argsort()
        middle = order[weights[order].cumsum().searchsorted(weights.sum() / 2)]
        heading = np.average(events.heading[rolled], weights=weights)
        use["load_ratio"] = round(max(float(loads[middle]), 0.0), 3)
        use["forward_share"] = round(float(1 + heading) / 2, 3)
    return use


def _total(seconds: Floats) -> dict[str, Any]:
    return {"events": len(seconds), "seconds": round(float(seconds.sum()), 6)}


def _ground(log: LogDigest, event: GroundEvent) -> dict[str, Any]:
    seconds = round((event.last - event.first + 1) * log.period, 6)
    load = {"load_ratio": round(event.load_ratio, 3)} if math.isfinite(event.load_ratio) else {}
    times = {"start": event.start, "end": event.end, "seconds": seconds}
    return {"log": log.name, **times, "kind": event.kind, **load}


def summary_lines(summary: dict[str, Any]) -> list[str]:
    """A line for each subsystem, with a wheel's faults first, and then the ground."""
    lines, width = [], max(map(len, summary["subsystems"]))
    alone = sum(bool(found["kinds"]) for found in summary["subsystems"].values()) == 1
    for name, found in summary["subsystems"].items():
        parts = [f"{mode} {episodes(use)}" for mode, use in own_faults(found).items()]
        if found["kinds"] and not parts:
            parts.append(_NONE_ALONE if alone else "no fault")
        lines.append(f"{name:<{width}}  {'; '.join(filter(None, [*parts, shares(found)]))}")
        notes = [guard["effect"] for guard in found["guards"]]
        late = {signal: lag for signal, lag in found["delays"].items() if lag}
        notes += [f"{u} acts {lag} sample{'s' * (lag > 1)} late" for u, lag in late.items()]
        notes += [f"never seen: {mode}" for mode in found["unseen"] if mode in found["modes"]]
        notes += [f"runner-up: {line}" for line in found["runners_up"][:3]]
        lines += [f"{'':<{width}}    {note}" for note in notes]
    return lines + [f"{'all wheels':<{width}}  {p}" for p in ground_findings(summary).values()]
