import csv
import json
import os
import signal
import threading
import time
from pathlib import Path

import numpy as np
import pytest

from hybrid_model_learning.pipeline import fleet
from hybrid_model_learning.pipeline.excerpts import excerpt, spread_rows
from hybrid_model_learning.pipeline.fleet_labels import labelled_spans
from hybrid_model_learning.pipeline.model_file import load_model
from hybrid_model_learning.pipeline.simulated_logs import write_run
from hybrid_model_learning.pipeline.sources import LogFile, Source
from hybrid_model_learning.queries.answers import Answer
from hybrid_model_learning.simulation.faults import Fault
from hybrid_model_learning.simulation.scenarios import simulate_rover
from hybrid_model_learning.telemetry.recording import Recording

LOGS, FAULTY = 12, 7


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    """Healthy drives, one with a sticking wheel in its first half, and one that is no bag."""
    folder = tmp_path_factory.mktemp("fleet")
    for seed in range(LOGS):
        faults = [Fault(1, "sticking", start=5, end=25, strength=3)] if seed == FAULTY else []
        run = simulate_rover(rover="small", duration=100, seed=seed, faults=faults)
        write_run(run, folder / f"drive-{seed:02}")
    (folder / "broken.mcap").write_bytes(b"no bag")
    return folder


@pytest.fixture
def small_excerpts(monkeypatch):
    monkeypatch.setattr(fleet, "EXCERPT_VALUES", 40_000)


def results(folder):
    return {
        name: (folder / name).read_bytes() for name in ("model.yaml", "modes.csv", "events.csv")
    }


def test_a_fault_outside_the_excerpt_becomes_a_mode(hml, logs, tmp_path, small_excerpts):
    code, _, error = hml("learn", logs, "--out", tmp_path)
    assert code == 0
    assert "learning what was new" in error
    assert error.count("left out") == 1
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert len(summary["logs"]) == LOGS
    faults = [set(wheel["modes"]) - {"nominal", "idle"} for wheel in summary["subsystems"].values()]
    assert faults == [set(), {"high_load"}, set(), set()]
    assert not list(tmp_path.glob("*.part"))


def test_switching_rates_are_those_of_all_the_logs(hml, logs, tmp_path, monkeypatch):
    def stopping(folder):
        wheel = next(iter(load_model(folder).subsystems.values())).automaton
        return wheel.transitions[0, 0, wheel.regime_modes.index("idle")]

    hml("learn", logs, "--out", tmp_path / "whole")
    monkeypatch.setattr(fleet, "EXCERPT_VALUES", 40_000)
    hml("learn", logs, "--out", tmp_path / "excerpt")
    assert stopping(tmp_path / "excerpt") == pytest.approx(stopping(tmp_path / "whole"), rel=0.05)


def test_an_excerpt_is_bounded_and_prefers_driving():
    speed = (np.arange(200_000) // 20_000 == 3).astype(float)
    time = np.arange(len(speed)) / 10
    whole = Recording(
        ("v",), speed[:, None], 0.1, time, np.ones(len(speed), bool), np.array([0, len(speed)])
    )
    part = excerpt(Source("log", Path("log"), whole, {}), spread_rows(whole, 9000, ["v"])).recording
    assert len(part.values) == 9000
    assert part.values.mean() > 0.45
    assert set(part.bounds[1:-1]) == set(np.flatnonzero(np.diff(part.time) > 0.11) + 1)


def sticking_label(logs, folder):
    """The faulty drive's first stretch of sticking, under the operator's own name."""
    with (logs / f"drive-{FAULTY:02}.labels.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["mode"] == "high_load"]
    row = max(rows, key=lambda row: float(row["end"]) - float(row["start"]))
    path = folder / "said.csv"
    cells = (f"drive-{FAULTY:02}", row["subsystem"], row["start"], row["end"], "gravel")
    path.write_text("log,subsystem,start,end,mode\n" + ",".join(cells) + "\n")
    return path, cells


def test_a_label_outside_the_excerpt_names_its_mode(hml, logs, tmp_path, monkeypatch):
    labels, (log, wheel, start, end, mode) = sticking_label(logs, tmp_path)
    hml("learn", logs, "--labels", labels, "--out", tmp_path / "whole")
    monkeypatch.setattr(fleet, "EXCERPT_VALUES", 40_000)
    code, _, error = hml("learn", logs, "--labels", labels, "--out", tmp_path / "out")
    assert code == 0
    assert "gathering statistics" in error
    whole, rows = (
        list(csv.DictReader((tmp_path / name / "modes.csv").read_text().splitlines()))
        for name in ("whole", "out")
    )
    said = [
        row["mode"]
        for row in rows
        if (row["log"], row["subsystem"]) == (log, wheel)
        and float(start) <= float(row["time"]) <= float(end)
    ]
    assert set(said) == {mode}
    assert np.mean([a["mode"] == b["mode"] for a, b in zip(rows, whole, strict=True)]) > 0.995
    assert mode in (tmp_path / "out" / "answers.csv").read_text()


def test_labelled_stretches_are_bounded_and_hold_every_name():
    files = [LogFile(f"{k}", Path(), (Answer(None, 0, 99_999, "nominal"),)) for k in range(500)]
    files.append(LogFile("rare", Path(), (Answer("left", 700, 720, "gravel"),)))
    spans = labelled_spans(files, 60_000, 1000)
    assert spans["rare"] == [(600, 821)]
    assert 20_000 < sum(stop - start for own in spans.values() for start, stop in own) < 60_000


def test_another_rover_stops_the_run_before_any_result(hml, logs, tmp_path, small_excerpts):
    write_run(simulate_rover(duration=20), tmp_path / "six-wheels")
    code, _, error = hml("learn", logs, tmp_path / "six-wheels", "--out", tmp_path / "out")
    assert code == 2
    assert "different rovers" in error
    assert not (tmp_path / "out").exists()


def test_dask_gives_the_same_results_though_a_worker_dies(hml, logs, tmp_path, small_excerpts):
    distributed = pytest.importorskip("distributed")
    hml("learn", logs, "--out", tmp_path / "here")
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        victim, killed = next(iter(cluster.workers.values())).pid, threading.Event()

        def kill_midway():
            deadline = time.monotonic() + 300
            while cluster.scheduler.n_tasks < LOGS and time.monotonic() < deadline:
                time.sleep(0.005)
            os.kill(victim, signal.SIGKILL)
            killed.set()

        threading.Thread(target=kill_midway, daemon=True).start()
        code, _, error = hml(
            "learn", logs, "--out", tmp_path / "there", "--scheduler", cluster.scheduler_address
        )
        labelled = ("learn", logs, "--labels", sticking_label(logs, tmp_path)[0], "--out")
        hml(*labelled, tmp_path / "said-there", "--scheduler", cluster.scheduler_address)
    hml(*labelled, tmp_path / "said-here")
    assert results(tmp_path / "said-there") == results(tmp_path / "said-here")
    assert code == 0
    assert killed.is_set()
    assert "broken.mcap" in error
    assert results(tmp_path / "there") == results(tmp_path / "here")
