"""False alarms on real ground: the Husky runs as two wheels, each against a model of other runs.

python -m benchmarks.husky_wheels [--plot out/husky.png]
"""

import argparse
import os
from collections import Counter
from pathlib import Path

import numpy as np

from hybrid_model_learning.pipeline.analysis import LogModes
from hybrid_model_learning.pipeline.learning import Plan
from hybrid_model_learning.pipeline.runs import estimate_from, learn_from
from hybrid_model_learning.pipeline.sources import read_to_learn
from hybrid_model_learning.settings.analysis import LearnSettings

FOLDS = 5
Event = tuple[LogModes, str, str, int, int]  # log, wheel, mode, first row, last row


def held_out_events(folder: Path) -> tuple[list[Event], float]:
    """Every event that is neither nominal nor idle, and the hours of all the runs."""
    sources = read_to_learn(LearnSettings.model_validate({"logs": [folder], "out": "."}), None)
    events = []
    for fold in range(FOLDS):
        others = [log for index, log in enumerate(sources.logs) if index % FOLDS != fold]
        model = learn_from(sources._replace(logs=others), Plan()).model
        held_out = sources._replace(logs=sources.logs[fold::FOLDS])
        for log in estimate_from(held_out, model, causal=False).logs:
            for wheel, found in log.events.items():
                modes = np.array(log.tracks[wheel].names)[found.modes]
                events += [
                    (log, wheel, str(mode), first, last)
                    for mode, first, last in zip(modes, found.first, found.last, strict=True)
                    if mode not in ("nominal", "idle")
                ]
    seconds = sum(len(log.recording.time) * log.recording.period for log in sources.logs)
    return events, seconds / 3600


def plot(events: list[Event], path: Path) -> None:
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(4, 4, figsize=(18, 10), layout="constrained")
    for axis, (log, wheel, mode, first, last) in zip(axes.flat, events, strict=False):
        rows, recording = slice(max(first - 30, 0), last + 30), log.recording
        for signal, values in zip(recording.signals, recording.values[rows].T, strict=True):
            is_current = signal.startswith("cur")
            axis.plot(
                recording.time[rows],
                values * (1 if is_current else 20),
                "-" if is_current else ":",
                label=signal,
            )
        axis.axvspan(recording.time[first], recording.time[last], alpha=0.2)
        axis.set_title(f"{log.name}: {wheel} {mode}")
    axes.flat[0].legend(title="speeds × 20")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=80)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", type=Path)
    path = parser.parse_args().plot
    events, hours = held_out_events(
        Path(os.environ.get("HML_DATA", "../shared/data")) / "husky-terrain"
    )
    seconds = sum((last - first + 1) * log.recording.period for log, _, _, first, last in events)
    rate = len(events) / hours
    print(f"{len(events)} events in {hours:.2f} h: {rate:.1f} an hour, {seconds:.0f} s in all")
    print(dict(Counter(mode for _, _, mode, _, _ in events)))
    if path:
        plot(events, path)


if __name__ == "__main__":
    main()
