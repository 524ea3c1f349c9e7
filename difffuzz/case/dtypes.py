"""dtypes by name. numpy has no bfloat16 or float8, so their values are held in float32, which contains them all."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

from difffuzz.errors import choose

Array = Any  # A numpy array, or the numpy scalar that arithmetic on a 0-d array gives.

BOOL = ("bool",)
SIGNED = ("int32", "int64", "int8", "int16")
UNSIGNED = ("uint8", "uint16", "uint32", "uint64")
INTEGERS = SIGNED + UNSIGNED
HALVES = ("float16", "bfloat16")
FLOATS = ("float32", "float64", *HALVES)
COMPLEX = ("complex64", "complex128")
NUMBERS = FLOATS + INTEGERS
REAL = NUMBERS + BOOL
ALL = REAL + COMPLEX
FLOAT8 = ("float8_e4m3fn", "float8_e5m2")  # Few operators and libraries take these, so `ALL` leaves them out.
FINITE = FLOAT8[0]  # It has NaN in place of the infinities.
KNOWN = ALL + FLOAT8
NARROW = HALVES + FLOAT8  # Kernels widen these to float32,
UNFLUSHED = ("float16", *FLOAT8)  # where these have no subnormals.
HELD = ("bfloat16", *FLOAT8)  # Held in float32.
PARTS = {"complex64": "float32", "complex128": "float64"}

CLASSES = {
    **dict.fromkeys(BOOL, "bool"),
    **dict.fromkeys(INTEGERS, "integer"),
    **dict.fromkeys(FLOATS, "float"),
    **dict.fromkeys(HALVES, "half"),
    **dict.fromkeys(COMPLEX, "complex"),
    **dict.fromkeys(FLOAT8, "float8"),
}
STORAGE = {name: np.dtype("float32" if name in HELD else name) for name in KNOWN}
_SHORT = {
    **{name[0] + name.lstrip("uintfloacmpex"): name for name in (*INTEGERS, "float16", "float32", "float64")},
    **{f"fp{width}": f"float{width}" for width in (16, 32, 64)},
    **{"bf16": "bfloat16", "half": "float16", "double": "float64", "c64": "complex64", "c128": "complex128"},
    **{"e4m3": FINITE, "e4m3fn": FINITE, "e5m2": "float8_e5m2"},
}

_TORCH = {"torch.float": "float32", "torch.int": "int32", "torch.long": "int64", "torch.cfloat": "complex64"}


class Format(NamedTuple):
    """A binary floating-point format."""

    digits: int
    unit: float  # The relative error of one rounding.
    tiny: float  # The least subnormal.
    normal: float  # The least normal number.
    largest: float


def _format(digits: int, max_exponent: int) -> Format:
    largest = (2 - 2.0 ** (1 - digits)) * 2.0**max_exponent
    return Format(digits, 2.0**-digits, 2.0 ** (2 - max_exponent - digits), 2.0 ** (1 - max_exponent), largest)


FORMATS = {
    "float16": _format(11, 15),
    "bfloat16": _format(8, 127),
    "float32": _format(24, 127),
    "float64": _format(53, 1023),
    "float8_e4m3fn": Format(4, 2.0**-4, 2.0**-9, 2.0**-6, 448.0),
    "float8_e5m2": _format(3, 15),
    "complex64": _format(24, 127),
    "complex128": _format(53, 1023),
}


def named(typed: str) -> str:
    """Return the dtype that a user means by `float32`, `FP32` or `torch.float32`."""
    name = choose(_TORCH.get(typed.strip().lower(), typed.rpartition(".")[2]), [*KNOWN, *_SHORT], "dtype")
    return _SHORT.get(name, name)


@functools.cache
def limits(dtype: str) -> tuple[int, int]:
    """Return the least and the greatest value of an integer dtype, or of bool."""
    if dtype == "bool":
        return 0, 1
    info = np.iinfo(dtype)
    return int(info.min), int(info.max)


@functools.cache
def holds(wide: str, narrow: str) -> bool:
    """Say whether every value of `narrow` is a value of `wide`."""
    if narrow in FORMATS:
        if wide not in FORMATS or (narrow in COMPLEX and wide not in COMPLEX):
            return False
        return FORMATS[wide].digits >= FORMATS[narrow].digits and FORMATS[wide].largest >= FORMATS[narrow].largest
    low, high = limits(narrow)
    if wide in FORMATS:
        return max(-low, high) <= 1 << FORMATS[wide].digits
    return limits(wide)[0] <= low and high <= limits(wide)[1]


def cast(values: Array, dtype: str) -> Array:
    """Round to the nearest float, or wrap to an integer."""
    values = np.asarray(values)
    if values.dtype == object and dtype in INTEGERS:
        values = np.asarray(values % 2**64, np.uint64)
    if values.dtype.kind == "c" and dtype not in (*COMPLEX, "bool"):
        values = values.real.copy()  # A buffer must be contiguous.
    with np.errstate(all="ignore"):
        if dtype in FLOAT8:
            nearest = rounded(values, dtype)
            return np.where(np.isinf(nearest), np.float32(np.nan), nearest) if dtype == FINITE else nearest
        stored = values.astype(STORAGE[dtype], copy=False)
        return _round_to_bfloat16(stored) if dtype == "bfloat16" else stored


def rounded(values: Array, dtype: str) -> Array:
    """Round as `cast` does, but keep order: what overflows is infinite, even in a dtype that has no infinity."""
    if dtype not in FLOAT8:
        return cast(values, dtype)
    values = np.asarray(values, np.longdouble if np.asarray(values).dtype == np.longdouble else np.float64)
    spacing = ulp(values, dtype)
    nearest = np.rint(values / spacing) * spacing
    return np.where(np.abs(nearest) > FORMATS[dtype].largest, np.copysign(np.inf, nearest), nearest).astype(np.float32)


def _round_to_bfloat16(values: Array) -> Array:
    word = values.view(np.uint32)
    to_even = word + np.uint32(0x7FFF) + ((word >> np.uint32(16)) & np.uint32(1))
    quiet_nan = word | np.uint32(0x400000)
    return np.asarray(np.where(np.isnan(values), quiet_nan, to_even) & np.uint32(0xFFFF0000)).view(np.float32)


def bits(values: Array) -> Array:
    """View the same memory in a dtype whose equality tells zeros and NaNs apart."""
    return values.view(f"u{values.itemsize}" if values.itemsize <= 8 else f"V{values.itemsize}")


def ulp(values: Array, dtype: str) -> Array:
    """Return the spacing of `dtype` at these values, which are held in a type at least as wide."""
    form = FORMATS[dtype]
    with np.errstate(all="ignore"):  # Long doubles are slow, so they are narrowed first.
        size = np.abs(values).astype(np.float64) if np.iscomplexobj(values) else np.abs(np.asarray(values, np.float64))
    size = np.minimum(np.fmax(size, form.normal), form.largest)
    power_of_two = np.asarray(np.asarray(size).view(np.uint64) & np.uint64(0x7FF << 52)).view(np.float64)
    return power_of_two * (2 * form.unit)
