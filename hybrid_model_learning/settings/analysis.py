"""The options of `hml demo`, `learn` and `estimate`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_validator, model_validator

from hybrid_model_learning.queries import ANSWER_ERROR
from hybrid_model_learning.settings.base import Settings, positional


def _count_or_auto(value: Any) -> Any:
    if str(value).lower() == "auto":
        return "auto"
    if not str(value).isdecimal():
        raise ValueError(f"must be a whole number or auto, not {value!r}")
    return int(value)


Count = Annotated[int | Literal["auto"], BeforeValidator(_count_or_auto)]


class DemoSettings(Settings):
    out: Path = Field(Path("hml-demo"), description="the folder for the results")
    seed: int = Field(0, ge=0, description="the random seed")


class LogSettings(Settings):
    logs: tuple[Path, ...] = positional("bags, tables, or folders of them", min_length=1)
    out: Path = Field(description="the folder for the results")
    start: float | None = Field(None, description="leave out what comes before this many seconds")
    end: float | None = Field(None, description="leave out what comes after this many seconds")
    msg_path: tuple[Path, ...] = Field(
        (), description="a folder of .msg files, for types that a bag does not define"
    )
    as_json: bool = Field(False, alias="json", description="print the summary as JSON")

    @field_validator("out")
    @classmethod
    def _is_no_file(cls, out: Path) -> Path:
        if out.exists() and not out.is_dir():
            raise ValueError(f"{out} is a file, and the results need a folder")
        return out


class FleetSettings(Settings):
    scheduler: str | None = Field(
        None, description="a Dask scheduler's address; its workers must see the logs and OUT"
    )


class _ModelFirst(Settings):
    model: Path = positional("a model.yaml, or the folder that holds it")


class ModelSettings(LogSettings, _ModelFirst):
    """A model, and the logs to apply it to."""


class EstimateSettings(FleetSettings, ModelSettings):
    causal: bool = Field(False, description="use only the past, as the live estimator does")
    bag: bool = Field(False, description="also write each log's modes as a bag of ModeEstimates")


class LearnSettings(FleetSettings, LogSettings):
    current: str | None = Field(None, description="one wheel's current or torque")
    velocity: str | None = Field(None, description="that wheel's measured speed")
    command: str | None = Field(None, description="that wheel's commanded speed")
    outputs: tuple[str, ...] = Field(
        (), alias="output", description="a signal to explain, in a system that is no wheel"
    )
    inputs: tuple[str, ...] = Field((), alias="input", description="a signal that drives it")
    config: Path | None = Field(None, description="a file of subsystems, scales and signs")
    rover: str | None = Field(None, description="a preset that stands for such a file")
    modes: Count = Field("auto", description="the number of modes; for a wheel, the most")
    states: Count = Field("auto", description="the number of hidden states")
    guards: tuple[str, ...] = Field(
        (), alias="guard", description="an inequality such as 'velocity>0', none, or auto (default)"
    )
    labels: tuple[Path, ...] = Field(
        (), description="a table of known modes: log, subsystem, start, end, mode"
    )
    label_error: float = Field(
        ANSWER_ERROR, ge=0, lt=0.5, description="how often a label of one sample is wrong"
    )
    start_model: Path | None = Field(None, alias="from", description="a model to start from")
    seed: int = Field(0, ge=0, description="the random seed")
    time_budget: float | None = Field(None, gt=0, description="seconds that a search may take")

    @property
    def cut(self) -> tuple[bool, bool]:
        """Whether the logs' starts, and their ends, are left out."""
        return self.start is not None, self.end is not None

    @model_validator(mode="after")
    def _one_way_to_name_signals(self) -> "LearnSettings":
        named = any((self.current, self.velocity, self.command, self.outputs, self.inputs))
        if named + bool(self.config) + bool(self.rover) > 1:
            raise ValueError("name signals with options, --config or --rover, but only one of them")
        return self
