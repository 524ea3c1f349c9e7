"""Resizing images, one axis at a time: the modes of torch's `interpolate`, and `jax.image.resize`."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from difffuzz.case.dtypes import ALL, FLOATS, Array
from difffuzz.case.model import Shape
from difffuzz.case.operator import Operator
from difffuzz.case.quick import replace
from difffuzz.exact import arrays
from difffuzz.exact.arrays import move
from difffuzz.exact.ball import Arithmetic, Ball
from difffuzz.operators.nn import filters
from difffuzz.operators.nn.filters import Filter
from difffuzz.operators.nn.pooling import adaptive_avg_pool
from difffuzz.operators.nn.windows import per_axis, require_room
from difffuzz.operators.rows import in_the_batch
from difffuzz.operators.validate import require

# For each mode, its spatial axes and its filter without antialiasing and with it.
MODES: dict[str, tuple[int, Filter | None, Filter | None]] = {
    "linear": (1, filters.LINEAR, None),
    "bilinear": (2, filters.LINEAR, filters.LINEAR),
    "trilinear": (3, filters.LINEAR, None),
    "bicubic": (2, filters.SHARP_CUBIC, filters.CUBIC),
    "lanczos": (2, None, filters.LANCZOS3),
}
METHODS = {"linear": filters.LINEAR, "cubic": filters.CUBIC, "lanczos3": filters.LANCZOS3, "lanczos5": filters.LANCZOS5}
POSITION_TYPES: tuple[Any, ...] = (np.float32, np.float64)
POSITION_ROUNDINGS = 4  # Two in the step between samples, one in the product with it, and one in the shift.
FIXED_POINT = 255 * 2.0**-14  # What a tap of a byte image loses to a weight that is held in 16 bits.


class ResizedAxis(NamedTuple):
    """One axis that is resized."""

    position: int
    size: int
    length: int  # Of the result.
    factor: float | None = None  # Where it is given, it and not the lengths sets the step between samples.

    def step(self, kind: Any) -> Array:
        return kind(1 / np.longdouble(self.factor)) if self.factor else kind(self.size) / kind(self.length)


def _axes(shape: Shape, size: Any, scale_factor: Any, recompute_scale_factor: bool) -> list[ResizedAxis]:
    """Return the spatial axes with their new lengths. A size wins over the default factor."""
    sizes = shape[2:]
    if not 1 <= len(sizes) <= 3 or 0 in shape[1:]:
        raise ValueError("the input must have a batch, channels and up to three spatial axes, and no empty image")
    given = scale_factor if size is None else size
    each = given if isinstance(given, tuple) else (given,) * len(sizes)
    require(len(each) == len(sizes), f"{given} is not one number for each spatial axis")
    lengths = per_axis(each if size is not None else tuple(int(n * by) for n, by in zip(sizes, each)), len(sizes))
    require_room(math.prod(shape[:2]) * math.prod(map(max, sizes, lengths)))
    factors = each if size is None and not recompute_scale_factor else (None,) * len(sizes)
    return [ResizedAxis(2 + i, *fields) for i, fields in enumerate(zip(sizes, lengths, factors))]


def _shortcuts(shape: Shape, size: Any, scale_factor: Any, recompute_scale_factor: bool, **_: bool) -> set[str]:
    """Name the special paths that a kernel may take for this call."""
    axes = _axes(shape, size, scale_factor, recompute_scale_factor)
    found = {
        "kept or doubled": any(a.length in (a.size, 2 * a.size) and a.factor not in (None, 1, 2) for a in axes),
        "one column": axes[-1].length == 1,
    }
    return {name for name in found if found[name]}


def _nearest_along(x: Ball, axis: ResizedAxis, shift: float) -> Ball:
    """Take along an axis whichever samples a real formula for the nearest position reaches, in float32 or wider."""
    found = []
    for kind in POSITION_TYPES:
        centres, one = np.arange(axis.length, dtype=kind) + kind(shift), kind(1)
        above, below = (one, kind(axis.factor)) if axis.factor else (kind(axis.size), kind(axis.length))
        found += [centres * axis.step(kind), centres * above / below, centres * above * (one / below)]
        found += [centres * (above * (one / below)), centres / (below / above)]
    low, high = (np.minimum(end(found, 0).astype(np.int64), axis.size - 1) for end in (np.min, np.max))
    choices = [arrays.take(x, each, axis.position) for each in (low, high)]
    return filters.any_of(choices, (low == high).reshape(-1, *[1] * (x.ndim - 1 - axis.position)))


def nearest(shift: float, x: Ball, **lengths: Any) -> Ball:
    return functools.reduce(functools.partial(_nearest_along, shift=shift), _axes(x.shape, **lengths), x)


def area(x: Ball, **lengths: Any) -> Ball:
    return adaptive_avg_pool(x.ndim - 2, x, tuple(axis.length for axis in _axes(x.shape, **lengths)))


@functools.lru_cache(6)  # Each row asks again, and for bytes the comparison does too.
def _weights(
    math: Arithmetic, axis: ResizedAxis, kernel: Filter, corners: bool, blur: bool, repeat: bool
) -> tuple[Array, Ball]:
    """Return each result's taps and their weights. Past the edge, the last sample is repeated or taps are dropped."""
    wide = np.longdouble
    step = wide(axis.size - 1) / (axis.length - 1 or np.inf) if corners else axis.step(wide)
    shift, stretch = 0 if corners else 0.5, max(step, wide(1)) if blur else wide(1)
    centres = (np.arange(axis.length, dtype=wide)[:, None] + shift) * step - shift
    slack = POSITION_ROUNDINGS * math.accumulator.unit * (centres + 1)
    first = np.ceil(centres - slack - kernel.support * stretch).astype(np.int64)
    last = np.floor(centres + slack + kernel.support * stretch)
    count = int(np.max(last - first)) + 2  # At an edge, a tap more is read.
    require_room(axis.length * count)
    taps = first + np.arange(count)
    fine = replace(math, dtype="float64" if math.dtype == "float64" else "float32")  # Positions are never halves.
    stretch_error = 3 * fine.unit * kernel.support if blur else 0.0
    weights = kernel(fine.exactly((taps - centres) / stretch).widened(slack / stretch + stretch_error))
    if not repeat:
        weights = arrays.where((taps >= 0) & (taps < axis.size), weights, fine.exactly(0))
        weights = weights / arrays.total(weights, -1, True)
    # In a half type, one weight of a pair may be taken from the other once that is rounded.
    lost = math.unit * (weights.spread > 0) if repeat and math != fine else 0.0
    return np.clip(taps, 0, axis.size - 1), Ball(weights.mid, weights.spread + lost, math, unrounded=True, signed=False)


def _filtered(x: Ball, axis: ResizedAxis, taps: Array, weights: Ball) -> Ball:
    """Resize one axis, by blending the samples at these taps."""
    require_room(x.mid.size // axis.size * taps.size)
    samples = move(x, lambda a: np.moveaxis(a, axis.position, -1)[..., taps])
    return move(arrays.stored(filters.blended(samples, weights), x.math), lambda a: np.moveaxis(a, -1, axis.position))


def _passes(
    mode: str, x: Ball, align_corners: bool = False, antialias: bool = False, **lengths: Any
) -> list[tuple[ResizedAxis, Array, Ball]]:
    """Return each spatial axis with its taps and weights."""
    rank, plain, smooth = MODES[mode]
    blur = antialias or not plain
    kernel = smooth if blur else plain
    if x.ndim != rank + 2 or not kernel:
        raise ValueError(f"the mode {mode} needs {rank} spatial axes")
    axes = _axes(x.shape, **lengths)
    return [(axis, *_weights(x.math, axis, kernel, align_corners, blur, not blur)) for axis in axes]


def interpolate(mode: str, x: Ball, **params: Any) -> Ball:
    if not x.math.floating:
        nearest, _, _ = _bytes(mode, x.mid, **params)
        return x.math.exactly(nearest)
    for each in reversed(_passes(mode, x, **params)):
        x = _filtered(x, *each)
    return x


def _bytes(mode: str, image: Array, **params: Any) -> tuple[Array, Array, Array]:
    """Return the nearest, lowest and highest answers for bytes."""
    # Passes may go in any order, each rounded and clipped.
    x = Arithmetic("float32").exactly(image)
    passes, ends = _passes(mode, x, **params), []
    for order in passes, passes[::-1]:
        y = x
        for axis, taps, weights in order:
            y = _filtered(y, axis, taps, weights).widened(0.5 + FIXED_POINT * taps.shape[1])
            if axis is order[0][0]:
                y = y.widened(np.abs(y.mid - np.clip(y.mid, 0, 255)))
        ends += [y.mid - y.rad, y.mid + y.rad]
    nearest, low, high = (np.clip(each, 0, 255) for each in (np.rint(y.mid), np.min(ends, 0), np.max(ends, 0)))
    return nearest.astype(np.uint8), low, high


def _as_the_nearest_byte(mode: str, got: Array, image: Array, **params: Any) -> Array:
    """Map each right answer for a byte image to the reference's."""
    if got.dtype != np.uint8:
        return got
    nearest, low, high = _bytes(mode, image, **params)
    return np.where((low <= got) & (got <= high), nearest, got)


def _changed(x: Ball, shape: Shape | None) -> list[ResizedAxis]:
    """Return the axes whose length changes."""
    lengths = x.shape if shape is None else shape
    if len(lengths) != x.ndim or min((*lengths, *x.shape), default=1) < 1:
        raise ValueError("the shape must have a length for each axis, and none may be empty")
    require_room(math.prod(map(max, x.shape, lengths)))
    return [ResizedAxis(i, size, length) for i, (size, length) in enumerate(zip(x.shape, lengths)) if size != length]


def resize_nearest(x: Ball, shape: Shape | None) -> Ball:
    return functools.reduce(functools.partial(_nearest_along, shift=0.5), _changed(x, shape), x)


def resize(x: Ball, shape: Shape | None, method: str, antialias: bool) -> Ball:
    """Follow `jax.image.resize`."""
    # It may be a product with dense matrices, whose zeros carry an infinity or NaN along every axis that changes.
    require(method in METHODS, f"the method must be one of {', '.join(METHODS)}")
    axes = _changed(x, shape)
    ambiguous = np.any(~np.isfinite(x.mid), tuple(axis.position for axis in axes), keepdims=True) & bool(axes)
    for axis in axes:
        x = _filtered(x, axis, *_weights(x.math, axis, METHODS[method], False, antialias, False))
    return arrays.broadcast(x, x.shape).undecided(ambiguous)  # Only a step keeps the link to an operand.


LENGTHS = {"size": None, "scale_factor": 2.0, "recompute_scale_factor": False}
BYTES = (*FLOATS, "uint8")


def _mode(name: str, reference: Callable[..., Ball], dtypes: tuple[str, ...], *flags: str, **fields: Any) -> Operator:
    params = {**LENGTHS, **dict.fromkeys(flags, False)}
    return Operator(
        f"interpolate_{name}", "resizing", "interpolate", reference, dtypes, params=params, derivatives=2, weight=3,
        shortcuts=_shortcuts, row_rule=in_the_batch, **fields,
    )  # fmt: skip


def _filtering(mode: str, *flags: str) -> Operator:
    rank, reference = MODES[mode][0], functools.partial(interpolate, mode)
    if rank != 2:
        return _mode(mode, reference, FLOATS, *flags, rank=rank)
    return _mode(mode, reference, BYTES, *flags, rank=rank, untie=functools.partial(_as_the_nearest_byte, mode))


def _keeping_the_rows(reference: Callable[..., Ball], x: Ball, shape: Shape | None, **params: Any) -> Ball:
    """Resize all rows at once, as one more axis that keeps its length."""
    return reference(x, None if shape is None else (x.shape[0], *shape), **params)


def _to_a_shape(name: str, **fields: Any) -> Operator:
    return Operator(name, "resizing", "resized_image", derivatives=2, row_rule=_keeping_the_rows, **fields)


PIXELS = (*BYTES, "bool")
RESIZE = {"shape": None, "method": "linear", "antialias": True}
OPERATORS = [
    _mode("nearest", functools.partial(nearest, 0), BYTES),
    _mode("nearest_exact", functools.partial(nearest, 0.5), BYTES),
    _mode("area", area, FLOATS),
    _filtering("linear", "align_corners"),
    _filtering("bilinear", "align_corners", "antialias"),
    _filtering("trilinear", "align_corners"),
    _filtering("bicubic", "align_corners", "antialias"),
    _filtering("lanczos"),
    _to_a_shape("resize_image", reference=resize, dtypes=PIXELS, result="float", params=RESIZE, weight=4),
    _to_a_shape("resize_image_nearest", reference=resize_nearest, dtypes=ALL, result="kept", params={"shape": None}),
]
