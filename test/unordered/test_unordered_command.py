"""`hml unordered`, from the table to the files."""

import csv
import json
import re

import numpy as np
import pytest
from scipy.linalg import expm

from hybrid_model_learning.unordered import learn_unordered, sample_snapshots

A = expm([[0.012, -0.08], [0.06, 0.012]])
POINTS, AGES = sample_snapshots(A, np.array([-12, 9]), 0.3, 120, 70, np.random.default_rng(0))


@pytest.fixture
def run(hml, tmp_path):
    """Writes the columns as a table and learns from it, into `tmp_path / "out"`."""

    def run(columns, *options, name="table.csv", out="out"):
        with (tmp_path / name).open("w", newline="") as file:
            csv.writer(file).writerows([list(columns), *zip(*columns.values(), strict=True)])
        return hml("unordered", tmp_path / name, "--out", tmp_path / out, *options)

    return run


def summary(folder):
    return json.loads((folder / "out" / "summary.json").read_text())


def test_the_files_hold_what_the_api_gives(run, tmp_path):
    hostile = "<script>alert(1)</script>"
    code, output, errors = run({hostile: [*POINTS[:, 0], ""], "b": [*POINTS[:, 1], 1]})
    expected, found = learn_unordered(POINTS), summary(tmp_path)
    assert code == 0
    assert np.array(found["A"]) == pytest.approx(expected.A)
    assert found["noise_variance"] == pytest.approx(expected.noise_variance)
    assert (found["method"], found["columns"]) == ("auto", [hostile, "b"])
    assert (found["points"], found["incomplete_rows"]) == (120, 1)
    assert "left out 1 of 121 rows" in errors
    assert "Rate of time: snapshots cannot tell it" in output

    *rows, last = csv.DictReader((tmp_path / "out" / "ages.csv").read_text().splitlines())
    assert [float(row["age"]) for row in rows] == pytest.approx(expected.ages)
    assert [int(row["predecessor"] or 0) - 1 for row in rows] == expected.predecessors.tolist()
    assert list(last.values()) == ["121", "", "", ""]

    page = (tmp_path / "out" / "report.html").read_text()
    assert page.count("<circle") == 121 and "<polyline" in page and "<line" in page
    assert "&lt;script&gt;" in page and "Direction of time" in page
    assert not re.search(r"<script|https?:|src=|href=|\bnan\b", page)


def test_known_ages_a_start_and_chosen_columns(run, tmp_path):
    known = [age if row < 4 else "" for row, age in enumerate(AGES)]
    columns = {"unit": ["a"] * 120, "X": POINTS[:, 0], "Hours": known, "Y": POINTS[:, 1]}
    options = "--age", "hours", "--start=-12,9", "--column", "y", "--column", "x"
    assert run(columns, *options)[0] == 0
    found = summary(tmp_path)
    assert (found["columns"], found["rate"]) == (["X", "Y"], "known ages")
    assert np.array(found["A"]) == pytest.approx(A, abs=0.01)


@pytest.mark.parametrize("method", ["auto", "pm"])
def test_one_column(run, tmp_path, method):
    points, _ = sample_snapshots(
        np.eye(1) * 0.96, np.array([80]), 0.1, 300, 100, np.random.default_rng(0)
    )
    assert run({"wear": points[:, 0]}, "--start", "80", "--method", method)[0] == 0
    assert 0.9 < summary(tmp_path)["A"][0][0] < 1
    assert ">age</text>" in (tmp_path / "out" / "report.html").read_text()


def test_no_dynamics_draws_no_flow(run, tmp_path):
    noise = np.random.default_rng(0).normal(size=(2, 100))
    code, output, _ = run({"a": noise[0], "b": noise[1]}, "--method", "um")
    page = (tmp_path / "out" / "report.html").read_text()
    assert code == 0 and output.startswith("no dynamics found")
    assert summary(tmp_path)["dynamics_found"] is False
    assert "No dynamics found" in page and "<polyline" not in page


@pytest.mark.parametrize(
    ("extra", "options", "message"),
    [
        ({"site": ["north"] * 120}, (), "site 'north' is not a number.*--ignore"),
        ({"c": [3.5] * 120}, (), "'c' is constant"),
        ({"id": range(1, 121)}, (), "'id' only numbers the rows"),
        ({"c": [1, 2] + [""] * 118}, (), "too few points.*'c' is missing in 118 rows"),
        ({}, ("--ignore", "z"), "no column 'z'"),
        ({}, ("--ignore", "x", "--ignore", "y"), "0 columns"),
        ({}, ("--start", "1,2,3"), "each of: x, y"),
        ({}, ("--start", "1,two"), "start"),
        ({}, ("--method", "best"), "method"),
    ],
)
def test_bad_tables_get_one_line_and_no_files(run, tmp_path, extra, options, message):
    code, output, errors = run({"x": POINTS[:, 0], "y": POINTS[:, 1], **extra}, *options)
    assert (code, output, errors.count("\n")) == (2, "", 1)
    assert re.search(message, errors)
    assert not (tmp_path / "out").exists()


def test_results_replace_neither_the_table_nor_a_learned_models_files(run, tmp_path):
    columns = {"x": POINTS[:, 0], "y": POINTS[:, 1]}
    assert "would replace it" in run(columns, name="ages.csv", out=".")[2]
    (tmp_path / "model.yaml").touch()
    assert "another command's results" in run(columns, out=".")[2]
