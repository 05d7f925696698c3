"""The options of `hml ask`."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from hybrid_model_learning.settings.base import Settings, positional

MOST_QUESTIONS = 100_000


class AskSettings(Settings):
    folder: Path = positional("the --out folder of hml learn")
    count: int = Field(10, ge=1, le=MOST_QUESTIONS, description="the most questions to ask")
    as_list: bool = Field(
        False, alias="list", description="write the questions to queries.csv, and ask none"
    )
    criterion: Literal["error", "information"] = Field(
        "error",
        description="a question's value: error (samples put right) or information (bits)",
    )
    threshold: float = Field(0.0, ge=0, description="the least value that is worth a question")
    stretches: bool = Field(
        False, description="ask about stretches on --output systems too, and not single samples"
    )
