"""The options of `hml simulate`."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from hybrid_model_learning.settings.base import Settings, positional


class SimulateSettings(Settings):
    scenario: str = positional(
        "healthy, sticking, dragging, stalled, dead_motor, slipping, mixed, soft_ground "
        "or thesis_wheel"
    )
    out: Path = Field(
        description="a new bag folder, or a new .csv table; the true modes go to OUT.labels.csv"
    )
    rover: str = Field(
        "default", description="default, small, heavy, fast, stiff, soft, mirrored or unsigned"
    )
    duration: float = Field(600.0, gt=0, description="seconds to simulate")
    seed: int = Field(0, ge=0, description="the random seed")
    with_command: bool = Field(
        False, alias="command", description="also record the wheels' commanded speeds"
    )
    storage: Literal["mcap", "sqlite3"] = Field("mcap", description="mcap or sqlite3")
