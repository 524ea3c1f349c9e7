"""From a suspect in torch's table to its finding. A known one covers only the failures that need what it needs."""

import fnmatch
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from difffuzz.backends.client import Backend
from difffuzz.case.dtypes import CLASSES, COMPLEX, FORMATS
from difffuzz.case.edit import with_values
from difffuzz.case.model import Case
from difffuzz.findings.entry import Entry
from difffuzz.findings.identity import Identity
from difffuzz.findings.stored import restore
from difffuzz.oracle.discrepancy import WRONG_VALUE, Discrepancy
from difffuzz.subjects.catalogue.answers import answer, machine
from difffuzz.subjects.catalogue.causes import Cause
from difffuzz.subjects.catalogue.shrink.passes import Shrinker
from difffuzz.subjects.opinfo.passes import TableShrinker, cut
from difffuzz.subjects.opinfo.record import IN_PLACE, arguments_of, data_of, of_the_table, places_of
from difffuzz.subjects.pair.record import OPINFO
from difffuzz.subjects.pair.subject import PairInvestigator
from difffuzz.triage.describe import UNSHRUNK, entry_for
from difffuzz.triage.examine import Examined

SHORT = 5  # The usual length in the table's samples.
# What a failure needs, as each is left after shrinking only if it does. The first is its cause.
NEEDS = {
    "layout": "only in this memory layout",
    "conjugated": "only for a lazily conjugated operand",
    "out-argument": "only with out=",
    "in-place": "only in place",
    "vmap": "only under vmap",
    "empty": "for an empty operand",
    "not-finite": "only with an infinity or a NaN",
    "values": "only on such values",
    "size": "only when an axis is long",
    "forward-mode": "in forward mode",
}
WHEN = ("empty", "not-finite", "values", "size")  # A failure that has these may be a bug that does without them.


class TableInvestigator(PairInvestigator):
    def _shrinker_for(
        self,
        backend: Backend,
        case: Case,
        failure: Discrepancy,
        probe: Callable[[Case], list[Discrepancy]],
        may_probe: Callable[[bool], bool],
    ) -> Shrinker:
        return TableShrinker(case, failure, probe, may_probe, backend.traits.wraps)

    def _recognise(self, backend: Backend, case: Case, failure: Discrepancy) -> Entry | None:
        met = None
        for entry in (*self.known.values(), *self.shipped.values()):
            named = any(fnmatch.fnmatchcase(case.op, each) for each in (entry.op, *entry.also_in))
            if not (named and of_the_table(entry.case) and entry.backend == backend.name):
                continue
            known = restore(entry.case, self.lab.catalogue)
            if _structure(known, entry.discrepancy) != _structure(case, failure) or _is_worse(failure, entry):
                continue
            if entry.note.startswith(UNSHRUNK) or entry.is_fixed_in(backend.traits.version):
                continue
            if entry.status == "open" and entry.id in self._own:
                return entry
            met = {NEEDS[each] for each in self._needs(backend, case, failure)} if met is None else met
            conditions = {NEEDS[each] for each in WHEN}.intersection(entry.why)
            if conditions <= met and (entry.op != case.op or _keywords(known) <= _keywords(case)):
                return self.known.setdefault(entry.id, entry)
        return None

    def _needs(self, backend: Backend, case: Case, failure: Discrepancy) -> list[str]:
        def is_cured_by(others: Iterator[Case]) -> bool:
            judged = 0
            for other in others if failure.kind != "hang" else ():
                verdict = self.lab.examine(backend, other).verdict
                if verdict.discrepancies:
                    return False
                judged += verdict.cases
            return judged > 0

        special = not all(np.isfinite(case.read(view)).all() for view in case.inputs)
        not_finite = special and is_cured_by(_with_finite_values(case))
        found = {
            **_arrangement(case),
            "empty": not all(view.size for view in case.inputs),
            "not-finite": not_finite,
            "values": not not_finite and is_cured_by(_with_ordinary_values(case)),
            "size": is_cured_by(_with_short_axes(case)),
            "forward-mode": "jvp" in case.nest,
        }
        return [each for each in NEEDS if found[each]]

    def _keep(self, backend: Backend, case: Case, failure: Discrepancy, examined: Examined, rate: float = 1.0) -> Entry:
        needs = self._needs(backend, case, failure) if rate == 1 else []
        kind = "value" if failure.kind in WRONG_VALUE else failure.kind
        variant = " ".join([OPINFO, *sorted(_keywords(case))])
        identity = Identity(
            case.op, backend.name, CLASSES[case.dtype], case.gradient, kind, "", (*case.nest, *needs), variant
        )
        while old := self.known.get(identity.id) or self.shipped.get(identity.id):
            if old.status != "accepted" and not _is_worse(failure, old):
                break
            identity = identity._replace(variant=f"{identity.variant} another")
        cause = Cause(
            "intermittent" if rate < 1 else next(iter(needs), "compiled" if backend.traits.wraps else "unknown"), ""
        )
        answers = [answer(backend, case, failure, examined)]
        entry = replace(
            entry_for(identity.id, case, failure, cause, answers, backend.name, machine(backend)),
            group=Identity(case.op, backend.name, "", case.gradient, kind, "", ()).group(""),
            why=tuple(NEEDS[each] for each in needs),
            rate=rate,
            repeats="flaky" if rate < 1 else "after-earlier-calls" if case.earlier else "always",
        )
        self._own[entry.id] = failure.ulps
        return self.known.setdefault(entry.id, entry)


def _arrangement(case: Case) -> dict[str, bool]:
    params = case.call.params
    return {
        "layout": case.strided or (params["cotangent"], params["out"]) != ("packed", "packed"),
        "conjugated": params["conjugated"],
        "out-argument": params["form"] == "out",
        "in-place": params["form"] in IN_PLACE,
        "vmap": "vmap" in case.nest,
    }


def _is_worse(failure: Discrepancy, entry: Entry) -> bool:
    return entry.kind == "precision" != failure.kind


def _structure(case: Case, failure: Discrepancy) -> object:
    kind = "value" if failure.kind in WRONG_VALUE else failure.kind
    return kind, case.nest, _arrangement(case), CLASSES[case.dtype], case.dtype in ("float32", "complex64")


def _keywords(case: Case) -> set[str]:
    """With the values of those that name a mode, as each mode has code of its own."""
    keywords = ((each.arg, getattr(each.value, "value", None)) for each in arguments_of(case).keywords)
    named = {f"{key}={value}" if isinstance(value, str | bool) else str(key) for key, value in keywords}
    return named | set(filter(None, [case.call.params["variant"]]))


def _with_ordinary_values(case: Case) -> Iterator[Case]:
    """Distinct, and neither large nor small: of both signs, and like probabilities."""
    views, rng = (
        [view for view in data_of(case) if case.dtype_of(view) in FORMATS and view.size],
        np.random.default_rng(0),
    )
    for signs in ([-2, 2], [1]) if views else ():
        for view in views:
            real, imaginary = rng.uniform(0.1, 0.9, (2, 1, *view.shape)) * rng.choice(signs, (2, 1, *view.shape))
            case = with_values(case, view, real + 1j * imaginary if case.dtype_of(view) in COMPLEX else real)
        yield case


def _with_finite_values(case: Case) -> Iterator[Case]:
    for view in (each for each in case.inputs if case.dtype_of(each) in FORMATS):
        case = with_values(case, view, np.nan_to_num(case.read(view), nan=0.5, posinf=2, neginf=-2))
    yield case


def _with_short_axes(case: Case) -> Iterator[Case]:
    short = case
    for length in {n for view in case.inputs for n in view.shape if n > SHORT}:
        short = cut(short, places, np.arange(SHORT)) or short if (places := places_of(short, length)) else short
    yield from [short] * (short is not case)
