"""`hml simulate`: writes a simulated log and its true modes."""

from hybrid_model_learning.cli.terminal import show
from hybrid_model_learning.errors import InputError, not_found
from hybrid_model_learning.pipeline.simulated_logs import (
    refuse_existing,
    write_run,
    write_thesis_wheel,
)
from hybrid_model_learning.settings.simulation import SimulateSettings
from hybrid_model_learning.simulation.scenarios import SCENARIOS, simulate_rover

_THESIS_WHEEL = "thesis_wheel"


def run(settings: SimulateSettings) -> None:
    refuse_existing(settings.out)
    if settings.scenario == _THESIS_WHEEL:
        if settings.rover != "default" or settings.with_command:
            raise InputError(
                f"{_THESIS_WHEEL} is one linear wheel: it takes no --rover or --command"
            )
        labels = write_thesis_wheel(
            settings.out, duration=settings.duration, seed=settings.seed, storage=settings.storage
        )
    elif settings.scenario in SCENARIOS:
        simulated = simulate_rover(
            settings.scenario, rover=settings.rover, duration=settings.duration, seed=settings.seed
        )
        labels = write_run(
            simulated, settings.out, command=settings.with_command, storage=settings.storage
        )
    else:
        raise not_found("scenario", settings.scenario, [*SCENARIOS, _THESIS_WHEEL])
    show(f"log: {settings.out}", f"true modes: {labels}")
