"""The options of `hml score`."""

from pathlib import Path

from pydantic import Field

from hybrid_model_learning.settings.base import Settings, positional


class ScoreSettings(Settings):
    truth: Path = positional("a labels file of the true modes")
    events: Path = positional("a labels file of the modes found, such as events.csv")
    min_f1: float = Field(0.9, ge=0, le=1, description="the least F1 that passes, for every mode")
    as_json: bool = Field(False, alias="json", description="print the scores as JSON")
