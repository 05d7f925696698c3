"""Prints docs/reference.md from the settings schema: python scripts/write_reference.py"""

from collections.abc import Iterator

from hybrid_model_learning.cli.main import COMMANDS, flag_of, settings_of
from hybrid_model_learning.settings import nodes
from hybrid_model_learning.settings.base import Settings
from hybrid_model_learning.settings.logs import RoverConfig, SubsystemSignals

KEYED = {
    "A config file": RoverConfig,
    "A config file's subsystem": SubsystemSignals,
    "`mode_estimator`": nodes.EstimatorSettings,
    "`model_learner`": nodes.LearnerSettings,
    "`operator_console`": nodes.ConsoleSettings,
    "`rover_simulator`": nodes.SimulatorSettings,
}


def table(schema: type[Settings], *, options: bool) -> Iterator[str]:
    yield f"| {'Option' if options else 'Key'} | Default | Meaning |\n|---|---|---|"
    for name, field in schema.model_fields.items():
        default = None if field.is_required() else field.get_default(call_default_factory=True)
        shown = "" if default in (None, "", (), [], {}) else f"`{default}`"
        if isinstance(default, bool):
            shown = "" if options else shown.lower()
        if options:
            name = name.upper() if field.json_schema_extra else flag_of(name, field)
        meaning = (field.description or "").replace("|", "\\|")
        yield f"| `{name}` | {'required' if field.is_required() else shown} | {meaning} |"


def reference() -> Iterator[str]:
    yield "# Reference\n\nEvery option and parameter. `make reference` writes this page."
    for command, (_, summary) in COMMANDS.items():
        yield f"\n## `hml {command}`\n\n{summary[0].upper()}{summary[1:]}.\n"
        yield from table(settings_of(command), options=True)
    for title, schema in KEYED.items():
        yield f"\n## {title}\n"
        yield from table(schema, options=False)


if __name__ == "__main__":
    print(*reference(), sep="\n")
