"""`report.html`: one page that works offline, made from the summary and the logs' digests."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import Any

from jinja2 import Environment, StrictUndefined

from hybrid_model_learning.report import sections
from hybrid_model_learning.report.diagrams import Fitted, diagram, trace_line
from hybrid_model_learning.report.payload import payload
from hybrid_model_learning.results.digest import LogDigest
from hybrid_model_learning.results.findings import duration, ground_findings

_SCRIPTS = ("data.js", "timeline.js", "events.js")


def report_page(
    summary: dict[str, Any], logs: Sequence[LogDigest], models: Mapping[str, Fitted]
) -> bytes:
    script = '"use strict";\n' + "\n".join(map(_source, _SCRIPTS))
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"duration": duration, "figure": sections.figure_text}
    found = summary["subsystems"]
    page = environment.from_string(_source("page.html")).render(
        summary=summary,
        seconds=sum(log.rows * log.period for log in logs),
        findings=sections.findings(summary),
        ground=ground_findings(summary),
        comparison=sections.comparison(summary),
        history=sections.history(summary, logs, models),
        figures={name: sections.figure_table(each) for name, each in found.items()},
        diagrams={name: diagram(models[name], logs[0].period) for name in found},
        traces={name: trace_line(models[name].trace) for name in found},
        residuals={name: sections.residual_check(name, found[name], logs) for name in found},
        quality=sections.quality(logs),
        data=payload(summary, logs, models),
        style=_source("page.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return page.encode(errors="backslashreplace")  # A file's name may not be UTF-8.


def _source(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")
