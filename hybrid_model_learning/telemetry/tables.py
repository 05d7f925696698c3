"""Reading and writing tables, through DuckDB."""

import csv
import errno
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hybrid_model_learning.arrays import Floats, Ints
from hybrid_model_learning.errors import InputError, not_found
from hybrid_model_learning.names import positions, words
from hybrid_model_learning.telemetry.table_layout import find_layout

MOST_COLUMNS = 10_000
_HEAD_CHARACTERS = 2**20
_BLANKS = "('', 'na', 'n/a', '#n/a', 'null', 'none')"
_UNITS = {
    1.0: ("s", "sec", "secs", "seconds"),
    1e3: ("ms", "msec", "millis", "milliseconds"),
    1e6: ("us", "μs", "usec", "micros", "microseconds"),
    1e9: ("ns", "nsec", "nanos", "nanosec", "nanoseconds"),
}
_SERIAL_1970, _SERIAL_2000 = 25569, 36526  # as spreadsheets number those years' first days
_DAYS = (("%d.%m.%Y", "%d/%m/%Y", "%d-%m-%Y", "%d %b %Y", "%d %B %Y"), ("%m/%d/%Y",))
_CLOCKS = (" %H:%M:%S.%n", " %H:%M:%S", " %H:%M", " %I:%M:%S.%n %p", " %I:%M:%S %p", "")


class Coded(NamedTuple):
    """A text column with few distinct values: row i is `names[codes[i]]`."""

    codes: Ints
    names: Sequence[str]


class Table:
    """Named columns. A name may be given in any letter case. Rows count from 0."""

    def __init__(self, path: Path, columns: Sequence[str], database: Any, separator: str) -> None:
        self.path = path
        self.columns = tuple(name for name in columns if name)
        self._names = columns  # Column i is `c{i}` in SQL, so that no user's text is ever SQL.
        self._database = database
        self._separator = separator
        self._types = [row[1] for row in database.execute("DESCRIBE cells").fetchall()]
        self._length: int = database.execute("SELECT count(*) FROM cells").fetchone()[0]

    def __len__(self) -> int:
        return self._length

    def __contains__(self, name: str) -> bool:
        return bool(name and positions(name, self._names))

    def place(self, row: int) -> str:
        """Names a row in an error. Empty rows, and those down to the header, do not count."""
        return f"{self.path}, data row {row + 1}"

    def texts(self, name: str) -> list[str]:
        """The cells without the spaces around them; a blank is the empty string."""
        cells = self._fetch(f"coalesce(c{self._index(name)}::VARCHAR, '')").tolist()
        plain = {cell: _unguarded(cell) for cell in set(cells)}
        return [plain[cell] for cell in cells]

    def numbers(self, name: str) -> Floats:
        """The cells as floats; a blank is NaN."""
        return self._converted(name, self._number(self._index(name)), "a number")

    def seconds(self, name: str) -> Floats:
        """Times in seconds, from seconds, their thousandths down to nanoseconds, or dates (UTC)."""
        index = self._index(name)
        cell = f"trim(c{index}::VARCHAR)"
        first = self._database.execute(
            f"SELECT {cell} FROM cells WHERE lower({cell}) NOT IN {_BLANKS} LIMIT 1"
        ).fetchone()
        if first and re.match(r"\d+:\d", first[0]):
            return self._converted(name, f"epoch(try_cast({cell} AS INTERVAL))", "a time of day")
        if first and re.match(r"\d{4}[-/]\d+[-/]", first[0]):
            return self._converted(name, f"epoch(try_cast({cell} AS TIMESTAMPTZ))", "a date")
        if first and re.match(r"\d\d?([-./])\d\d?\1\d{4}|\d\d? [A-Za-z]+ \d{4}", first[0]):
            return self._local_dates(name, cell)
        values = self.numbers(name)
        if _are_serial_days(values):
            return (values - _SERIAL_1970) * 86400
        return values / _ticks_per_second(name, values)

    def _local_dates(self, name: str, cell: str) -> Floats:
        spellings = [[day + clock for day in days for clock in _CLOCKS] for days in _DAYS]
        readings = [f"epoch(try_strptime({cell}, {formats}))" for formats in spellings]
        day_first, month_first = (np.ma.filled(self._fetch(sql), np.nan) for sql in readings)
        lead = np.isfinite(day_first).sum() - np.isfinite(month_first).sum()
        differing = np.flatnonzero(np.abs(day_first - month_first) > 0)
        if not lead and len(differing):
            raise self._fault(name, differing[0], "clearly day or month first; write 2025-12-31")
        return self._converted(name, readings[int(lead < 0)], "a date such as 2025-12-31 23:59:59")

    def _index(self, name: str) -> int:
        found = positions(name, self._names) if name else []
        if not found:
            raise InputError(f"{self.path}: {not_found('column', name, self.columns)}")
        if len(found) > 1:
            raise InputError(f"{self.path}: {len(found)} columns are named {name!r}")
        return found[0]

    def _number(self, index: int) -> str:
        if self._types[index] != "VARCHAR":
            return f"try_cast(c{index} AS DOUBLE)"
        cell = f"replace(c{index}, '−', '-')"
        if self._decimal_commas:  # Beside decimal commas a point may mark thousands: refuse it.
            cell = f"translate({cell}, ',.', '.?')"
        return f"try_cast({cell} AS DOUBLE)"

    @cached_property
    def _decimal_commas(self) -> bool:
        cell = "COLUMNS(*)::VARCHAR"
        test = f"contains({cell}, ',') AND regexp_full_match({cell}, $number)"
        number = r"\s*[-+−]?\d*,\d+([eE][-+]?\d+)?\s*"
        if self._separator != ";":  # 1,234 alone may be a thousand and more.
            test += rf" AND NOT regexp_full_match({cell}, '\s*[-+−]?[1-9]\d?\d?,\d\d\d\s*')"
        query = f"SELECT bool_or({test}) FROM cells"
        return any(self._database.execute(query, {"number": number}).fetchone())

    def _converted(self, name: str, conversion: str, kind: str) -> Floats:
        blank = f"lower(trim(coalesce(c{self._index(name)}::VARCHAR, ''))) IN {_BLANKS}"
        values = self._fetch(f"coalesce({conversion}, CASE WHEN {blank} THEN 'nan'::DOUBLE END)")
        if np.ma.is_masked(values):
            raise self._fault(name, int(np.argmax(values.mask)), kind)
        return np.asarray(values, dtype=float)

    def _fault(self, name: str, row: int, kind: str) -> InputError:
        return InputError(f"{self.place(row)}: {name} {self.texts(name)[row][:60]!r} is not {kind}")

    def _fetch(self, expression: str) -> Any:
        return self._database.execute(f"SELECT {expression} AS v FROM cells").fetchnumpy()["v"]


def read_table(path: Path | str) -> Table:
    """Reads CSV in any common dialect, TSV or Parquet. Text is UTF-8."""
    path = Path(path)
    if not path.is_file():
        raise InputError(f"{path}: {'not a file' if path.exists() else 'no such file'}")
    with path.open("rb") as file:
        is_parquet = file.read(4) == b"PAR1"
    with _session(path, os.O_RDONLY) as (database, source):
        if not is_parquet:
            return _read_text(path, database, source)
        scan = "read_parquet($source, hive_partitioning = false)"
        described = database.execute(f"DESCRIBE FROM {scan}", {"source": source}).fetchall()
        aliases = ", ".join(f"c{i}" for i in range(_width(path, described)))
        database.execute(f"CREATE TEMP TABLE cells AS FROM {scan} t({aliases})", {"source": source})
        return Table(path, [row[0] for row in described], database, ",")


def _read_text(path: Path, database: Any, source: str) -> Table:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            layout = find_layout(file.read(_HEAD_CHARACTERS))
    except (UnicodeError, csv.Error) as error:
        raise InputError(f"{path}: not a table in UTF-8; save it as CSV UTF-8 ({error})") from None
    if not layout.words:
        raise InputError(f"{path}: no header row that names the columns")

    width = _width(path, layout.header)
    cells = [f"c{i}" for i in range(width + 1)]  # The last one catches rows that are too long.
    anything = rf"regexp_matches(concat({', '.join(cells)}), '\S')"
    filled = f"CASE WHEN c0 > '!' THEN true ELSE {anything} END"
    database.execute(
        f"""CREATE TEMP TABLE cells AS FROM read_csv(
            $source, delim = $separator, columns = {dict.fromkeys(cells, "VARCHAR")}, quote = '"',
            escape = '"', header = false, auto_detect = false, null_padding = true,
            strict_mode = false, parallel = false, hive_partitioning = false, buffer_size = 4194304
        ) WHERE {filled} OFFSET {layout.rows_above + 1}""",
        {"source": source, "separator": layout.separator},
    )
    names = [_unguarded(name) for name in layout.header]
    names[0] = names[0].removeprefix("# ")  # numpy writes its header as a comment.
    table = Table(path, names, database, layout.separator)
    overlong = f"SELECT list_position(list(trim(c{width}) > ''), true) FROM cells"
    if row := database.execute(overlong).fetchone()[0]:
        raise InputError(f"{table.place(row - 1)}: more cells than the header's {width}")
    return table


def write_table(path: Path | str, columns: Mapping[str, Any]) -> None:
    """Writes CSV. A column is numbers (NaN is a blank), texts, or `Coded`."""
    arrays: dict[str, Any] = {}
    parameters: dict[str, Any] = {}
    selected = []
    for i, column in enumerate(map(_numbers_or_coded, columns.values())):
        if isinstance(column, Coded):
            arrays[f"c{i}"] = np.asarray(column.codes, dtype=np.int32)
            parameters[f"n{i}"] = [guarded(name) or None for name in column.names]
            selected.append(f"($n{i}::VARCHAR[])[c{i} + 1]")
        else:
            arrays[f"c{i}"] = np.ascontiguousarray(column)
            selected.append(f"c{i}")
    with _session(Path(path), os.O_WRONLY | os.O_CREAT | os.O_TRUNC) as (database, target):
        database.register("arrays", arrays)
        names = ", ".join(
            '{} AS "{}"'.format(sql, guarded(name).replace('"', '""'))
            for sql, name in zip(selected, columns, strict=True)
        )
        database.execute(
            f"COPY (SELECT {names} FROM arrays) TO '{target}' (FORMAT csv, USE_TMP_FILE false)",
            parameters,
        )


def _numbers_or_coded(column: Any) -> Any:
    if isinstance(column, Coded):
        return column
    if not (len(column) and any(isinstance(cell, str) for cell in column[:1])):
        numbers = np.asarray(column)
        if numbers.dtype.kind in "iufb":
            return numbers
    codes: dict[str, int] = {}
    texts = ("" if cell is None else str(cell) for cell in column)
    return Coded(np.array([codes.setdefault(text, len(codes)) for text in texts]), list(codes))


def _needs_guard(text: str) -> bool:
    return text.lstrip("'")[:1] in ("=", "+", "-", "@") or text != text.strip()


def guarded(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the text, and us from trimming it."""
    text = text.encode(errors="backslashreplace").decode()  # A file's name may not be UTF-8.
    return f"'{text}" if _needs_guard(text) else text


def _unguarded(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and _needs_guard(cell[1:]) else cell.strip()


def _width(path: Path, header: Sequence[Any]) -> int:
    if len(header) > MOST_COLUMNS:
        raise InputError(f"{path}: {len(header)} columns; the limit is {MOST_COLUMNS}")
    return len(header)


def _are_serial_days(values: Floats) -> bool:
    """Spreadsheets count days. As seconds, these would be samples faster than 5 kHz."""
    known = np.unique(values[np.isfinite(values)])
    is_a_date = len(known) > 2 and known[0] > _SERIAL_2000 and known[-1] < 2 * _SERIAL_2000
    return bool(is_a_date and np.median(np.diff(known)) < 2e-4)


def _ticks_per_second(name: str, values: Floats) -> float:
    """By the unit in the name, else by the unit that makes a date or a rate of the values."""
    known = values[np.isfinite(values)]
    for ticks, spellings in _UNITS.items():
        if set(words(name)[1:]) & set(spellings) or name.casefold() in spellings:
            return ticks
    if not len(known):
        return 1.0
    steps = np.diff(np.unique(known))
    too_slow = len(steps) > 1 and np.median(steps) >= 2e5 and np.all(known == np.round(known))
    for ticks in _UNITS:
        if 1e9 <= np.median(known) / ticks < 4e9 and not (too_slow and ticks < 1e6):
            return ticks
    return 1e9 if too_slow else 1.0


@cache
def _database() -> Any:
    import duckdb

    database = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "temp_directory": "",
        }
    )
    database.execute("SET GLOBAL TimeZone = 'UTC'")
    return database


@contextmanager
def _session(path: Path, mode: int) -> Iterator[tuple[Any, str]]:
    """A connection, and a name for the file that DuckDB cannot take for a pattern or an address."""
    import duckdb

    descriptor = os.open(path, mode, 0o666)
    source = f"/dev/fd/{descriptor}"
    try:
        database = _database().cursor()
        database.execute("SET enable_progress_bar = false")
        yield database, source
    except duckdb.Error as error:
        if os.strerror(errno.ENOSPC) in str(error):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)) from None
        lines = str(error).replace(source, path.name).splitlines()
        cause = "; ".join(line for line in lines[:3] if line and "Original Line" not in line)
        raise InputError(f"{path}: {cause[:300]}") from None
    finally:
        os.close(descriptor)
