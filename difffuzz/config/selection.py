"""Which operators a run covers, and which backends' findings count."""

import fnmatch
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from difffuzz.backends.spec import DEFAULT, Spec, parse
from difffuzz.case.dtypes import KNOWN, NUMBERS, named
from difffuzz.case.operator import Catalogue
from difffuzz.config.settings import Project, listed
from difffuzz.errors import InputError, choose
from difffuzz.operators.catalogue import CHAIN, select
from difffuzz.subjects.opinfo.record import Listed
from difffuzz.subjects.pair.record import OPINFO

EVERYTHING = "all"  # The catalogue and torch's table. Beside other names it is the reduction.


def cells(ops: Iterable[str], dtypes: Iterable[str], catalogue: Catalogue) -> tuple[tuple[str, str], ...]:
    """Each chosen operator with each chosen dtype that it takes."""
    wanted = [named(each) for each in dtypes] or KNOWN
    takes = {name: op.takes for name, op in catalogue.items()} | {CHAIN: NUMBERS}
    pairs = tuple((name, dtype) for name in select(ops, catalogue) for dtype in takes[name] if dtype in wanted)
    if not pairs:
        raise InputError(f"none of these operators takes {' or '.join(wanted)}")
    return pairs


@dataclass(frozen=True)
class TableChoice:
    """What a run takes of torch's own table, which only a worker can read."""

    whole: bool = False
    names: tuple[str, ...] = ()  # Or globs.
    dtypes: tuple[str, ...] = KNOWN
    complaint: str = ""  # Of the catalogue, about the first name that it was asked for and lacks.
    alone: bool = False  # The catalogue runs only where the table cannot be read.
    shard: tuple[int, int] = (0, 1)  # Which of how many,
    job: tuple[int, int] = (0, 1)  # and the same within that.

    def __bool__(self) -> bool:
        return self.whole or bool(self.names)

    def among(self, table: Sequence[Listed]) -> list[Listed]:
        known = {each.name.lower(): each.name for each in table}
        wanted = {each.name for each in table if self.whole}
        for typed in self.names:
            name = typed.strip().removeprefix(f"{OPINFO}:")
            found = fnmatch.filter((each.name for each in table), name)
            found = found or [own for key, own in known.items() if name.lower() in (key, f"torch.{key}")]
            if not found and self.complaint and "." not in name:
                raise InputError(self.complaint)
            wanted.update(found or [known[choose(name, known, "operator")]])
        chosen = [each for each in table if each.name in wanted]
        return [
            each._replace(dtypes=own, left_out=each.left_out or "it takes none of these dtypes" * (not own))
            for each in chosen
            for own in [tuple(dtype for dtype in each.dtypes if dtype in self.dtypes)]
        ]


def split(
    ops: Sequence[str], dtypes: Sequence[str], catalogue: Catalogue, backends: Sequence[Spec]
) -> tuple[tuple[tuple[str, str], ...], TableChoice]:
    """The catalogue's cells, and what is asked of the table. A name that both have is the catalogue's."""
    words = {each.strip().lower() for each in ops}
    everything = words - {OPINFO} == {EVERYTHING}
    has_a_table = not backends or any(each.has_a_table for each in backends)
    own, names, complaints = list[str](), list[str](), list[str]()
    for typed in (each for each in ops if each.strip().lower() != OPINFO and not everything):
        if typed.strip().startswith(f"{OPINFO}:"):
            names.append(typed)
            continue
        try:
            own += select([typed], catalogue) and [typed]
        except InputError as error:
            if not has_a_table:
                raise
            names, complaints = [*names, typed], [*complaints, str(error)]
    if (names or OPINFO in words) and not has_a_table:
        raise InputError("torch's table needs a torch backend, without autocast or onednn")
    alone = bool(ops) and not own and not everything
    whole, wanted = everything or OPINFO in words, tuple(map(named, dtypes)) or KNOWN
    choice = TableChoice(whole, tuple(names), wanted, "".join(complaints[:1]), alone)
    return cells(own, dtypes, catalogue), choice


@dataclass(frozen=True)
class Focus:
    """What `--target` names: backends by their spec, or by the name that their adapter gives itself."""

    specs: tuple[Spec, ...] = ()
    names: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.specs or self.names)

    def including(self, backends: tuple[Spec, ...]) -> tuple[Spec, ...]:
        """A target is run even if `-b` does not name it."""
        if not backends and all(str(spec) in DEFAULT and not spec.on_gpu for spec in self.specs):
            return ()
        return tuple(dict.fromkeys((*backends, *self.specs)))

    def labels(self, running: Mapping[str, Spec]) -> set[str]:
        by_name = {label.lower(): label for label in running}
        named_here = {by_name[choose(name, by_name, "target")] for name in self.names}
        return named_here | {label for label, spec in running.items() if spec in self.specs or not self}


def focus(project: Project, flags: tuple[str, ...], backends: tuple[Spec, ...], overridden: bool) -> Focus:
    """The settings' target goes with the settings' backends, so it lapses where `-b` has `overridden` those."""
    specs, names = [], []
    for name in flags or (() if overridden else listed(project.settings.target)):
        try:
            specs.append(project.configured(parse(name, "." if flags else str(project.folder))))
        except InputError:
            if all(spec.built_in for spec in backends):
                raise
            names.append(name)
    return Focus(tuple(specs), tuple(names))
