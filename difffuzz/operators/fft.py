"""One-dimensional discrete Fourier transforms, with a bound on the norm of the error."""

import functools
import math
from collections.abc import Callable

import mpmath as mp
import numpy as np

from difffuzz.case.dtypes import COMPLEX, PARTS, Array
from difffuzz.case.model import MOST_ELEMENTS
from difffuzz.case.operator import Operator
from difffuzz.case.quick import replace
from difffuzz.exact import precise
from difffuzz.exact.arrays import axes_of
from difffuzz.exact.ball import Ball
from difffuzz.operators.rows import along_axis

NORMS = {"backward": 0.0, "ortho": 0.5, "forward": 1.0}  # The power of the length that divides a forward transform.
# Each halving adds at most this many roundings to the norm of the error, with twiddle factors that are correctly
# rounded: Higham, Accuracy and Stability of Numerical Algorithms, theorem 24.2. One element may take all of it.
ROUNDINGS_PER_LEVEL = 7
# A prime length is done as three transforms, of up to four times that length.
EXTRA_LEVELS = 2


def _fitted(values: Array, length: int) -> Array:
    """Cut the last axis to this length, or pad it with zeros."""
    fitted = np.zeros((*values.shape[:-1], length), values.dtype)
    fitted[..., : values.shape[-1]] = values[..., :length]
    return fitted


def _whole_spectrum(half: Array, length: int) -> Array:
    """Complete the spectrum of a real signal from its first half."""
    half = _fitted(half, length // 2 + 1)
    return np.concatenate([half, np.conj(half[..., 1 : (length + 1) // 2][..., ::-1])], -1)


def _by_definition(signal: Array, sign: int) -> Array:
    length = signal.shape[-1]
    roots = np.array([mp.expjpi(mp.mpf(2 * sign * k) / length) for k in range(length)], object)
    return signal @ roots[np.outer(range(length), range(length)) % length]


def _unscaled(signal: Array, inverse: bool, in_mpmath: bool) -> Array:
    spectrum = np.fft.ifft(signal, norm="forward") if inverse else np.fft.fft(signal)
    if not in_mpmath:
        return spectrum
    sign, terms = 1 if inverse else -1, signal.size * signal.shape[-1]
    return precise.whole(lambda a: _by_definition(a, sign), spectrum, terms, signal)


def _error(x: Ball, signal: Array, spread: Array) -> Array:
    """Bound each transform's error before scaling. How an infinity or a NaN spreads depends on the algorithm."""
    length, sizes = signal.shape[-1], np.abs(signal)
    roundings = ROUNDINGS_PER_LEVEL * (math.log2(length) + EXTRA_LEVELS)
    spectrum_norm = math.sqrt(length) * np.hypot.reduce(sizes, -1, keepdims=True)
    share = length**-0.5 if x.math.summation_order else 1  # Of a real algorithm's error, an element has its share.
    error = roundings * (x.math.unit * spectrum_norm * share + length * x.math.tiny) + np.sum(spread, -1, keepdims=True)
    return np.where(4 * length * spectrum_norm < x.math.accumulator.largest, error, np.inf)


def _with_real_error(x: Ball, signal: Array, spectrum: Array, inverse: bool) -> Array:
    """Add to each element the largest error that numpy's own makes, as algorithms leave theirs in different places."""
    factor = np.random.default_rng(x.math.summation_order).uniform(0.5, 1)
    rounded = (signal * factor).astype(np.complex64 if x.math.accumulator.digits < 53 else np.complex128)
    error = np.abs(_unscaled(rounded, inverse, in_mpmath=False).astype(spectrum.dtype) / factor - spectrum)
    return spectrum + (error + x.math.unit * np.abs(spectrum)).max(-1, keepdims=True)


def _transform(inverse: bool = False, real: bool = False) -> Callable[..., Ball]:
    """Make a transform's reference. A `real` one keeps only the half of the spectrum that determines a real signal."""

    def reference(x: Ball, n: int | None, axis: int, norm: str) -> Ball:
        (along,) = axes_of(axis, x.ndim)
        from_half = real and inverse
        default_length = 2 * (x.shape[along] - 1) if from_half else x.shape[along]
        length = default_length if n is None else n
        if not (0 < length <= MOST_ELEMENTS and x.shape[along]) or norm not in NORMS:
            raise ValueError(f"it needs a length from 1 to {MOST_ELEMENTS}, and a norm among {', '.join(NORMS)}")
        fit = _whole_spectrum if from_half else _fitted
        signal, spread = (fit(np.moveaxis(each, along, -1), length) for each in (x.mid, x.radii))
        signal = signal.astype(np.result_type(signal, 1j))
        scale = np.longdouble(length) ** -(1 - NORMS[norm] if inverse else NORMS[norm])
        error = _error(x, signal, spread)
        signal = np.where(np.isfinite(error), signal, 0)
        mid = _unscaled(signal, inverse, x.math.precise)
        mid = _with_real_error(x, signal, mid, inverse) if x.math.summation_order else mid
        mid = (mid * scale).astype(mid.dtype)
        if real:
            mid = mid.real if inverse else mid[..., : length // 2 + 1]
        arithmetic = replace(x.math, dtype=PARTS.get(x.math.dtype, x.math.dtype)) if from_half else x.math
        radius = np.moveaxis(error * scale + x.math.tiny, -1, along)
        return Ball(np.moveaxis(mid, -1, along), radius, arithmetic, unrounded=True, signed=False)

    return reference


SIGNALS = ("float32", "float64", "int32", "bool")
PARAMS = {"n": None, "axis": -1, "norm": "backward"}

_operator = functools.partial(Operator, params=PARAMS, row_rule=along_axis)

OPERATORS = [
    _operator("fft", "fft", "fft", _transform(), COMPLEX + SIGNALS, "complex", weight=3),
    _operator("ifft", "fft", "fft", _transform(inverse=True), COMPLEX + SIGNALS, "complex", weight=2),
    _operator("rfft", "fft", "fft", _transform(real=True), SIGNALS, "complex", weight=3),
    _operator("irfft", "fft", "irfft", _transform(inverse=True, real=True), COMPLEX + SIGNALS, "real", weight=3),
]
