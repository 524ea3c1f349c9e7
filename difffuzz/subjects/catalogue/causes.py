"""The causes that a failure may have, each with the experiment that shows it."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from difffuzz.case.contexts import CONTEXTS
from difffuzz.case.model import Form
from difffuzz.oracle import models
from difffuzz.oracle.discrepancy import Trigger
from difffuzz.oracle.models import NARROWED, Model
from difffuzz.subjects.catalogue import ablations
from difffuzz.subjects.catalogue.ablations import Ablation
from difffuzz.subjects.catalogue.experiments import CatalogueTrial
from difffuzz.subjects.catalogue.shrink.cuts import default_parameters
from difffuzz.triage import causes
from difffuzz.triage.causes import cause_named

AGREEMENT = 64  # Errors that rounding causes scatter by such a factor.
Test = Callable[[CatalogueTrial], bool]


class Diagnosis(NamedTuple):
    """A cause, with the experiment that shows whether a failure has it."""

    name: str
    words: str
    holds: Test | None = None  # Of a shrunk case: whatever is left in it, the failure needs.
    model: Model | None = None  # The way to go wrong that predicts it.
    exact: bool = False  # The model predicts the wrong value itself, whatever its kind and the inputs.
    shared: bool = False  # It lies below any one operator.


def diagnose(trial: CatalogueTrial) -> Diagnosis:
    """Find the cause of a shrunk failure: its policy, the first of `CAUSES` that holds, or else the backend's mode."""
    if trial.failure.policy:
        return diagnosis_named(trial.failure.policy)
    with np.errstate(all="ignore"):
        found = next((each for each in CAUSES.values() if each.holds and each.holds(trial)), None)
    return found or diagnosis_named(("unknown", *trial.backend.spec.portable_options)[-1])


def diagnosis_named(name: str) -> Diagnosis:
    """Look a cause up. Any other name, such as a policy's, gives one that has no experiments."""
    return CAUSES.get(name) or Diagnosis(*cause_named(name))


def _modelled(name: str, words: str, exact: bool = True, shared: bool = False) -> Diagnosis:
    """Make a cause that holds if the model of this name predicts the wrong value."""
    model = models.BEHAVIOURS[name]

    def holds(trial: CatalogueTrial) -> bool:
        # An infinity or a NaN fits too many models by accident, and unusual operands fit an inexact one.
        is_finite = not re.search("inf|nan", trial.failure.got)
        return is_finite and (exact or trial.failure.trigger == "ordinary") and trial.fits(model)

    return Diagnosis(name, words, holds, model, exact, shared)


def _gone_with(name: str, words: str, ablation: Ablation) -> Diagnosis:
    """Make a cause that holds if the failure goes away with this ablation."""
    return Diagnosis(name, words, lambda trial: trial.is_gone_in(ablation(trial.case, trial.failure)))


def _right_with(name: str, words: str, ablation: Ablation) -> Diagnosis:
    """Make a cause that holds if the ablated call is right."""
    return Diagnosis(name, words, lambda trial: trial.is_right(ablation(trial.case, trial.failure)))


def _in_form(form: Form) -> Test:
    return lambda trial: trial.case.call.form == form


def _in_context(name: str, words: str) -> Diagnosis:
    return Diagnosis(name.replace("_", "-"), f"only when {words}", lambda trial: name in trial.case.contexts)


def _triggered_by(trigger: Trigger, of_complex: bool = False) -> Test:
    return lambda trial: (trial.failure.trigger, trial.failure.of_complex) == (trigger, of_complex)


def _needs_a_parameter(trial: CatalogueTrial) -> bool:
    return any(map(trial.is_right, default_parameters(trial.case)))


def _overflows(trial: CatalogueTrial) -> bool:
    wider = ablations.in_double_precision(trial.case, trial.failure)
    return trial.is_gone_in(wider) and not _amplifies_rounding(trial)


def _amplifies_rounding(trial: CatalogueTrial) -> bool:
    """Say whether the error shrinks with the dtype's rounding, and stays about as many times that."""
    if not (errors := trial.errors_in_two_precisions):
        return False
    (coarse, coarse_unit), (fine, fine_unit) = errors
    alike = fine / fine_unit > max(min(coarse, 1) / coarse_unit / AGREEMENT, 4)
    return alike and 4 * coarse_unit < coarse < np.inf and fine < min(coarse, 1) / AGREEMENT


def _is_alike_in_any_precision(trial: CatalogueTrial) -> bool:
    if not (errors := trial.errors_in_two_precisions):
        return False
    (coarse, unit), (fine, _) = errors
    return fine > 8 * unit and (coarse == fine or 0.5 < coarse / fine < 2)


def _is_coarse_in_one_dtype(trial: CatalogueTrial) -> bool:
    """Say whether ordinary inputs that fail in this precision are right in the other."""
    return trial.failure.trigger == "ordinary" and trial.is_right(trial.in_another_precision)


# The first that holds names a failure.
CAUSES = {each.name: each for each in (
    Diagnosis("inconsistent", "differs from the same element in a long array",
              lambda trial: trial.failure.inconsistent),
    Diagnosis("poisons-the-process", "every later call fails too", lambda trial: trial.failure.poisons),
    Diagnosis("threads", "only on several threads", lambda trial: trial.case.threads > 1),
    Diagnosis("alias", "a result is a view of an input only when compiled, or only eagerly",
              lambda trial: bool(trial.failure.side_effect)),
    *(_in_context(name, words) for name, words in CONTEXTS.items()),
    Diagnosis(*causes.LAYOUT, lambda trial: trial.case.strided),
    Diagnosis("outside", "only if the transform goes round the compiled function",
              lambda trial: trial.case.outside, shared=True),
    Diagnosis(*causes.VMAP, lambda trial: "vmap" in trial.case.nest),
    Diagnosis("signed-zero", "a zero has the wrong sign", _triggered_by("signed-zero")),
    Diagnosis("complex-signed-zero", "a zero part has the wrong sign",
              _triggered_by("signed-zero", of_complex=True), shared=True),
    Diagnosis("complex-infinity", "complex infinities, NaNs or negative zeros",
              _triggered_by("special", of_complex=True), shared=True),
    _modelled("saturates", "saturates at the dtype's limit"),
    _modelled("scalar-wrapped", "a scalar is wrapped into the array's dtype", shared=True),
    _modelled(NARROWED, "a scalar is narrowed before it is used", shared=True),
    _modelled("imaginary-part-dropped", "a complex scalar loses its imaginary part"),
    _modelled("operands-swapped", "the operands are swapped", exact=False),
    _modelled("subnormals-flushed", "subnormals are taken for zero", shared=True),
    _modelled("narrow-accumulator", "accumulates in half precision", shared=True),
    Diagnosis("operator-form", "only as a Python operator", _in_form("operator")),
    Diagnosis(*causes.IN_PLACE, lambda trial: trial.case.writes or trial.case.call.form == "inplace"),
    Diagnosis(*causes.OUT_ARGUMENT, _in_form("out")),
    Diagnosis(*causes.EARLIER_CALLS, lambda trial: bool(trial.case.earlier)),
    _gone_with("scalar-path", "only with a scalar operand", ablations.scalars_as_arrays),
    _gone_with("position", "right in a shorter array", ablations.element_alone),
    Diagnosis("intermediate-overflow", "an intermediate leaves the dtype's range", _overflows),
    Diagnosis("forward-mode", "only in forward mode", lambda trial: "jvp" in trial.case.nest),
    Diagnosis("some-gradients", "only if another operand needs no gradient",
              lambda trial: trial.case.needs[-2:] == ("vjp",)),
    Diagnosis(*causes.COMPILED, lambda trial: bool(trial.backend.plainer) and trial.backend.traits.wraps),
    _right_with("empty-input", "only for an empty array", ablations.without_empty_axes),
    _right_with("nan-input", "only if an input is NaN", ablations.without_nan),
    _right_with("infinite-input", "only if an input is infinite", ablations.without_infinities),
    _right_with("integer-minimum", "only for the dtype's minimum", ablations.without_the_minimum),
    _right_with("narrow-integers", "a step wraps in a narrow integer dtype", ablations.in_int64),
    Diagnosis("cancellation", "its formula amplifies rounding errors", _amplifies_rounding),
    _right_with("extreme-input", "only for very large or very small inputs", ablations.without_extremes),
    Diagnosis("parameter", "only with a parameter that is not the default", _needs_a_parameter),
    _right_with("equal-inputs", "only if some inputs are equal", ablations.without_ties),
    _right_with("zero-input", "only if an input is exactly zero", ablations.without_zeros),
    Diagnosis("formula", "as wrong in any precision", _is_alike_in_any_precision),
    Diagnosis("coarse-in-this-dtype", "a step or an approximation is too coarse for this dtype",
              _is_coarse_in_one_dtype),
    _right_with("imaginary-input", "only off the positive real axis", ablations.on_the_positive_axis),
)}  # fmt: skip
