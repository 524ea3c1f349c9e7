"""Runs a case on a backend and judges it, including what only a second run can show."""

import re
from typing import NamedTuple

from difffuzz.backends.client import HANG_SECONDS, Backend
from difffuzz.backends.pool import Pool
from difffuzz.campaign.cuts import one_element
from difffuzz.case.dtypes import FORMATS
from difffuzz.case.edit import as_function, contiguous, is_strided
from difffuzz.case.model import Case, Outcome
from difffuzz.operators.evaluate import is_elementwise
from difffuzz.oracle.comparison import References
from difffuzz.oracle.discrepancy import Discrepancy, Verdict
from difffuzz.oracle.judge import judge

# How a framework says that it does not offer something, as opposed to failing at it.
REFUSAL = re.compile(
    r"^\w*(Type|NotImplemented|Attribute|Memory)Error|not implemented|not support|n't support|unsupported|only support"
    r"|not acceptable|out of memory|can't allocate",
    re.IGNORECASE,
)


class Examined(NamedTuple):
    outcome: Outcome
    verdict: Verdict


def examine(backend: Backend, references: References, patience: float | None = None) -> list[Examined]:
    return [Examined(each, judge(references, each, backend.name)) for each in backend.run(references.case, patience)]


def examine_fully(
    pool: Pool, backend: Backend, case: Case, precise: bool = False, patience: float | None = None
) -> Examined:
    """For a case of one row. A precise verdict is final, so it does not take a slow call for a hang."""
    (examined,) = examine(backend, References(case, precise), patience)
    if precise and patience is None and examined.outcome.status == "hang":
        (examined,) = examine(backend, References(case, precise), HANG_SECONDS)
    if not examined.verdict.discrepancies and (inconsistent := inconsistency(pool, backend, case, examined.outcome)):
        examined.verdict.discrepancies.append(inconsistent)
    return examined


def inconsistency(pool: Pool, backend: Backend, case: Case, outcome: Outcome) -> Discrepancy | None:
    """An error or a dtype is a finding if it changes with layout, size, call form or device."""
    row = outcome.rows[0]
    raised = outcome.status == "raised" and not (backend.traits.partial or REFUSAL.search(outcome.message))
    mixed = len({case.dtype_of(view) for view in case.inputs}) > 1 or case.dtype not in FORMATS
    varied = is_strided(case) or case.call.form != "function"
    if not raised and not (outcome.status == "returned" and mixed and varied and not case.call.target):
        return None
    twin = contiguous(as_function(case.take([row])))
    # Integer errors depend on values, which a smaller twin would lose.
    if raised and is_elementwise(case) and case.dtype in FORMATS and min(view.size for view in case.inputs):
        twin = one_element(twin, None)
    plainest = pool.get(backend.spec.plainer()[0]) if raised and backend.spec.options else backend
    (plain,) = plainest.run(twin)
    if plain.status != "returned":
        return None
    dtype = plain.outputs[0].dtype
    if raised:
        fits = not case.call.target or case.dtype_of(case.call.target) == dtype
        return Discrepancy("error", row=row, dtype=dtype, got=outcome.message, want="a result") if fits else None
    got = outcome.outputs[0].dtype
    return Discrepancy("dtype", row=row, dtype=got, got=got, want=dtype) if got != dtype else None
