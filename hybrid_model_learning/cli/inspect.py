"""`hml inspect`: lists a log's topics or columns, rates, gaps and wheels."""

from collections.abc import Sequence
from dataclasses import asdict

from hybrid_model_learning.cli.terminal import plain, show, show_json, warn
from hybrid_model_learning.pipeline.inspection import Inspection, TopicFacts, inspect_log
from hybrid_model_learning.settings.logs import InspectSettings


def run(settings: InspectSettings) -> None:
    found = inspect_log(settings.log, settings.msg_path)
    warn(*found.warnings, *found.dead)
    if settings.as_json:
        show_json(asdict(found))
        return
    show(f"{found.log}: a {found.kind} of {found.duration:.1f} s", "")
    is_bag = found.kind == "bag"
    heading = ("topic", "type", "messages") if is_bag else ("column", "", "rows")
    rows = [
        (t.name, t.type if is_bag else "", f"{t.messages:,}", _hertz(t.rate), _gaps(t))
        for t in found.topics
    ]
    show(*_columns([(*heading, "rate", "gaps"), *rows]), "", *_wheels(found))


def _wheels(found: Inspection) -> list[str]:
    if not found.wheels:
        return [
            "No wheels found. Give `hml learn` a wheel's --current and --velocity,",
            "or any system's --output and --input.",
        ]
    rows = [("wheel", "current", "velocity", "command")]
    for wheel in found.wheels:
        rates = _hertz(wheel.current_rate), _hertz(wheel.velocity_rate)
        rows.append((wheel.name, *rates, "yes" if wheel.command else "no"))
    first = found.wheels[0]
    signals = ", ".join(filter(None, (first.current, first.velocity, first.command)))
    lines = [*_columns(rows), "", f"Signals of {first.name}: {signals}"]
    lines += [f"Clock: {found.clock}"] if found.clock else []
    if not found.learn:
        return [*lines, "No wheel has both a current and a velocity to learn from."]
    delay = max(wheel.fault_seen_within or 0 for wheel in found.wheels)
    seen = f"At these rates a fault could be seen in about {delay:g} s."
    return [*lines, seen, "", "Next:", f"  {found.learn}"]


def _hertz(rate: float | None) -> str:
    return f"{rate:g} Hz" if rate else "-"


def _gaps(topic: TopicFacts) -> str:
    return f"{topic.gaps}, up to {topic.longest_gap:.1f} s" if topic.gaps else "none"


def _columns(rows: Sequence[Sequence[str]]) -> list[str]:
    columns = [[plain(cell) for cell in column] for column in zip(*rows, strict=True) if column[0]]
    widths = [max(map(len, column)) for column in columns]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in zip(*columns, strict=True)]
