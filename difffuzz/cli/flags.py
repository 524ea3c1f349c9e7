"""What a command's shared options select, together with the settings, and where its output goes."""

from __future__ import annotations

import json
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from difffuzz.reports.files import write_file

if TYPE_CHECKING:
    from difffuzz.backends.spec import Spec
    from difffuzz.config.selection import Focus
    from difffuzz.config.settings import Project
    from difffuzz.findings.corpus import Corpus
    from difffuzz.oracle.discrepancy import Severity


@dataclass
class Flags:
    """The shared options as they were typed. One that was not given falls back on the settings."""

    backends: tuple[str, ...] = ()
    target: tuple[str, ...] = ()
    baseline: tuple[str, ...] = ()
    ops: tuple[str, ...] = ()
    dtypes: tuple[str, ...] = ()
    folder: Path | None = None
    jobs: int | None = None
    strict: bool | None = None
    fail_on: Severity | None = None
    budget: str | None = None
    max_cases: int | None = None
    seed: int | None = None
    shard: tuple[int, int] | None = None
    cluster: str | None = None
    json_path: str | None = None
    junit_path: str | None = None
    start: float = field(default_factory=time.monotonic)  # Before the imports, which the budget pays for too.
    signals: list[int] = field(default_factory=list)  # Those that have asked the command to stop.

    @cached_property
    def project(self) -> Project:
        from difffuzz.config import settings

        return settings.load()

    @cached_property
    def specs(self) -> tuple[Spec, ...]:
        return self.project.specs(self.backends)

    @cached_property
    def focus(self) -> Focus:
        from difffuzz.config import selection

        return selection.focus(self.project, self.target, self.specs, bool(self.backends))

    @cached_property
    def corpus(self) -> Corpus:
        return self.project.open_corpus(self.folder)

    @property
    def is_strict(self) -> bool:
        return self.project.settings.strict if self.strict is None else self.strict

    @property
    def mildest_failing(self) -> Severity:
        return self.fail_on or self.project.settings.fail_on

    def emit(self, text: str, data: Any) -> None:
        """Print the text, and write the JSON if it was asked for. If that takes standard output, the text gives way."""
        click.echo(text, err=self.json_path == "-")
        if self.json_path:
            write_file(self.json_path, json.dumps(data, indent=1))

    def write_junit(self, entries: Any, data: Any) -> None:
        if self.junit_path:
            from difffuzz.reports.digest import Digest
            from difffuzz.reports.junit import junit

            write_file(self.junit_path, junit(Digest(entries, data, self.project.policies)))


def complain(messages: Iterable[str]) -> None:
    """Print each message as an error."""
    from difffuzz.reports.finding import printable

    for message in messages:
        click.echo(printable(f"error: {message}"), err=True)
