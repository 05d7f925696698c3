"""Which signals the parameters ask for, and whether a saved model is of those."""

from collections.abc import Mapping
from pathlib import Path

from hybrid_model_learning.errors import InputError
from hybrid_model_learning.onboard.revisions import Revision, revision_of
from hybrid_model_learning.pipeline.model_file import load_model, model_text
from hybrid_model_learning.pipeline.models import Model, signals_of
from hybrid_model_learning.settings.logs import RoverConfig, SubsystemSignals
from hybrid_model_learning.settings.nodes import MOST_RATE, MOST_SUBSYSTEMS, SignalSettings
from hybrid_model_learning.telemetry.paths import parse_path
from hybrid_model_learning.telemetry.presets import load_config, load_preset
from hybrid_model_learning.telemetry.wheel_names import joint_signals

JOINT_STATES = "/joint_states"  # In a signal, this stands for the node's own `joint_states`.

Subsystems = Mapping[str, SubsystemSignals]


def check_limits(subsystems: Subsystems, period: float | None) -> None:
    if len(subsystems) > MOST_SUBSYSTEMS:
        raise InputError(f"{len(subsystems)} subsystems; the limit onboard is {MOST_SUBSYSTEMS}")
    if period and 1 / period > 1.1 * MOST_RATE:
        raise InputError(f"{1 / period:.0f} samples a second; the limit onboard is {MOST_RATE:g}")
    for signal in signals_of(subsystems.values()):
        parse_path(signal)


def subsystems_of(model: Model) -> Subsystems:
    return {name: each.signals for name, each in model.subsystems.items()}


class Source:
    """Named `subsystems`; or a `preset` to find among the topics; or else `joint_states`."""

    def __init__(self, settings: SignalSettings) -> None:
        self.command_topic = settings.command_topic or None
        self.subsystems: Subsystems | None = settings.subsystems or None
        self.preset: RoverConfig | None = None
        self.commissioned: Revision | None = None
        name = "subsystems"
        try:
            if settings.preset:
                name = "preset"
                self.preset = load_preset(settings.preset)
            elif settings.config:
                name = "config"
                config = load_config(Path(settings.config).expanduser())
                self.preset = config if config.types else None
                self.subsystems = None if config.types else config.subsystems
            elif self.command_topic:
                name = "command_topic"
                parse_path(f"{self.command_topic}.velocity")
            check_limits(self.preset.subsystems if self.preset else self.subsystems or {}, None)
            if settings.model:
                name = "model"
                self._commission(Path(settings.model).expanduser())
        except InputError as error:
            raise InputError(f"parameter: {name}: {error}") from None

    @property
    def searches(self) -> bool:
        """Whether the wheels are whichever `joint_states` has."""
        return not (self.subsystems or self.preset)

    @property
    def origin(self) -> str:
        """What a saved state must have been learned from, beyond its signals."""
        if self.commissioned:
            return f"model {self.commissioned.id}"
        return self.preset.model_dump_json(include={"subsystems"}) if self.preset else ""

    def suits(self, model: Model, origin: str) -> bool:
        theirs = subsystems_of(model)
        if self.searches:
            return theirs == {j: joint_signals(j, JOINT_STATES, self.command_topic) for j in theirs}
        return origin == self.origin and self.subsystems in (None, theirs)

    def _commission(self, path: Path) -> None:
        model = load_model(path)
        check_limits(subsystems_of(model), model.period)
        if self.subsystems not in (None, subsystems_of(model)):
            raise InputError(f"{path} has other subsystems, signals or scales than those given")
        self.subsystems, self.preset = subsystems_of(model), None
        self.commissioned = revision_of(model_text(model), f"commissioned from {path.name}")
