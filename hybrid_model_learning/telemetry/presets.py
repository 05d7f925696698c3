"""Rover configs: the presets, and a user's own file."""

from functools import cache
from pathlib import Path

from hybrid_model_learning.errors import not_found
from hybrid_model_learning.names import folded
from hybrid_model_learning.settings.base import checked
from hybrid_model_learning.settings.logs import RoverConfig
from hybrid_model_learning.telemetry.documents import read_yaml

_FOLDER = Path(__file__).with_name("rovers")


def preset_names() -> list[str]:
    return sorted(file.stem for file in _FOLDER.glob("*.yaml"))


@cache
def load_preset(name: str) -> RoverConfig:
    if folded(name) not in preset_names():
        raise not_found("rover preset", name, preset_names())
    return load_config(_FOLDER / f"{folded(name)}.yaml")


def load_config(path: Path | str) -> RoverConfig:
    return checked(RoverConfig, read_yaml(path), str(path))
