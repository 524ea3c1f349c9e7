"""Judges one call that a user wrote."""

import atexit
import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from difffuzz.backends.spec import Spec
from difffuzz.case.dtypes import Array, cast
from difffuzz.case.model import Case, Data
from difffuzz.case.native import as_numpy
from difffuzz.config.settings import listed, load
from difffuzz.findings.corpus import shipped
from difffuzz.findings.entry import Entry
from difffuzz.operators.evaluate import Reading, call_dtypes, evaluate
from difffuzz.operators.formula import AT_HAND
from difffuzz.operators.operands import build_case
from difffuzz.oracle.comparison import Comparison, References
from difffuzz.triage.confirm import Dismissed
from difffuzz.triage.investigate import Investigator
from difffuzz.triage.known import Known
from difffuzz.triage.lab import Examined, Lab
from difffuzz.triage.suspect import Suspect


@dataclass(frozen=True)
class Finding:
    """A failure of the call, shrunk. The fields are those of a finding in a run's JSON."""

    id: str
    group: str
    status: str
    new: bool
    op: str
    backend: str
    dtype: str
    gradient: int
    kind: str
    cause: str
    severity: str
    elements: int
    _entry: Entry = field(repr=False, compare=False)
    transforms: tuple[str, ...] = ()


@dataclass(frozen=True)
class PolicyMet:
    """A documented behaviour that explains why a backend departs from the reference."""

    name: str
    backend: str
    behaviour: str
    source: str


@dataclass(frozen=True)
class Result:
    """What `check` found."""

    findings: list[Finding]
    policies: list[PolicyMet]
    outputs: dict[str, Array]  # By backend. A tuple of arrays where the operator has several results.
    reference: Array
    skipped: dict[str, str]  # The backends that gave no result, and why.
    undefined: int  # Elements for which no standard defines an answer.
    undecided: int  # Elements whose bound is too wide to judge.


@functools.cache
def shared_lab() -> Lab:
    """Return the Python API's lab, which lasts until exit. It also knows the operators that the caller has defined."""
    lab = Lab(AT_HAND, project().policies)
    atexit.register(lab.close)
    return lab


_shipped = functools.cache(shipped)
project = functools.cache(load)


def check(
    op: str,
    /,
    *operands: Any,
    backends: Sequence[str] = (),
    out: Any = None,
    gradient: int = 0,
    cotangent: Any = None,
    upstream: Any = None,
    transforms: Sequence[str] = (),
    **params: Any,
) -> Result:
    """Judge `op(*operands, **params)` on each backend: by default those of the settings, or numpy, torch and JAX.

    Operands are numpy arrays, whose layout is kept, or scalars. Nothing is saved, and no operand is changed.
    A `gradient` of 1 or 2 judges that derivative, for a `cotangent` of ones unless one is given. `upstream` is
    another name for it. `transforms` names some of "vjp", "jvp" and "vmap", from the inside out. Each takes all
    the arrays that it can, with seeds of ones, and `vmap` maps their first axis.
    """
    specs = project().specs(listed(backends if isinstance(backends, str) else tuple(backends)))
    cotangent = upstream if cotangent is None else cotangent
    return check_case(build_case(op, list(operands), params, out, gradient, cotangent, AT_HAND, transforms), specs)


def check_case(case: Case, backends: Sequence[Spec]) -> Result:
    """Run a case on each backend, and investigate each failure that no policy explains."""
    started, absent = shared_lab().open(backends)
    investigator = Investigator(shared_lab(), started, Known({}, _shipped(), copies_shipped=False))
    results = {backend: shared_lab().examine(backend, case) for backend in started}
    findings: dict[tuple[str, str], Finding] = {}
    policies: dict[tuple[str, str], PolicyMet] = {}
    for backend, (_, verdict) in results.items():
        for failure in verdict.discrepancies:
            if failure.policy:
                policy = next(each for each in shared_lab().policies if each.name == failure.policy)
                met = PolicyMet(policy.name, backend.label, policy.behaviour, policy.source)
                policies[policy.name, backend.label] = met
                continue
            try:
                entry = investigator.investigate(Suspect(backend, case, failure))
            except Dismissed as reason:
                absent[backend.label] = str(reason)
                continue
            findings[entry.id, backend.label] = finding_of(entry, backend.label)
    returned = {b.label: each for b, each in results.items() if each.outcome.status == "returned"}
    return Result(
        sorted(findings.values(), key=lambda each: each._entry.rank),
        list(policies.values()),
        {label: _arrays(each.outcome.outputs) for label, each in returned.items()},
        _reference(case, list(returned.values())),
        absent | {b.label: each.outcome.message for b, each in results.items() if b.label not in returned},
        max((each.verdict.undefined for each in returned.values()), default=0),
        max((each.verdict.undecided for each in returned.values()), default=0),
    )


def finding_of(entry: Entry, backend: str) -> Finding:
    """Return an entry as the Python API shows it."""
    shared = ("id", "group", "status", "dtype", "gradient", "kind", "cause", "severity", "elements", "transforms")
    return Finding(
        **{name: getattr(entry, name) for name in shared},
        op=entry.description.function,
        new=entry.status == "open",
        backend=backend,
        _entry=entry,
    )


def _arrays(outputs: Sequence[Data]) -> Array:
    """Return the first row of each output in numpy: one array, or a tuple of several."""
    arrays = tuple(as_numpy(Data(dtype, values[0, ...])) for dtype, values in outputs)
    return arrays if len(arrays) > 1 else arrays[0]


def _reference(case: Case, returned: list[Examined]) -> Array:
    """Return the exact answer, rounded to the dtype of the first backend whose dtype and shape are right."""
    typed = [
        each.outcome for each in returned if not any(d.kind in ("dtype", "shape") for d in each.verdict.discrepancies)
    ]
    if not typed:
        working, dtype = call_dtypes(case)[-1]
        return _arrays([Data(dtype, cast(each.mid, dtype)) for each in evaluate(case, Reading(working))])
    expected = Comparison(References(case, precise=case.elements <= 10_000), typed[0]).expected()
    return _arrays([Data(dtype, cast(each.mid, dtype)) for (dtype, _), each in zip(typed[0].outputs, expected)])
