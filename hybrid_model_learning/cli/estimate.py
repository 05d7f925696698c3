"""`hml estimate`: every sample's mode, from logs and a model."""

from hybrid_model_learning.cli.findings import show_findings
from hybrid_model_learning.pipeline.runs import run_estimate
from hybrid_model_learning.settings.analysis import EstimateSettings


def run(settings: EstimateSettings) -> None:
    show_findings(run_estimate(settings), settings.out, as_json=settings.as_json)
