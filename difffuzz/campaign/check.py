"""Judges one call that a user wrote."""

import atexit
import functools
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from difffuzz.backends.spec import Spec
from difffuzz.case.dtypes import Array, cast
from difffuzz.case.model import Case, Data
from difffuzz.case.native import as_numpy
from difffuzz.config import settings
from difffuzz.findings.corpus import shipped
from difffuzz.findings.entry import Entry
from difffuzz.operators.evaluate import Reading, call_dtypes, evaluate
from difffuzz.operators.formula import BUILT_IN_AND_DEFINED
from difffuzz.operators.operands import build_case
from difffuzz.oracle.comparison import Comparison, References
from difffuzz.triage.confirm import Dismissed
from difffuzz.triage.investigate import Investigator
from difffuzz.triage.known import Known
from difffuzz.triage.lab import Examined, Lab
from difffuzz.triage.suspect import Suspect

MOST_PRECISE = 10_000  # Elements. Arbitrary precision is too slow for more, whose reference is computed in float64.


@dataclass(frozen=True)
class Finding:
    """A failure of the call, shrunk. The fields are those of a finding in a run's JSON."""

    id: str
    group: str  # Shared by findings with one root cause.
    status: str  # "open", or "accepted" for a known bug.
    new: bool  # It is open: difffuzz does not ship it as a known bug.
    op: str
    backend: str
    dtype: str
    gradient: int  # The order of the derivative, or 0.
    kind: str  # The symptom, such as "value" or "crash".
    cause: str  # What brings it about, such as "layout".
    severity: str
    elements: int  # In the largest operand, after shrinking.
    _entry: Entry = field(repr=False, compare=False)
    transforms: tuple[str, ...] = ()


@dataclass(frozen=True)
class PolicyMet:
    """A documented behaviour that explains why a backend departs from the reference."""

    name: str
    backend: str
    behaviour: str
    source: str  # Where it is documented.


@dataclass(frozen=True)
class Result:
    """What `check` found. It is true if it passed."""

    findings: list[Finding]
    policies: list[PolicyMet]
    outputs: dict[str, Array]  # By backend. A tuple of arrays where the operator has several results.
    reference: Array
    skipped: dict[str, str]  # By backend: why it gave no result, or why what looked like a failure was none.
    undefined: int  # Elements for which no standard defines an answer.
    undecided: int  # Elements whose error bound is too wide to judge.
    judged: list[str] = field(default_factory=list)  # The backends of whose result something was decided.
    _named: tuple[str, ...] = field(default=(), repr=False)  # The backends that were asked for.

    @property
    def passed(self) -> bool:
        """Whether the verdict is a pass, as `difffuzz check` gives it."""
        return not self.unjudged(self._named) and all(each.status != "open" for each in self.findings)

    def unjudged(self, named: Collection[str]) -> set[str]:
        """Return those of the `named` backends that were not judged. With no names, all of them if none was."""
        judged = {*self.judged, *(each.backend for each in self.findings if each.status == "open")}
        return set(named) - judged if judged or named else {*self.outputs, *self.skipped}

    def __bool__(self) -> bool:
        return self.passed


project = functools.cache(settings.load)


@functools.cache
def shared_lab() -> Lab:
    """Return the Python API's pool of running backends, which lasts until exit."""
    lab = Lab(BUILT_IN_AND_DEFINED, project().policies)
    atexit.register(lab.close)
    return lab


@functools.cache
def _shipped_bugs() -> Known:
    return Known(BUILT_IN_AND_DEFINED, shipped=shipped().values())


def check(
    op: str,
    /,
    *operands: Any,
    backends: str | Sequence[str] = (),
    out: Any = None,
    gradient: int = 0,
    cotangent: Any = None,
    upstream: Any = None,
    transforms: Sequence[str] = (),
    **params: Any,
) -> Result:
    """Judge `op(*operands, **params)` on each backend: by default those of `[tool.difffuzz]`, or numpy, torch and JAX.

    Operands are numpy arrays, whose layout is kept, or scalars. `out` is the array to pass as `out=`. Nothing is saved,
    and no operand is changed.

    A `gradient` of 1 or 2 judges that derivative. `cotangent`, which may also be called `upstream`, defaults to ones.
    `transforms` names some of "vjp", "jvp" and "vmap", innermost first: `("vjp", "vmap")` is `vmap(vjp(op))`. Their
    tangents and cotangents are ones, and `vmap` maps the first axis of each array.
    """
    case = case_of(
        op,
        operands,
        out=out,
        gradient=gradient,
        cotangent=cotangent,
        upstream=upstream,
        transforms=transforms,
        **params,
    )
    return check_case(case, specs_of(backends))


def case_of(
    op: str, operands: Sequence[Any], /, out: Any = None, gradient: int = 0, cotangent: Any = None,
    upstream: Any = None, transforms: Sequence[str] = (), **params: Any,
) -> Case:  # fmt: skip
    """Make the case that `check` judges for these arguments."""
    cotangent = upstream if cotangent is None else cotangent
    return build_case(op, list(operands), params, out, gradient, cotangent, BUILT_IN_AND_DEFINED, transforms)


def specs_of(backends: str | Sequence[str]) -> tuple[Spec, ...]:
    """Return the backends that the Python API is given, split at commas, or else those of the settings."""
    return project().specs(settings.listed(backends if isinstance(backends, str) else tuple(backends)))


def check_case(case: Case, backends: Sequence[Spec], always_precise: bool = True) -> Result:
    """Run a case on each backend, and investigate each failure that no policy explains.

    Without `always_precise`, the result's `reference` is in arbitrary precision only if there is a finding to show.
    The verdict is the same either way.
    """
    lab = shared_lab()
    started, skipped = lab.open(backends)
    lab.known = _shipped_bugs().copy()  # What one call finds is news in the next too.
    investigator = Investigator(lab, started, studies_known=True)
    references = References(case)
    results = {backend: lab.judge_closely(backend, references, backend.run(case)[0]) for backend in started}
    findings: dict[tuple[str, str], Finding] = {}
    policies: dict[tuple[str, str], PolicyMet] = {}
    for backend, examined in results.items():
        for failure in examined.verdict.discrepancies:
            if failure.policy:
                policy = next(each for each in lab.policies if each.name == failure.policy)
                matched = PolicyMet(policy.name, backend.label, policy.behaviour, policy.source)
                policies[policy.name, backend.label] = matched
                continue
            try:
                entry = investigator.investigate(Suspect(backend, case, failure))
            except Dismissed as reason:
                skipped[backend.label] = str(reason)
                continue
            findings[entry.id, backend.label] = finding_of(entry, backend.label)
    returned = {b.label: each for b, each in results.items() if each.outcome.status == "returned"}
    if (always_precise or findings) and case.elements <= MOST_PRECISE:
        references = References(case, precise=True)
    return Result(
        findings=sorted(findings.values(), key=lambda each: each._entry.rank),
        policies=list(policies.values()),
        outputs={label: _arrays(each.outcome.outputs) for label, each in returned.items()},
        reference=_reference(references, list(returned.values())),
        skipped=skipped | {b.label: each.outcome.message for b, each in results.items() if b.label not in returned},
        undefined=max((each.verdict.undefined for each in returned.values()), default=0),
        undecided=max((each.verdict.undecided for each in returned.values()), default=0),
        judged=[label for label, each in returned.items() if _decided_anything(each)],
        _named=tuple(each.label for each in started) if backends else (),
    )


def _decided_anything(examined: Examined) -> bool:
    """Say whether a result was found right or wrong in anything. An empty one has only its shape and dtype for that."""
    is_empty = not any(values.size for _, values in examined.outcome.outputs)
    return bool(is_empty or examined.verdict.values or examined.verdict.discrepancies)


def finding_of(entry: Entry, backend: str) -> Finding:
    """Return an entry as the Python API shows it."""
    copied = ("id", "group", "status", "dtype", "gradient", "kind", "cause", "severity", "elements", "transforms")
    return Finding(
        **{name: getattr(entry, name) for name in copied},
        op=entry.description.function,  # As users call it: `pad` for the operator `pad_wrap`.
        new=entry.status == "open",
        backend=backend,
        _entry=entry,
    )


def _arrays(outputs: Sequence[Data]) -> Array:
    """Return one numpy array, or a tuple of several. Outputs have a leading axis of samples, and here only one."""
    arrays = tuple(as_numpy(Data(dtype, values[0, ...])) for dtype, values in outputs)
    return arrays if len(arrays) > 1 else arrays[0]


def _reference(references: References, returned: list[Examined]) -> Array:
    """Return the reference's answer in the dtype that a right backend gave, or else in the operator's own.

    A reference is a value, `mid`, with an error radius.
    """
    for outcome, verdict in returned:
        if not any(each.kind in ("dtype", "shape") for each in verdict.discrepancies):
            expected = Comparison(references, outcome).expected()
            return _arrays([Data(dtype, cast(each.mid, dtype)) for (dtype, _), each in zip(outcome.outputs, expected)])
    case = references.case
    compute_dtype, dtype = call_dtypes(case)[-1]  # Of the last call, whose result it is.
    return _arrays([Data(dtype, cast(each.mid, dtype)) for each in evaluate(case, Reading(compute_dtype))])
