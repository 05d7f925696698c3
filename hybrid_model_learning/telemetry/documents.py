"""The one YAML reader: safe, bounded, and with errors of one line."""

import re
from pathlib import Path
from typing import Any

import yaml

from hybrid_model_learning.errors import InputError

MOST_BYTES = 32 * 2**20
MOST_DEPTH = 32
MOST_ALIASED_VALUES = 1_000_000


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        """PyYAML would let a repeated key silently replace the first."""
        seen = set()
        for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    problem = f"{key.value!r} is given twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


# YAML 1.1 reads 1e-3 as text.
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float",
    re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"),
    list("-+.0123456789"),
)


def read_yaml(path: Path | str) -> Any:
    try:
        with Path(path).open("rb") as file:
            content = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    return parse_yaml(content, str(path))


def parse_yaml(text: str | bytes, source: str) -> Any:
    """The document in `text`. Errors begin with `source`."""
    if len(text) > MOST_BYTES:
        raise InputError(f"{source}: larger than the limit of {MOST_BYTES // 2**20} MB")
    try:
        _check_shape(text)
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{source}{line}: {error.problem}") from None
    except (yaml.YAMLError, ValueError, LookupError, AttributeError) as error:
        # PyYAML lets the last three through from values such as `2025-13-45` or `!!bool x`.
        raise InputError(f"{source}: not valid YAML: {str(error).splitlines()[0]}") from None


def _check_shape(text: str | bytes) -> None:
    """Refuses, before anything is built, what would exhaust the stack or the memory."""
    sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    values = aliased = 0
    for event in yaml.parse(text, _Loader):
        problem = None
        if isinstance(event, yaml.ScalarEvent):
            values += 1
            sizes[event.anchor] = 1
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values))
            values += 1
            if len(opened) > MOST_DEPTH:
                problem = f"nested deeper than the limit of {MOST_DEPTH}"
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = values - before
        elif isinstance(event, yaml.AliasEvent):
            values += sizes.get(event.anchor, 0)
            aliased += sizes.get(event.anchor, 0)
            if event.anchor not in sizes:
                problem = f"the alias {event.anchor!r} refers to nothing complete"
            elif aliased > MOST_ALIASED_VALUES:
                problem = f"aliases stand for more than the limit of {MOST_ALIASED_VALUES} values"
        if problem:
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)  # type: ignore[arg-type]
