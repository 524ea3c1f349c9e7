"""Chooses OpInfo's cases: a few for each of its entries, and then the same round again, with more."""

import math
import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from difffuzz.backends.client import Backend
from difffuzz.backends.process import START_PATIENCE, Lost, Unavailable
from difffuzz.campaign.shares import share_of
from difffuzz.campaign.source import Batch, Search, Source
from difffuzz.config.selection import WHOLE, Selection, cells
from difffuzz.errors import InputError, choose
from difffuzz.subject import subject_named
from difffuzz.subjects.opinfo.generator import SampleGenerator, Variation, variations
from difffuzz.subjects.opinfo.record import OPINFO, OpInfoEntry, Sample, matching

SHARE = 0.2  # Of the clock, beside the catalogue.
COMPILED_WEIGHT = 0.25  # A compiler gets less of that, as each call has a compile to itself.
FEWEST = 8  # Operators for a shard or a job. With fewer, each takes all.
# One for each of the first rounds. Mistaken formulas show best in float64.
FIRST_DTYPES = ("float32", "float64", "float64", "complex128", "bfloat16", "float32", "int64")
WEIGHTS = {"float32": 8, "float64": 10, "complex128": 3, "complex64": 2, "bfloat16": 3, "float16": 3}  # Others have 1.
FIRST_CASES, CASES, MOST_CASES = 3, 5, 40  # In an entry's turn.
ROWS_FOR_A_COMPILE = 4
CASE_SECONDS = 0.02
OF_A_MODULE = re.compile(r"(torch\.)?(nn\.(?!functional)|optim\.)", re.IGNORECASE)


def sources(search: Search, backends: Sequence[Backend]) -> Sequence[Source]:
    """Start an OpInfo worker beside each of these torch backends, and give it this job's share of the operators."""
    plan, selection = search.plan, search.plan.selection
    made, unread = list[Source](), []
    for own, worker in [(each, search.lab.get(replace(each.spec, subject=OPINFO))) for each in backends]:
        try:
            shard = _share(_chosen(_listed(worker, selection), selection), *selection.shard)
        except Unavailable as error:
            search.absent[f"{OPINFO} on {own.label}"] = _why_unread(error, worker, selection)
            unread.append(own)
            continue
        usable = [each for each in shard if not each.left_out]
        search.listed[worker.label] = {each.name: each.left_out for each in (*shard, *usable)}
        if ops := _share(usable, *selection.job):
            made.append(OpInfoSource(worker, ops, plan.seed * 1000 + len(made)))
    fallback = _catalogue_instead(search, unread) if unread and not plan.cells else []
    others = max(sum(each.share for each in (*search.sources, *fallback)), 1)
    weights = [COMPILED_WEIGHT if each.backends[0].traits.specializes else 1 for each in made]
    for source, weight in zip(made, weights):
        source.share = others * SHARE / (1 - SHARE) * weight / sum(weights)
    return [*fallback, *made]


def _listed(worker: Backend, selection: Selection) -> list[OpInfoEntry]:
    """Read OpInfo, and the tables of modules if a name may mean one of theirs."""
    wants_modules = any(OF_A_MODULE.match(each.strip()) for each in selection.names[OPINFO])
    return [*worker.ask_or_fail("operators"), *(worker.ask_or_fail("modules") if wants_modules else ())]


def _why_unread(error: Unavailable, worker: Backend, selection: Selection) -> str:
    """Say why OpInfo cannot be read. That is an error if the user has named any of its operators."""
    why = f"torch's OpInfo cannot be read: {str(error).removeprefix(f'backend {worker.spec}: ')}"
    if "expecttest" in why:
        why += "; install expecttest, or difffuzz with its `opinfo` extra"
    if set(selection.names[OPINFO]) != {WHOLE}:
        raise InputError(f"{selection.complaint or worker.spec}\n{why}") from None
    return f"{why}. The run goes on with the catalogue"


def _catalogue_instead(search: Search, backends: Sequence[Backend]) -> Sequence[Source]:
    plan, selection = search.plan, search.plan.selection
    own = share_of(share_of(cells((), selection.dtypes, plan.project.catalogue), *selection.shard), *selection.job)
    return subject_named("catalogue").sources(replace(search, backends=backends, plan=replace(plan, cells=own)))


def _chosen(listed: Sequence[OpInfoEntry], selection: Selection) -> list[OpInfoEntry]:
    """Return the entries that `--op` names, each with only the dtypes that `--dtype` names."""
    by_lower_case = {each.name.lower(): each.name for each in listed}
    wanted = set()
    for name in map(str.strip, selection.names[OPINFO]):
        found = matching(name, [each.name for each in listed])
        if not found and selection.complaint and "." not in name:
            raise InputError(selection.complaint)
        wanted.update(found or [by_lower_case[choose(name, by_lower_case, "operator")]])

    def narrowed(op: OpInfoEntry) -> OpInfoEntry:
        if dtypes := tuple(each for each in op.dtypes if each in selection.dtypes):
            return op._replace(dtypes=dtypes)
        return op._replace(dtypes=(), left_out=op.left_out or "it takes none of these dtypes")

    return [narrowed(each) for each in listed if each.name in wanted]


def _share(ops: list[OpInfoEntry], number: int, count: int) -> list[OpInfoEntry]:
    """Return one of `count` shares. Entries of one name stay together."""
    names = list(dict.fromkeys(each.name for each in ops))
    own = set(names[number::count] if len(names) >= FEWEST * count else names)
    return [each for each in ops if each.name in own]


class OpInfoSource(Source):
    def __init__(self, backend: Backend, ops: Sequence[OpInfoEntry], seed: int) -> None:
        super().__init__([backend])
        self.batch_seconds = CASE_SECONDS + backend.traits.compile_seconds
        self._backend, self._compiles = backend, backend.traits.wraps
        self._ops, self._rounds = list(ops), 0
        self._random, self._generator = random.Random(seed), SampleGenerator(seed)
        self._left: dict[tuple[str, str, str], list[Variation]] = {}  # So that each comes once before any comes again.

    @property
    def has_untried(self) -> bool:
        return not self._rounds

    @property
    def is_exhausted(self) -> bool:
        return not self._ops

    def after_suspects(self) -> None:
        self._backend.refresh()  # A wrong call may have written anywhere.

    def batches(self) -> Iterator[list[Batch]]:
        while True:
            self._random.shuffle(self._ops)
            for op in list(self._ops):
                yield from self._turn(op)
            self._rounds += 1

    def _turn(self, op: OpInfoEntry) -> Iterator[list[Batch]]:
        """Run a few variations of one entry's samples, in one dtype."""
        dtype = self._dtype_for(op)
        drawn = self._samples(op, dtype)
        if isinstance(drawn, str):
            self._note(op, 1, refused=True, why=drawn)
            if not self._rounds:
                self._ops.remove(op)
            yield []
            return
        samples, total = drawn
        rows = ROWS_FOR_A_COMPILE if self._compiles else 1
        for number in range(self._count(op, total)):
            variation = self._next_variation(op, dtype, first=not number)
            yield [batch := Batch(self._generator.case(op, samples[number % len(samples)], variation, rows))]
            self._note(op, rows, refused=not batch.judged)
            if batch.fatal:
                break

    def _note(self, op: OpInfoEntry, rows: int, refused: bool, why: str = "") -> None:
        self.tally.tried[self._backend.label, f"{OPINFO} {op.name}", why, refused] += rows

    def _dtype_for(self, op: OpInfoEntry) -> str:
        if self._rounds < len(FIRST_DTYPES) and FIRST_DTYPES[self._rounds] in op.dtypes:
            return FIRST_DTYPES[self._rounds]
        return self._random.choices(op.dtypes, [WEIGHTS.get(each, 1) for each in op.dtypes])[0]

    def _samples(self, op: OpInfoEntry, dtype: str) -> tuple[list[Sample], int] | str:
        """Return some of an entry's samples and how many it has, or why there are none."""
        request = "samples", op.name, op.variant, dtype, self._random.getrandbits(31), MOST_CASES
        try:
            drawn: tuple[list[Sample], int] | str = self._backend.ask(request, START_PATIENCE)
        except Lost as lost:
            return f"its samples end in a {lost.args[0]}"
        return drawn

    def _next_variation(self, op: OpInfoEntry, dtype: str, first: bool) -> Variation:
        left = self._left.setdefault((op.name, op.variant, dtype), [])
        if not left:
            every = variations(op, dtype, self._compiles)
            left += self._random.sample(every, len(every))
        is_its_very_first = first and not (self._rounds or self._compiles)
        return Variation(strided=op.movable) if is_its_very_first else left.pop()

    def _count(self, op: OpInfoEntry, samples: int) -> int:
        """Return how many cases an entry's turn has. More samples mean more parameters to try."""
        if self._compiles:
            return 1
        if not self._rounds:
            return FIRST_CASES
        if op.elementwise:  # The catalogue has most of these.
            return CASES
        return min(round(CASES + 2 * math.sqrt(samples)), MOST_CASES)
