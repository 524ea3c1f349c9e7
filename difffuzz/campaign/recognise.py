"""Whether a known bug explains a failure. An equal id is not enough, and an unequal one does not rule it out."""

import fnmatch
from collections.abc import Iterable

import numpy as np

from difffuzz.campaign import cuts
from difffuzz.campaign.diagnose import CURES, FORM_CAUSES, Trial
from difffuzz.case.dtypes import FORMATS, HALVES, SIGNED, limits
from difffuzz.case.edit import contiguous
from difffuzz.case.model import Case, View
from difffuzz.findings.entry import Entry
from difffuzz.findings.identity import needs
from difffuzz.findings.known import is_fixed, is_much_worse
from difffuzz.findings.stored import restore
from difffuzz.operators import CATALOGUE
from difffuzz.operators.evaluate import is_elementwise
from difffuzz.oracle.discrepancy import FATAL, TRIGGERS, WRONG_VALUE, Discrepancy

# Models that predict the wrong value itself, whatever its kind and the inputs.
EXACT_CAUSES = ("narrow-accumulator", "subnormals-flushed", "scalar-wrapped", "imaginary-part-dropped", "saturates")
SIZE_SPREAD = 4  # A size at which a compiler changes its ways moves with the dtype and the other axes.
GARBAGE = {"value", "overflow", "special-value"}


def has_cause_of(entry: Entry, trial: Trial) -> bool:
    """Whether the experiment that named an entry's cause comes out the same on this failure."""
    case, failure, cause = trial.case, trial.failure, entry.cause
    if cause in EXACT_CAUSES:
        return trial.fits(cause)
    if cause == "layout":
        strided = {role for role, view in _roles(restore(entry.case)).items() if not view.packed}
        return trial.is_cured_by(contiguous(case, [view for role, view in _roles(case).items() if role in strided]))
    if cause == "intermediate-overflow":  # float64 has nothing wider to be tried in.
        return failure.is_lost or (failure.trigger == "extreme" and case.gradient > 0)
    if cause in CURES:
        return trial.is_cured_by(CURES[cause](case, failure))
    if cause == FORM_CAUSES["operator"]:
        return case.call.form == "operator"
    if not _landmarks(restore(entry.case), entry.discrepancy) <= _landmarks(case, failure):
        return False
    plainly_wrong = entry.discrepancy.trigger == "ordinary" and entry.kind != "precision"
    return not plainly_wrong or _needed_parameters(restore(entry.case)) <= _given_parameters(case)


def _landmarks(case: Case, failure: Discrepancy) -> set[str]:
    """The values with code of their own that go into a real element. Shrinking keeps one only if it is needed."""
    found = set()
    for view in case.inputs if is_elementwise(case) and not failure.of_complex else ():
        dtype = case.dtype_of(view)
        values = cuts.element_at(case, view, failure.index) if failure.kind in WRONG_VALUE else case.read(view)
        marks = {"nan": np.isnan(values), "infinity": np.isinf(values)}
        marks["minimum"] = dtype in SIGNED and values == limits(dtype)[0]
        found |= {name for name, where in marks.items() if np.any(where)}
    return found


def _roles(case: Case) -> dict[object, View]:
    places = [*enumerate(case.call.args), ("target", case.call.target), ("upstream", case.upstream)]
    return {role: view for role, view in places if isinstance(view, View)}


def _given_parameters(case: Case) -> set[str]:
    return {name for name, default in CATALOGUE[case.call.op].params.items() if case.call.params[name] != default}


def _needed_parameters(shrunk: Case) -> set[str]:
    """Shrinking would have dropped any other that it could."""
    given = _given_parameters(shrunk)
    return {name for plainer in cuts.default_parameters(shrunk) for name in given - _given_parameters(plainer)}


def relative(trial: Trial, backend: str, version: str, entries: Iterable[Entry]) -> Entry | None:
    """An entry whose bug this is too, met in another dtype, on wilder values or with another symptom."""
    ops = {call.op for call in trial.case.calls}
    current = [e for e in entries if e.backend == backend and not is_fixed(e, version)]
    if shorter := next((e for e in current if _is_part_of(e, trial)), None):
        return shorter
    nearest_first = sorted(
        (e for e in current if _reaches(e, ops)),
        key=lambda e: (e.op not in ops, e.cause not in EXACT_CAUSES, -e.gradient, e.kind != trial.failure.kind),
    )
    return next((e for e in nearest_first if _could_show_as(e, trial) and has_cause_of(e, trial)), None)


def _is_part_of(entry: Entry, trial: Trial) -> bool:
    """A compiler's bug in a chain shows again with other calls in between, if the arrays are about as large."""
    case, failure, known = trial.case, trial.failure, entry.discrepancy
    calls = iter(call.op for call in case.calls)
    in_order = "+" in entry.op and all(op in calls for op in entry.op.split("+"))
    alike = (entry.gradient, known.kind, known.trigger) == (case.gradient, failure.kind, failure.trigger)
    return in_order and alike and entry.elements <= SIZE_SPREAD * case.elements and has_cause_of(entry, trial)


def _reaches(entry: Entry, ops: set[str]) -> bool:
    return entry.op in ops or any(fnmatch.filter(ops, pattern) for pattern in entry.also_in)


def _could_show_as(entry: Entry, trial: Trial) -> bool:
    known, case, failure = entry.discrepancy, trial.case, trial.failure
    structure = needs(restore(entry.case))
    if entry.gradient > case.gradient or (known.of_complex != failure.of_complex and not structure):
        return False
    if entry.cause in EXACT_CAUSES:
        return entry.gradient == case.gradient
    if not structure and _is_out_of_range(known, entry.cause) and _is_out_of_range(failure):
        # A derivative's formula that leaves the range does so in every way. A kernel is held to its one symptom.
        same_way = known.is_lost and failure.is_lost and (known.kind == "value") == (failure.kind == "value")
        return entry.gradient > 0 or same_way
    same_call = (len(case.calls), case.gradient, needs(case)) == (1, entry.gradient, structure)
    # Shrinking leaves an entry in a half type only if float32 is right.
    if not same_call or (entry.dtype in HALVES and case.dtype not in HALVES):
        return False
    # What a misread layout gives depends on what happens to be there.
    return bool(structure and {known.kind, failure.kind} <= GARBAGE) or _has_symptom_of(entry, trial)


def _has_symptom_of(entry: Entry, trial: Trial) -> bool:
    known, failure = entry.discrepancy, trial.failure
    if failure.kind in FATAL:
        return known.kind == failure.kind and TRIGGERS.index(known.trigger) <= TRIGGERS.index(failure.trigger)
    if known.trigger != failure.trigger and (known.trigger, failure.trigger) != ("ordinary", "extreme"):
        return False
    if failure.kind == "precision":  # Digits are lost by degrees, so a wrong value has imprecise ones around it.
        worse = known.kind == "value" and not known.is_lost
        return worse or (known.kind == "precision" and not is_much_worse(failure, entry))
    only_in_half = trial.case.dtype in HALVES and entry.dtype not in HALVES and failure.trigger == "ordinary"
    return known.kind == failure.kind and not (only_in_half and failure.kind == "value")


def _is_out_of_range(failure: Discrepancy, cause: str = "") -> bool:
    """In float16 even ordinary numbers have squares that overflow."""
    if failure.kind not in WRONG_VALUE or failure.dtype not in FORMATS:
        return False
    near_the_edge = failure.trigger == "extreme" and (failure.is_lost or not cause)
    return near_the_edge or cause == "intermediate-overflow" or (failure.is_lost and failure.dtype == "float16")
