"""Reads the part of launch's XML that our files use, for where `launch` is not installed."""

import re
import shlex
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import yaml

_INNERMOST = re.compile(r"\$\(([^()]*)\)")


class LaunchedNode(NamedTuple):
    executable: str
    name: str
    namespace: str
    parameters: list  # Paths and dicts; later ones take precedence.
    remaps: list  # Pairs; the first that matches holds.


class Launch(NamedTuple):
    nodes: list
    commands: list


def read_launch(path, share, arguments):
    launch = Launch([], [])
    variables = {name: str(value) for name, value in arguments.items()}
    root = ElementTree.parse(path).getroot()
    assert set(variables) <= {arg.get("name") for arg in root.findall("arg")}
    _visit(root, path, share, variables, [], launch)
    return launch


def _visit(parent, path, share, variables, remaps, launch):
    functions = {
        "var": variables.__getitem__,
        "dirname": lambda: str(path.parent),
        "find-pkg-share": lambda package: str(share.with_name(package)),
        "equals": lambda left, right: str(left == right).lower(),
        "if": lambda condition, then, otherwise: then if _truth(condition) else otherwise,
    }

    def substitute(match):
        name, *arguments = shlex.split(match[1])
        return functions[name](*arguments)

    def expand(text):
        while "$(" in text:
            text = _INNERMOST.sub(substitute, text)
        return text

    def read(element, *attributes):
        return tuple(expand(element.attrib[attribute]) for attribute in attributes)

    def parameter(element):
        if "from" in element.attrib:
            return Path(*read(element, "from"))
        name, text = read(element, "name", "value")
        return {name: text if element.get("type") == "str" else yaml.safe_load(text)}

    for element in parent:
        if not _truth(expand(element.get("if", "true"))):
            continue
        match element.tag:
            case "arg":
                if element.get("name") not in variables:
                    variables.update([read(element, "name", "default")])
            case "let":
                variables.update([read(element, "name", "value")])
            case "set_remap":
                remaps.append(read(element, "from", "to"))
            case "group":
                _visit(element, path, share, dict(variables), list(remaps), launch)
            case "include":
                variables.update(read(arg, "name", "value") for arg in element)
                file = Path(*read(element, "file"))
                _visit(ElementTree.parse(file).getroot(), file, share, variables, remaps, launch)
            case "node":
                parameters = [parameter(child) for child in element.findall("param")]
                own = [read(child, "from", "to") for child in element.findall("remap")]
                names = read(element, "exec", "name", "namespace")
                launch.nodes.append(LaunchedNode(*names, parameters, remaps + own))
            case "executable":
                launch.commands.append(expand(element.get("cmd")).split())
            case _:
                raise NotImplementedError(f"<{element.tag}>")


def _truth(text):
    return {"true": True, "1": True, "false": False, "0": False}[text.lower()]
