"""A measurement beside its baseline and its target, and the table that puts the worst first."""

import math
from collections.abc import Iterable
from typing import NamedTuple


class Gap(NamedTuple):
    interface: str
    job: str
    ours: float
    unit: str
    megabytes: float = math.nan
    baseline: str = ""
    theirs: float = math.nan
    allowed: float = math.nan  # the most that `ours` may be
    allowed_megabytes: float = math.nan

    @property
    def used(self) -> float:
        """The share of its allowance that it takes: above 1 is a miss, and NaN has no target."""
        shares = (self.ours / self.allowed, self.megabytes / self.allowed_megabytes)
        return max((share for share in shares if not math.isnan(share)), default=math.nan)


def print_gaps(gaps: Iterable[Gap]) -> None:
    def number(value: float, unit: str = "") -> str:
        return "" if math.isnan(value) else f"{float(f'{value:.3g}'):g} {unit}".strip()

    print("| Of its allowance | Interface | Job | Ours | Peak | Baseline | Allowed |")
    print("|---" * 7 + "|")
    for gap in sorted(gaps, key=lambda gap: 1 if math.isnan(gap.used) else -gap.used):
        allowed = (number(gap.allowed, gap.unit), number(gap.allowed_megabytes, "MB"))
        cells = (
            "" if math.isnan(gap.used) else f"{gap.used:.0%}",
            gap.interface,
            gap.job,
            number(gap.ours, gap.unit),
            number(gap.megabytes, "MB"),
            f"{gap.baseline} {number(gap.theirs, gap.unit)}".strip(),
            ", ".join(filter(None, allowed)),
        )
        print(f"| {' | '.join(cells)} |")
