"""`hml learn`: a model, and every sample's mode, from logs."""

from hybrid_model_learning.cli.findings import show_findings
from hybrid_model_learning.cli.terminal import tell
from hybrid_model_learning.pipeline.runs import run_learn
from hybrid_model_learning.settings.analysis import LearnSettings


def run(settings: LearnSettings) -> None:
    show_findings(run_learn(settings, tell), settings.out, as_json=settings.as_json)
