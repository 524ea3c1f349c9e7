"""How the catalogue's batches are run and judged, whichever way they were chosen."""

import contextlib
import functools
import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from difffuzz.backends.client import Backend
from difffuzz.campaign.backoff import Backoff
from difffuzz.campaign.events import Plan
from difffuzz.campaign.source import Batch, Source
from difffuzz.campaign.tally import Tally, skip_reason
from difffuzz.case.dtypes import Array
from difffuzz.case.edit import retyped, with_call
from difffuzz.case.model import Case, Outcome
from difffuzz.case.nesting import with_gradient
from difffuzz.case.operator import Catalogue
from difffuzz.case.rearrangements import Rearrangements, RearrangeRequest, can_be_rearranged
from difffuzz.findings.entry import Entry
from difffuzz.findings.stored import restore
from difffuzz.operators.evaluate import InvalidCall, result_of
from difffuzz.oracle.comparison import Masks, References
from difffuzz.oracle.discrepancy import Discrepancy
from difffuzz.oracle.grid_results import GridResult, grid_result
from difffuzz.oracle.rearrangements import SharedReferences, same_bits
from difffuzz.strategies import tuning
from difffuzz.strategies.template import Template
from difffuzz.strategies.values import CLASSES
from difffuzz.subjects.catalogue.judge import (
    changed_dtypes,
    inconsistency,
    judge_quickly,
    needs_the_plain_dtype,
    without_blame_if_undefined,
    without_options,
)
from difffuzz.subjects.catalogue.search.hangs import KnownHangs
from difffuzz.subjects.catalogue.search.work_item import compiles
from difffuzz.triage.lab import Examined, Lab
from difffuzz.triage.scoping.variations import like_dtypes
from difffuzz.triage.suspect import Likeness, Suspect

UNMET = "coverage goals for which the operator has no call that runs"


@dataclass(kw_only=True)
class CatalogueBatch(Batch):
    # What each backend gave for a whole value grid. That call fills it in, and those on the grid's elements use it.
    grid: dict[Backend, GridResult] | None = None
    index: Array | None = None  # For those, each element's place in the grid.
    template: Template | None = None
    first_rows: tuple[int, ...] = (0,)  # As a `RearrangeRequest` has them.
    at_length: bool = False  # It is rearranged for longer.
    with_duplicates: bool = False  # As a `RearrangeRequest` has it.
    as_it_is: bool = False  # It is not rearranged, as other batches pair every layout with all that it has.


class CatalogueSource(Source):
    """Skips known hangs, has cases rearranged, and tries a new finding on related operators."""

    def __init__(self, backends: Sequence[Backend], plan: Plan) -> None:
        super().__init__(backends)
        self.unmet = 0  # Goals for which the operator has no call that a backend takes, not reported yet.
        self._plan = plan
        self._hangs = KnownHangs(backends, plan)
        self._backoff = Backoff()
        self._agreed_dtypes: set[int] = set()
        self._followed_up: Counter[tuple[str, Backend]] = Counter()
        self._follow_ups: list[Batch] = []
        self._seeds = {backend: itertools.count(plan.seed) for backend in backends}

    def next_batches(self) -> Sequence[Batch]:
        return [self._follow_ups.pop()] if self._follow_ups else super().next_batches()

    def take_tally(self) -> Tally:
        if self.unmet:
            self.tally.skips.update({(backend.label, UNMET): self.unmet for backend in self.backends})
            self.unmet = 0
        return super().take_tally()

    def lacks(self, backend: Backend, case: Case) -> str:
        traits = backend.traits
        if case.dtype not in traits.dtypes and (case.call.operator.creates or not all(v.scalar for v in case.inputs)):
            return f"no {case.dtype}"
        if case.gradient > traits.derivatives:
            return "no such gradients"
        if case.needs_transforms and not traits.transforms:
            return "no transforms"
        if traits.views and not traits.negative_strides and case.runs_backwards:
            return "no negative strides"
        return next((f"no {call.op}" for call in case.calls if not traits.spells(call.op)), "")

    def run(self, backend: Backend, batches: Sequence[Batch]) -> dict[Case, list[Outcome]]:
        if compiles(backend.traits):  # Each rearrangement would be compiled anew.
            return self._hangs.run_the_rest(backend, [batch.case for batch in batches])
        return {batch.case: self._run_rearranged(backend, batch) for batch in batches}

    def _run_rearranged(self, backend: Backend, batch: Batch) -> list[Outcome]:
        case, as_it_is = batch.case, isinstance(batch, CatalogueBatch) and batch.as_it_is
        if as_it_is or self._hangs.would_hang(backend, case) or not can_be_rearranged(case):
            return self._hangs.run_the_rest(backend, [case])[case]
        request = self._request_for(batch if isinstance(batch, CatalogueBatch) else CatalogueBatch(case), backend)
        if self._hangs.depend_on_the_arrangement(backend, case):
            return backend.run_one_by_one(case, request, functools.partial(self._hangs.would_hang, backend))
        return backend.run_rearranged(case, request)

    def _request_for(self, batch: CatalogueBatch, backend: Backend) -> RearrangeRequest:
        case, seconds = batch.case, tuning.REARRANGING_AT_LENGTH if batch.at_length else tuning.REARRANGING
        every = tuning.FEWER_REARRANGEMENTS if case.needs_transforms or case.strided else 1
        request = RearrangeRequest(next(self._seeds[backend]), seconds, every, batch.first_rows)
        request = request._replace(with_duplicates=batch.with_duplicates or bool(backend.start_baseline))
        # A run of `--max-cases` must repeat exactly, so there the clock does not decide.
        return request._replace(seconds=math.inf, rows=len(CLASSES)) if self._plan.max_cases else request

    def judge(self, lab: Lab, backend: Backend, batch: Batch, references: References, outcome: Outcome) -> Examined:
        examined = _judge_values(lab, backend, batch, references, outcome)
        # First, since a call with an empty result counts as having no answer, and may still raise only in one layout.
        examined = self._with_other_calls(lab, backend, references, examined)
        return without_blame_if_undefined(backend, references.case, examined)

    def judge_rearrangements(
        self, lab: Lab, backend: Backend, batch: Batch, references: References, original: Examined
    ) -> Iterator[tuple[Case, Examined]]:
        if not original.outcome.rearranged:
            return
        request, _, different = original.outcome.rearranged
        ways = Rearrangements(batch.case, original.outcome.outputs, request.seed)
        for rearrangement, rows, outcome in different:
            case = ways.apply(rearrangement, rows)
            # A stride of 0 allows a kernel more, such as to multiply by a reciprocal.
            shared = References(case) if rearrangement.repeats_elements else SharedReferences(case, references, rows)
            settled = same_bits(outcome, original.outcome, rows) if not outcome.side_effects else None
            examined = _judge_values(lab, backend, _of_rows(batch, case, rows), shared, outcome, settled)
            known = next(filter(None, (each.known for each in examined.verdict.discrepancies)), "")
            if known and not request.with_duplicates and self._backoff.is_due(Likeness((backend.spec, known), 2)):
                # Other rearrangements, outside that bug's scope, may have given the same wrong bits.
                again = CatalogueBatch(batch.case.take(rows[:1]), only_on=frozenset([backend]), with_duplicates=True)
                self._follow_ups.append(again)
            yield case, self._with_other_calls(lab, backend, shared, examined)

    def _with_other_calls(self, lab: Lab, backend: Backend, references: References, examined: Examined) -> Examined:
        """Add the failures that only a call in a plainer form, or on the plain backend, can show."""
        case, outcome, failures = references.case, examined.outcome, examined.verdict.discrepancies
        if needs_the_plain_dtype(backend, references, examined):
            failures += self._changed_dtypes(lab, backend, case, outcome)
        if failures or outcome.status == "skipped" or (len(case.calls) > 1 and outcome.status == "returned"):
            return examined
        # Telling whether an error or a dtype is inconsistent costs another call, so few of each kind are asked.
        kind = backend.spec, case.op, _operand_types(case), case.call.form, case.needs, skip_reason(outcome)
        if self._backoff.is_due(Likeness(kind)) and (failure := inconsistency(lab, backend, case, outcome)):
            failures.append(failure)
        return examined

    def _changed_dtypes(self, lab: Lab, backend: Backend, case: Case, outcome: Outcome) -> list[Discrepancy]:
        """Ask the plain backend, unless it has agreed on these dtypes for such a call. Asking may cost a compile."""
        calls = [(call.op, call.params.get("dtype")) for call in case.calls]
        kind = hash((backend.spec, *calls, _operand_types(case), *(dtype for dtype, _ in outcome.outputs)))
        if kind in self._agreed_dtypes:
            return []
        plain = without_options(lab, backend, case, outcome.rows[0])
        failures = changed_dtypes(backend, case, outcome, plain)
        if plain.status == "returned" and not failures:
            self._agreed_dtypes.add(kind)
        return failures

    def explained(self, suspect: Suspect, entry: Entry) -> None:
        if entry.kind == "hang":
            self._hangs.add(suspect, entry)
            return
        self._followed_up[key := (entry.id, suspect.backend)] += 1
        is_new = entry.status == "open" and entry.id not in self._plan.known and self._followed_up[key] == 1
        if is_new and not suspect.backend.traits.specializes:  # There each would cost seconds of compiling.
            catalogue = self._plan.project.catalogue
            self._follow_ups += map(Batch, siblings(restore(entry.case, catalogue), set(self._plan.cells), catalogue))


def _operand_types(case: Case) -> object:
    """Return all that promotion may depend on."""
    return tuple((case.dtype_of(view), view.scalar, not view.shape) for view in case.inputs)


def _of_rows(batch: Batch, rearranged: Case, rows: Sequence[int]) -> Batch:
    """Make the batch of a rearrangement of some rows. Its elements keep their places in a value grid."""
    if not isinstance(batch, CatalogueBatch) or not batch.grid:
        return Batch(rearranged)
    index = np.arange(batch.case.elements)[None] if batch.index is None else batch.index
    return CatalogueBatch(rearranged, grid=batch.grid, index=index[list(rows)])


def _judge_values(
    lab: Lab, backend: Backend, batch: Batch, references: References, outcome: Outcome, settled: Masks | None = None
) -> Examined:
    """Judge an outcome. Elements that are `settled`, or have the bits that they had in their grid, have been judged."""
    if not isinstance(batch, CatalogueBatch) or batch.grid is None or backend.start_baseline:
        return judge_quickly(lab, backend, references, outcome, settled)
    if batch.index is None:
        examined = judge_quickly(lab, backend, references, outcome)
        if (verdict := examined.verdict).values:
            # A bug that is known only in some sizes or layouts is a new one if it gives the same bits in others.
            scopes = [each.known and lab.known[each.known].scope for each in verdict.discrepancies if not each.policy]
            is_settled = all(each and each.holds_in_any_arrangement for each in scopes)
            batch.grid[backend] = grid_result(references, outcome, None if is_settled else verdict.excused)
        return examined
    grid = batch.grid.get(backend)
    if grid and not outcome.side_effects and (same := grid.same_bits(outcome, batch.index)):
        settled = [one | other for one, other in zip(same, settled)] if settled else same
        if judged := grid.judge(batch.case, outcome, batch.index, settled):
            return Examined(outcome, judged)
    return judge_quickly(lab, backend, references, outcome, settled)


def siblings(case: Case, cells: set[tuple[str, str]], catalogue: Catalogue) -> Iterator[Case]:
    """Yield the case in each like dtype and with each like operator, if that is valid and in the run's `cells`.

    These siblings may share the faulty code of a new finding.
    """
    own, call = case.call.operator, case.call
    if len(case.calls) > 1 or case.earlier or case.needs_transforms:
        return
    candidates = [retyped(case, case.dtype, dtype) for dtype in like_dtypes(case.dtype) if dtype in own.takes]
    for op in catalogue.values():
        same_calls = (op.family, op.draw, op.rank, op.updates) == (own.family, own.draw, own.rank, own.updates)
        if same_calls and op is not own and op.derivatives >= case.gradient and (op.symbol or call.form != "operator"):
            params = {name: call.params.get(name, default) for name, default in op.params.items()}
            sibling = with_call(case, operator=op, params=params)
            candidates.append(with_gradient(sibling, case.cotangent, case.gradient) if case.cotangent else sibling)
    for each in candidates:
        with contextlib.suppress(InvalidCall):
            shape, dtype, _ = result_of(each, thorough=True)
            view = each.call.destination or each.cotangent
            if (each.op, each.dtype) in cells and (not view or (view.shape, each.dtype_of(view)) == (shape, dtype)):
                yield each
