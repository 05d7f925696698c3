"""Terrain from a Husky's wheel signals, on whole held-out runs, beside a random forest.

The runs are BorealTC's, recorded and labelled by Norlab, Université Laval. HML_DATA names the
folder that holds husky-terrain/ and husky-terrain-labels.csv.
"""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import recall_score

from benchmarks.queries import hml
from hybrid_model_learning.arrays import Floats
from hybrid_model_learning.results.labels import Label, read_labels, write_labels
from hybrid_model_learning.telemetry.tables import read_table, write_table

OUTPUTS, INPUTS = ("curL", "curR"), ("velL", "velR")
WINDOW, RATE = 11, 6.5  # samples, for 1.7 s; Hz
Verdicts = tuple[list[str], list[str]]  # each sample's true terrain, and the one found


def signals_of(log: Path) -> Floats:
    table = read_table(log)
    return np.column_stack([table.numbers(name) for name in (*OUTPUTS, *INPUTS)])


def ours(training: dict[Path, str], test: dict[Path, str], folder: Path) -> dict[str, Verdicts]:
    labels = [Label(log.name, None, None, None, terrain) for log, terrain in training.items()]
    write_labels(folder / "labels.csv", labels)
    signals = [f"--output={name}" for name in OUTPUTS] + [f"--input={name}" for name in INPUTS]
    hml("learn", *training, *signals, "--labels", folder / "labels.csv", "--out", folder / "model")
    hml("estimate", folder / "model", *test, "--out", folder / "runs")
    found = read_table(folder / "runs" / "modes.csv")
    terrain_of = {log.name: terrain for log, terrain in test.items()}
    by_run = [terrain_of[name] for name in found.texts("log")], found.texts("mode")

    # The same runs, shuffled into one drive, so that the terrain changes without notice.
    order = [list(test)[i] for i in np.random.default_rng(0).permutation(len(test))]
    runs = [signals_of(log) for log in order]
    columns = dict(zip((*OUTPUTS, *INPUTS), np.vstack(runs).T, strict=True))
    write_table(folder / "drive.csv", {"time": np.arange(sum(map(len, runs))) / RATE} | columns)
    hml("estimate", folder / "model", folder / "drive.csv", "--out", folder / "drive")
    truth = np.repeat([test[log] for log in order], list(map(len, runs))).tolist()
    spliced = truth, read_table(folder / "drive" / "modes.csv").texts("mode")
    return {"hml": by_run, "hml, runs spliced into one log": spliced}


def windows(log: Path) -> Floats:
    values = signals_of(log)
    cut = values[: len(values) // WINDOW * WINDOW].reshape(-1, WINDOW, values.shape[1])
    steps = np.abs(np.diff(cut, axis=1)).mean(axis=1)
    return np.hstack([cut.mean(axis=1), cut.std(axis=1), cut.min(axis=1), cut.max(axis=1), steps])


def forest(training: dict[Path, str], test: dict[Path, str]) -> dict[str, Verdicts]:
    rows = {log: windows(log) for log in training | test}
    terrains = [terrain for log, terrain in training.items() for _ in rows[log]]
    model = RandomForestClassifier(200, class_weight="balanced", random_state=0)
    model.fit(np.vstack([rows[log] for log in training]), terrains)
    truth = [terrain for log, terrain in test.items() for _ in rows[log]]
    votes = [model.predict_proba(rows[log]) for log in test]
    each = model.classes_[np.vstack(votes).argmax(axis=1)].tolist()
    pooled = [model.classes_[run.sum(axis=0).argmax()] for run in votes for _ in run]
    return {"forest on 1.7 s windows": (truth, each), "forest, one vote a run": (truth, pooled)}


def recalls(runs: list[tuple[Path, str]], folds: int) -> dict[str, Floats]:
    """Each method's share of each terrain's samples, with every run held out once."""
    pooled: dict[str, list[Verdicts]] = {}
    for fold in range(folds):
        test = dict(runs[fold::folds])
        training = {log: terrain for log, terrain in sorted(runs) if log not in test}
        with tempfile.TemporaryDirectory() as folder:
            verdicts = ours(training, test, Path(folder)) | forest(training, test)
        for method, verdict in verdicts.items():
            pooled.setdefault(method, []).append(verdict)
    terrains = sorted({terrain for _, terrain in runs})
    return {
        method: recall_score(
            *map(np.concatenate, zip(*each, strict=True)), labels=terrains, average=None
        )
        for method, each in pooled.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folds", type=int, default=5)
    parser.add_argument("--splits", type=int, default=1, help="ways to deal the runs into folds")
    options = parser.parse_args()
    data = Path(os.environ.get("HML_DATA", "../shared/data"))
    if not (data / "husky-terrain").is_dir():
        raise SystemExit("skipped: the real logs are absent; set HML_DATA to their folder")
    labels = read_labels(data / "husky-terrain-labels.csv")
    runs = sorted((data / "husky-terrain" / str(label.log), label.mode) for label in labels)
    terrains, splits, random = sorted({mode for _, mode in runs}), [], np.random.default_rng(0)
    for _ in range(options.splits):
        splits.append(recalls(runs, options.folds))
        runs.sort(key=lambda run: (run[1], random.random()))
    print(f"{len(runs)} runs in {options.folds} folds, dealt {options.splits} ways")
    print(f"{'':32}{''.join(f'{name:>11}' for name in ('balanced', *terrains))}  by split")
    for method in splits[0]:
        found = np.array([split[method] for split in splits])
        means = "".join(f"{each:11.3f}" for each in (found.mean(), *found.mean(axis=0)))
        print(f"{method:32}{means}  {' '.join(f'{each:.3f}' for each in found.mean(axis=1))}")


if __name__ == "__main__":
    main()
