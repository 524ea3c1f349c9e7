"""Flags and output that several commands share."""

import json
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import click

from difffuzz.errors import InputError
from difffuzz.reports.files import write_file

F = TypeVar("F", bound=Callable[..., Any])
FOLDER = click.Path(path_type=Path)


def shard(_context: click.Context, _parameter: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    numbers = re.fullmatch(r"\s*(\d{1,4})\s*/\s*(\d{1,4})\s*", text)
    if not numbers or not 1 <= int(numbers[1]) <= int(numbers[2]):
        raise InputError(f"cannot read the shard {text!r}; write it like 1/4, counting from 1")
    return int(numbers[1]), int(numbers[2])


def _listed(_context: click.Context, _parameter: click.Parameter, values: Iterable[str]) -> tuple[str, ...]:
    values = tuple(values)
    names = tuple(part.strip() for value in values for part in value.split(",") if part.strip())
    if values and not names:
        raise click.BadParameter("it names nothing")
    return names


def _report_path(_context: click.Context, _parameter: click.Parameter, path: str | None) -> str | None:
    """Refuse now what could not be written at the end."""
    if path not in (None, "-"):
        folder = next(each for each in Path(path).absolute().parents if each.exists())
        if Path(path).is_dir() or not folder.is_dir() or not os.access(folder, os.W_OK):
            raise InputError(f"cannot write the report {path}")
    return path


def names(*flags: str, help: str, metavar: str = "NAME") -> Callable[[F], F]:
    return click.option(*flags, multiple=True, callback=_listed, metavar=metavar, help=help)


def report(*flags: str, help: str) -> Callable[[F], F]:
    return click.option(*flags, metavar="FILE", callback=_report_path, help=help)


jobs_option = click.option("-j", "--jobs", type=click.IntRange(1, 1024), metavar="N", help="Default: the usable cores.")
backend_option = names("-b", "--backend", "backends", metavar="SPEC", help="Such as numpy or jax:jit. Repeatable.")
json_option = report("--json", "json_path", help="Write the result as JSON; - is standard output.")
junit_option = report("--junit", "junit_path", help="Write the result as JUnit XML.")
target_option = names("--target", metavar="SPEC", help="The backends whose findings count. Default: all.")
strict_option = click.option("--strict/--no-strict", default=None, help="Treat documented policies as open findings.")
fail_on_option = click.option(
    "--fail-on",
    type=click.Choice(("high", "medium", "low"), case_sensitive=False),
    help="The mildest severity that makes the command exit 1. Default: low.",
)
corpus_option = click.option("--corpus", "folder", type=FOLDER, metavar="DIR", help="Default: ./corpus.")


def emit(text: str, data: Any, json_path: str | None) -> None:
    """When JSON takes standard output, the text moves to standard error."""
    click.echo(text, err=json_path == "-")
    if json_path:
        write_file(json_path, json.dumps(data, indent=1))


def write_junit(path: str | None, entries: Any, data: Any, policies: Any) -> None:
    if path:
        from difffuzz.reports.digest import Digest
        from difffuzz.reports.junit import junit

        write_file(path, junit(Digest(entries, data, policies)))


def complain(messages: Iterable[str]) -> None:
    from difffuzz.reports.finding import printable

    for message in messages:
        click.echo(printable(f"error: {message}"), err=True)
