"""How much harm a failure does."""

import cmath

import numpy as np

from difffuzz.case.dtypes import FORMATS
from difffuzz.case.model import Case
from difffuzz.case.text import as_number
from difffuzz.oracle.discrepancy import FATAL, TWIN, WRONG_VALUE, Discrepancy, Severity

MET = (2.0**-10, 2.0**7)  # The sizes of the floats that programs meet every day,
LARGEST_MET_INTEGER = 2**16
MET_RESULTS = (2.0**-20, 2.0**20)  # and of the results that they go on to use.
FEW_ULPS = 100


def severity(case: Case, failure: Discrepancy, plainly_wrong: float = 0.0) -> Severity:
    """`plainly_wrong` is the share of ordinary inputs on which the call is far from its answer."""
    if failure.kind in (*FATAL, "memory"):
        return "high"
    if failure.trigger == "signed-zero" or (failure.trigger == "special" and failure.of_complex):
        return "low"
    if failure.kind in ("error", "dtype"):
        return "medium"
    if failure.kind == "precision":
        return "low" if failure.ulps < FEW_ULPS and not case.pair else "medium"
    if plainly_wrong or _drops_a_nan(case, failure) or (case.pair and failure.trigger == "ordinary"):
        return "high"
    if failure.kind in WRONG_VALUE and _is_negligible(failure):
        return "low"
    return "high" if _inputs_are_met(case) and _result_is_met(failure) else "medium"


def _drops_a_nan(case: Case, failure: Discrepancy) -> bool:
    lost = failure.want == "nan" and failure.kind in WRONG_VALUE and failure.exact != TWIN
    return lost and any(np.any(case.read(view) != case.read(view)) for view in case.inputs)


def _is_negligible(failure: Discrepancy) -> bool:
    return failure.dtype in FORMATS and all(abs(as_number(x)) < MET_RESULTS[0] for x in (failure.got, failure.want))


def _inputs_are_met(case: Case) -> bool:
    for view in case.inputs:
        values = case.read(view)
        sizes = np.abs(values[values != 0].astype(complex))
        low, high = MET if case.dtype_of(view) in FORMATS else (0, LARGEST_MET_INTEGER)
        if not view.size or not np.all((low <= sizes) & (sizes <= high)):
            return False
    return True


def _result_is_met(failure: Discrepancy) -> bool:
    if failure.kind not in WRONG_VALUE or failure.dtype not in FORMATS:
        return True
    return cmath.isnan(want := as_number(failure.want)) or abs(want) <= MET_RESULTS[1]
