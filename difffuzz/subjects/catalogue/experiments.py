"""CatalogueTrial on a failing catalogue case: each runs a variation of it, and says how that fares."""

import contextlib
from functools import cached_property

import numpy as np

from difffuzz.case.dtypes import COMPLEX, FORMATS
from difffuzz.case.edit import retyped
from difffuzz.case.model import Case
from difffuzz.case.text import as_number
from difffuzz.operators.evaluate import InvalidCall, result_of
from difffuzz.oracle import models
from difffuzz.oracle.classify import LARGEST_IMPRECISION
from difffuzz.oracle.comparison import Comparison, References
from difffuzz.oracle.discrepancy import WRONG_VALUE, Discrepancy, Verdict
from difffuzz.oracle.models import Model
from difffuzz.shrink.sameness import preserved
from difffuzz.subjects.catalogue import ablations as cures
from difffuzz.subjects.catalogue.shrink.cuts import control
from difffuzz.triage.trial import Trial

SMALL_CHAIN = 1000  # Elements.
HARMLESS_SCALES = (1, 0.25)  # The second is for probabilities.


class CatalogueTrial(Trial):
    """A trial of a catalogue case, with the experiments that causes and recognition rest on."""

    @classmethod
    def on(cls, trial: Trial) -> "CatalogueTrial":
        return cls(**vars(trial))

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
            verdict = self.lab.examine(self.backend, changed, patience=self.patience).verdict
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


def _meets_subnormals(case: Case, failure: Discrepancy) -> bool:
    arrays = [(case.dtype_of(view), case.read(view)) for view in case.views]
    # A complex quotient is 0 when its denominator overflows, which is also when it would be subnormal.
    overflows = failure.dtype in COMPLEX and any(
        (abs(x) > np.sqrt(np.float64(FORMATS[failure.dtype].largest))).any() for _, x in arrays
    )
    arrays += [(failure.dtype, np.array(complex(failure.want)))] if failure.dtype in FORMATS and not overflows else []
    parts = ((dtype, part) for dtype, values in arrays if dtype in FORMATS for part in (values.real, values.imag))
    return any(((part != 0) & (abs(part) < FORMATS[dtype].normal)).any() for dtype, part in parts)
