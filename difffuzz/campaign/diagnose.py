"""Finds a failure's cause by experiment."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from difffuzz.backends.client import Backend
from difffuzz.campaign.cuts import one_element
from difffuzz.campaign.examine import Examined
from difffuzz.campaign.shrink import same_failure
from difffuzz.case.dtypes import COMPLEX, FORMATS, HALVES, cast
from difffuzz.case.edit import as_function, is_strided, retyped, substitute
from difffuzz.case.model import Case, Data, Outcome
from difffuzz.operators.evaluate import is_elementwise
from difffuzz.oracle import models
from difffuzz.oracle.comparison import Comparison, References
from difffuzz.oracle.discrepancy import WRONG_VALUE, Discrepancy

WIDEST = {**dict.fromkeys((*HALVES, "float32"), "float64"), "complex64": "complex128"}
FORM_CAUSES = {"operator": "operator-form", "inplace": "in-place", "out": "out-argument"}


@dataclass
class Trial:
    """A failure, and the means to experiment on it."""

    case: Case
    failure: Discrepancy
    run: Callable[[Case], Examined]
    outcome: Outcome | None = None  # Of the case itself. It is run only if a model needs that.

    def fits(self, model: str) -> bool:
        """Whether this known way to go wrong predicts the failing element."""
        case, failure = self.case, self.failure
        if failure.kind not in WRONG_VALUE or (model == "subnormals-flushed" and not _meets_subnormals(case, failure)):
            return False
        self.outcome = self.outcome or self.run(case).outcome
        if self.outcome.status != "returned":
            return False
        with np.errstate(all="ignore"):
            predicted = models.BEHAVIOURS[model](Comparison(References(case), self.outcome))
        return bool(predicted[failure.output][(0, *failure.index)])

    def is_cured_by(self, changed: Case | None) -> bool:
        if changed is None or self.failure.kind == "hang":
            return False
        outcome, verdict = self.run(changed)
        return outcome.status == "returned" and not any(same_failure(self.failure, d) for d in verdict.discrepancies)


def cause(trial: Trial, backend: Backend) -> str:
    """Takes a shrunk case: whatever is left in it, the failure needs."""
    case, failure = trial.case, trial.failure
    if failure.policy:
        return failure.policy
    if is_strided(case):
        return "layout"
    if failure.trigger == "signed-zero":
        return "complex-signed-zero" if failure.of_complex else "signed-zero"
    if failure.trigger == "special" and failure.of_complex:
        return "complex-infinity"
    # An infinity or a NaN fits too many models by accident, and so do wild operands once they are swapped.
    for model in () if re.search("inf|nan", failure.got) else models.BEHAVIOURS:
        if (model != "operands-swapped" or failure.trigger == "ordinary") and trial.fits(model):
            return model
    if case.call.form != "function":
        return FORM_CAUSES[case.call.form]
    if case.earlier:
        return "earlier-calls"
    for name, cure in CURES.items():
        if trial.is_cured_by(cure(case, failure)):
            return name
    return "unknown" if not backend.spec.options else "compiled" if backend.traits.wraps else backend.spec.options[-1]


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
    if not scalars or len(scalars) == len(case.inputs) or not is_elementwise(case):
        return None
    shape = next(view.shape for view in case.inputs if view.shape)
    dtype = failure.dtype if failure.dtype in FORMATS else case.dtype
    arrays = {view: Data(dtype, np.broadcast_to(cast(case.read(view), dtype), (1, *shape))) for view in scalars}
    return substitute(as_function(case), arrays)


def _element_alone(case: Case, failure: Discrepancy) -> Case | None:
    fits = is_elementwise(case) and case.elements > 1 and failure.kind in WRONG_VALUE
    return one_element(case, failure.index) if fits else None


def _in_double_precision(case: Case, failure: Discrepancy) -> Case | None:
    wider = WIDEST.get(case.dtype)
    return retyped(case, case.dtype, wider) if failure.is_lost and wider else None


# Each changes one thing, and names the cause if the failure then goes away.
CURES = {"scalar-path": _scalars_as_arrays, "position": _element_alone, "intermediate-overflow": _in_double_precision}
