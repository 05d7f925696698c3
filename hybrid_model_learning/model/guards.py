"""Guards: inequalities on one signal, which cut the space into regions."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

from hybrid_model_learning.errors import InputError

MAX_REGIONS = 64
_MAX_LENGTH = 500
_MIRRORED = {"<": ">", ">": "<", "<=": ">=", ">=": "<="}


@dataclass(frozen=True)
class Guard:
    """Holds where `signal > threshold`, or `>=` if inclusive."""

    signal: str
    threshold: float
    inclusive: bool = False

    def __str__(self) -> str:
        return self.words(holds=True)

    def words(self, *, holds: bool) -> str:
        signs = (">=", "<") if self.inclusive else (">", "<=")
        return f"{self.signal} {signs[not holds]} {float(self.threshold)!r}".removesuffix(".0")

    @property
    def edge(self) -> float:
        """The greatest value at which the guard does not hold."""
        return math.nextafter(self.threshold, -math.inf) if self.inclusive else self.threshold


# For each guarded signal: the guard that bounds the region from below, and the one from above.
Region = dict[str, tuple[Guard | None, Guard | None]]


def parse_guard(text: str) -> Guard:
    """Reads `velocity > 0` or `0.5 <= x1`. An inequality and its opposite are the same guard."""
    parts = re.split(r"(<=|>=|<|>)", text) if len(text) <= _MAX_LENGTH else []
    if len(parts) == 3:
        left, sign, right = (part.strip() for part in parts)
        for signal, way, number in ((left, sign, right), (right, _MIRRORED[sign], left)):
            named = signal.strip("=") == signal != ""  # `=>` and `=<` are no signs.
            if named and _is_number(number) and not _is_number(signal):
                return Guard(signal, float(number), inclusive=way in (">=", "<"))
    raise InputError(f"guard {text[:80]!r} must compare a signal with a number: 'velocity > 0'")


def regions(guards: Sequence[Guard]) -> list[Region]:
    """The regions in their fixed order: low to high, the first-named signal changing slowest."""
    cuts: dict[str, list[Guard | None]] = {guard.signal: [] for guard in guards}
    for guard in sorted(guards, key=lambda guard: (guard.edge, guard.inclusive)):
        if guard in cuts[guard.signal][-1:]:
            raise InputError(f"guard '{guard}' is given twice")
        cuts[guard.signal].append(guard)
    if math.prod(len(each) + 1 for each in cuts.values()) > MAX_REGIONS:
        raise InputError(f"the guards make more than {MAX_REGIONS} regions")
    intervals = [list(zip([None, *each], [*each, None], strict=True)) for each in cuts.values()]
    return [dict(zip(cuts, choice, strict=True)) for choice in product(*intervals)]


def region_words(region: Region) -> str:
    bounds = [
        guard.words(holds=guard is low)
        for low, high in region.values()
        for guard in (low, high)
        if guard
    ]
    return " and ".join(bounds) or "always"


def _is_number(text: str) -> bool:
    try:
        return math.isfinite(float(text))
    except ValueError:
        return False
