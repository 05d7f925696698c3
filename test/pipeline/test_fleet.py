import json
import os
import signal
import threading
import time

import numpy as np
import pytest

from hybrid_model_learning.pipeline import fleet
from hybrid_model_learning.pipeline.excerpts import spread_excerpt
from hybrid_model_learning.pipeline.model_file import load_model
from hybrid_model_learning.pipeline.simulated_logs import write_run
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
    part = spread_excerpt(whole, 9000, ["v"])
    assert len(part.values) == 9000
    assert part.values.mean() > 0.45
    assert set(part.bounds[1:-1]) == set(np.flatnonzero(np.diff(part.time) > 0.11) + 1)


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
    assert code == 0
    assert killed.is_set()
    assert "broken.mcap" in error
    assert results(tmp_path / "there") == results(tmp_path / "here")
