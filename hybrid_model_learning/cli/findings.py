"""A run's summary, in the terminal."""

from pathlib import Path
from typing import Any

from hybrid_model_learning.cli.terminal import show, show_json, warn
from hybrid_model_learning.pipeline.summary import summary_lines

_MOST_WARNINGS = 20


def show_findings(summary: dict[str, Any], folder: Path, *, as_json: bool = False) -> None:
    warn(*summary["warnings"][:_MOST_WARNINGS])
    if (more := len(summary["warnings"]) - _MOST_WARNINGS) > 0:
        warn(f"{more} more in {folder / 'summary.json'}")
    if as_json:
        show_json(summary)
        return
    how = "causal: from the past only" if summary["causal"] else "smoothed: with hindsight"
    show(*summary_lines(summary), f"results ({how}) are in {folder}; open report.html")
