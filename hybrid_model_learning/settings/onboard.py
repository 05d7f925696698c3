"""The parameters of `mode_estimator` and `model_learner`."""

from pydantic import Field, model_validator

from hybrid_model_learning.settings.logs import SubsystemSignals
from hybrid_model_learning.settings.nodes import NodeSettings, OnboardSettings

MOST_SUBSYSTEMS = 32
MOST_RATE = 2000.0  # samples a second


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
    fault_time: float = Field(0.4, ge=0, description="seconds of a fault mode that make a fault")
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
