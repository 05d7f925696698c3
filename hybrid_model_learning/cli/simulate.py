"""`hml simulate`: writes a simulated log and its true modes."""

from hybrid_model_learning.cli.terminal import show
from hybrid_model_learning.pipeline.simulated_logs import refuse_existing, write_run
from hybrid_model_learning.settings.simulation import SimulateSettings
from hybrid_model_learning.simulation.scenarios import simulate_rover


def run(settings: SimulateSettings) -> None:
    refuse_existing(settings.out)
    simulated = simulate_rover(
        settings.scenario, rover=settings.rover, duration=settings.duration, seed=settings.seed
    )
    labels = write_run(
        simulated, settings.out, command=settings.with_command, storage=settings.storage
    )
    show(f"log: {settings.out}", f"true modes: {labels}")
