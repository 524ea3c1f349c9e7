"""The causes that a failure may have, each with the experiment that shows it."""

import contextlib
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from difffuzz.backends.client import Backend
from difffuzz.case.dtypes import COMPLEX, FORMATS
from difffuzz.case.edit import contiguous, retyped
from difffuzz.case.model import Case, Form, Outcome, View
from difffuzz.case.text import as_number
from difffuzz.operators.evaluate import InvalidCall, result_of
from difffuzz.oracle import models
from difffuzz.oracle.classify import LARGEST_IMPRECISION
from difffuzz.oracle.comparison import Comparison, Masks, References
from difffuzz.oracle.discrepancy import POISONS, TWIN, WRONG_VALUE, Discrepancy, Trigger, Verdict
from difffuzz.shrink.sameness import preserved
from difffuzz.subjects.catalogue import ablations as cures
from difffuzz.subjects.catalogue.ablations import Cure
from difffuzz.subjects.catalogue.shrink.cuts import control, default_parameters
from difffuzz.triage.examine import Lab

AGREEMENT = 64  # Errors that rounding causes scatter by such a factor.
QUICK_PATIENCE = 0.2  # While a hang is studied. The result must then hang for the full time.
SMALL_CHAIN = 1000  # Elements.
HARMLESS_SCALES = (1, 0.25)  # The second is for probabilities.
Model = Callable[[Comparison], Masks]


@dataclass
class Trial:
    """A failure, and the means to experiment on it."""

    lab: Lab
    backend: Backend
    case: Case
    failure: Discrepancy
    outcome: Outcome | None = None  # Of the case itself. It is run only if a model needs that.

    def fits(self, model: Model) -> bool:
        """Whether this known way to go wrong predicts the failing element."""
        case, failure = self.case, self.failure
        if failure.kind not in WRONG_VALUE or (
            model is models.flushes_subnormals and not _meets_subnormals(case, failure)
        ):
            return False
        if case.outputs[1:] and model not in (models.flushes_subnormals, models.accumulates_narrowly):
            return False  # The others are about the operands of one call.
        self.outcome = self.outcome or self.lab.examine(self.backend, case).outcome
        if self.outcome.status != "returned":
            return False
        with np.errstate(all="ignore"):
            predicted = model(Comparison(References(case), self.outcome))
        return bool(predicted[failure.output][(0, *failure.index)])

    @cached_property
    def failures_when_harmless(self) -> list[Discrepancy] | None:
        """The plainly wrong values that the call gives at its most harmless. None if no such call is judged."""
        verdict = Verdict()
        for harmless in (control(self.case, scale) for scale in HARMLESS_SCALES if not verdict.values):
            if len(harmless.calls) > 1 and harmless.elements > SMALL_CHAIN:  # A parameter has pinned its shapes.
                return None
            with contextlib.suppress(InvalidCall):
                verdict = self.lab.examine(self.backend, harmless).verdict
        if not verdict.values:
            return None
        news = (each for each in verdict.discrepancies if each.kind in WRONG_VALUE and not each.policy)
        numbers = ((each, as_number(each.got), as_number(each.want)) for each in news)
        return [each for each, got, want in numbers if not abs(got - want) <= LARGEST_IMPRECISION * max(abs(want), 1)]

    def is_cured_by(self, changed: Case | None) -> bool:
        if changed is None or self.failure.kind == "hang":
            return False
        outcome, verdict = self.lab.examine(self.backend, changed)
        return outcome.status == "returned" and not preserved(self.failure, changed, verdict.discrepancies)

    def is_right(self, changed: Case | None) -> bool:
        return changed is not None and self.shows_in(changed) is False

    def shows_in(self, changed: Case) -> bool | None:
        """Whether it is wrong in any way that the failure could take. None if nothing of it is judged."""
        with contextlib.suppress(InvalidCall):
            result_of(changed, thorough=True)
            patience = QUICK_PATIENCE if self.failure.kind == "hang" else None
            verdict = self.lab.examine(self.backend, changed, patience=patience).verdict
            if preserved(self.failure, changed, verdict.discrepancies, loosely=True):
                return True
            return False if verdict.values and not verdict.discrepancies else None
        return None

    @cached_property
    def in_another_precision(self) -> Case | None:
        dtype = self.case.dtype
        other = {**cures.WIDEST, "float64": "float32", "complex128": "complex64"}.get(dtype)
        fits = other and self.failure.kind in WRONG_VALUE and self.failure.dtype in FORMATS
        return retyped(self.case, dtype, other) if other and fits else None

    @cached_property
    def errors_in_two_precisions(self) -> list[tuple[float, float]]:
        """The element's relative error with the unit of rounding, in the coarser dtype and then in the finer."""
        errors, failure = [], self.failure
        for case in (self.case, self.in_another_precision) if self.in_another_precision else ():
            (outcome,) = self.backend.run(case)
            with contextlib.suppress(InvalidCall, IndexError), np.errstate(all="ignore"):
                dtype, place = outcome.outputs[failure.output].dtype, (0, *failure.index)
                c = Comparison(References(case, precise=True), outcome)
                got, want = c.got[failure.output][place], c.expected()[failure.output].mid[place]
                error = float(abs(got - want) / (abs(want) or 1))
                errors += [(error if error == error else np.inf, FORMATS[dtype].unit)] if dtype in FORMATS else []
        return sorted(errors, key=lambda each: -each[1]) if len(errors) == 2 else []


class Cause(NamedTuple):
    name: str
    words: str  # For reports.
    holds: Callable[[Trial], bool] = lambda _: False  # Of a shrunk case: whatever is left in it, the failure needs.
    recurs: Callable[[Trial, Case], bool] | None = None  # Of any failure, given the case that had this cause.
    model: Model | None = None  # A user's policy may name it.
    exact: bool = False  # The model predicts the wrong value itself, whatever its kind and the inputs.
    shared: bool = False  # It lies below any one operator.


def diagnose(trial: Trial) -> Cause:
    """A policy or a mode is the cause where no other is."""
    with np.errstate(all="ignore"):
        found = None if trial.failure.policy else next((each for each in CAUSES.values() if each.holds(trial)), None)
    return found or cause_named(trial.failure.policy or ("unknown", *trial.backend.spec.options)[-1])


def cause_named(name: str) -> Cause:
    return CAUSES.get(name) or Cause(name, name)


def _modelled(name: str, words: str, model: Model, exact: bool = True, shared: bool = False) -> Cause:
    def holds(t: Trial) -> bool:
        """An infinity or a NaN fits too many models by accident, and wild operands fit an inexact one."""
        return not re.search("inf|nan", t.failure.got) and (exact or t.failure.trigger == "ordinary") and t.fits(model)

    return Cause(name, words, holds, (lambda t, _: t.fits(model)) if exact else None, model, exact, shared)


def _cured(name: str, words: str, cure: Cure) -> Cause:
    """The failure goes away when `cure` changes one thing."""

    def holds(t: Trial, _: object = None) -> bool:
        return t.is_cured_by(cure(t.case, t.failure))

    return Cause(name, words, holds, holds)


def _of_twins(t: Trial, _: object = None) -> bool:
    return t.failure.exact == TWIN


def _is_outside(t: Trial, known: Case) -> bool:
    return t.case.outside and t.case.nest == known.nest and t.is_cured_by(replace(t.case, outside=False))


def _in_form(form: Form) -> Callable[..., bool]:
    return lambda t, *_: t.case.call.form == form


def _triggered_by(trigger: Trigger, of_complex: bool) -> Callable[[Trial], bool]:
    return lambda t: (t.failure.trigger, t.failure.of_complex) == (trigger, of_complex)


def _needs_the_same_layouts(t: Trial, known: Case) -> bool:
    def roles(case: Case) -> dict[object, View]:
        places = [*enumerate(case.call.args), ("destination", case.call.destination)]
        places += [(f"seed {number}", seed) for number, seed in enumerate(case.seeds)]
        return {role: view for role, view in places if isinstance(view, View)}

    strided = {role for role, view in roles(known).items() if not view.packed}
    return t.is_cured_by(contiguous(t.case, [view for role, view in roles(t.case).items() if role in strided]))


def _leaves_the_range(t: Trial, _: Case) -> bool:
    """float64 has nothing wider to be tried in."""
    return t.failure.is_lost or (t.failure.trigger == "extreme" and t.case.gradient > 0)


def _meets_subnormals(case: Case, failure: Discrepancy) -> bool:
    arrays = [(case.dtype_of(view), case.read(view)) for view in case.views]
    # A complex quotient is 0 when its denominator overflows, which is also when it would be subnormal.
    overflows = failure.dtype in COMPLEX and any(
        (abs(x) > np.sqrt(np.float64(FORMATS[failure.dtype].largest))).any() for _, x in arrays
    )
    arrays += [(failure.dtype, np.array(complex(failure.want)))] if failure.dtype in FORMATS and not overflows else []
    parts = ((dtype, part) for dtype, values in arrays if dtype in FORMATS for part in (values.real, values.imag))
    return any(((part != 0) & (abs(part) < FORMATS[dtype].normal)).any() for dtype, part in parts)


def _only(name: str, words: str, cure: Cure) -> Cause:
    """As `_cured`, for what says too little to recognise another failure by."""
    return Cause(name, words, lambda t: t.is_right(cure(t.case, t.failure)))


def _needs_a_parameter(t: Trial) -> bool:
    return any(map(t.is_right, default_parameters(t.case)))


def _overflows(t: Trial) -> bool:
    return t.is_cured_by(cures.in_double_precision(t.case, t.failure)) and not _amplifies_rounding(t)


def _amplifies_rounding(t: Trial) -> bool:
    """The error shrinks with the dtype's rounding, and stays about as many times that."""
    if not (errors := t.errors_in_two_precisions):
        return False
    (coarse, coarse_unit), (fine, fine_unit) = errors
    alike = fine / fine_unit > max(min(coarse, 1) / coarse_unit / AGREEMENT, 4)
    return alike and 4 * coarse_unit < coarse < np.inf and fine < min(coarse, 1) / AGREEMENT


def _is_alike_in_any_precision(t: Trial) -> bool:
    if not (errors := t.errors_in_two_precisions):
        return False
    (coarse, unit), (fine, _) = errors
    return fine > 8 * unit and (coarse == fine or 0.5 < coarse / fine < 2)


def _is_coarse_in_one_dtype(t: Trial) -> bool:
    """The other precision is right."""
    return t.failure.trigger == "ordinary" and t.is_right(t.in_another_precision)


# The first that holds names a failure.
CAUSES = {each.name: each for each in (
    Cause("inconsistent", "differs from the same element in a long array", _of_twins, _of_twins),
    Cause("poisons-the-process", "every later call fails too", lambda t: t.failure.want == POISONS),
    Cause("layout", "only in this memory layout", lambda t: t.case.strided, _needs_the_same_layouts),
    Cause("outside", "only if the transform goes round the compiled function", lambda t: t.case.outside, _is_outside)
    ._replace(exact=True, shared=True),
    Cause("vmap", "only under vmap", lambda t: "vmap" in t.case.nest),
    Cause("signed-zero", "a zero has the wrong sign", _triggered_by("signed-zero", False), model=models.unsigns_zero),
    Cause("complex-signed-zero", "a zero part has the wrong sign", _triggered_by("signed-zero", True), shared=True),
    Cause("complex-infinity", "complex infinities, NaNs or negative zeros", _triggered_by("special", True))
    ._replace(shared=True),
    _modelled("saturates", "saturates at the dtype's limit", models.saturates),
    _modelled("scalar-wrapped", "a scalar is wrapped into the array's dtype", models.wraps_operands, shared=True),
    _modelled("imaginary-part-dropped", "a complex scalar loses its imaginary part", models.drops_an_imaginary_part),
    _modelled("operands-swapped", "the operands are swapped", models.swaps_operands, exact=False),
    _modelled("subnormals-flushed", "subnormals are taken for zero", models.flushes_subnormals, shared=True),
    _modelled("narrow-accumulator", "accumulates in half precision", models.accumulates_narrowly, shared=True),
    Cause("operator-form", "only as a Python operator", _in_form("operator"), _in_form("operator")),
    Cause("in-place", "only in place", lambda t: t.case.writes or t.case.call.form == "inplace"),
    Cause("out-argument", "only with out=", _in_form("out")),
    Cause("earlier-calls", "only after earlier calls", lambda t: bool(t.case.earlier)),
    _cured("scalar-path", "only with a scalar operand", cures.scalars_as_arrays),
    _cured("position", "right in a shorter array", cures.element_alone),
    Cause("intermediate-overflow", "an intermediate leaves the dtype's range", _overflows, _leaves_the_range),
    Cause("forward-mode", "only in forward mode", lambda t: "jvp" in t.case.nest),
    Cause("some-gradients", "only if another operand needs no gradient", lambda t: t.case.needs[-2:] == ("vjp",)),
    Cause("compiled", "only when compiled", lambda t: bool(t.backend.spec.options) and t.backend.traits.wraps),
    _only("empty-input", "only for an empty array", cures.not_empty),
    _only("nan-input", "only if an input is NaN", cures.without_nan),
    _only("infinite-input", "only if an input is infinite", cures.without_infinities),
    _only("integer-minimum", "only for the dtype's minimum", cures.without_the_minimum),
    _only("narrow-integers", "a step wraps in a narrow integer dtype", cures.in_int64),
    Cause("cancellation", "its formula amplifies rounding errors", _amplifies_rounding),
    _only("extreme-input", "only for very large or very small inputs", cures.without_extremes),
    Cause("parameter", "only with a parameter that is not the default", _needs_a_parameter),
    _only("equal-inputs", "only if some inputs are equal", cures.without_ties),
    _only("zero-input", "only if an input is exactly zero", cures.without_zeros),
    Cause("formula", "as wrong in any precision", _is_alike_in_any_precision),
    Cause("coarse-in-this-dtype", "a step or an approximation is too coarse for this dtype", _is_coarse_in_one_dtype),
    _only("imaginary-input", "only off the positive real axis", cures.on_the_real_axis),
    Cause("intermittent", "only now and then"),
    Cause("seen-once", "it did not happen again"),
    Cause("unknown", ""),
)}  # fmt: skip
