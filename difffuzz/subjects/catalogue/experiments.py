"""Experiments on a failing catalogue case: each runs a variation of it, and says how that fares."""

import contextlib
from functools import cached_property

import numpy as np

from difffuzz.case.dtypes import COMPLEX, FORMATS
from difffuzz.case.edit import retyped
from difffuzz.case.model import Case
from difffuzz.operators.evaluate import InvalidCall, result_of
from difffuzz.oracle import models
from difffuzz.oracle.comparison import Comparison, References
from difffuzz.oracle.discrepancy import WRONG_VALUE, Discrepancy
from difffuzz.oracle.models import Model
from difffuzz.shrink.sameness import preserved
from difffuzz.subjects.catalogue import ablations
from difffuzz.triage.trial import Trial


class CatalogueTrial(Trial):
    """A trial of a catalogue case, with the experiments that its cause and its extent rest on."""

    @classmethod
    def on(cls, trial: Trial) -> "CatalogueTrial":
        return cls(**vars(trial))

    def fits(self, model: Model) -> bool:
        """Say whether this known way to go wrong predicts the failing element."""
        case, failure = self.case, self.failure
        if failure.kind not in WRONG_VALUE:
            return False
        if model is models.flushes_subnormals and not _meets_subnormals(case, failure):
            return False
        if case.outputs[1:] and model not in (models.flushes_subnormals, models.accumulates_narrowly):
            return False  # The others are about the operands of one call.
        self.outcome = self.outcome or self.lab.examine(self.backend, case).outcome
        if self.outcome.status != "returned":
            return False
        with np.errstate(all="ignore"):
            predicted = model(Comparison(References(case), self.outcome))
        return bool(predicted[failure.output][(0, *failure.index)])

    def is_gone_in(self, changed: Case | None) -> bool:
        """Say whether a variation returns without this failure. It may have another."""
        if changed is None or self.failure.kind == "hang":
            return False
        with contextlib.suppress(InvalidCall):
            outcome, verdict = self.lab.examine(self.backend, changed)
            return outcome.status == "returned" and not preserved(self.failure, changed, verdict.discrepancies)
        return False

    def is_right(self, changed: Case | None) -> bool:
        return changed is not None and self.shows_in(changed) is False

    def shows_in(self, changed: Case) -> bool | None:
        """Say whether a variation is wrong in any way that the failure could take. None if that cannot be told."""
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
        other = {**ablations.WIDEST, "float64": "float32", "complex128": "complex64"}.get(dtype)
        fits = other and self.failure.kind in WRONG_VALUE and self.failure.dtype in FORMATS
        return retyped(self.case, dtype, other) if other and fits else None

    @cached_property
    def errors_in_two_precisions(self) -> list[tuple[float, float]]:
        """The element's relative error with the unit of rounding, in the coarser dtype and then in the finer."""
        errors, failure = [], self.failure
        if not self.in_another_precision:
            return []
        for case in self.case, self.in_another_precision:
            (outcome,) = self.backend.run(case)
            with contextlib.suppress(InvalidCall, IndexError), np.errstate(all="ignore"):
                dtype, place = outcome.outputs[failure.output].dtype, (0, *failure.index)
                comparison = Comparison(References(case, precise=True), outcome)
                got, want = comparison.got[failure.output][place], comparison.expected()[failure.output].mid[place]
                error = float(abs(got - want) / (abs(want) or 1))
                if dtype in FORMATS:
                    errors.append((np.inf if np.isnan(error) else error, FORMATS[dtype].unit))
        return sorted(errors, key=lambda each: -each[1]) if len(errors) == 2 else []


def _meets_subnormals(case: Case, failure: Discrepancy) -> bool:
    """Say whether an operand or the answer has a subnormal part."""
    arrays = [(case.dtype_of(view), case.read(view)) for view in case.views]
    if failure.dtype in FORMATS:
        # A complex quotient is 0 when its denominator overflows, which is also when it would be subnormal.
        root = np.sqrt(np.float64(FORMATS[failure.dtype].largest))
        if failure.dtype not in COMPLEX or not any((abs(values) > root).any() for _, values in arrays):
            arrays.append((failure.dtype, np.array(complex(failure.want))))
    parts = ((dtype, part) for dtype, values in arrays if dtype in FORMATS for part in (values.real, values.imag))
    return any(((part != 0) & (abs(part) < FORMATS[dtype].normal)).any() for dtype, part in parts)
