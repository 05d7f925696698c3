"""Where a text table's header is, and what separates its cells."""

import csv
import io
import re
from typing import NamedTuple

_SEPARATORS = ",;\t|"
_ROWS_SEEN = 100
_NUMBER = re.compile(r"[-+−]?(\d[\d.,]*|[.,]\d+)(e[-+]?\d+)?|[-+]?(nan|inf)", re.IGNORECASE)


class Layout(NamedTuple):
    separator: str
    header: list[str]
    rows_above: int  # rows that are not empty, above the header
    fits: bool  # most rows below are no wider than the header

    @property
    def words(self) -> int:
        return _words(self.header)


def find_layout(head: str) -> Layout:
    """The reading of a file's first lines that gives the fullest header.

    DuckDB's sniffer is not asked: it splits `0,1;0,2` at the commas, and then drops the header.
    """
    layouts = [_layout(head, separator) for separator in _SEPARATORS]
    return max(layouts, key=lambda layout: (layout.fits, layout.words, -layout.rows_above))


def _layout(head: str, separator: str) -> Layout:
    rows: list[list[str]] = []
    after_break: list[bool] = []
    broken = False
    for row in csv.reader(
        io.StringIO(head, newline=""), delimiter=separator, skipinitialspace=True
    ):
        if filled := any(cell.strip() for cell in row):
            rows.append(row)
            after_break.append(broken)
        broken = not filled
        if len(rows) == _ROWS_SEEN:
            break
    if not rows:
        return Layout(separator, [], 0, False)

    # Titles have fewer words than the header. Notes with as many stand apart, above the numbers.
    words = [_words(row) for row in rows]
    top = words.index(max(words))
    end = next((i for i in range(top, len(rows)) if not words[i]), top)
    top = max([top, *(i for i in range(top, end) if after_break[i] and words[i] == words[top])])
    wide = [any(cell.strip() for cell in row[len(rows[top]) :]) for row in rows[top + 1 :]]
    return Layout(separator, rows[top], top, 2 * sum(wide) <= len(wide))


def _words(row: list[str]) -> int:
    return sum(
        1
        for cell in map(str.strip, row)
        if any(map(str.isalpha, cell)) and not _NUMBER.fullmatch(cell)
    )
