"""Which signals to read from a log, and the options of `hml inspect`."""

from pathlib import Path
from typing import Literal

from pydantic import Field, model_validator

from hybrid_model_learning.settings.base import Settings, positional

MOST_SUBSYSTEMS = 256


class SubsystemSignals(Settings):
    """A wheel's signals, or any other system's. Each is a message path or a column."""

    current: str | None = Field(default=None, description="a wheel's current or torque")
    velocity: str | None = Field(default=None, description="a wheel's measured speed")
    command: str | None = Field(default=None, description="a wheel's commanded speed")
    side: Literal["left", "right"] | None = Field(
        default=None, description="a wheel's side of the rover"
    )
    outputs: tuple[str, ...] = Field(default=(), description="what another system's model explains")
    inputs: tuple[str, ...] = Field(default=(), description="what drives another system")
    scales: dict[str, float] = Field(
        default={}, description="a factor, with its sign, for any signal"
    )

    @property
    def is_wheel(self) -> bool:
        return not self.outputs

    @property
    def signals(self) -> tuple[str, ...]:
        named = (self.current, self.velocity, self.command, *self.outputs, *self.inputs)
        return tuple(dict.fromkeys(signal for signal in named if signal))

    @model_validator(mode="before")
    @classmethod
    def _scales_by_role(cls, values: object) -> object:
        """In `scales`, a wheel's signals also answer to `current`, `velocity` and `command`."""
        if not isinstance(values, dict) or not isinstance(values.get("scales"), dict):
            return values
        roles = {
            role: values[role]
            for role in ("current", "velocity", "command")
            if isinstance(values.get(role), str) and values[role] not in values["scales"]
        }
        scales = {roles.get(key, key): scale for key, scale in values["scales"].items()}
        return {**values, "scales": scales}

    @model_validator(mode="after")
    def _one_kind(self) -> "SubsystemSignals":
        wheel = (self.current, self.velocity, self.command, self.side)
        if any(wheel) and (self.outputs or self.inputs):
            raise ValueError("give a wheel's current and velocity, or outputs and inputs, not both")
        if not (self.outputs or (self.current and self.velocity)):
            raise ValueError("give a wheel's current and velocity, or at least one output")
        for signal, scale in self.scales.items():
            if signal not in self.signals:
                raise ValueError(f"scales: {signal!r} is none of {', '.join(self.signals)}")
            if not scale:
                raise ValueError(f"scales: {signal!r} cannot be scaled by zero")
        return self


class RoverConfig(Settings):
    """The format of `--config FILE` and of the presets."""

    description: str = Field(default="", description="what rover this is")
    subsystems: dict[str, SubsystemSignals] = Field(
        description="each wheel or other system, by name", min_length=1, max_length=MOST_SUBSYSTEMS
    )
    types: dict[str, str] = Field(
        default={},
        description="each topic's type, or several joined by |, to find it in any namespace",
    )
    lengths: dict[str, int] = Field(
        default={}, description="array lengths that tell this rover from others with its types"
    )


class InspectSettings(Settings):
    log: Path = positional("a bag or a table")
    as_json: bool = Field(default=False, alias="json", description="print the findings as JSON")
    msg_path: tuple[Path, ...] = Field(
        default=(), description="a folder of .msg files, for types that the bag does not define"
    )
