"""Parses the command line against the settings schema, and runs one command."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any, NoReturn, get_origin

from hybrid_model_learning.cli.terminal import tell
from hybrid_model_learning.errors import InputError

if TYPE_CHECKING:
    from pydantic.fields import FieldInfo

    from hybrid_model_learning.settings.base import Settings

# Command `name` is `run(settings)` in `cli/name.py`, with `NameSettings` from this module.
COMMANDS = {
    "demo": ("analysis", "simulate a faulty rover, learn it and report"),
    "simulate": ("simulation", "write a simulated log and its true modes"),
    "inspect": ("logs", "list a log's topics or columns, rates, gaps and wheels"),
    "learn": ("analysis", "learn a model and every sample's mode from logs"),
    "estimate": ("analysis", "find the modes in logs with a learned model"),
    "predict": ("predict", "run a model freely from a log's inputs, and give its fit"),
    "ask": ("ask", "ask the most valuable questions about a finished learn"),
    "unordered": ("unordered", "learn dynamics from snapshots that have no order"),
    "doctor": ("doctor", "check the install, and compile the kernels"),
    "score": ("scoring", "pass or fail the modes found, against the true ones"),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


def settings_of(command: str) -> "type[Settings]":
    module = import_module(f"hybrid_model_learning.settings.{COMMANDS[command][0]}")
    schema: type[Settings] = getattr(module, f"{command.capitalize()}Settings")
    return schema


def flag_of(name: str, field: "FieldInfo") -> str:
    return "--" + (field.alias or name).replace("_", "-")


def add_options(parser: argparse.ArgumentParser, schema: "type[Settings]") -> None:
    for name, field in schema.model_fields.items():
        repeats = get_origin(field.annotation) in (list, tuple)
        default = None if field.is_required() else field.get_default(call_default_factory=True)
        shown = "" if default in (None, (), []) or default is False else f" (default: {default})"
        option: dict[str, Any] = {
            "help": f"{field.description}{shown}".replace("%", "%%"),
            "default": argparse.SUPPRESS,
        }
        flag = flag_of(name, field)
        if field.json_schema_extra:
            count = "+" if repeats else None if field.is_required() else "?"
            parser.add_argument(name, nargs=count, metavar=name.upper(), **option)
        elif field.annotation is bool:
            parser.add_argument(flag, dest=name, action="store_true", **option)
        else:
            action = "append" if repeats else "store"
            parser.add_argument(
                flag, dest=name, action=action, required=field.is_required(), **option
            )


def _run(arguments: Sequence[str]) -> int:
    parser = _Parser(prog="hml", description="Learn the modes of a rover's wheels from its logs.")
    commands = parser.add_subparsers(dest="verb", required=True, metavar="COMMAND")
    for name, (_, summary) in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if name in arguments[:1]:  # Only the chosen command pays for its imports.
            add_options(command, settings_of(name))
    values = vars(parser.parse_args(arguments))
    name = values.pop("verb")

    from hybrid_model_learning.settings.base import checked

    settings = checked(settings_of(name), values)
    return import_module(f"hybrid_model_learning.cli.{name}").run(settings) or 0


def main(arguments: Sequence[str] | None = None) -> int:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # The matrices are small.
    try:
        return _run(sys.argv[1:] if arguments is None else arguments)
    except (InputError, OSError) as error:
        tell(f"error: {error}")
        return 2
    except KeyboardInterrupt:
        tell("interrupted")
        return 130
