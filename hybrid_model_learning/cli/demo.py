"""`hml demo`: simulates a faulty rover, learns it and reports."""

import shutil
from pathlib import Path

from hybrid_model_learning.cli.findings import show_findings
from hybrid_model_learning.cli.terminal import tell
from hybrid_model_learning.pipeline.runs import run_learn
from hybrid_model_learning.pipeline.simulated_logs import labels_path, write_run
from hybrid_model_learning.settings.analysis import DemoSettings, LearnSettings
from hybrid_model_learning.simulation.scenarios import simulate_rover


def run(settings: DemoSettings) -> None:
    tell("simulating ten minutes of a rover with a sticking, a slipping and a blocked wheel")
    bag = settings.out / f"simulated-rover-{settings.seed}"
    _remove_earlier(bag)
    write_run(simulate_rover("mixed", seed=settings.seed), bag)
    learning = LearnSettings.model_validate({"logs": [bag], "out": settings.out})
    show_findings(run_learn(learning, tell), settings.out)


def _remove_earlier(bag: Path) -> None:
    """Only what an earlier demo wrote: anything else under that name is refused, and kept."""
    if bag.is_dir() and {p.name for p in bag.iterdir()} == {"metadata.yaml", f"{bag.name}.mcap"}:
        shutil.rmtree(bag)
        labels_path(bag).unlink(missing_ok=True)
