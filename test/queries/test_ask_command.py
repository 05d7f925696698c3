import csv
import io
import json
import shutil

import pytest

from hybrid_model_learning.cli.main import main
from hybrid_model_learning.results.labels import read_labels
from hybrid_model_learning.simulation.scenarios import simulate_rover
from hybrid_model_learning.telemetry.tables import write_table


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    folder, run = tmp_path_factory.mktemp("ask"), simulate_rover("sticking", duration=90)
    columns = {"time": run.time}
    for w, name in enumerate(run.names):
        columns |= {f"{name}_current": run.current[:, w], f"{name}_velocity": run.velocity[:, w]}
    write_table(folder / "drive.csv", columns)
    assert main(["learn", str(folder / "drive.csv"), "--out", str(folder / "out")]) == 0
    return folder


@pytest.fixture
def log(learned):
    return learned / "drive.csv"


@pytest.fixture
def out(learned, tmp_path):
    return shutil.copytree(learned / "out", tmp_path / "out")


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def rewrite(path, modes):
    table = [row | {"mode": mode} for row, mode in zip(rows(path), modes, strict=True)]
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, table[0])
        writer.writeheader()
        writer.writerows(table)


def modes(folder):
    found = json.loads((folder / "summary.json").read_text())["subsystems"]
    return {mode for each in found.values() for mode in each["modes"]}


class Keyboard(io.StringIO):
    """Ctrl-C follows the last line."""

    def readline(self):
        if line := super().readline():
            return line
        raise KeyboardInterrupt


def test_ctrl_c_loses_no_answer_and_a_later_learn_keeps_them(hml, log, out, monkeypatch):
    monkeypatch.setattr("sys.stdin", Keyboard("rubs\n\n"))
    code, shown, _ = hml("ask", out)
    assert code == 130
    assert all(part in shown for part in ("[3/10]", "current", "velocity", "^^^"))
    assert [row["mode"] for row in rows(out / "answers.csv")] == ["rubs", "unknown"]
    assert modes(out) == {"nominal", "idle", "rubs"}
    assert hml("learn", log, "--out", out)[0] == 0
    assert modes(out) == {"nominal", "idle", "rubs"}
    hml("ask", out, "--list")
    spans = [
        {(row["subsystem"], row["start"]) for row in rows(out / name)}
        for name in ("answers.csv", "queries.csv")
    ]
    assert not spans[0] & spans[1]


def test_a_filled_in_list_is_a_labels_file(hml, log, out, tmp_path):
    assert hml("ask", out, "--list", "--count", 3)[0] == 0
    assert list(rows(out / "queries.csv")[0]) == [
        "log",
        "subsystem",
        "start",
        "end",
        "mode",
        "value",
    ]
    rewrite(out / "queries.csv", ["a", "b", "=c"])
    assert hml("learn", log, "--labels", out / "queries.csv", "--out", tmp_path / "next")[0] == 0
    assert modes(tmp_path / "next") == {"a", "b", "=c"}


def test_a_new_list_keeps_the_answers_in_the_old(hml, out):
    hml("ask", out, "--list", "--count", 2)
    rewrite(out / "queries.csv", ["rolling", ""])
    assert hml("ask", out, "--list")[0] == 0
    assert [row["mode"] for row in rows(out / "answers.csv")] == ["rolling"]
    assert "rolling" in modes(out)


def test_corrected_events_are_honoured_and_outlive_their_file(hml, log, out):
    names = [row["mode"].replace("high_load", "gritty") for row in rows(out / "events.csv")]
    names[0] = "unknown"
    rewrite(out / "events.csv", names)
    for labels in (["--labels", out / "events.csv"], []):
        assert hml("learn", log, *labels, "--out", out)[0] == 0
        assert modes(out) == {"nominal", "idle", "gritty"}


def test_another_labels_file_replaces_the_last(hml, log, out, tmp_path):
    for name in ("sand", "rock"):
        (tmp_path / "labels.csv").write_text(f"log,mode\ndrive,{name}\n")
        assert hml("learn", log, "--labels", tmp_path / "labels.csv", "--out", out)[0] == 0
        assert modes(out) == {name}


def test_overlapping_labels_are_reported(hml, log, out, tmp_path):
    (tmp_path / "labels.csv").write_text("start,end,mode\n10,30,sand\n20,25,rock\n")
    code, _, told = hml("learn", log, "--labels", tmp_path / "labels.csv", "--out", out)
    assert code == 0
    assert "row 1: sand conflicts with rock at" in told


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("other.csv,,,,a", "no log 'other.csv'"),
        (",arm,,,a", "no subsystem 'arm'"),
        (",,200,210,a", "200 to 210 s is outside drive.csv"),
        (",,80,900,a", "80 to 900 s is outside drive.csv"),
    ],
)
def test_a_label_that_fits_nothing_names_its_row(hml, log, tmp_path, row, cause):
    (tmp_path / "labels.csv").write_text(f"log,subsystem,start,end,mode\n,,0,90,a\n{row}\n")
    code, _, told = hml("learn", log, "--labels", tmp_path / "labels.csv", "--out", tmp_path / "o")
    assert code == 2
    assert f"row 2: {cause}" in told
    assert not (tmp_path / "o").exists()


def test_a_misnamed_column_does_not_label_the_whole_log(hml, log, tmp_path):
    (tmp_path / "labels.csv").write_text("from,to,mode\n1,5,sand\n10,20,rock\n")
    code, _, told = hml("learn", log, "--labels", tmp_path / "labels.csv", "--out", tmp_path / "o")
    assert code == 2
    assert "row 2: rock and sand both cover the whole of every log" in told


def test_a_row_for_each_sample_is_a_label_too(tmp_path):
    (tmp_path / "labels.csv").write_text("Time;Mode\n1,5;sand\n2;\n")
    assert [label[:5] for label in read_labels(tmp_path / "labels.csv")] == [
        (None, None, 1.5, 1.5, "sand")
    ]


def test_labels_may_lie_in_what_is_left_out(hml, log, tmp_path):
    (tmp_path / "labels.csv").write_text("start,end,mode\n1,5,bench\n10,80,sand\n")
    options = ("--labels", tmp_path / "labels.csv", "--start", 20, "--out", tmp_path / "o")
    assert hml("learn", log, *options)[0] == 0
    assert "bench" not in modes(tmp_path / "o")
    assert hml("ask", tmp_path / "o", "--list")[0] == 0


def test_ask_needs_a_finished_learn(hml, tmp_path):
    code, _, told = hml("ask", tmp_path)
    assert code == 2
    assert "no run.yaml" in told
