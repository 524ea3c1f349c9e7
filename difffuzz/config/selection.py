"""Which operators a run covers, and which backends' findings count."""

import fnmatch
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from difffuzz.backends.spec import DEFAULT, Spec, parse
from difffuzz.case.dtypes import KNOWN, NUMBERS, named
from difffuzz.case.operator import Catalogue
from difffuzz.config.settings import Project, listed
from difffuzz.errors import InputError, choose
from difffuzz.operators.catalogue import CHAIN, select
from difffuzz.subject import Subject, all_subjects, subject_named

EVERYTHING = "all"  # Every subject that `--op` can select. Beside other names it is the reduction.
WHOLE = "*"  # All of one subject's operators.


def cells(ops: Iterable[str], dtypes: Iterable[str], catalogue: Catalogue) -> tuple[tuple[str, str], ...]:
    """Pair each chosen operator with each chosen dtype that it takes."""
    wanted = [named(each) for each in dtypes] or KNOWN
    takes = {name: op.takes for name, op in catalogue.items()} | {CHAIN: NUMBERS}
    pairs = tuple((name, dtype) for name in select(ops, catalogue) for dtype in takes[name] if dtype in wanted)
    if not pairs:
        raise InputError(f"none of these operators takes {' or '.join(wanted)}")
    return pairs


@dataclass(frozen=True)
class Selection:
    """What `--op` asks for. Only a worker can check the names of a subject that lists its own operators."""

    typed: Mapping[str, frozenset[str]] = field(default_factory=dict)  # The catalogue's operators, by each word typed.
    names: Mapping[str, Sequence[str]] = field(default_factory=dict)  # By other subject: names, globs or `WHOLE`.
    dtypes: tuple[str, ...] = KNOWN
    complaint: str = ""  # Of the catalogue, about the first name that it was asked for and lacks.
    everything: bool = False  # A subject that no backend can run is then left out.
    shard: tuple[int, int] = (0, 1)  # Which of how many,
    job: tuple[int, int] = (0, 1)  # and the same within that.

    def has(self, op: str, dtype: str, subject: str) -> bool:
        """Say whether an entry is of what was asked for. A program is if one of its calls is, and a pair always is."""
        if not ((own := subject_named(subject)).portable or own.requirement):
            return True
        if dtype in KNOWN and dtype not in self.dtypes:
            return False
        if self.everything or not (self.typed or self.names):
            return True
        if subject in self.names:
            return any(fnmatch.fnmatch(op.lower(), f"*{name.strip().lower()}") for name in self.names[subject])
        calls = {*op.split("+"), *([CHAIN] if "+" in op else [])}
        return any(calls & ops for ops in self.typed.values())


def by_word(ops: Iterable[str], catalogue: Catalogue) -> dict[str, frozenset[str]]:
    """Return the operators that each name, family or glob selects."""
    return {each.strip(): frozenset(select([each], catalogue)) for each in ops}


def split(
    ops: Sequence[str], dtypes: Sequence[str], catalogue: Catalogue, backends: Sequence[Spec]
) -> tuple[tuple[tuple[str, str], ...], Selection]:
    """Divide `--op` into the catalogue's cells and what other subjects are asked for. The catalogue has first pick."""
    selectable = {each.name: each for each in all_subjects() if each.requirement}
    offered = [name for name, each in selectable.items() if not backends or any(_may_run(each, b) for b in backends)]
    words = {
        word: [f"{name}:{glob}" for glob in globs]
        for name, subject in selectable.items()
        for word, globs in subject.words().items()
    }
    everything = {each.strip().lower() for each in ops} - selectable.keys() - words.keys() == {EVERYTHING}
    names: defaultdict[str, list[str]] = defaultdict(list, {name: [WHOLE] for name in offered if everything})
    own, complaint = [], ""
    for word, typed in ((op, each) for op in ops for each in words.get(op.strip().lower(), [op])):
        prefix, colon, name = typed.strip().partition(":")
        if subject := selectable.get(prefix.lower()):
            if subject.name not in offered:
                raise InputError(f"--op {word.partition(':')[0].strip()} needs {subject.requirement}")
            names[subject.name].append(name if colon else WHOLE)
        elif not everything:
            try:
                select([typed], catalogue)
                own.append(typed)
            except InputError as error:
                if not (offered and _may_list(selectable[offered[0]], typed, backends)):
                    raise
                names[offered[0]].append(typed)
                complaint = complaint or str(error)
    selection = Selection(
        by_word(own, catalogue), dict(names), tuple(map(named, dtypes)) or KNOWN, complaint, everything
    )
    return cells(own, dtypes, catalogue) if own or everything or not ops else (), selection


def _may_run(subject: Subject, spec: Spec) -> bool:
    """Only its worker can tell what a user's adapter extends."""
    return subject.lists_operators_on(spec) or not spec.documented


def _may_list(subject: Subject, name: str, backends: Sequence[Spec]) -> bool:
    specs = backends or [*map(parse, DEFAULT)]
    return any(subject.may_list(name, spec) for spec in specs if _may_run(subject, spec))


@dataclass(frozen=True)
class Focus:
    """What `--target` names: backends by their spec, or by the name that their adapter gives itself."""

    specs: tuple[Spec, ...] = ()
    names: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.specs or self.names)

    def including(self, backends: tuple[Spec, ...]) -> tuple[Spec, ...]:
        """Add the targets to these backends, as a target is run even if `-b` does not name it."""
        if not backends and all(str(spec) in DEFAULT and not spec.device for spec in self.specs):
            return ()
        return tuple(dict.fromkeys((*backends, *self.specs)))

    def labels(self, running: Mapping[str, Spec]) -> set[str]:
        """Return the labels of the running backends whose findings count."""
        by_name = {label.lower(): label for label in running}
        named_here = {by_name[choose(name, by_name, "target")] for name in self.names}
        return named_here | {label for label, spec in running.items() if spec in self.specs or not self}


def focus(project: Project, flags: tuple[str, ...], backends: tuple[Spec, ...], overridden: bool) -> Focus:
    """Read `--target`, or else the settings' target, unless `-b` has `overridden` the settings' backends."""
    specs, names = [], []
    for name in flags or (() if overridden else listed(project.settings.target)):
        try:
            specs.append(project.configured(parse(name, "." if flags else str(project.folder))))
        except InputError:
            if all(spec.built_in for spec in backends):
                raise
            names.append(name)
    return Focus(tuple(specs), tuple(names))
