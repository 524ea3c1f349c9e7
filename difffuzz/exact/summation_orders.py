"""What real orders of summation lose on given terms, which is mostly far less than they might."""

import functools
import math
from collections.abc import Iterator

import numpy as np

from difffuzz.case.dtypes import COMPLEX, Array
from difffuzz.exact.ball import Arithmetic

TYPICAL = 0.42  # The RMS error of one rounding, as a share of the most that it can lose.
LANES = (2, 16)  # The widths of vectorised sums.
SCALINGS = 2  # Equal terms drift by an amount that depends on their last bits, so a few other factors are tried.
MANY_SHORT_SUMS = 32  # For each of their terms. So many are faster in a loop over the terms.
MOST_TERMS = 2**22  # Of a matrix product. Of a larger one, some elements stand for the rest.


def of_sum(terms: Array, axes: tuple[int, ...], arithmetic: Arithmetic) -> Array:
    """Return the error of the worst order, for a sum over `axes`, which are dropped."""

    def flat(order: tuple[int, ...]) -> Array:
        moved = np.moveaxis(terms, order, range(-len(axes), 0))
        return moved.reshape(*moved.shape[: terms.ndim - len(axes)], math.prod(terms.shape[axis] for axis in axes))

    errors = [_worst(flat(order), arithmetic, running=False) for order in dict.fromkeys((axes, axes[::-1]))]
    return _signed(_largest(errors), arithmetic)


def of_running_sum(terms: Array, axis: int, arithmetic: Arithmetic) -> Array:
    """Return the error of each element of a cumulative sum."""
    return _signed(np.moveaxis(_worst(np.moveaxis(terms, axis, -1), arithmetic, running=True), -1, axis), arithmetic)


def of_product(a: Array, b: Array, arithmetic: Arithmetic, start: Array | None = None) -> Array:
    """Return the error of the worst order for `a @ b`, with an accumulator that may begin at `start`."""
    shape = (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])
    count, length = math.prod(shape), a.shape[-1]
    a, b = (np.where(np.isfinite(each), each, 0) for each in (a, b))
    start = np.broadcast_to(0 if start is None else start, shape)
    sample, room = np.arange(count), max(MOST_TERMS // max(length, 1), 2)
    if count > room:  # Terms of one sign lose the most.
        arithmetic.require_one_row()
        sizes = np.abs(a) @ np.abs(b) + np.abs(start)
        alike = np.nan_to_num((np.abs(a @ b) + np.abs(start)) / sizes).ravel()
        sample = np.append(np.argsort(-alike)[: room // 2], np.linspace(0, count - 1, room // 2, dtype=int))
    *batch, row, column = places = np.unravel_index(sample, shape)
    rows = np.broadcast_to(a, (*shape[:-1], length))[*batch, row]
    columns = np.broadcast_to(np.swapaxes(b, -1, -2), (*shape[:-2], shape[-1], length))[*batch, column]
    errors = _worst(np.concatenate([start[places][:, None], rows * columns], -1), arithmetic, running=False)
    if count > room:
        errors = sizes * np.nan_to_num(np.abs(errors) / sizes[places]).max()
    return _signed(errors.reshape(shape), arithmetic)


def _worst(terms: Array, arithmetic: Arithmetic, running: bool) -> Array:
    """Return the worst order's error along the last axis."""
    # An order that is lucky on this data still counts with the error that it typically has.
    if not terms.size:
        return np.zeros(terms.shape if running else terms.shape[:-1], terms.dtype)
    terms = np.where(np.isfinite(terms), terms, 0)
    scale = np.abs(terms).max(-1, keepdims=True)
    scale = np.ldexp(np.ones_like(scale), np.frexp(scale)[1] - 1)  # The bound sees to overflow and underflow.
    single, double = (np.complex64, np.complex128) if arithmetic.dtype in COMPLEX else (np.float32, np.float64)
    accumulator = single if arithmetic.accumulator.digits < 53 else double
    terms, errors = terms / scale, []
    exact = np.cumsum(terms, -1) if running else terms.sum(-1)
    for factor in _factors(arithmetic.summation_order):
        rounded = (terms * factor).astype(accumulator)
        for partial in _partial_sums(rounded, every_order=factor == 1 and not running):
            sizes = np.abs(partial) if partial.dtype.kind == "c" else partial
            typical = np.sqrt(np.cumsum(np.square(sizes), -1) if running else np.einsum("...i,...i", sizes, sizes))
            error = (partial if running else partial[..., -1]).astype(terms.dtype) / factor - exact
            errors += [error, typical * TYPICAL * arithmetic.accumulator.unit / factor]
    return _largest(errors) * (scale if running else scale[..., 0])


@functools.cache
def _factors(seed: int) -> tuple[float, ...]:
    return 1, *np.random.default_rng(seed).uniform(0.5, 1, SCALINGS)


def _partial_sums(terms: Array, every_order: bool) -> Iterator[Array]:
    """Yield, for each order, all the sums that it rounds. The last is the total."""
    yield _running_sums(terms, -1)
    if every_order:
        yield _running_sums(terms[..., ::-1], -1)
        for lanes in LANES:
            padded = np.concatenate([terms, np.zeros((*terms.shape[:-1], -terms.shape[-1] % lanes), terms.dtype)], -1)
            own = _running_sums(padded.reshape(*terms.shape[:-1], -1, lanes), -2)
            yield np.concatenate([own.reshape(padded.shape), _running_sums(own[..., -1, :], -1)], -1)


def _running_sums(terms: Array, axis: int) -> Array:
    """Return `np.cumsum`, which is slow along a short axis."""
    length = terms.shape[axis]
    if terms.size < MANY_SHORT_SUMS * length**2:
        return np.cumsum(terms, axis)
    sums = terms.swapaxes(0, axis).copy()
    for step in range(1, length):
        sums[step] += sums[step - 1]
    return sums.swapaxes(0, axis)


def _largest(errors: list[Array]) -> Array:
    worst, most = errors[0], np.abs(errors[0])
    for each in errors[1:]:
        size = np.abs(each)
        is_worse = size > most
        worst, most = np.where(is_worse, each, worst), np.where(is_worse, size, most)
    return worst


def _signed(errors: Array, arithmetic: Arithmetic) -> Array:
    """Give errors their own signs (order 1), one sign (2) or random ones, as later steps may add or cancel them."""
    if arithmetic.summation_order <= 2:
        return errors if arithmetic.summation_order == 1 else np.abs(errors)
    arithmetic.require_one_row()
    rng = np.random.default_rng((arithmetic.summation_order, np.size(errors)))
    return errors * rng.choice((-1, 1), np.shape(errors))
