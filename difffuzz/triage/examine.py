"""Runs a case on a backend and judges it, including what only a second run can show."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from difffuzz.backends.client import HANG_SECONDS, Backend
from difffuzz.backends.pool import Pool
from difffuzz.case.dtypes import FORMATS
from difffuzz.case.edit import as_function, contiguous
from difffuzz.case.model import Case, Outcome
from difffuzz.case.operator import Catalogue
from difffuzz.findings.corpus import REGIONS
from difffuzz.operators.evaluate import InvalidCall, Reading, call_dtypes, evaluate
from difffuzz.oracle import twins
from difffuzz.oracle.comparison import Comparison, Masks, References
from difffuzz.oracle.discrepancy import POISONS, WRONG_VALUE, Discrepancy, Verdict
from difffuzz.oracle.judge import judge
from difffuzz.oracle.measured import INVALID, Care, invalid, judge_pair
from difffuzz.oracle.policies import DOCUMENTED
from difffuzz.oracle.policies.record import Policy
from difffuzz.oracle.regions import Region, read
from difffuzz.subjects.catalogue.shrink.cuts import control, one_element
from difffuzz.subjects.opinfo.record import ASSERTION, is_its_own_twin
from difffuzz.subjects.pair.record import Measured

# How a framework says that it does not offer something, as opposed to failing at it.
REFUSAL = re.compile(
    r"^\w*(Type|NotImplemented|Attribute|Memory)Error|not implemented|not support|n't support|unsupported|only support"
    r"|not acceptable|DataDependent|out of memory|can't allocate",
    re.IGNORECASE,
)
UNMEASURED = "the reference fails in a noisy run"
YOUNG = 4  # Calls.


class Examined(NamedTuple):
    outcome: Outcome
    verdict: Verdict


class Lab(Pool):
    """Running backends, and the policies that their results are judged under."""

    def __init__(self, catalogue: Catalogue, policies: Sequence[Policy]) -> None:
        super().__init__(catalogue)
        self.policies = policies
        self._regions = read(REGIONS)
        self._own_policies = [each for each in policies if each not in DOCUMENTED]

    def judge(
        self, backend: Backend, references: References, outcome: Outcome, settled: Masks | None = None
    ) -> Examined:
        if references.case.pair:
            return _judge_pair(backend, references, outcome, "search")
        policies = self.policies if backend.spec.documented else self._own_policies
        regions = self.regions(backend, references.case)
        return Examined(outcome, judge(references, outcome, backend.name, policies, settled, regions))

    def regions(self, backend: Backend, case: Case) -> Sequence[Region]:
        return self._regions.get((backend.traits.name, case.op, case.gradient), ())

    def examine(self, backend: Backend, case: Case, precise: bool = False, patience: float | None = None) -> Examined:
        """For a case of one row. A precise verdict is final, so it does not take a slow call for a hang."""
        (outcome,) = backend.run(case, patience)
        if precise and patience is None and outcome.status == "hang":
            (outcome,) = backend.run(case, HANG_SECONDS)
        return self.scrutinise(backend, References(case, precise), outcome)

    def scrutinise(self, backend: Backend, references: References, outcome: Outcome) -> Examined:
        if references.case.pair:
            return _judge_pair(backend, references, outcome, "confirm" if references.precise else "probe")
        case, examined = references.case, self.judge(backend, references, outcome)
        if not examined.verdict.discrepancies and (inconsistent := inconsistency(self, backend, case, outcome)):
            examined.verdict.discrepancies.append(inconsistent)
        comparable = examined.verdict.cases and all(each.kind in WRONG_VALUE for each in examined.verdict.discrepancies)
        if comparable and twins.has_twin(case) and not backend.traits.specializes:
            examined.verdict.discrepancies.extend(_unlike_its_twin(backend, references, outcome))
        return examined


def _judge_pair(backend: Backend, references: References, outcome: Outcome, care: Care) -> Examined:
    case, domain = references.case, backend.traits.domain

    def measure(row: int, samples: int) -> list[Measured] | str:
        if (row, samples) not in references.measured:
            references.measured[row, samples] = backend.measure(case.take([row]), samples)
        return references.measured[row, samples]

    if backend.spec.table and outcome.status in ("skipped", "raised") and ASSERTION not in outcome.message:
        return Examined(outcome, Verdict())
    # A twin shares its code with the call, so it may crash too.
    by_a_twin = backend.spec.table and outcome.status != "returned"
    if backend.refuses(case.take(outcome.rows[:1])) if by_a_twin else invalid(outcome, measure):
        return Examined(Outcome(outcome.rows, "skipped", INVALID), Verdict())
    one_framework = not domain or domain.reference == domain.pair.framework
    verdict = judge_pair(case, outcome, measure, care, one_framework)
    if outcome.status != "returned" or verdict.discrepancies:
        return Examined(outcome, verdict)
    if any(isinstance(answer, str) for (row, _), answer in references.measured.items() if row in outcome.rows):
        return Examined(Outcome(outcome.rows, "skipped", UNMEASURED), verdict)
    eager = not (backend.traits.wraps or backend.spec.on_gpu)
    if backend.spec.table and eager and care == "search" and is_its_own_twin(case):
        return Examined(outcome, Verdict(undecided=verdict.values + verdict.undecided, undefined=verdict.undefined))
    return Examined(outcome, verdict)


def _unlike_its_twin(backend: Backend, references: References, outcome: Outcome) -> Iterator[Discrepancy]:
    case = references.case
    radii = [np.broadcast_to(each.rad, each.mid.shape) for each in Comparison(references, outcome).expected()]
    if any(twins.left_open(case, each).any() for each in radii):
        (twin,) = backend.run(twins.in_whole_vectors(case))
        for output, ((_, values), each) in enumerate(zip(twin.outputs, radii)):
            yield from twins.disagreements(case, outcome, output, values[:, : each.size].reshape(each.shape), each)


def inconsistency(pool: Pool, backend: Backend, case: Case, outcome: Outcome) -> Discrepancy | None:
    """An error or a dtype is a finding if it changes with layout, size, call form or device."""
    row = outcome.rows[0]
    raised = outcome.status == "raised" and not (backend.traits.partial or REFUSAL.search(outcome.message))
    mixed = len({case.dtype_of(view) for view in case.inputs}) > 1 or case.dtype not in FORMATS
    varied = case.strided or case.call.form != "function"
    if not raised and not (outcome.status == "returned" and mixed and varied and not case.call.destination):
        return None
    if raised and _has_poisoned(backend, case.take([row])):
        return Discrepancy("error", row=row, dtype=case.dtype, got=outcome.message, want=POISONS)
    if raised and "LinAlgError" in outcome.message:  # Whether a matrix is singular may rest on a rounding.
        wrong = Discrepancy("error", row=row, dtype=case.dtype, got=outcome.message, want="a result")
        return wrong if _is_decided(case.take([row])) else None
    twin = contiguous(as_function(case.take([row])))
    # Integer errors depend on values, which a smaller twin would lose.
    if raised and case.elementwise and case.dtype in FORMATS and min(view.size for view in case.inputs):
        twin = one_element(twin, None)
    plainest = pool.get(backend.spec.plainer()[0]) if raised and backend.spec.options else backend
    (plain,) = plainest.run(twin)
    if plain.status != "returned":
        return None
    dtype = plain.outputs[0].dtype
    if raised:
        fits = not case.call.destination or case.dtype_of(case.call.destination) == dtype
        return Discrepancy("error", row=row, dtype=dtype, got=outcome.message, want="a result") if fits else None
    got = outcome.outputs[0].dtype
    return Discrepancy("dtype", row=row, dtype=got, got=got, want=dtype) if got != dtype else None


def _is_decided(case: Case) -> bool:
    """The last output tells, as results that are not unique are followed by their laws."""
    try:
        last = evaluate(case, Reading(call_dtypes(case)[-1][0]))[-1]
    except InvalidCall:
        return False
    return bool(last.mid.size and np.isfinite(last.rad).all())


def _has_poisoned(backend: Backend, case: Case) -> bool:
    """A worker sees that for itself by repeating a call that has worked. A young one may have had none yet."""
    if backend.calls > YOUNG or not all(view.size for view in case.views):
        return False
    harmless = one_element(control(case), None) if case.elementwise else control(case)
    if backend.run(harmless)[0].status == "returned":
        return False
    backend.refresh()
    return backend.run(harmless)[0].status == "returned"
