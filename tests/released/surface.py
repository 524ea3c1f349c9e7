"""Today's public surface as plain data, in the form of `surface.json`. That file is made with a release's own code."""

import dataclasses
import inspect
import json
import re
import typing

import msgspec
import numpy as np

import difffuzz
from difffuzz.backends.spec import BUILT_IN
from difffuzz.cli import main
from difffuzz.config.settings import Settings

QUICK = ("-b", "numpy", "--op", "add,reciprocal", "--dtype", "int8", "--max-cases", 1000, "--seed", 1, "-j", 1)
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
    "report": ("report",),
}
FEW = ("--max-cases", 40, "--seed", 1, "-j", 1)
# These need the files of `tests/pairs` in the folder.
SLOW_REPORTS = {
    "compare": ("compare", "in_numpy.py", "--kernel", "drops_the_tail", *FEW),
    "compare a refusing kernel": ("compare", "in_numpy.py", "--kernel", "takes_whole_blocks", *FEW),
    "run two backends": (
        "run",
        "-b",
        "numpy,torch",
        "--op",
        "exp,gelu,nextafter,erfcx",
        "--dtype",
        "float16",
        *QUICK[-6:],
    ),
    "run opinfo": ("run", "-b", "torch", "--op", "opinfo:deg2rad,opinfo:bernoulli", *FEW),
    "backends --promotion": ("backends", "-b", "numpy,torch", "--promotion"),
}
NIGHTS = {"nightly": ("nightly", *QUICK), "merge": ("merge", "nightly")}
KEYED_BY_DATA = re.compile(r"\.ledger\[\]\.(left|cells)$|\.varied$")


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
    compared = typing.get_type_hints(difffuzz.compare)["return"]
    kinds = type(found), type(found.policies[0]), inspect.getmodule(found).Finding, compared
    return [f"{kind.__name__}.{f.name}" for kind in kinds for f in dataclasses.fields(kind) if f.name[0] != "_"]


def flags():
    lines = []
    for name, command in main.commands.items():
        for each in command.params:
            words = [*each.opts, *each.secondary_opts] if each.param_type_name == "option" else ["ARGUMENT"]
            takes = 0 if getattr(each, "is_flag", False) else each.nargs
            repeatable = ", repeatable" if each.multiple else ""
            lines += [f"{name} {word} takes {takes}{repeatable}" for word in words]
            lines += [f"{name} {words[0]} may be {choice}" for choice in getattr(each.type, "choices", ())]
            if each.required:
                lines.append(f"{name} requires {words[0]}")
    return lines


def settings():
    """A line for each key of `[tool.difffuzz]` and its tables, and for each built-in backend."""
    names = [f"backend {name}" for name in BUILT_IN]
    return [*_keys(msgspec.inspect.type_info(Settings), "tool.difffuzz"), *names]


def _keys(table, path):
    for each in table.fields:
        yield f"{path} {'requires' if each.required else 'has'} {each.encode_name}"
        inner = getattr(each.type, "item_type", None) or getattr(each.type, "value_type", None)
        if isinstance(inner, msgspec.inspect.StructType):
            yield from _keys(inner, f"{path}.{each.encode_name}")


def action_inputs(text):
    """From the text of `action.yml`."""
    return re.findall(r"^  ([\w-]+):$", text.partition("\nruns:")[0], re.MULTILINE)


def _fields(value, path):
    if KEYED_BY_DATA.search(path):
        return [f"{path}: {type(value).__name__}"]
    if isinstance(value, dict):
        return [line for key, each in value.items() for line in _fields(each, f"{path}.{key}")]
    if isinstance(value, list):
        return [f"{path}: list", *(line for each in value for line in _fields(each, f"{path}[]"))]
    return [f"{path}: {'number' if type(value) in (int, float) else type(value).__name__}"]


def json_fields(report, commands):
    """`report` runs a command with a planted saturating add, and gives its JSON."""
    return list(dict.fromkeys(line for name, words in commands.items() for line in _fields(report(*words), name)))


def nights(run, folder):
    """The files that `nightly` and `merge` write, and their JSON fields. `run` runs a command in `folder`."""
    lines = []
    for name, words in NIGHTS.items():
        run(*words, "--out", name)
        lines += [f"{name} writes {path.name}" for path in sorted((folder / name).iterdir())]
        lines += _fields(json.loads((folder / name / "report.json").read_text()), name)
    return list(dict.fromkeys(lines))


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
