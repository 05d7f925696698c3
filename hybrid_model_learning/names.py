"""Comparing names as people spell them."""

import re
import unicodedata
from collections.abc import Sequence


def folded(name: str) -> str:
    """The name without its letter case, and with one spelling for spaces and hyphens."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", name).casefold().strip())


def words(name: str) -> list[str]:
    """`frontLeft_wheel2` is front, left, wheel, 2."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", name)
    return re.findall(r"[^\W\d_]+|\d+", folded(spaced))


def positions(name: str, names: Sequence[str]) -> list[int]:
    """Where `name` stands: as it is spelled, or failing that in any spelling."""
    exact = [i for i, other in enumerate(names) if other == name]
    wanted = folded(name)
    return exact or [i for i, other in enumerate(names) if folded(other) == wanted]
