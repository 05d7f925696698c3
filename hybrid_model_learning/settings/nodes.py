"""The nodes' ROS parameters. A field is a parameter; a dict of groups is `field.NAME.key`."""

from typing import Literal

from pydantic import ConfigDict, Field, ValidationInfo, field_validator, model_validator

from hybrid_model_learning.settings.base import Settings
from hybrid_model_learning.settings.logs import SubsystemSignals

MOST_SUBSYSTEMS = 32
MOST_RATE = 2000.0  # samples a second


class Parameters(Settings):
    """Undoes the guesses of ROS 2's YAML parser, which types a value without seeing the schema."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    @field_validator("*", mode="before")
    @classmethod
    def _switches(cls, value: object, info: ValidationInfo) -> object:
        """`on` and `off` arrive as booleans, which pydantic would also take for 1 and 0."""
        if (
            isinstance(value, bool)
            and cls.model_fields[str(info.field_name)].annotation is not bool
        ):
            return "on" if value else "off"
        return value


class NodeSettings(Parameters):
    """The base of each node's schema. Nodes ignore each other's fields, so as to share a file."""


class ManagedSettings(NodeSettings):
    autostart: bool = Field(True, description="configure and activate without a lifecycle manager")


class OnboardSettings(ManagedSettings):
    """What the estimator and the learner share."""

    state_dir: str = Field(
        "", description="where state is kept: a folder, temporary, or empty for one per namespace"
    )
    model: str = Field("", description="a commissioned model.yaml to start from")
    learning: Literal["on", "shadow", "off"] = Field(
        "on", description="on, off, or shadow to learn without changing the model in force"
    )


class SignalSettings(OnboardSettings):
    """Where the signals are. By default they are those of the wheels on `joint_states`."""

    command_topic: str = Field("", description="a JointState topic of commanded wheel speeds")
    preset: str = Field("", description="a rover preset, such as leo or jackal")
    config: str = Field("", description="a rover config file, as for `hml learn --config`")
    subsystems: dict[str, SubsystemSignals] = Field(
        {}, max_length=MOST_SUBSYSTEMS, description="each wheel's signals, by its name"
    )
    frozen_time: float = Field(
        2.0, ge=0, description="seconds that a moving wheel's channel may stay the same; 0 for ever"
    )

    @model_validator(mode="after")
    def _one_source(self) -> "SignalSettings":
        sources = ("command_topic", "preset", "config", "subsystems")
        if len(given := [name for name in sources if getattr(self, name)]) > 1:
            raise ValueError(f"give only one of {' and '.join(given)}")
        return self


class EstimatorSettings(SignalSettings):
    fault_time: float = Field(
        0.6, gt=0, description="seconds of a clear fault mode until it is raised"
    )
    clear_time: float = Field(1.0, gt=0, description="seconds of nominal rolling that clear it")
    stale_time: float = Field(
        1.0, gt=0, description="real seconds of silence until stale, but ten samples at least"
    )
    events_file: str = Field("", description="a new file for the modes, to give to `hml score`")


class LearnerSettings(SignalSettings):
    settling_time: float = Field(
        180.0, gt=0, description="seconds of driving until the baseline is fixed"
    )
    learn_period: float = Field(
        300.0, ge=0, description="seconds of driving between routine batch fits; 0 for none"
    )
    time_budget: float = Field(60.0, gt=0, description="real seconds that one fit may take")
    memory_time: float = Field(
        600.0, gt=0, description="seconds in a mode over which online learning forgets"
    )


class ConsoleSettings(NodeSettings):
    count: int = Field(5, ge=1, description="the most questions to ask")


class ScheduledFault(Parameters):
    fault: str = Field(
        description="sticking, dragging, soft_ground, slipping, stalled or dead_motor"
    )
    wheel: str = Field("", description="the joint's name; empty for all wheels")
    start: float = Field(0.0, ge=0, description="seconds into the run")
    duration: float = Field(0.0, ge=0, description="seconds; 0 for the rest of the run")
    strength: float = Field(0.0, ge=0, description="0 for the fault's usual strength")


class SimulatorSettings(NodeSettings):
    rover: str = Field("default", description="one of the rovers of `hml simulate`")
    drive: Literal["seeded", "cmd_vel"] = Field("seeded", description="seeded or cmd_vel")
    scenario: str = Field(
        "", description="a scenario of `hml simulate`; empty is mixed, or healthy with cmd_vel"
    )
    seed: int = Field(0, ge=0, description="the random seed")
    duration: float = Field(
        0.0, ge=0, description="simulated seconds until exit; 0 is 600, or no end with cmd_vel"
    )
    rate: float = Field(0.0, ge=0, le=2000, description="samples a second; 0 for the rover's own")
    speed: float = Field(1.0, ge=0.01, le=1000, description="simulated seconds per real second")
    faults: dict[str, ScheduledFault] = Field(
        {}, max_length=1000, description="faults to add to the scenario's, by name"
    )
    stamped_cmd_vel: bool = Field(False, description="cmd_vel is a TwistStamped, not a Twist")
    cmd_vel_timeout: float = Field(
        0.5, gt=0, description="real seconds without cmd_vel until the rover stops"
    )
    wait_for_subscribers: int = Field(
        0, ge=0, description="start once joint_states has this many subscribers"
    )
    truth_file: str = Field("", description="a new labels file for the true modes, written at exit")

    @field_validator("rate")
    @classmethod
    def _fast_enough(cls, rate: float) -> float:
        if 0 < rate < 1:
            raise ValueError("must be 1 Hz or more")
        return rate
