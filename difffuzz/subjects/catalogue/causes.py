"""The causes that a failure may have, each with the experiment that shows it."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from difffuzz.case.edit import contiguous
from difffuzz.case.model import Case, Form, View
from difffuzz.oracle import models
from difffuzz.oracle.discrepancy import Trigger
from difffuzz.oracle.models import Model
from difffuzz.subjects.catalogue import ablations as cures
from difffuzz.subjects.catalogue.ablations import Cure
from difffuzz.subjects.catalogue.experiments import CatalogueTrial
from difffuzz.subjects.catalogue.shrink.cuts import default_parameters
from difffuzz.triage.conditions import (
    COMPILED,
    EARLIER_CALLS,
    IN_PLACE,
    LAYOUT,
    OUT_ARGUMENT,
    VMAP,
    Condition,
    condition_named,
)

AGREEMENT = 64  # Errors that rounding causes scatter by such a factor.


class Cause(NamedTuple):
    condition: Condition
    holds: Callable[[CatalogueTrial], bool] = lambda _: (
        False
    )  # Of a shrunk case: whatever is left in it, the failure needs.
    recurs: Callable[[CatalogueTrial, Case], bool] | None = None  # Of any failure, given the case that had this cause.
    model: Model | None = None  # A user's policy may name it.
    exact: bool = False  # The model predicts the wrong value itself, whatever its kind and the inputs.
    shared: bool = False  # It lies below any one operator.

    @property
    def name(self) -> str:
        return self.condition.name


def diagnose(trial: CatalogueTrial) -> Cause:
    """A policy or a mode is the cause where no other is."""
    with np.errstate(all="ignore"):
        found = None if trial.failure.policy else next((each for each in CAUSES.values() if each.holds(trial)), None)
    return found or cause_named(trial.failure.policy or ("unknown", *trial.backend.spec.options)[-1])


def cause_named(name: str) -> Cause:
    return CAUSES.get(name) or Cause(condition_named(name))


def _cause(name: str, words: str, *tests: Any, **facts: Any) -> Cause:
    return Cause(Condition(name, words), *tests, **facts)


def _modelled(name: str, words: str, exact: bool = True, shared: bool = False) -> Cause:
    model = models.BEHAVIOURS[name]

    def holds(t: CatalogueTrial) -> bool:
        """An infinity or a NaN fits too many models by accident, and wild operands fit an inexact one."""
        return not re.search("inf|nan", t.failure.got) and (exact or t.failure.trigger == "ordinary") and t.fits(model)

    return Cause(Condition(name, words), holds, (lambda t, _: t.fits(model)) if exact else None, model, exact, shared)


def _cured(name: str, words: str, cure: Cure) -> Cause:
    """The failure goes away when `cure` changes one thing."""

    def holds(t: CatalogueTrial, _: object = None) -> bool:
        return t.is_cured_by(cure(t.case, t.failure))

    return Cause(Condition(name, words), holds, holds)


def _of_twins(t: CatalogueTrial, _: object = None) -> bool:
    return t.failure.inconsistent


def _is_outside(t: CatalogueTrial, known: Case) -> bool:
    return t.case.outside and t.case.nest == known.nest and t.is_cured_by(replace(t.case, outside=False))


def _in_form(form: Form) -> Callable[..., bool]:
    return lambda t, *_: t.case.call.form == form


def _triggered_by(trigger: Trigger, of_complex: bool) -> Callable[[CatalogueTrial], bool]:
    return lambda t: (t.failure.trigger, t.failure.of_complex) == (trigger, of_complex)


def _needs_the_same_layouts(t: CatalogueTrial, known: Case) -> bool:
    def roles(case: Case) -> dict[object, View]:
        places = [*enumerate(case.call.args), ("destination", case.call.destination)]
        places += [(f"seed {number}", seed) for number, seed in enumerate(case.seeds)]
        return {role: view for role, view in places if isinstance(view, View)}

    strided = {role for role, view in roles(known).items() if not view.packed}
    return t.is_cured_by(contiguous(t.case, [view for role, view in roles(t.case).items() if role in strided]))


def _leaves_the_range(t: CatalogueTrial, _: Case) -> bool:
    """float64 has nothing wider to be tried in."""
    return t.failure.is_lost or (t.failure.trigger == "extreme" and t.case.gradient > 0)


def _only(name: str, words: str, cure: Cure) -> Cause:
    """As `_cured`, for what says too little to recognise another failure by."""
    return Cause(Condition(name, words), lambda t: t.is_right(cure(t.case, t.failure)))


def _needs_a_parameter(t: CatalogueTrial) -> bool:
    return any(map(t.is_right, default_parameters(t.case)))


def _overflows(t: CatalogueTrial) -> bool:
    return t.is_cured_by(cures.in_double_precision(t.case, t.failure)) and not _amplifies_rounding(t)


def _amplifies_rounding(t: CatalogueTrial) -> bool:
    """The error shrinks with the dtype's rounding, and stays about as many times that."""
    if not (errors := t.errors_in_two_precisions):
        return False
    (coarse, coarse_unit), (fine, fine_unit) = errors
    alike = fine / fine_unit > max(min(coarse, 1) / coarse_unit / AGREEMENT, 4)
    return alike and 4 * coarse_unit < coarse < np.inf and fine < min(coarse, 1) / AGREEMENT


def _is_alike_in_any_precision(t: CatalogueTrial) -> bool:
    if not (errors := t.errors_in_two_precisions):
        return False
    (coarse, unit), (fine, _) = errors
    return fine > 8 * unit and (coarse == fine or 0.5 < coarse / fine < 2)


def _is_coarse_in_one_dtype(t: CatalogueTrial) -> bool:
    """The other precision is right."""
    return t.failure.trigger == "ordinary" and t.is_right(t.in_another_precision)


# The first that holds names a failure.
CAUSES = {each.name: each for each in (
    _cause("inconsistent", "differs from the same element in a long array", _of_twins, _of_twins),
    _cause("poisons-the-process", "every later call fails too", lambda t: t.failure.poisons),
    Cause(LAYOUT, lambda t: t.case.strided, _needs_the_same_layouts),
    _cause("outside", "only if the transform goes round the compiled function", lambda t: t.case.outside, _is_outside)
    ._replace(exact=True, shared=True),
    Cause(VMAP, lambda t: "vmap" in t.case.nest),
    _cause("signed-zero", "a zero has the wrong sign", _triggered_by("signed-zero", False), model=models.unsigns_zero),
    _cause("complex-signed-zero", "a zero part has the wrong sign", _triggered_by("signed-zero", True), shared=True),
    _cause("complex-infinity", "complex infinities, NaNs or negative zeros", _triggered_by("special", True))
    ._replace(shared=True),
    _modelled("saturates", "saturates at the dtype's limit"),
    _modelled("scalar-wrapped", "a scalar is wrapped into the array's dtype", shared=True),
    _modelled("imaginary-part-dropped", "a complex scalar loses its imaginary part"),
    _modelled("operands-swapped", "the operands are swapped", exact=False),
    _modelled("subnormals-flushed", "subnormals are taken for zero", shared=True),
    _modelled("narrow-accumulator", "accumulates in half precision", shared=True),
    _cause("operator-form", "only as a Python operator", _in_form("operator"), _in_form("operator")),
    Cause(IN_PLACE, lambda t: t.case.writes or t.case.call.form == "inplace"),
    Cause(OUT_ARGUMENT, _in_form("out")),
    Cause(EARLIER_CALLS, lambda t: bool(t.case.earlier)),
    _cured("scalar-path", "only with a scalar operand", cures.scalars_as_arrays),
    _cured("position", "right in a shorter array", cures.element_alone),
    _cause("intermediate-overflow", "an intermediate leaves the dtype's range", _overflows, _leaves_the_range),
    _cause("forward-mode", "only in forward mode", lambda t: "jvp" in t.case.nest),
    _cause("some-gradients", "only if another operand needs no gradient", lambda t: t.case.needs[-2:] == ("vjp",)),
    Cause(COMPILED, lambda t: bool(t.backend.spec.options) and t.backend.traits.wraps),
    _only("empty-input", "only for an empty array", cures.not_empty),
    _only("nan-input", "only if an input is NaN", cures.without_nan),
    _only("infinite-input", "only if an input is infinite", cures.without_infinities),
    _only("integer-minimum", "only for the dtype's minimum", cures.without_the_minimum),
    _only("narrow-integers", "a step wraps in a narrow integer dtype", cures.in_int64),
    _cause("cancellation", "its formula amplifies rounding errors", _amplifies_rounding),
    _only("extreme-input", "only for very large or very small inputs", cures.without_extremes),
    _cause("parameter", "only with a parameter that is not the default", _needs_a_parameter),
    _only("equal-inputs", "only if some inputs are equal", cures.without_ties),
    _only("zero-input", "only if an input is exactly zero", cures.without_zeros),
    _cause("formula", "as wrong in any precision", _is_alike_in_any_precision),
    _cause("coarse-in-this-dtype", "a step or an approximation is too coarse for this dtype", _is_coarse_in_one_dtype),
    _only("imaginary-input", "only off the positive real axis", cures.on_the_real_axis),
)}  # fmt: skip
