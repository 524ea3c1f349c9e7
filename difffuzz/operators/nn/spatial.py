"""Patches, shuffles of channels, and reductions over windows that the pooling layers do not cover."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from difffuzz.case.dtypes import ALL, BOOL, COMPLEX, FLOATS, NUMBERS, REAL, Array, limits
from difffuzz.case.model import Shape
from difffuzz.case.operator import Operator
from difffuzz.exact import arrays, complexes
from difffuzz.exact import functions as f
from difffuzz.exact.arrays import move, reshape, total
from difffuzz.exact.ball import Ball
from difffuzz.exact.gradient import variable
from difffuzz.exact.pullback import pull_back
from difffuzz.operators.elementwise.parts import instead
from difffuzz.operators.nn import pooling, windows
from difffuzz.operators.nn.criteria import averaged, in_any_order, quotient, sloped, stored
from difffuzz.operators.nn.distances import Order, root
from difffuzz.operators.nn.windows import Sizes, per_axis, reach, require_room
from difffuzz.operators.rows import in_the_batch, unchanged
from difffuzz.operators.validate import require


def _scattered(values: Ball, shape: Shape, gather: Callable[[Ball], Ball]) -> Ball:
    """Apply the transpose of a gather from an array of this shape."""
    require_room(math.prod(shape))
    source = variable(values.lift(np.zeros(shape)))
    gathered = gather(source)
    require(gathered.shape == values.shape, f"the input must have the shape {gathered.shape}")
    return pull_back(gathered, values, [source])[0]


def unfold(x: Ball, kernel_size: Sizes, dilation: Sizes, padding: Sizes, stride: Sizes) -> Ball:
    if x.ndim not in (3, 4) or 0 in x.shape[-3:]:
        raise ValueError("the input must have channels and two spatial axes, none of them empty")
    window = per_axis(kernel_size, 2), per_axis(stride, 2), per_axis(padding, 2, 0), per_axis(dilation, 2)
    axes = zip(x.shape[-2:], *window)
    lines = [windows.positions((n + 2 * pad - reach(k, gap)) // s + 1, k, s, pad, gap) for n, k, s, pad, gap in axes]
    taps = windows.flat_taps(lines, x.shape[-2:]).T
    return reshape(windows.gather(x, taps, 2), (*x.shape[:-3], x.shape[-3] * len(taps), taps.shape[1]))


def fold(x: Ball, output_size: Sizes, **window: Any) -> Ball:
    shape = (*x.shape[:-2], x.shape[-2] // math.prod(per_axis(window["kernel_size"], 2)), *per_axis(output_size, 2))
    return _scattered(x, shape, functools.partial(unfold, **window))


def _regrouped(x: Ball, parts: Shape, order: Shape, shape: Shape) -> Ball:
    """Split the last three axes into parts, put those in another order, and join them."""
    leading = x.shape[:-3]
    if math.prod(parts) != math.prod(x.shape[-3:]) or min(parts) < 1:
        raise ValueError(f"the factor does not divide the shape {x.shape}")
    return move(x, lambda a: a.reshape(math.prod(leading), *parts).transpose(0, *order).reshape(*leading, *shape))


def pixel_shuffle(x: Ball, factor: int) -> Ball:
    channels, height, width = x.shape[-3:]
    parts = (channels // factor**2, factor, factor, height, width)
    return _regrouped(x, parts, (1, 4, 2, 5, 3), (parts[0], height * factor, width * factor))


def pixel_unshuffle(x: Ball, factor: int) -> Ball:
    channels, height, width = x.shape[-3:]
    parts = (channels, height // factor, factor, width // factor, factor)
    return _regrouped(x, parts, (1, 3, 5, 2, 4), (channels * factor**2, parts[1], parts[3]))


def channel_shuffle(x: Ball, groups: int) -> Ball:
    if x.ndim < 3 or groups < 1 or x.shape[1] % groups or not x.shape[1]:
        raise ValueError("it takes a batch of channels that the groups divide, with a spatial axis")
    return move(x, lambda a: a[:, np.arange(x.shape[1]).reshape(groups, -1).T.ravel()])


def _window_taps(size: int, kernel: int, stride: int, padding: Any, spacing: int, dilation: int) -> Array:
    """Return the windows along an axis that is spread out by `spacing`. Holes, like padding, hold the identity."""
    length, span = reach(size, spacing), reach(kernel, dilation)
    before, after = windows.edges(padding, length, span, stride)
    taps = windows.positions((length + before + after - span) // stride + 1, kernel, stride, before, dilation)
    return windows.unspread(taps, spacing)


def reduce_window(
    sign: int, x: Ball, window_dimensions: Sizes, window_strides: Sizes, padding: Any, base_dilation: Sizes,
    window_dilation: Sizes,
) -> Ball:  # fmt: skip
    """Take each window's sum, or with a sign its maximum or minimum. The padding is a word, or two numbers an axis."""
    paddings = (padding,) * x.ndim if isinstance(padding, str) else padding
    require(len(paddings) == x.ndim and x.mid.size, "there must be a padding for each axis, and no empty axis")
    sizes = window_dimensions, window_strides, base_dilation, window_dilation
    kernels, strides, *dilations = (per_axis(each, x.ndim) for each in sizes)
    axes = [*map(_window_taps, x.shape, kernels, strides, paddings, *dilations)]
    taps = windows.flat_taps(axes, x.shape)
    values = windows.gather(x, taps, x.ndim)
    if sign:
        lowest, highest = (-np.inf, np.inf) if x.math.floating else limits(x.math.dtype)
        values = instead(taps < 0, lowest if sign > 0 else highest, values)
    return reshape(arrays.largest(values, -1, sign=sign) if sign else total(values, -1), tuple(map(len, axes)))


def lp_pool(rank: int, x: Ball, norm_type: Order, kernel_size: Sizes, stride: Sizes | None, ceil_mode: bool) -> Ball:
    """Take each window's p-norm. The powers keep their signs, as torch documents, and a negative sum has no root."""
    if norm_type == "inf":
        window = {"kernel_size": kernel_size, "stride": stride, "ceil_mode": ceil_mode}
        return pooling.max_pool(rank, f.absolute(x), padding=0, dilation=1, **window)
    if isinstance(norm_type, str) or norm_type <= 0:
        raise ValueError("the power must be positive")
    axes = pooling.fixed(pooling.spatial(x, rank), kernel_size, stride, 0, 1, ceil_mode)
    taps = windows.flat_taps(axes, x.shape[-rank:])
    powers = f.power(f.absolute(x) if norm_type % 2 == 0 else x, x.lift(norm_type))
    powers = powers.undecided((x.mid < 0) & bool(norm_type % 1))
    powers = sloped(powers, (x, lambda: norm_type * stored(f.power(x, x.lift(norm_type - 1)))))
    # The sum may be had from a mean, which is stored too.
    mean = stored(averaged(total(windows.gather(stored(powers), taps, rank), -1), taps.shape[1]))
    sums = stored(mean * taps.shape[1])
    pooled = sums if norm_type == 1 else root(sums, norm_type).undecided(sums.mid < 0)
    if norm_type == 1:  # torch documents a gradient of zero at a sum of zero.
        at_zero = sums.sign_unknown | (sums.mid == 0)
        pooled = sloped(sums, (sums, lambda: x.lift(np.ones(sums.shape)).undecided(at_zero)))
    return reshape(pooled, (*x.shape[:-rank], *map(len, axes)))


def max_unpool(
    rank: int, x: Ball, indices: Ball, kernel_size: Sizes, stride: Sizes | None, padding: Sizes,
    output_size: Shape | None,
) -> Ball:  # fmt: skip
    """Put values back at their indices. Where an index repeats, any of its values may be the one that stays."""
    require(not indices.math.floating and indices.shape == x.shape, "the indices must be integers in the input's shape")
    strides = per_axis(kernel_size if stride is None else stride, rank)
    axes = zip(pooling.spatial(x, rank), per_axis(kernel_size, rank), strides, per_axis(padding, rank, 0))
    usual = tuple((size - 1) * step + kernel - 2 * pad for size, kernel, step, pad in axes)
    sizes = per_axis(output_size or usual, rank)
    if len(output_size or usual) != rank or any(abs(a - b) >= step for a, b, step in zip(sizes, usual, strides)):
        raise ValueError(f"the output's size must be within a stride of {usual}")
    leading, room = x.shape[:-rank], math.prod(sizes)
    require_room(math.prod(leading) * room)
    places = indices.mid.astype(np.int64).reshape(math.prod(leading), math.prod(x.shape[-rank:]))
    outside = (places < 0) | (places >= room)
    targets = (np.where(outside, 0, places) + room * np.arange(len(places))[:, None]).ravel()
    sources, hits = np.full(len(places) * room, -1), np.bincount(targets, minlength=len(places) * room)
    sources[targets] = np.arange(targets.size)
    repeated = (hits[targets] > 1).reshape(x.shape)
    guarded = sloped(x, (x, lambda: x.lift(np.ones(x.shape)).undecided(repeated)))
    result = move(guarded, lambda a: np.append(a, a.dtype.type(0))[sources].reshape(*leading, *sizes))
    return result.undecided((hits > 1).reshape(result.shape)).undefined_at(np.full(result.shape, outside.any()))


def local_response_norm(x: Ball, size: int, alpha: float, beta: float, k: float) -> Ball:
    axis = x.math.row_axes + 1  # That of the channels.
    if x.ndim < axis + 2 or size < 1 or not x.shape[axis]:
        raise ValueError("it takes a batch of channels with a spatial axis, and a positive size")
    squares = move(stored(x * x), lambda a: np.moveaxis(a, axis, -1))
    taps = windows.flat_taps([windows.positions(x.shape[axis], size, 1, size // 2, 1)], (x.shape[axis],))
    mean = stored(averaged(total(windows.gather(squares, taps, 1), -1), size))
    mean = move(mean, lambda a: np.moveaxis(a, -1, axis))
    return quotient(x, stored(f.power(stored(stored(mean * alpha) + k), x.lift(beta))))


def convolve(a: Ball, v: Ball, mode: str) -> Ball:
    return _slid(a, v, mode, lambda short, _: (short - 1) // 2)


def correlate(a: Ball, v: Ball, mode: str) -> Ball:
    """Slide `v` over `a`. numpy swaps them if the second is the longer, which moves the centre of an even length."""
    reflected = move(complexes.conj(v), np.flip)
    return _slid(a, reflected, mode, lambda short, swapped: (short if swapped else short - 1) // 2)


def _slid(a: Ball, v: Ball, mode: str, centre: Callable[[int, bool], int]) -> Ball:
    """Convolve two vectors. `centre` gives where the mode "same" starts, from the shorter length and any swap."""
    if a.ndim != 1 or v.ndim != 1 or not a.mid.size * v.mid.size or mode not in ("full", "same", "valid"):
        raise ValueError("it takes two vectors that are not empty, and the mode 'full', 'same' or 'valid'")
    swapped = v.shape > a.shape
    signal, kernel = (v, a) if swapped else (a, v)
    (long,), (short,) = signal.shape, kernel.shape
    start = {"full": 0, "same": centre(short, swapped), "valid": short - 1}[mode]
    count = {"full": long + short - 1, "same": long, "valid": long - short + 1}[mode]
    taps = windows.flat_taps([windows.positions(count, short, 1, -start, -1)], (long,))
    result = reshape(arrays.matmul(windows.gather(signal, taps, 1), reshape(kernel, (short, 1))), (count,))
    # One kernel multiplies an infinite weight by the padding's zero, and another leaves that tap out.
    return result.undecided((taps < 0) @ ~np.isfinite(kernel.mid)) if a.math.floating else result


def _op(name: str, family: str, draw: str, reference: Callable[..., Ball], params: Any, **fields: Any) -> Operator:
    fields = {"dtypes": FLOATS, "weight": 1.5, **fields}
    return Operator(name, family, draw, reference, params=params, derivatives=2, **fields)


PATCH = {"kernel_size": 1, "dilation": 1, "padding": 0, "stride": 1}
WINDOW = {"window_dimensions": 1, "window_strides": 1, "padding": "valid", "base_dilation": 1, "window_dilation": 1}
POOL = {"kernel_size": 2, "stride": None}
RESPONSE = {"size": 1, "alpha": 1e-4, "beta": 0.75, "k": 1.0}
PATCHES = {"dtypes": FLOATS + COMPLEX + BOOL, "row_rule": in_the_batch}
MOVING = {"dtypes": ALL, "result": "kept", "weight": 1, "aliases_input": "maybe"}
OPERATORS = [
    _op("unfold", "patches", "patches", unfold, PATCH, aliases=("im2col",), aliases_input="maybe", **PATCHES),
    _op("fold", "patches", "patches", fold, {"output_size": 1, **PATCH}, aliases=("col2im",), **PATCHES),
    _op("pixel_shuffle", "patches", "shuffled_pixels", pixel_shuffle, {"factor": 1}, **MOVING),
    _op("pixel_unshuffle", "patches", "shuffled_pixels", pixel_unshuffle, {"factor": 1}, **MOVING),
    _op("channel_shuffle", "patches", "shuffled_channels", channel_shuffle, {"groups": 1}, **MOVING),
    *(
        _op(f"reduce_window_{name}", "pooling", "window", functools.partial(reduce_window, sign), WINDOW, dtypes=dtypes)
        for name, sign, dtypes in (("sum", 0, NUMBERS + COMPLEX), ("max", 1, REAL), ("min", -1, REAL))
    ),
    *(
        _op(
            f"lp_pool{rank}d", "pooling", "lp_pool", in_any_order(functools.partial(lp_pool, rank)),
            {"norm_type": 2.0, **POOL, "ceil_mode": False}, rank=rank, weight=1, row_rule=unchanged,
        )
        for rank in (1, 2, 3)
    ),
    *(
        _op(
            f"max_unpool{rank}d", "pooling", "max_unpool", functools.partial(max_unpool, rank),
            {**POOL, "padding": 0, "output_size": None}, rank=rank, unpromoted=(1,), weight=1,
        )
        for rank in (1, 2, 3)
    ),
    _op(
        "local_response_norm", "normalization", "local_response", in_any_order(local_response_norm), RESPONSE,
        row_rule=unchanged,
    ),
    _op("convolve", "convolution", "signals", convolve, {"mode": "full"}, dtypes=ALL),
    _op("correlate", "convolution", "signals", correlate, {"mode": "valid"}, dtypes=ALL),
]  # fmt: skip
