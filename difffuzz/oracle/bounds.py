"""Whether results lie within the reference's bounds."""

import numpy as np

from difffuzz.case.dtypes import COMPLEX, FORMATS, Array, bits, cast
from difffuzz.exact.ball import ZERO, Arithmetic
from difffuzz.operators.evaluate import Expected


def rejected(got: Array, expected: Expected, dtype: str, slack: float = 0.0) -> Array:
    """A mask of the wrong elements. `slack` is the relative error of a rounding on the way to `dtype`."""
    nearest = cast(expected.mid, dtype)
    wrong = got != nearest if dtype not in FORMATS else bits(got) != bits(np.ascontiguousarray(nearest))
    if not wrong.any():
        return wrong
    places = np.flatnonzero(wrong)
    got, mid = got.take(places), expected.mid.take(places)
    rad = ZERO if expected.rad is ZERO else expected.rad.take(places)
    right = ~np.isfinite(rad)
    if dtype in COMPLEX:
        right = right | _near(got, mid, radius(mid, rad, dtype, slack), dtype)
    elif dtype in FORMATS:
        low, high = ends(mid, radius(mid, rad, dtype, slack), dtype)
        right = right | ((low <= got) & (got <= high)) | (np.isnan(got) & np.isnan(mid))
        if expected.signed:
            right &= ~((got == 0) & ((mid == 0) | ((rad == 0) & (low == high))) & np.isfinite(rad))
    np.put(wrong, places, ~right)
    return wrong


def radius(mid: Array, rad: Array, dtype: str, slack: float = 0.0) -> Array:
    form = FORMATS[dtype]
    relative = slack + Arithmetic(dtype).own_error + 2 * form.unit * (dtype in COMPLEX)
    extra = np.where(np.isfinite(mid), relative * np.abs(mid), 0) if relative else 0
    return rad + extra + form.tiny * (dtype in COMPLEX)


def ends(mid: Array, rad: Array, dtype: str) -> tuple[Array, Array]:
    """Rounding keeps order, so the right answers are those between the rounded ends, infinities included."""
    return cast(mid - rad, dtype), cast(mid + rad, dtype)


def _near(got: Array, mid: Array, rad: Array, dtype: str) -> Array:
    """Complex results are judged by their distance, and part by part where one is not finite."""
    nearest = cast(mid, dtype)
    parts = [
        (ours == theirs) | (np.isnan(ours) & np.isnan(theirs)) | (np.abs(ours - theirs) <= rad)
        for ours, theirs in ((nearest.real, got.real), (nearest.imag, got.imag))
    ]
    return np.where(np.isfinite(nearest), np.abs(got - mid) <= rad, parts[0] & parts[1])
