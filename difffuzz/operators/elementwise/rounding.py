"""Rounding to a number of decimals."""

from dataclasses import replace

import numpy as np

from difffuzz.case.dtypes import COMPLEX, FORMATS, limits
from difffuzz.exact import complexes
from difffuzz.exact import functions as f
from difffuzz.exact.arrays import between
from difffuzz.exact.ball import Ball, integer_radius


def round_to(x: Ball, decimals: int = 0) -> Ball:
    if not isinstance(decimals, int):
        raise ValueError("decimals must be an integer")
    if x.math.dtype in COMPLEX:
        return complexes.from_parts(round_to(complexes.real(x), decimals), round_to(complexes.imag(x), decimals), x)
    if x.math.floating:
        return _scaled(x, decimals) if decimals else f.rint(x)
    return _to_multiple(x, -decimals) if decimals < 0 else x


def _scaled(x: Ball, decimals: int) -> Ball:
    """Scale, round and unscale as a kernel may. That means nothing once the scale or scaled value is out of range."""
    form = FORMATS[x.math.dtype]
    if abs(decimals) > -np.log10(form.normal):
        return x.constant().undecided(np.True_)
    scale = x.math.carrier(10) ** decimals
    scaled = x.mid * scale
    # numpy builds a power of ten past 1e22, the last that a double holds, by one multiplication after another.
    multiplications = max(abs(decimals) - 22, 0) if form.digits == 53 else 0
    relative = x.math.unit * (4 + multiplications)
    slack = np.where(np.isfinite(scaled), relative * np.abs(scaled) + x.spread * scale, 0)
    result = between(np.rint(scaled - slack) / scale, np.rint(scaled + slack) / scale, x.math)
    overflows = np.isfinite(x.mid) & ~(np.abs(scaled) + slack < form.largest)
    return replace(result.widened(relative * np.abs(result.mid)), unrounded=True).undecided(
        overflows | np.isinf(x.spread)
    )


def _to_multiple(x: Ball, zeros: int) -> Ball:
    """Round integers to a multiple of 10^zeros, with ties to the even one. No answer out of range is defined."""
    zeros = min(zeros, 30)  # Any 64-bit integer rounds to 0 by then.
    rounded = np.asarray(np.frompyfunc(lambda n: round(int(n), -zeros), 1, 1)(x.mid), object)
    low, high = limits(x.math.dtype)
    outside = np.asarray((rounded < low) | (rounded > high), bool)
    return Ball(np.where(outside, 0, rounded).astype(x.mid.dtype), integer_radius(x), x.math).undefined_at(outside)
