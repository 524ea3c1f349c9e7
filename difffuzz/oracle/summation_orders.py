"""Where a bound is loose, a result is held against what real orders of summation give."""

from collections.abc import Callable

import numpy as np

from difffuzz.case.dtypes import FORMATS, Array, ulp
from difffuzz.case.quick import replace
from difffuzz.exact.ball import ZERO
from difffuzz.operators.evaluate import Expected

ORDERS = 4
LARGE = 2**20  # Elements. Each order of so many takes seconds.
AT_AN_ELEMENT = 16  # So many times the worst order's error is wrong,
AS_RMS = 4  # and so many over a whole result,
FEWEST = 16  # if it has so many elements.
PLAINLY_SMALL = 2  # In ULP. No order could refuse it.
TIGHT = 3  # In ULP. Real orders would hardly improve on such a bound.


def sharpened(got: Array, expected: Expected, dtype: str, in_order: Callable[[int], Expected]) -> Expected:
    """Narrow the radius, where that may change the verdict. Orders are tried only until they clear `got`."""
    if dtype not in FORMATS or expected.rad is ZERO or not got.size:
        return expected
    rows = len(got)
    mid, rad = expected.mid.reshape(rows, -1), expected.rad.reshape(rows, -1)
    error = np.abs(got.reshape(rows, -1) - mid)
    judged = np.isfinite(error) & np.isfinite(rad)
    spacing = ulp(mid, dtype)
    # Each row is judged as if alone. Pooling is slow and only lessens doubt, so it is left for the rows that have some.
    size = np.abs(mid)
    doubted = _doubted(error, rad, judged, spacing, size)
    if (some := np.flatnonzero(doubted)).size:
        pooled = (_pooled(each[some], judged[some]) for each in (spacing, size))
        doubted[some] = _doubted(error[some], rad[some], judged[some], *pooled)
    if not doubted.any():
        return expected
    noise, tighter = np.zeros(error.shape), rad
    for number in range(1, 1 + ORDERS):
        seen = in_order(number)
        steps = np.broadcast_to(seen.rad, got.shape).reshape(rows, -1)  # What all but the sums may lose.
        noise = np.maximum(noise, np.abs(seen.mid.reshape(rows, -1) - mid) + spacing / 4)
        usable = judged & np.isfinite(noise + steps)
        excess = np.maximum(error - steps, 0)
        level = _rms(noise, usable)
        too_noisy = (_rms(excess, usable) > AS_RMS * level) & (usable.sum(1, keepdims=True) >= FEWEST)
        allowed = np.where(too_noisy, AS_RMS * noise, AT_AN_ELEMENT * np.maximum(noise, level))
        tighter = np.where(doubted, np.where(usable, np.minimum(rad, steps + allowed), rad), tighter)
        beyond_doubt = (error.shape[1] > LARGE) & (_rms(excess, usable) > AT_AN_ELEMENT * level)
        doubted = doubted & np.any(usable & (excess > allowed), 1, keepdims=True) & ~beyond_doubt
        if not doubted.any():
            break
    return replace(expected, rad=tighter.reshape(got.shape), noise=np.where(usable, noise, np.nan).reshape(got.shape))


def _doubted(error: Array, rad: Array, judged: Array, spacing: Array, size: Array) -> Array:
    """Mark the rows in which a narrower bound may change the verdict."""
    # A bound that is wider than the answer decides nothing, however near the result is.
    unsettled = (error > PLAINLY_SMALL * spacing) | (rad > size) & (error > 0)
    return np.any(judged & unsettled & (rad > TIGHT * spacing), 1, keepdims=True)


def too_wide(expected: Expected) -> Array:
    """Mark the elements whose finite bound is wider than they are, and than those of their result typically are."""
    size, rad = np.abs(expected.mid).reshape(len(expected.mid), -1), expected.rad.reshape(len(expected.mid), -1)
    wide = (rad > size) & np.isfinite(rad)
    return (wide & (rad > _rms(size, np.isfinite(size + rad))) if wide.any() else wide).reshape(expected.mid.shape)


def times_the_noise(got: Array, expected: Expected) -> float:
    """Return the RMS error of one row's result, in units of the worst order's. 0 if no order was tried."""
    if expected.noise is None:
        return 0.0
    error, noise = np.abs(got - expected.mid).reshape(1, -1), expected.noise.reshape(1, -1)
    usable = np.isfinite(error + noise)
    return float(np.nan_to_num(_rms(error, usable) / _rms(noise, usable)).item())


def _pooled(sizes: Array, among: Array) -> Array:
    """Raise each size to its row's RMS, as an element that is small by cancellation has the errors of the others."""
    return np.maximum(sizes, _rms(sizes, among))


def _rms(sizes: Array, among: Array) -> Array:
    """Return the RMS of each row."""
    sizes = np.where(among, sizes, 0)
    peak = sizes.max(1, keepdims=True, initial=0)
    shares = (sizes / np.where(peak > 0, peak, 1)).astype(np.float64, copy=False)
    squares = np.vecdot(shares, shares)[:, None]
    return peak * np.sqrt(squares / np.maximum(among.sum(1, keepdims=True), 1))
