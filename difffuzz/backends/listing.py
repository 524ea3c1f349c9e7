"""What a reproducer script needs from a worker: the case's program, and the source of the adapter."""

from __future__ import annotations

import tokenize
from pathlib import Path
from typing import NamedTuple

from difffuzz.backends.adapter import Adapter
from difffuzz.backends.program import Program, spell, transport
from difffuzz.case.model import Case


class SourceFile(NamedTuple):
    text: str
    keeps_annotations: bool = False  # A user's may mean something, as Triton's `tl.constexpr` does.
    keeps_imports: bool = False  # Importing a plugin registers it, though the script may never name it.


class Listing(NamedTuple):
    programs: tuple[Program, ...]  # The earlier cases, then the case itself.
    load: str
    unload: str
    address: str
    files: tuple[SourceFile, ...]


class Setup(NamedTuple):
    """What a script needs to run any call of torch as an adapter would. `Adapter` explains the last two."""

    files: tuple[SourceFile, ...]
    device: str
    compiler_source: str


def setup(adapter: Adapter) -> Setup:
    files = [read_source(scope["__file__"], not scope["__name__"].startswith("difffuzz.")) for scope in adapter.scopes]
    files[-1] = files[-1]._replace(keeps_imports=bool(adapter.extends))
    return Setup((SourceFile(adapter.imports, keeps_annotations=True), *files), adapter.device, adapter.compiler_source)


def listing(adapter: Adapter, case: Case, result_dtype: str) -> Listing:
    """Spell a case and its earlier calls, with the way to unload a result of this dtype."""
    programs = tuple(spell(adapter, each) for each in (*case.earlier, case))
    return Listing(programs, adapter.load, transport(adapter, result_dtype)[1], adapter.address, setup(adapter).files)


def read_source(path: str | Path, keeps_annotations: bool = False) -> SourceFile:
    with tokenize.open(path) as file:
        return SourceFile(file.read(), keeps_annotations)
