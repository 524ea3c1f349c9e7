"""Today's public surface as plain data, in the form of `surface.json`."""

import dataclasses
import inspect
import json

import numpy as np

import difffuzz
from difffuzz.cli import main

QUICK = ("-b", "numpy", "--op", "add,reciprocal", "--dtype", "int8", "--max-cases", 200, "--seed", 1, "-j", 1)
REPORTS = {
    "run": ("run", *QUICK),
    "replay": ("replay",),
    "show": ("show",),
    "accept": ("accept", "--all", "--reason", "known"),
    "check": ("check", "add", "int8:[127]", "int8:[1]", "-b", "numpy"),
    "check a policy": ("check", "reciprocal", "int8:[2]", "-b", "numpy"),
    "sweep": ("sweep", "add", "--dtype", "int8", "-b", "numpy"),
    "backends": ("backends", "-b", "numpy"),
    "ops": ("ops", "-b", "numpy", "--op", "add"),
}


def _default(value):
    return "required" if value is inspect.Parameter.empty else json.dumps(value, default=lambda _: "computed")


def arguments():
    """A line for each argument of each public name. One that may be given by position has that position."""
    lines = []
    for module in difffuzz, difffuzz.strategies:
        for name in module.__all__:
            lines.append(title := f"{module.__name__}.{name}")
            public = getattr(module, name)
            if not (isinstance(public, type) and issubclass(public, Exception)):
                for place, each in enumerate(inspect.signature(public).parameters.values()):
                    position = f" {place}" if "POSITIONAL" in each.kind.name else ""
                    default = "" if "VAR" in each.kind.name else f" = {_default(each.default)}"
                    lines.append(f"{title}: {each.kind.name.lower()}{position} {each.name}{default}")
    return lines


def results():
    found = difffuzz.check("reciprocal", np.array([2], "int8"), backends=["numpy"])
    kinds = type(found), type(found.policies[0]), inspect.getmodule(found).Finding
    return [f"{kind.__name__}.{f.name}" for kind in kinds for f in dataclasses.fields(kind) if f.name[0] != "_"]


def flags():
    lines = []
    for name, command in main.commands.items():
        for each in command.params:
            words = [*each.opts, *each.secondary_opts] if each.param_type_name == "option" else ["ARGUMENT"]
            takes = 0 if getattr(each, "is_flag", False) else each.nargs
            lines += [f"{name} {word} takes {takes}{', repeatable' * each.multiple}" for word in words]
            lines += [f"{name} requires {words[0]}"] * each.required
    return lines


def _fields(value, path):
    if isinstance(value, dict):
        return [line for key, each in value.items() for line in _fields(each, f"{path}.{key}")]
    if isinstance(value, list):
        return [f"{path}: list", *(line for each in value for line in _fields(each, f"{path}[]"))]
    return [f"{path}: {'number' if type(value) in (int, float) else type(value).__name__}"]


def json_fields(report):
    """`report` runs a command with a planted saturating add, and gives its JSON."""
    return list(dict.fromkeys(line for name, words in REPORTS.items() for line in _fields(report(*words), name)))


def operators(listed):
    """From the JSON of `ops`."""
    return [
        f"{op['name']} {fact}"
        for op in listed["ops"]
        for fact in (
            f"{op['family']} {json.dumps(op['parameters'])}",
            *(f"alias {alias}" for alias in op["aliases"]),
        )
    ]
