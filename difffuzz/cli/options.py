"""The options that several commands share, as click reads them. `Flags` says what they select."""

import functools
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from difffuzz.cli.flags import Flags
from difffuzz.errors import InputError

Command = Callable[..., Any]
PATH = click.Path(path_type=Path)


def _shard(_context: click.Context, _parameter: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    numbers = re.fullmatch(r"\s*(\d{1,4})\s*/\s*(\d{1,4})\s*", text)
    if not numbers or not 1 <= int(numbers[1]) <= int(numbers[2]):
        raise InputError(f"cannot read the shard {text!r}; write it like 1/4, counting from 1")
    return int(numbers[1]), int(numbers[2])


def _listed(_context: click.Context, _parameter: click.Parameter, values: tuple[str, ...]) -> tuple[str, ...]:
    names = tuple(part.strip() for value in values for part in value.split(",") if part.strip())
    if values and not names:
        raise click.BadParameter("it names nothing")
    return names


def _report_path(_context: click.Context, _parameter: click.Parameter, path: str | None) -> str | None:
    """Refuse a path at once if it could not be written at the end."""
    if path not in (None, "-"):
        folder = next(each for each in Path(path).absolute().parents if each.exists())
        if Path(path).is_dir() or not folder.is_dir() or not os.access(folder, os.W_OK):
            raise InputError(f"cannot write the report {path}")
    return path


def names(*flags: str, help: str, metavar: str = "NAME") -> Command:
    """Declare an option that may be repeated, and may list several names with commas between them."""
    return click.option(*flags, multiple=True, callback=_listed, metavar=metavar, help=help)


def report(*flags: str, help: str) -> Command:
    """Declare an option that names a file to write."""
    return click.option(*flags, metavar="FILE", callback=_report_path, help=help)


def backends(help: str = "Such as numpy or jax:jit. Repeatable.") -> Command:
    return names("-b", "--backend", "backends", metavar="SPEC", help=help)


OPS = names(
    "--op", "ops", help="Operators, families or globs, comma-separated. Default: the whole catalogue. "
    "`opinfo` is the operators of torch's OpInfo, and `all` is both. `modules` is torch's modules and optimisers.",
)  # fmt: skip
DTYPES = names("--dtype", "dtypes", help="dtypes, comma-separated. Default: all, and float16 in a sweep.")
TARGET = names("--target", metavar="SPEC", help="The backends whose findings count. Default: all.")
BASELINE = names(
    "--baseline", metavar="SPEC", help="Another build of a backend, such as torch@VENV. Only a regression then fails."
)
CORPUS = click.option("--corpus", "folder", type=PATH, metavar="DIR", help="Default: ./corpus.")
JOBS = click.option("-j", "--jobs", type=click.IntRange(1, 1024), metavar="N", help="Default: the usable cores.")
STRICT = click.option("--strict/--no-strict", default=None, help="Treat documented policies as open findings.")
FAIL_ON = click.option(
    "--fail-on",
    type=click.Choice(("high", "medium", "low"), case_sensitive=False),
    help="The mildest severity that makes the command exit 1. Default: low.",
)
JSON = report("--json", "json_path", help="Write the result as JSON; - is standard output.")
JUNIT = report("--junit", "junit_path", help="Write the result as JUnit XML.")
JUDGING = CORPUS, JOBS, FAIL_ON, STRICT
SEARCH = (
    click.option("--budget", metavar="TIME", help="Wall-clock time in all: 90, 90s, 10m or 1h30m. Default: 60s."),
    click.option("--max-cases", type=click.IntRange(1), metavar="N", help="Stop after so many cases instead."),
    click.option("--seed", type=click.IntRange(0), metavar="N", help="Default: a fresh one, which is printed."),
    click.option("--shard", metavar="I/N", callback=_shard, help="Take the Ith of N shares of the work."),
    click.option("--cluster", metavar="ADDRESS", help="Run on the Dask cluster with this scheduler."),
)


def shared(*options: Command) -> Callable[[Command], Command]:
    """Give a command these options. It gets them together, as the `Flags` in its first argument."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_flags(**given: Any) -> None:
            fields = given.keys() & Flags.__annotations__.keys()
            command(Flags(**{name: given.pop(name) for name in fields}), **given)

        return functools.reduce(lambda inner, option: option(inner), reversed(options), with_flags)

    return decorate
