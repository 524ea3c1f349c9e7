"""Finds the conditions of an OpInfo failure. A known entry covers only the failures that need what it needs."""

import fnmatch
import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from difffuzz.case.dtypes import CLASSES, COMPLEX, FORMATS
from difffuzz.case.edit import with_values
from difffuzz.case.model import Case
from difffuzz.findings.entry import Entry
from difffuzz.findings.identity import Identity
from difffuzz.findings.stored import restore
from difffuzz.oracle.discrepancy import WRONG_VALUE, Discrepancy
from difffuzz.subjects.opinfo.passes import cut
from difffuzz.subjects.opinfo.record import IN_PLACE_FORMS, OPINFO, arguments_of, data_of, places_of
from difffuzz.triage.conditions import COMPILED, IN_PLACE, INTERMITTENT, LAYOUT, OUT_ARGUMENT, VMAP, Condition
from difffuzz.triage.entries import UNSHRUNK
from difffuzz.triage.known import Known
from difffuzz.triage.trial import Trial

SHORT = 5  # The usual length in OpInfo's samples.
CONJUGATED = Condition("conjugated", "only for a lazily conjugated operand")
EMPTY = Condition("empty", "for an empty operand")
NOT_FINITE = Condition("not-finite", "only with an infinity or a NaN")
VALUES = Condition("values", "only on such values")
SIZE = Condition("size", "only when an axis is long")
FORWARD_MODE = Condition("forward-mode", "in forward mode")
OF_THE_INPUTS = (EMPTY, NOT_FINITE, VALUES, SIZE)  # A failure that has these may be a bug that does without them.


def known_entry(trial: Trial, known: Known) -> Entry | None:
    """Return an entry that has the failure's structure, and needs nothing of the inputs that the failure does not."""
    case = trial.case
    met = functools.cache(lambda: {each.words for each in conditions(trial)})
    for entry in (*known.entries.values(), *known.shipped_for(OPINFO).values()):
        if not _may_cover(entry, trial):
            continue
        own = restore(entry.case, trial.lab.catalogue)
        if _structure(own, entry.discrepancy) != _structure(case, trial.failure):
            continue
        if known.is_open_and_made_here(entry):
            return entry
        needed = {each.words for each in OF_THE_INPUTS}.intersection(entry.why)
        if needed <= met() and (entry.op != case.op or _keywords(own) <= _keywords(case)):
            return known.meet(entry)
    return None


def _may_cover(entry: Entry, trial: Trial) -> bool:
    return (
        (entry.case.subject, entry.backend) == (OPINFO, trial.backend.name)
        and any(fnmatch.fnmatchcase(trial.case.op, each) for each in (entry.op, *entry.also_in))
        and not _is_worse(trial.failure, entry)
        and not entry.note.startswith(UNSHRUNK)
        and not entry.is_fixed_in(trial.backend.traits.version)
    )


def conditions(trial: Trial) -> list[Condition]:
    """Return what a shrunk failure needs. Shrinking has left a layout, a form or a transform only if it is needed."""
    case = trial.case
    special = not all(np.isfinite(case.read(view)).all() for view in case.inputs)
    not_finite = special and _all_pass(trial, _with_finite_values(case))
    needs = {
        **_arrangement(case),
        EMPTY: not all(view.size for view in case.inputs),
        NOT_FINITE: not_finite,
        VALUES: not not_finite and _all_pass(trial, _with_ordinary_values(case)),
        SIZE: _all_pass(trial, _with_short_axes(case)),
        FORWARD_MODE: "jvp" in case.nest,
    }
    return [each for each, needed in needs.items() if needed]


def _all_pass(trial: Trial, variations: Iterator[Case]) -> bool:
    """Say whether none of these fails, and one is judged. A hang is too slow to experiment on."""
    if trial.failure.kind == "hang":
        return False
    judged = 0
    for case in variations:
        verdict = trial.lab.examine(trial.backend, case).verdict
        if verdict.discrepancies:
            return False
        judged += verdict.cases
    return judged > 0


def filed(draft: Entry, trial: Trial, conditions: Sequence[Condition], known: Known) -> Entry:
    """Give a new entry an id from its conditions and keywords, and one that no accepted entry has."""
    case, kind = trial.case, _broad_kind(trial.failure)
    needs = (*case.nest, *(each.name for each in conditions if each not in (COMPILED, INTERMITTENT)))
    variant = " ".join([OPINFO, *sorted(_keywords(case))])
    identity = Identity(case.op, draft.backend, CLASSES[case.dtype], case.gradient, kind, "", needs, variant)
    while old := known.entries.get(identity.id) or known.shipped_for(OPINFO).get(identity.id):
        if old.status != "accepted" and not _is_worse(trial.failure, old):
            break
        identity = identity._replace(variant=f"{identity.variant} another")
    return replace(draft, id=identity.id, group=identity._replace(needs=()).group())


def _arrangement(case: Case) -> dict[Condition, bool]:
    params = case.call.params
    return {
        LAYOUT: case.strided or (params["cotangent"], params["out"]) != ("packed", "packed"),
        CONJUGATED: params["conjugated"],
        OUT_ARGUMENT: params["form"] == "out",
        IN_PLACE: params["form"] in IN_PLACE_FORMS,
        VMAP: "vmap" in case.nest,
    }


def _broad_kind(failure: Discrepancy) -> str:
    return "value" if failure.kind in WRONG_VALUE else failure.kind


def _is_worse(failure: Discrepancy, entry: Entry) -> bool:
    return entry.kind == "precision" != failure.kind


def _structure(case: Case, failure: Discrepancy) -> object:
    is_single = case.dtype in ("float32", "complex64")
    return _broad_kind(failure), case.nest, _arrangement(case), CLASSES[case.dtype], is_single


def _keywords(case: Case) -> set[str]:
    """Return a call's keywords, with the values of those that name a mode, as each mode has code of its own."""
    keywords = ((each.arg, getattr(each.value, "value", None)) for each in arguments_of(case).keywords)
    named = {f"{key}={value}" if isinstance(value, str | bool) else str(key) for key, value in keywords}
    return named | set(filter(None, [case.call.params["variant"]]))


def _with_ordinary_values(case: Case) -> Iterator[Case]:
    """Try distinct values that are neither large nor small: of both signs, and then like probabilities."""
    views = [view for view in data_of(case) if case.dtype_of(view) in FORMATS and view.size]
    if not views:
        return
    rng = np.random.default_rng(0)
    for signs in [-2, 2], [1]:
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
        if places := places_of(short, length):
            short = cut(short, places, np.arange(SHORT)) or short
    if short is not case:
        yield short
