"""`hml predict`: a free run of a model, from a log's inputs alone."""

from hybrid_model_learning.cli.terminal import show, show_json, warn
from hybrid_model_learning.pipeline.prediction import run_predict
from hybrid_model_learning.settings.predict import PredictSettings


def run(settings: PredictSettings) -> None:
    prediction = run_predict(settings)
    warn(*prediction.warnings)
    if settings.as_json:
        show_json(prediction.summary)
    else:
        show(*prediction.lines(), f"the free run is in {settings.out / 'prediction.csv'}")
