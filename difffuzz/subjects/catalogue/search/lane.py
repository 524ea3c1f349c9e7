"""A stream of batches for backends that get the same cases: each kernel's aims in turn, and chance between them."""

import contextlib
import itertools
import math
import random
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from difffuzz.backends.client import Backend
from difffuzz.campaign.events import Plan
from difffuzz.case.dtypes import FORMATS, Array
from difffuzz.case.edit import as_function, distinct_rows
from difffuzz.case.model import Case
from difffuzz.operators.catalogue import CHAIN
from difffuzz.operators.evaluate import InvalidCall, Reading, call_dtypes, result_of
from difffuzz.oracle.classify import wildness
from difffuzz.oracle.comparison import References
from difffuzz.oracle.twins import Plain
from difffuzz.strategies.calls import CallSupport, Cell, draw_templates
from difffuzz.strategies.expand import Expander
from difffuzz.strategies.goals import INTEGER_LIMITS, TRANSFORMED, Goal, arranged, template_for
from difffuzz.strategies.small_cases import SMALL, Sampler
from difffuzz.strategies.template import Template
from difffuzz.strategies.transforms import LONE, NESTED, nests
from difffuzz.strategies.value_grid import ValueGrid, value_grid
from difffuzz.subjects.catalogue.search.bounds import Bounds, leaves_open
from difffuzz.subjects.catalogue.search.programs import Programs
from difffuzz.subjects.catalogue.search.queue import Kernel, Queue, kernels
from difffuzz.subjects.catalogue.search.running import CatalogueBatch, CatalogueSource

TURNS_AT_ONCE = 12  # Their sketches are drawn together, as each call of Hypothesis has a price.
DRAWN_AT_ONCE = 90  # Hypothesis refuses a much larger example.
MOST_IN_A_MESSAGE = 24
MOST_REFUSALS = 6
PROGRAMS = 0.7  # Their share of the chains.
FIRST_DTYPES = ("float32", "int32")
SOON = 3  # A kernel with less delay than this keeps its table for its second turn.
Twins = tuple[ValueGrid, dict[Backend, Plain]]
LARGE = 10_000  # Elements. The reference of so large a call costs more than its compile.
LARGE_ROWS = 4
CHOICE = 24  # A glance is the most novel of so many calls,
ATTEMPTS = 3  # and is tried so often.


class Pace(NamedTuple):
    seconds: float  # What an aim is taken to cost where no clock is read.
    first: int  # The aims in an elementwise kernel's first turn. Later turns grow,
    most: int  # up to so many, or for slow references a tenth of that.
    chance: float  # Drawn sketches for each aim, until all aims have been run. After that, one.
    chains: float  # Chains for each turn.
    values: int  # In a drawn elementwise batch.
    rows: int


EAGER = Pace(seconds=0.002, first=7, most=100, chance=0.05, chains=0.02, values=120_000, rows=320)


class Lane(CatalogueSource):
    """Backends that cost about the same, and so get the same cases. These ones run eagerly."""

    def __init__(self, backends: Sequence[Backend], plan: Plan, seed: int, pace: Pace) -> None:
        super().__init__(backends, plan)
        self.pace, self.batch_seconds = pace, pace.seconds
        traits = [backend.traits for backend in backends]
        self._catalogue = plan.project.catalogue
        self._reach = CallSupport(any(each.views for each in traits), max(each.derivatives for each in traits))
        self._random = random.Random(seed)
        self._expander = Expander(seed, self._reach.views)
        self.kernels = kernels(backends, plan.cells, self._catalogue, plan.ledger)
        self.chains = [c for c in plan.cells if c[0] == CHAIN and any(t.chains and c[1] in t.dtypes for t in traits)]
        self._programs = Programs(backends, [dtype for _, dtype in self.chains], plan.ledger, seed)
        for kernel in self.kernels:
            kernel.enter(self.tally.ledger)
        self._untried = [k for k in self.kernels if k.dtype in FIRST_DTYPES and not (k.gradient or traits[0].wraps)]
        self._queue = Queue(self.kernels, pace.seconds, self._random)
        self._refusals: defaultdict[tuple[str, str], float] = defaultdict(float)
        self._tables: dict[Kernel, Twins] = {}  # From a first turn, for the second.

    @property
    def has_untried(self) -> bool:
        """Whether an operator still waits for its first call in float32 or int32."""
        while self._untried and self._untried[-1].done:
            self._untried.pop()
        return bool(self._untried)

    def batches(self) -> Iterator[list[CatalogueBatch]]:
        while True:
            waiting = [self._queue.take() for _ in range(min(TURNS_AT_ONCE, len(self._queue)))]
            try:
                chance = [[(k.op.name, k.dtype)] * self._times(self._chance(k)) for k in waiting]
                count = self._times(self.pace.chains * len(waiting)) if waiting else TURNS_AT_ONCE
                chains = [cell for cell in self._chain_cells(count) if self._random.random() > PROGRAMS]
                drawn = self._draw([cell for cells in (*chance, chains) for cell in cells])
                for cells in chance:
                    yield from self._turn(waiting.pop(0), list(itertools.islice(drawn, len(cells))))
                yield from self._by_chance([*drawn, *self._next_programs(count - len(chains))], deep=False)
            finally:
                for kernel in waiting:
                    self._queue.put(kernel, self.pace.seconds)

    def _draw(self, cells: list[Cell]) -> Iterator[Template]:
        for start in range(0, len(cells), DRAWN_AT_ONCE):
            some = cells[start : start + DRAWN_AT_ONCE]
            yield from draw_templates(some, self._reach, self._random.getrandbits(64), self._catalogue)

    def _chain_cells(self, count: int) -> list[Cell]:
        weights = [4 if dtype in FORMATS else 1 for _, dtype in self.chains]  # There are twice as many integer dtypes.
        return self._random.choices(self.chains, weights, k=count) if self.chains else []

    def _next_programs(self, count: int) -> list[Template]:
        taken = [self._programs.take() for _ in range(count * bool(self.chains))]
        self.unmet += taken.count(None)
        self._programs.enter(self.tally.ledger)
        return [each for each in taken if each]

    def _times(self, mean: float) -> int:
        return int(mean + self._random.random())

    def _length(self, kernel: Kernel) -> int:
        if kernel.glancing:
            left = len(kernel.glances) - kernel.done
            return left if kernel.quick else min(left, max(2, 3 * kernel.done)) if kernel.eager else 1
        done = kernel.done - len(kernel.glances)
        if not kernel.done:
            return max(1, int(self.pace.first / kernel.delay**2)) if kernel.tabled else 1
        most = self.pace.most if kernel.quick else min(self.pace.most // 10, 3 + done)
        return max(1, min(most, kernel.first - kernel.done if kernel.done < kernel.first else kernel.done))

    def _chance(self, kernel: Kernel) -> float:
        if kernel.glancing or not kernel.done:
            return 0
        return self._length(kernel) * (1 if kernel.done >= kernel.total else self.pace.chance)

    def _turn(self, kernel: Kernel, drawn: list[Template]) -> Iterator[list[CatalogueBatch]]:
        """Once its first aims have run, a kernel's structure holds fewer surprises, so its batches get more rows."""
        first, deep, seconds = kernel.done, kernel.done >= kernel.first, self.pace.seconds
        kernel.done += self._length(kernel)  # Now, so that an aim that we fail to build is not tried for ever.
        wanted = [self._offered(kernel, kernel.aims[each % kernel.total]) for each in range(first, kernel.done)]
        try:
            start = self.searched
            twins = self._tables.pop(kernel, None)
            if not twins and any(self._is_twin(kernel, aim) for aim in wanted):
                twins = yield from self._plain(kernel)
            if twins and kernel.quick and kernel.done < kernel.first and kernel.delay < SOON:
                self._tables[kernel] = twins
            yield from self._aims(kernel, wanted, twins, deep)
            seconds = max((self.searched - start) / len(wanted), seconds)
        finally:
            self._queue.put(kernel, seconds)
        yield from self._by_chance([self._of_its_kind(kernel, each) for each in drawn], deep)

    def _of_its_kind(self, kernel: Kernel, sketch: Template) -> Template:
        if kernel.gradient == TRANSFORMED:
            nest = self._random.choice(nests(kernel.op, kernel.dtype, LONE * 3 + NESTED))
            return replace(sketch, form="function", gradient=0, nest=nest)
        return sketch if kernel.gradient else replace(sketch, gradient=0)

    def _aims(
        self, kernel: Kernel, wanted: list[Goal], twins: Twins | None, deep: bool
    ) -> Iterator[list[CatalogueBatch]]:
        waiting: list[CatalogueBatch] = []
        packed: dict[Goal, list[CatalogueBatch]] = {}
        yield from self._glances(kernel, [aim for aim in wanted if aim.size_class == SMALL])
        for aim in (aim for aim in wanted if aim.size_class != SMALL):
            if not (twins and self._is_twin(kernel, aim)):
                waiting += (found := list(self._relaid(kernel, aim, packed) or self._aimed(kernel, aim)))
                self.unmet += not found
            elif aim != Goal():
                rows = self.pace.rows if deep and aim.size_class != "long" and not kernel.gradient else 1
                case, index = twins[0].rearrange(aim, self._expander.pick, self._expander.rng, rows)
                waiting.append(CatalogueBatch(case, plain=twins[1], index=index))
            if len(waiting) >= MOST_IN_A_MESSAGE:
                yield from self._run(kernel, waiting)
                waiting = []
        yield from self._run(kernel, waiting)
        kernel.enter(self.tally.ledger)

    def _glances(self, kernel: Kernel, wanted: list[Goal]) -> Iterator[list[CatalogueBatch]]:
        """An aim is tried again on each backend that refused its call, or if nothing in it was decided."""
        tour = Sampler(self._expander.pick, kernel.op, kernel.dtype, kernel.met, CHOICE * (1 if kernel.eager else 4))
        left = [(aim, frozenset(kernel.backends)) for aim in wanted]
        for attempt in range(ATTEMPTS):
            tried = []
            for aim, owed in left:
                if sketch := tour.template(kernel.gradient, aim, novel=not attempt):
                    case = distinct_rows(self._expander.small_case(sketch, aim.values == "few", ample=not kernel.eager))
                    tried.append((aim, CatalogueBatch(case, sketch=sketch, references=Bounds(case), only_on=owed)))
                self.unmet += not (sketch or attempt)
            for start in range(0, len(tried), MOST_IN_A_MESSAGE):
                yield [batch for _, batch in tried[start : start + MOST_IN_A_MESSAGE]]
            left = [(aim, owed) for aim, batch in tried if (owed := self._still_owed(kernel, batch))]

    def _still_owed(self, kernel: Kernel, batch: CatalogueBatch) -> frozenset[Backend]:
        """Not to a backend that keeps refusing the kernel, and has never taken it."""
        for backend in batch.judged | batch.refused:
            self._refusals[kernel.name, backend.label] += -math.inf if backend in batch.judged else 1
        if batch.fatal or batch.case.call.destination:
            return frozenset()
        if batch.judged and batch.references and leaves_open(batch.references):
            return batch.judged
        return frozenset(each for each in batch.refused if self._refusals[kernel.name, each.label] < ATTEMPTS)

    def _is_twin(self, kernel: Kernel, aim: Goal) -> bool:
        return kernel.tabled and not (aim.trait or aim.partner)

    def _plain(self, kernel: Kernel) -> Generator[list[CatalogueBatch], None, Twins | None]:
        """The table's plain call. One element can spoil a whole call, so the twins may get a tamer table."""
        made = value_grid(kernel.op, kernel.dtype, kernel.gradient, self._expander.pick, self._expander.rng)
        yield [batch := CatalogueBatch(made.plain(), plain={})]
        for tamer in _defined, _ordinary:
            spoilt = batch.fatal or (tamer is _defined and len(batch.judged) < len(kernel.backends))
            if spoilt and not (kept := tamer(made)).all() and kept.any():
                made = made.where(kept)
                yield [batch := CatalogueBatch(made.plain(), plain={})]
        return (made, batch.plain) if batch.plain else None

    def _relaid(self, kernel: Kernel, aim: Goal, packed: dict[Goal, list[CatalogueBatch]]) -> list[CatalogueBatch]:
        """Along an axis, a turn's aims in one place take the same values, and so need one reference."""
        alike = Goal(aim.size_class, values=aim.values)
        if not kernel.op.arity or kernel.op.elementwise or aim.trait or aim.partner or aim.nest or not kernel.eager:
            return []
        if aim.layout in ("packed", "expanded"):
            return []
        if alike not in packed:
            packed[alike] = [replace(each, references=References(each.case)) for each in self._aimed(kernel, alike)]
        twins = []
        for plain in packed[alike]:
            assert plain.sketch and plain.references
            sketch = arranged(self._expander.pick, plain.sketch.steps[0], kernel.gradient, aim)
            case = self._expander.rearrange(sketch, plain.case)
            twins.append(CatalogueBatch(case, references=plain.references.of_twin(case)))
        return twins

    def _aimed(self, kernel: Kernel, aim: Goal) -> Iterator[CatalogueBatch]:
        """Nothing, if the operator has no such call."""
        sketch = template_for(self._expander.pick, kernel.op, kernel.dtype, kernel.gradient, aim)
        if sketch and aim.trait and aim.trait[1] in INTEGER_LIMITS:
            with contextlib.suppress(InvalidCall):  # Most operators have no answer there.
                result_of(case := self._expander.expand(sketch, 1), thorough=True)
                yield CatalogueBatch(case, sketch=sketch)
        elif sketch:
            owed = frozenset(kernel.backends) if aim.nest else None
            yield CatalogueBatch(self._filled(sketch, aim.values != "few"), sketch=sketch, only_on=owed)

    def _filled(self, sketch: Template, every_value: bool) -> Case:
        if every_value and sketch.size:
            rows = LARGE_ROWS if sketch.size > LARGE else None
            return distinct_rows(self._expander.cover(sketch, rows, shortcuts=not rows))
        if sketch.has_lone_operand and not sketch.simple and sketch.size <= LARGE:
            return self._expander.cover(sketch, 1, shortcuts=True)
        rows = 3 if sketch.steps[0].operator.elementwise else 2
        return self._expander.expand(sketch, rows if sketch.size else 1, rows)

    def _run(self, kernel: Kernel, batches: list[CatalogueBatch]) -> Iterator[list[CatalogueBatch]]:
        """Where a backend refuses the call form, the aim's other axes are still owed to it."""
        yield from filter(None, [batches])
        again = []
        for batch in (each for each in batches if each.case.call.destination and not each.fatal):
            case = batch.case
            self._refusals[case.op, case.call.form] += -math.inf if batch.judged else bool(batch.refused)
            if owed := batch.refused.intersection(batch.plain or kernel.backends):
                again.append(CatalogueBatch(as_function(case), plain=batch.plain, index=batch.index, only_on=owed))
        yield from filter(None, [again])

    def _offered(self, kernel: Kernel, aim: Goal) -> Goal:
        """Stop asking for a form that no backend has for this operator."""
        form = "out" if aim.form.startswith("out") else aim.form
        return aim._replace(form="function") if self._refusals[kernel.op.name, form] > MOST_REFUSALS else aim

    def _by_chance(self, sketches: list[Template], deep: bool) -> Iterator[list[CatalogueBatch]]:
        for start in range(0, len(sketches), few := MOST_IN_A_MESSAGE // 4):
            yield [
                CatalogueBatch(self._expand(self._maybe_packed(each), deep)) for each in sketches[start : start + few]
            ]

    def _maybe_packed(self, sketch: Template) -> Template:
        """Vector loops need packed operands."""
        return replace(sketch, layouts=()) if self._random.random() < 0.5 else sketch

    def _expand(self, sketch: Template, deep: bool) -> Case:
        quick = all(step.operator.elementwise for step in sketch.steps) and not (sketch.gradient or sketch.nest)
        most = self.pace.rows if quick and deep else self.pace.rows // (20 if quick else 80)
        rows = max(1, min(most, self.pace.values // (1 if quick else 20) // sketch.size)) if sketch.size else 1
        return distinct_rows(self._expander.expand(sketch, rows, 4))


def _defined(made: ValueGrid) -> Array:
    """A library may refuse a whole call for one integer that it divides by zero."""
    case = made.plain()
    undefined = (
        None if case.dtype in FORMATS else References(case).under(Reading(call_dtypes(case)[-1][0]))[0].undefined
    )
    return np.ones(made.size, bool) if undefined is None else ~undefined[0]


def _ordinary(made: ValueGrid) -> Array:
    return np.logical_and.reduce([wildness(column, dtype) == 0 for dtype, column in made.columns])
