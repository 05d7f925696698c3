"""What answers are worth on the thesis wheel, through `hml ask --list` and `hml learn --labels`."""

import argparse
import contextlib
import io
import tempfile
from pathlib import Path

import numpy as np

from hybrid_model_learning.arrays import Ints
from hybrid_model_learning.cli.main import main as hml_main
from hybrid_model_learning.inference.passes import smooth_modes
from hybrid_model_learning.model.series import series
from hybrid_model_learning.results.labels import Label, write_labels
from hybrid_model_learning.simulation.systems import (
    THESIS_INPUT_DEVIATION,
    thesis_wheel,
    white_noise_run,
)
from hybrid_model_learning.telemetry.tables import read_table, write_table

TRUTH, PERIOD, SHARE = thesis_wheel(), 0.02, 0.03
NAMES = np.array(TRUTH.modes)


def hml(*arguments: object) -> None:
    said = io.StringIO()
    with contextlib.redirect_stdout(said), contextlib.redirect_stderr(said):
        code = hml_main([str(argument) for argument in arguments])
    if code:
        raise RuntimeError(said.getvalue())


def trial(folder: Path, samples: int, seed: int) -> dict[str, float]:
    """The share of samples in the wrong mode, for each way of asking."""
    run = white_noise_run(TRUTH, samples, seed, THESIS_INPUT_DEVIATION)
    log, count = folder / "wheel.csv", round(SHARE * samples)
    time = (PERIOD * np.arange(samples)).round(2)
    write_table(log, {"time": time, "voltage": run.inputs[:, 0], "velocity": run.outputs[:, 0]})
    random = np.random.default_rng([seed, 2])

    def learned(name: str, *options: object) -> np.ndarray:
        out = folder / name
        hml("learn", log, "--output", "velocity", "--input", "voltage", "--out", out, *options)
        return np.array(read_table(out / "modes.csv").texts("mode"))

    def asked(*options: object) -> Ints:
        hml("ask", folder / "passive", "--list", "--count", count, *options)
        starts = read_table(folder / "passive" / "queries.csv").seconds("start")
        return np.round(starts / PERIOD).astype(int)

    def error(rows: Ints, wrong: float = 0.0) -> float:
        slips = random.permutation(len(rows)) < wrong * len(rows)
        said = zip(time[rows].tolist(), NAMES[run.modes[rows] ^ slips].tolist(), strict=True)
        write_labels(folder / "said.csv", [Label(None, None, t, t, mode) for t, mode in said])
        found = learned("answered", "--labels", folder / "said.csv")
        return float((found != NAMES[run.modes]).mean())

    passive, numbered = learned("passive"), np.array(["mode_1", "mode_2"])
    best, chosen = smooth_modes(TRUTH, series(run.outputs, run.inputs)).modes, asked()
    return {
        "no questions": min((passive != numbered[run.modes ^ swap]).mean() for swap in (0, 1)),
        "true model, no questions": (best != run.modes).mean(),
        "random": error(random.choice(samples, count, replace=False)),
        "chosen by information": error(asked("--criterion", "information")),
        "chosen (default)": error(chosen),
        "chosen, one in ten wrong": error(chosen, wrong=0.1),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--samples", type=int, default=5000)
    options = parser.parse_args()
    trials = []
    for seed in range(options.seeds):
        with tempfile.TemporaryDirectory() as folder:
            trials.append(trial(Path(folder), options.samples, seed))
    errors = {way: np.array([each[way] for each in trials]) for way in trials[0]}
    passive = errors["no questions"]
    print(f"{SHARE:.0%} of {options.samples} samples answered, {options.seeds} seeds")
    print(f"{'':26}mode error      cut  seeds better")
    for way, each in errors.items():
        cut = 1 - each.mean() / passive.mean()
        print(f"{way:26}{each.mean():10.2%}{cut:9.1%}{(each < passive).sum():14}")


if __name__ == "__main__":
    main()
