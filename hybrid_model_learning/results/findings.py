"""A summary in plain words, for the terminal and the report."""

from typing import Any

from hybrid_model_learning.model.automaton import UNKNOWN
from hybrid_model_learning.wheels.kinds import FAULT_KINDS

GROUND_WORDS = {
    "high_load": "soft ground or a climb",
    "low_load": "a descent or slippery ground",
    "stalled": "the whole rover held",
}
_MOSTLY = 0.75


def own_faults(found: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The use of a subsystem's faults and of `unknown`, without what all wheels shared."""
    faults = {}
    for mode, use in found["use"].items():
        if is_notable(found, mode):
            shared = use.get("on_all_wheels", {})
            own = {key: use[key] - shared.get(key, 0) for key in ("events", "seconds")}
            if own["events"]:
                faults[mode] = use | own
    return faults


def is_notable(found: dict[str, Any], mode: str) -> bool:
    return mode == UNKNOWN or found["kinds"].get(mode) in FAULT_KINDS


def episodes(use: dict[str, Any]) -> str:
    """As in "14 times, 41.0 s in all, 2.4 × the nominal load, mostly going forward"."""
    parts = ["once" if use["events"] == 1 else f"{use['events']} times"]
    parts.append(f"{duration(use['seconds'])} in all")
    if "load_ratio" in use:
        parts.append(f"{use['load_ratio']:.1f} × the nominal load")
    forward = use.get("forward_share", 0.5)
    if max(forward, 1 - forward) >= _MOSTLY:
        parts.append("mostly going forward" if forward > 0.5 else "mostly in reverse")
    return ", ".join(parts)


def shares(found: dict[str, Any]) -> str:
    total = sum(use["seconds"] for use in found["use"].values()) or 1.0
    ordinary = {m: use for m, use in found["use"].items() if not is_notable(found, m)}
    return ", ".join(f"{mode} {use['seconds'] / total:.0%}" for mode, use in ordinary.items())


def ground_findings(summary: dict[str, Any]) -> dict[str, str]:
    """A phrase for each kind of stretch that all wheels felt."""
    phrases = {}
    for kind, words in GROUND_WORDS.items():
        if stretches := [each for each in summary["ground"] if each["kind"] == kind]:
            use = {"events": len(stretches), "seconds": sum(each["seconds"] for each in stretches)}
            loads = sorted(each["load_ratio"] for each in stretches if "load_ratio" in each)
            typical = {"load_ratio": loads[len(loads) // 2]} if loads else {}
            phrases[kind] = f"{words} {episodes(use | typical)}"
    return phrases


def duration(seconds: float) -> str:
    if seconds < 600:
        return f"{seconds:.1f} s" if seconds >= 0.1 else f"{seconds:.2g} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
