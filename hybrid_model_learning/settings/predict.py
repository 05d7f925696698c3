"""The options of `hml predict`."""

from pathlib import Path

from pydantic import Field

from hybrid_model_learning.settings.base import Settings, positional


class PredictSettings(Settings):
    model: Path = positional("a model.yaml, or the folder that holds it")
    log: Path = positional("a bag or a table with the model's inputs")
    out: Path = Field(description="the folder for the results")
    start: float | None = Field(None, description="leave out what comes before this many seconds")
    end: float | None = Field(None, description="leave out what comes after this many seconds")
    msg_path: tuple[Path, ...] = Field(
        (), description="a folder of .msg files, for types that a bag does not define"
    )
    automaton: bool = Field(False, description="run the automaton, even where there is a predictor")
    seed: int = Field(0, ge=0, description="the random seed")
    as_json: bool = Field(False, alias="json", description="print the fit as JSON")
