"""`summary.json`, and the same in words."""

from typing import Any

import numpy as np

from hybrid_model_learning.model.automaton import UNKNOWN
from hybrid_model_learning.pipeline.analysis import Analysis
from hybrid_model_learning.wheels.kinds import FAULT_KINDS


def summarise(analysis: Analysis) -> dict[str, Any]:
    tracked = [
        n for n in analysis.model.subsystems if any(n in log.tracks for log in analysis.logs)
    ]
    return {
        "causal": analysis.causal,
        "logs": [log.name for log in analysis.logs],
        "subsystems": {name: _subsystem(analysis, name) for name in tracked},
        "warnings": list(analysis.warnings),
    }


def _subsystem(analysis: Analysis, name: str) -> dict[str, Any]:
    subsystem = analysis.model.subsystems[name]
    logs = [log for log in analysis.logs if name in log.tracks]
    use: dict[str, dict[str, float]] = {}
    for index, mode in enumerate(subsystem.names):
        seconds, loads = [], [np.empty(0)]
        for log in logs:
            events, track = log.events[name], log.tracks[name]
            seconds += events.seconds(log.recording.period)[events.modes == index].tolist()
            if track.loads is not None:
                every = 1 + len(track.modes) // 50_000
                loads.append(track.loads[::every, 0][track.modes[::every] == index])
        load = np.concatenate(loads)
        load = load[np.isfinite(load)]
        if seconds:
            use[mode] = {"events": len(seconds), "seconds": round(sum(seconds), 3)}
        if seconds and len(load):
            use[mode]["load_ratio"] = round(float(np.median(load)), 3)
    modes = [mode for mode in subsystem.names if mode != UNKNOWN]
    # Every wheel's model holds these two, so that it can be used on any other log.
    spare = [m for m in modes if m not in use and subsystem.kind(m) in ("nominal", "idle")]
    samples = sum(int(log.recording.arrived.sum()) for log in logs)
    return {
        "modes": [mode for mode in modes if mode not in spare],
        "unseen": [mode for mode in modes if mode not in use],
        "kinds": {mode: subsystem.kinds[mode] for mode in modes if mode in subsystem.kinds},
        "use": use,
        "states": len(subsystem.automaton.states),
        "log_likelihood": sum(log.tracks[name].log_likelihood for log in logs) / samples,
        "stop_reason": subsystem.record.stop_reason,
        "guards": [
            {"signal": guard.signal, "threshold": guard.threshold}
            for guard in subsystem.automaton.guards
        ],
        "runners_up": list(subsystem.record.runners_up),
    }


def summary_lines(summary: dict[str, Any]) -> list[str]:
    """A line for each subsystem, with a wheel's faults first."""
    lines, width = [], max(map(len, summary["subsystems"]))
    for name, found in summary["subsystems"].items():
        kinds, use = found["kinds"], found["use"]
        total = sum(each["seconds"] for each in use.values())
        notable = [mode for mode in use if mode == UNKNOWN or kinds.get(mode) in FAULT_KINDS]
        parts = [_episodes(mode, use[mode]) for mode in notable]
        if kinds and not notable:
            parts.append("no fault")
        shares = [f"{m} {use[m]['seconds'] / total:.0%}" for m in use if m not in notable]
        lines.append(f"{name:<{width}}  {'; '.join(filter(None, [*parts, ', '.join(shares)]))}")
        notes = [
            f"switches differently where {g['signal']} > {g['threshold']:.3g}"
            for g in found["guards"]
        ]
        notes += [f"never seen: {mode}" for mode in found["unseen"] if mode in found["modes"]]
        notes += [f"runner-up: {line}" for line in found["runners_up"][:3]]
        lines += [f"{'':<{width}}    {note}" for note in notes]
    return lines


def _episodes(mode: str, use: dict[str, Any]) -> str:
    times = "once" if use["events"] == 1 else f"{use['events']} times"
    load = f", {use['load_ratio']:.1f} × the nominal load" if "load_ratio" in use else ""
    return f"{mode} {times}, {use['seconds']:.1f} s in all{load}"
