"""The options of `hml unordered`."""

from pathlib import Path
from typing import Literal

from pydantic import Field, field_validator

from hybrid_model_learning.settings.base import Settings, positional

Method = Literal["auto", "um", "pm", "mvu"]
Init = Literal["random", "mvu"]


class UnorderedOptions(Settings):
    """What `learn_unordered` shares with the command."""

    method: Method = Field(
        "auto",
        description="auto (the likelihood of a common start), um (the unordered model), "
        "pm (the partial-order model) or mvu (maximum variance unfolding)",
    )
    init: Init = Field("random", description="how um and pm start: random or mvu")
    restarts: int = Field(20, ge=1, le=1000, description="random starts for um and pm")
    max_age: float | None = Field(
        None, gt=0, description="the oldest age, if known; fixes the rate of time"
    )
    seed: int = Field(0, ge=0, description="the random seed")


class UnorderedSettings(UnorderedOptions):
    table: Path = positional("a table with a row per snapshot and a column per coordinate")
    out: Path = Field(description="the folder for summary.json, ages.csv and report.html")
    column: tuple[str, ...] = Field(
        (), description="a coordinate, repeatable; by default every column is one"
    )
    ignore: tuple[str, ...] = Field((), description="a column to leave out, repeatable")
    age: str | None = Field(
        None,
        description="a column of known ages, blank where unknown; "
        "a few fix the rate and the direction of time",
    )
    start: tuple[float, ...] | None = Field(
        None,
        description="the common start, if known, as --start=X,Y,Z; fixes the direction of time",
    )

    @field_validator("start", mode="before")
    @classmethod
    def _split(cls, value: object) -> object:
        return value.replace(",", " ").split() if isinstance(value, str) else value
