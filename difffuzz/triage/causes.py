"""The causes that a failure may have, each with the experiment that shows it."""

import contextlib
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from difffuzz.backends.client import Backend
from difffuzz.case.dtypes import COMPLEX, FORMATS, NARROW, cast
from difffuzz.case.edit import as_function, contiguous, retyped, substitute
from difffuzz.case.model import Case, Data, Form, Outcome, View
from difffuzz.case.text import as_number
from difffuzz.operators.evaluate import InvalidCall
from difffuzz.oracle import models
from difffuzz.oracle.classify import LARGEST_IMPRECISION
from difffuzz.oracle.comparison import Comparison, Masks, References
from difffuzz.oracle.discrepancy import POISONS, TWIN, WRONG_VALUE, Discrepancy, Trigger, Verdict
from difffuzz.shrink.cuts import control, one_element
from difffuzz.shrink.sameness import preserved
from difffuzz.triage.examine import Lab

WIDEST = {**dict.fromkeys((*NARROW, "float32"), "float64"), "complex64": "complex128"}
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
        self.outcome = self.outcome or self.lab.examine(self.backend, case).outcome
        if self.outcome.status != "returned":
            return False
        with np.errstate(all="ignore"):
            predicted = model(Comparison(References(case), self.outcome))
        return bool(predicted[failure.output][(0, *failure.index)])

    @cached_property
    def failures_when_harmless(self) -> list[Discrepancy]:
        """The plainly wrong values that the call gives at its most harmless."""
        verdict = Verdict()
        for harmless in (control(self.case, scale) for scale in HARMLESS_SCALES if not verdict.values):
            if len(harmless.calls) > 1 and harmless.elements > SMALL_CHAIN:  # A parameter has pinned its shapes.
                return []
            with contextlib.suppress(InvalidCall):
                verdict = self.lab.examine(self.backend, harmless).verdict
        news = (each for each in verdict.discrepancies if each.kind in WRONG_VALUE and not each.policy)
        numbers = ((each, as_number(each.got), as_number(each.want)) for each in news)
        return [each for each, got, want in numbers if not abs(got - want) <= LARGEST_IMPRECISION * max(abs(want), 1)]

    def is_cured_by(self, changed: Case | None) -> bool:
        if changed is None or self.failure.kind == "hang":
            return False
        outcome, verdict = self.lab.examine(self.backend, changed)
        return outcome.status == "returned" and not preserved(self.failure, changed, verdict.discrepancies)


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
    found = None if trial.failure.policy else next((each for each in CAUSES.values() if each.holds(trial)), None)
    return found or cause_named(trial.failure.policy or ("unknown", *trial.backend.spec.options)[-1])


def cause_named(name: str) -> Cause:
    return CAUSES.get(name) or Cause(name, name)


def _modelled(name: str, words: str, model: Model, exact: bool = True, shared: bool = False) -> Cause:
    def holds(t: Trial) -> bool:
        """An infinity or a NaN fits too many models by accident, and wild operands fit an inexact one."""
        return not re.search("inf|nan", t.failure.got) and (exact or t.failure.trigger == "ordinary") and t.fits(model)

    return Cause(name, words, holds, (lambda t, _: t.fits(model)) if exact else None, model, exact, shared)


def _cured(name: str, words: str, cure: Callable[[Case, Discrepancy], Case | None]) -> Cause:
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
        places = [*enumerate(case.call.args), ("destination", case.call.destination), ("cotangent", case.cotangent)]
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


def _scalars_as_arrays(case: Case, failure: Discrepancy) -> Case | None:
    scalars = [view for view in case.inputs if not view.shape]
    if not scalars or len(scalars) == len(case.inputs) or not case.elementwise:
        return None
    shape = next(view.shape for view in case.inputs if view.shape)
    dtype = failure.dtype if failure.dtype in FORMATS else case.dtype
    arrays = {view: Data(dtype, np.broadcast_to(cast(case.read(view), dtype), (1, *shape))) for view in scalars}
    return substitute(as_function(case), arrays)


def _element_alone(case: Case, failure: Discrepancy) -> Case | None:
    fits = case.elementwise and case.elements > 1 and failure.kind in WRONG_VALUE
    return one_element(case, failure.index) if fits else None


def _in_double_precision(case: Case, failure: Discrepancy) -> Case | None:
    wider = WIDEST.get(case.dtype)
    return retyped(case, case.dtype, wider) if failure.is_lost and wider else None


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
    _cured("scalar-path", "only with a scalar operand", _scalars_as_arrays),
    _cured("position", "right in a shorter array", _element_alone),
    _cured("intermediate-overflow", "an intermediate leaves the dtype's range", _in_double_precision)
    ._replace(recurs=_leaves_the_range),
    Cause("forward-mode", "only in forward mode", lambda t: "jvp" in t.case.nest),
    Cause("some-gradients", "only if another operand needs no gradient", lambda t: t.case.needs[-2:] == ("vjp",)),
    Cause("compiled", "only when compiled", lambda t: bool(t.backend.spec.options) and t.backend.traits.wraps),
    Cause("intermittent", "only now and then"),
    Cause("seen-once", "it did not happen again"),
    Cause("unknown", ""),
)}  # fmt: skip
