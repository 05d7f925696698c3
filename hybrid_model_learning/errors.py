"""The error that users are meant to read."""

from collections.abc import Iterable
from difflib import get_close_matches

_MOST_CANDIDATES = 12


class InputError(ValueError):
    """Something the user gave is wrong. The message is one line that names the cause."""


def not_found(what: str, name: str, candidates: Iterable[str]) -> InputError:
    """An error for an unknown name, with the nearest candidates first."""
    known = list(dict.fromkeys(candidates))
    nearest = get_close_matches(name, known, n=_MOST_CANDIDATES, cutoff=0.0)
    more = f" and {len(known) - len(nearest)} more" if len(known) > len(nearest) else ""
    return InputError(f"no {what} {name!r}; candidates: {', '.join(nearest) or 'none'}{more}")
