"""`hml score`: passes or fails the modes found, against the true ones."""

from typing import Any

from hybrid_model_learning.cli.terminal import show, show_json
from hybrid_model_learning.results.labels import read_labels
from hybrid_model_learning.results.scoring import ModeScore, score
from hybrid_model_learning.settings.scoring import ScoreSettings

_FIGURES = ("f1", "precision", "recall", "true_seconds", "found_seconds", "judged")


def run(settings: ScoreSettings) -> int:
    scores = score(read_labels(settings.truth), read_labels(settings.events))
    worst = min((row for row in scores if row.judged), key=lambda row: row.f1)
    passed = worst.passes(settings.min_f1)
    if settings.as_json:
        subsystems: dict[str, dict[str, Any]] = {row.subsystem: {} for row in scores}
        for row in scores:
            subsystems[row.subsystem][row.mode] = {name: getattr(row, name) for name in _FIGURES}
        verdict = {"passed": passed, "min_f1": settings.min_f1, "worst_f1": worst.f1}
        show_json({**verdict, "subsystems": subsystems})
    else:
        show(
            *_table(scores, settings.min_f1),
            f"{'pass' if passed else 'fail'}: the lowest F1 is {worst.f1:.3f}, for {worst.mode}"
            f" on {worst.subsystem}; {settings.min_f1:g} is needed",
        )
    return 0 if passed else 1


def _table(scores: list[ModeScore], min_f1: float) -> list[str]:
    rows: list[tuple[str, ...]] = [
        ("subsystem", "mode", "F1", "precision", "recall", "true (s)", "found (s)", "")
    ]
    for row in scores:
        shares = ("-" if x is None else f"{x:.3f}" for x in (row.f1, row.precision, row.recall))
        seconds = f"{row.true_seconds:.2f}", f"{row.found_seconds:.2f}"
        note = "fail" if not row.passes(min_f1) else "" if row.judged else "tolerated"
        rows.append((row.subsystem, row.mode, *shares, *seconds, note))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    layout = "  ".join(
        f"{{:{side}{width}}}" for side, width in zip("<<>>>>><", widths, strict=True)
    )
    return [layout.format(*cells).rstrip() for cells in rows]
