"""Whether results lie within the reference's bounds."""

import numpy as np

from difffuzz.case.dtypes import COMPLEX, FINITE, FORMATS, PARTS, Array, bits, cast, rounded
from difffuzz.exact.ball import ZERO, Arithmetic
from difffuzz.operators.evaluate import Expected


def rejected(got: Array, expected: Expected, dtype: str, slack: float = 0.0) -> Array:
    """Mark the wrong elements. `slack` is the relative error of a rounding on the way to `dtype`."""
    nearest = cast(expected.mid, dtype)
    wrong = got != nearest if dtype not in FORMATS else bits(got) != bits(np.ascontiguousarray(nearest))
    if not wrong.any():
        return wrong
    places = np.flatnonzero(wrong)
    got, mid = got.take(places), expected.mid.take(places)
    rad = ZERO if expected.rad is ZERO else expected.rad.take(places)
    right = ~np.isfinite(rad)
    if dtype in COMPLEX:
        right = right | _complex_within(got, mid, rad, dtype, slack, expected.signed)
    elif dtype in FORMATS:
        right = right | _within(got, np.real(mid), rad, dtype, slack, expected.signed)
    np.put(wrong, places, ~right)
    return wrong


def radius(mid: Array, rad: Array, dtype: str, slack: float = 0.0) -> Array:
    """Widen a radius by `slack`, and by the reference's own error."""
    relative = slack + Arithmetic(dtype).own_error
    return rad + np.where(np.isfinite(mid), relative * np.abs(mid), 0) if relative else rad


def ends(mid: Array, rad: Array, dtype: str) -> tuple[Array, Array]:
    """Round a ball's ends. Rounding keeps order, so the right answers are those between, infinities included."""
    return rounded(mid - rad, dtype), rounded(mid + rad, dtype)


def _within(got: Array, mid: Array, rad: Array, dtype: str, slack: float, signed: bool) -> Array:
    low, high = ends(mid, radius(mid, rad, dtype, slack), dtype)
    right = ((low <= got) & (got <= high)) | (np.isnan(got) & np.isnan(mid))
    if dtype == FINITE:
        right |= np.isnan(got) & (np.isinf(low) | np.isinf(high))
    if signed:
        right &= ~((got == 0) & ((mid == 0) | ((rad == 0) & (low == high))) & (np.signbit(got) != np.signbit(mid)))
    return right


def _complex_within(got: Array, mid: Array, rad: Array, dtype: str, slack: float, signed: bool) -> Array:
    """Check each part against the radius. Beside a NaN, Annex G mostly leaves the sign of an infinity open."""
    right = np.True_
    for theirs, ours in ((got.real, mid.real), (got.imag, mid.imag)):
        open_sign = np.isnan(mid) & np.isinf(ours) & np.isinf(theirs) & (not signed)
        right = right & (open_sign | _within(theirs, ours, rad, PARTS[dtype], slack, signed))
    return right


def radii_of(expected: Expected) -> Array:
    """Return a radius for each element, even of an exact result, which has only `ZERO`."""
    return np.broadcast_to(expected.rad, expected.mid.shape)


def part_of(expected: Expected, index: Array) -> Expected:
    """Return what is expected of the elements that a numpy index selects."""
    rad = ZERO if expected.rad is ZERO else expected.rad[index]
    undefined = None if expected.undefined is None else expected.undefined[index]
    return Expected(expected.mid[index], rad, expected.signed, undefined)
