"""How much harm a failure does."""

import numpy as np

from difffuzz.case.dtypes import FORMATS, NARROW, STORAGE
from difffuzz.case.model import Case
from difffuzz.case.text import as_number
from difffuzz.oracle.discrepancy import FATAL, WRONG_VALUE, Discrepancy, Severity

# The sizes that programs meet every day, as powers of two. Those who use a half type keep further from its limits.
INPUTS, NARROW_INPUTS, INTEGERS = (-10, 7), (-4, 4), (0, 16)
RESULTS, NARROW_RESULTS = (-20, 20), (-10, 13)
NARROW_SHARE = 0.05  # In a half type, some ordinary inputs are near its limits too.
FEW_ULPS = 100
PLAINLY = 1 / 10  # A relative error.


def severity(case: Case, failure: Discrepancy, plainly_wrong: float = 0.0) -> Severity:
    """Rank a failure. `plainly_wrong` is the share of ordinary inputs on which the call is far from its answer."""
    if failure.kind in (*FATAL, "memory"):
        return "high"
    if failure.trigger == "signed-zero" or (failure.trigger == "special" and failure.of_complex):
        return "low"
    if failure.kind in ("error", "dtype"):
        return "medium"
    if failure.kind == "precision":
        return "low" if failure.ulps < FEW_ULPS else "medium"
    ordinary = failure.trigger == "ordinary" and all(view.size for view in case.inputs)
    if _drops_a_nan(case, failure):
        return "high"
    if failure.want == "nan":  # The inputs are outside the function's domain.
        return "medium"
    if ordinary and plainly_wrong > (NARROW_SHARE if case.dtype in NARROW else 0):
        return "high"
    if failure.kind in WRONG_VALUE and failure.dtype in FORMATS:
        with np.errstate(all="ignore"):
            numbers = np.array([as_number(failure.got), as_number(failure.want)])
            got, want, error = np.abs([*numbers, numbers[0] - numbers[1]])
        least, most = (2.0**n for n in (NARROW_RESULTS if failure.dtype in NARROW else RESULTS))
        if got < least and want < least:
            return "low"
        if want > most or error < PLAINLY * want:
            return "medium"
    return "high" if ordinary and _has_everyday_inputs(case) else "medium"


def _drops_a_nan(case: Case, failure: Discrepancy) -> bool:
    lost = failure.want == "nan" and failure.kind in WRONG_VALUE
    return lost and any(np.any(case.read(view) != case.read(view)) for view in case.inputs)


def _of_integers(dtype: str) -> tuple[int, int]:
    """Return the everyday sizes of an integer. Its users expect it to wrap where a product of two does not fit."""
    return INTEGERS[0], min(INTEGERS[1], 4 * STORAGE[dtype].itemsize)


def _has_everyday_inputs(case: Case) -> bool:
    for view in case.inputs:
        values, dtype = case.read(view), case.dtype_of(view)
        sizes = np.log2(np.abs(values[values != 0].astype(complex)))
        low, high = NARROW_INPUTS if dtype in NARROW else INPUTS if dtype in FORMATS else _of_integers(dtype)
        if not np.all((low <= sizes) & (sizes <= high)):
            return False
    return True
