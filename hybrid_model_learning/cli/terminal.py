"""Results go to standard output; progress and warnings to standard error."""

import json
import sys


def plain(text: str) -> str:
    """Spells out control characters, so that a name in a log cannot drive the terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def show(*lines: str) -> None:
    for line in lines:
        print(plain(line))


def show_json(document: object) -> None:
    print(json.dumps(document, indent=2, allow_nan=False))


def tell(message: str) -> None:
    print(plain(message), file=sys.stderr)


def warn(*messages: str) -> None:
    for message in messages:
        tell(f"warning: {message}")
