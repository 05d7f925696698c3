"""Tables as people save them give the clean file's rows, or a message that names the cause."""

from datetime import datetime, timezone

import duckdb
import numpy as np
import pytest
from telemetry.made_bags import EPOCH, read

from hybrid_model_learning.errors import InputError
from hybrid_model_learning.telemetry.logs import open_log
from hybrid_model_learning.telemetry.tables import read_table, write_table
from hybrid_model_learning.telemetry.wheel_search import find_wheels

TIMES = EPOCH + np.arange(40) / 4
VALUES = np.column_stack([np.arange(40) / 8 - 2, np.arange(40) * 1.5])
SIGNALS = ["current", "velocity"]


def table(time="time", spell=str):
    rows = [f"{spell(t)},{a},{b}" for t, (a, b) in zip(TIMES.tolist(), VALUES, strict=True)]
    return "\n".join([f"{time},current,velocity", *rows, ""])


def dated(pattern):
    return table(spell=lambda t: datetime.fromtimestamp(t, timezone.utc).strftime(pattern))


def read_text(tmp_path, text, signals=SIGNALS, **options):
    (tmp_path / "log.csv").write_text(text, encoding="utf-8", newline="")
    return read(tmp_path / "log.csv", signals, **options)


CLEAN = table()
HEADER, *ROWS = CLEAN.splitlines()
VARIANTS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "title and empty rows": "Field day\n\n" + CLEAN.replace("\n", "\n,,\n"),
    "upper case and spaces": CLEAN.upper().replace(",", " , "),
    "quoted": '"' + CLEAN.strip().replace(",", '","').replace("\n", '"\n"') + '"',
    "newest first": "\n".join([HEADER, *ROWS[::-1]]),
    "sorted as text": "\n".join([HEADER, *sorted(ROWS, key=lambda row: row.split(",")[2])]),
    "nanoseconds": table("%time", lambda t: int(t * 4) * 250_000_000),
    "milliseconds": table("Timestamp", lambda t: int(t * 1000)),
    "split stamp": table(
        "header.stamp.sec,header.stamp.nanosec", lambda t: f"{int(t)},{t % 1 * 1e9:.0f}"
    ),
    "iso dates": dated("%Y-%m-%dT%H:%M:%S.%fZ"),
    "local dates": dated("%d.%m.%Y %H:%M:%S.%f"),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_variant_gives_the_clean_rows(tmp_path, variant):
    recording = read_text(tmp_path, VARIANTS[variant])
    assert np.array_equal(recording.values, VALUES)
    assert recording.time == pytest.approx(TIMES, abs=1e-6, rel=0)
    assert (recording.period, recording.received, recording.warnings) == (0.25, None, ())


def test_parquet(tmp_path):
    (tmp_path / "log.csv").write_text(CLEAN)
    duckdb.read_csv(tmp_path / "log.csv").write_parquet(str(tmp_path / "log.parquet"))
    assert np.array_equal(read(tmp_path / "log.parquet", SIGNALS).values, VALUES)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace("-1.5,", "oops,"), "data row 5: current 'oops' is not a number"),
        (CLEAN.replace("velocity", "speed"), "no column 'velocity'; candidates"),
        (CLEAN.replace("velocity", "current"), "2 columns are named 'current'"),
        ("\n".join(ROWS), "no header row"),
        (dated("%Y-%m-%d %H:%M:%S"), "time repeats with other values"),
        (dated("01/02/%Y %H:%M:%S.%f"), "day or month first"),
    ],
    ids=range(6),
)
def test_an_unclear_table_names_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read_text(tmp_path, text)


def test_a_table_without_times_counts_samples_and_says_so(tmp_path):
    text = "current,velocity\n1,2\n3,4\n5,6\n"
    recording = read_text(tmp_path, text)
    assert (
        recording.time.tolist() == [0, 1, 2] and "no column is named time" in recording.warnings[0]
    )
    assert read_text(tmp_path, text, period=0.02).values[:, 0].tolist() == [1, 3, 5]


def test_a_clock_that_is_reset_is_not_sorted(tmp_path):
    assert read_text(tmp_path, "\n".join([HEADER, *ROWS, *ROWS[20:]])).bounds.tolist() == [
        0,
        40,
        60,
    ]


def test_a_spreadsheets_serial_dates(tmp_path):
    recording = read_text(tmp_path, table(spell=lambda t: f"{t / 86400 + 25569:.10f}"))
    assert recording.time == pytest.approx(TIMES, abs=1e-4, rel=0)


def test_times_in_an_unnamed_unit_are_pointed_out(tmp_path):
    unnamed, named = (table(name, lambda t: (t - EPOCH) * 1000) for name in ("time", "time_ms"))
    assert "name it time_ms" in read_text(tmp_path, unnamed).warnings[0]
    assert read_text(tmp_path, named).period == 0.25


def test_inputs_alone_set_the_clock(tmp_path):
    assert np.array_equal(read_text(tmp_path, CLEAN, held=SIGNALS).values, VALUES)


@pytest.mark.parametrize("rows", [0, 1, 2])
def test_tiny_tables(tmp_path, rows):
    recording = read_text(tmp_path, "\n".join([HEADER, *ROWS[:rows]]))
    assert np.array_equal(recording.values, VALUES[:rows]) and recording.bounds[-1] == rows


def test_plotjugglers_sparse_export(tmp_path):
    joints = "/joint_states/left_wheel", "/joint_states/mast"
    fields = [f"{joint}/{field}" for joint in joints for field in ("effort", "velocity")]
    lines = [",".join(["__time", "/joint_states/header/stamp", *fields, "/imu/x"])]
    for time, (current, speed) in zip(TIMES, VALUES, strict=True):
        lines += [f"{time},{time},{current},{speed},0,0,", f"{time + 0.1},,,,,,9"]
    (tmp_path / "export.csv").write_text("\n".join(lines))
    with open_log(tmp_path / "export.csv") as log:
        ((name, wheel),) = find_wheels(log).items()
        recording = log.read(wheel.signals)
    assert (name, recording.period) == ("left_wheel", 0.25)
    assert np.array_equal(recording.values, VALUES)


def test_written_names_stay_text_and_read_back(tmp_path):
    names = ["=1+1", "<script>", " a,b ", "-3", "'@x", 'say "hi"']
    write_table(tmp_path / "out.csv", {"mode": names, "=x": np.arange(6.0)})
    assert "\n=" not in (tmp_path / "out.csv").read_text()
    written = read_table(tmp_path / "out.csv")
    assert (written.texts("mode"), written.numbers("=x").tolist()) == (names, list(range(6)))
