"""Finds the causes of an OpInfo failure, and names it by them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from difffuzz.case.dtypes import CLASSES, COMPLEX, FORMATS
from difffuzz.case.edit import with_values
from difffuzz.case.model import Case
from difffuzz.findings.entry import Entry
from difffuzz.findings.identity import Identity
from difffuzz.oracle.discrepancy import WRONG_VALUE, Discrepancy
from difffuzz.subjects.opinfo.modules import FORMS
from difffuzz.subjects.opinfo.passes import cut
from difffuzz.subjects.opinfo.record import IN_PLACE_FORMS, OPINFO, arguments_of, data_of, places_of
from difffuzz.triage.causes import COMPILED, IN_PLACE, INTERMITTENT, LAYOUT, OUT_ARGUMENT, VMAP, Cause
from difffuzz.triage.trial import Trial

SHORT = 5  # The usual length in OpInfo's samples.
CONJUGATED = Cause("conjugated", "only for a lazily conjugated operand")
EMPTY = Cause("empty", "for an empty operand")
NOT_FINITE = Cause("not-finite", "only with an infinity or a NaN")
VALUES = Cause("values", "only on such values")
SIZE = Cause("size", "only when an axis is long")
FORWARD_MODE = Cause("forward-mode", "in forward mode")
OF_MODULES = {form: Cause(form.replace("_", "-"), f"only {words}") for form, words in FORMS.items()}


def causes(trial: Trial) -> list[Cause]:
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


def identity_of(backend: str, case: Case, failure: Discrepancy, causes: Sequence[Cause]) -> Identity:
    """Name a studied failure by its causes and its keywords."""
    needs = (*case.nest, *(each.name for each in causes if each not in (COMPILED, INTERMITTENT)))
    variant = " ".join([OPINFO, *sorted(_keywords(case))])
    return Identity(case.op, backend, CLASSES[case.dtype], case.gradient, _broad_kind(failure), "", needs, variant)


def filed(draft: Entry, trial: Trial, causes: Sequence[Cause]) -> Entry:
    identity = identity_of(draft.backend, trial.case, trial.failure, causes)
    return replace(draft, id=identity.id, group=identity._replace(needs=()).group())


def _arrangement(case: Case) -> dict[Cause, bool]:
    params = case.call.params
    return {
        LAYOUT: case.strided or (params["cotangent"], params["out"]) != ("packed", "packed"),
        CONJUGATED: params["conjugated"],
        OUT_ARGUMENT: params["form"] == "out",
        IN_PLACE: params["form"] in IN_PLACE_FORMS,
        VMAP: "vmap" in case.nest,
        **{cause: params["form"] == form for form, cause in OF_MODULES.items()},
    }


def _broad_kind(failure: Discrepancy) -> str:
    return "value" if failure.kind in WRONG_VALUE else failure.kind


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
