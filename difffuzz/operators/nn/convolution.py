"""Convolutions and their transposes, with torch's parameters and order of axes. Each is the other's gradient."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from difffuzz.case.dtypes import COMPLEX, FLOATS, Array
from difffuzz.case.model import Shape
from difffuzz.case.operator import Operator
from difffuzz.exact import arrays
from difffuzz.exact.arrays import move
from difffuzz.exact.ball import Ball, depending
from difffuzz.operators.linalg.blas import gemm
from difffuzz.operators.nn import windows
from difffuzz.operators.nn.windows import Sizes, per_axis, reach
from difffuzz.operators.validate import require

DTYPES = (*FLOATS, *COMPLEX, "int32", "int64", "int8", "uint8", "bool")


class ConvAxis(NamedTuple):
    """One spatial axis. A convolution goes from its `fine` length to its `coarse` one, and the transpose goes back."""

    fine: int
    coarse: int
    kernel: int
    stride: int
    padding: int
    dilation: int
    spacing: int = 1  # Between the elements of the fine axis, with holes that count as padding.

    def taps(self, transposed: bool) -> Array:
        """Return for each output position the input positions that the kernel meets."""
        if not transposed:
            spread = windows.positions(self.coarse, self.kernel, self.stride, self.padding, self.dilation)
            return windows.unspread(spread, self.spacing)
        spread = windows.positions(self.fine, self.kernel, self.spacing, -self.padding, -self.dilation)
        return windows.unspread(spread, self.stride)


def _not_finite(x: Ball) -> Array:
    return ~np.isfinite(x.mid) if x.math.floating else np.zeros(x.shape, bool)


def _convolve(x: Ball, weight: Ball, bias: Ball | None, axes: list[ConvAxis], groups: int, transposed: bool) -> Ball:
    """Take, for each group, one product of its filters with the patches of the whole batch."""
    batch, sizes = x.shape[0], tuple(axis.fine if transposed else axis.coarse for axis in axes)
    taps = windows.flat_taps([axis.taps(transposed) for axis in axes], x.shape[2:])
    filters = arrays.reshape(weight, (groups, weight.shape[0] // groups, weight.shape[1], taps.shape[1]))
    filters = move(filters, lambda w: w.swapaxes(1, 2)) if transposed else filters
    _, outputs, inputs, _ = filters.shape
    if x.shape[1] != groups * inputs or (bias is not None and bias.shape != (groups * outputs,)):
        raise ValueError(f"the weight is for {groups * inputs} input and {groups * outputs} output channels")
    windows.require_room(groups * outputs * batch * len(taps))
    length = inputs * taps.shape[1]
    patches = move(
        windows.gather(x, taps, len(axes)),
        lambda p: p.transpose(1, 3, 0, 2).reshape(groups, length, batch * len(taps)),
    )
    column = None if bias is None else arrays.reshape(bias, (groups, outputs, 1))
    matrices = arrays.reshape(filters, (groups, outputs, length))
    # The textbook transpose takes one product for each tap, and the weight's gradient one for each sample.
    product = gemm(matrices.constant(), patches.constant(), column, parts=taps.shape[1] if transposed else 1)
    product = depending(product, matrices, lambda g: gemm(g, arrays.transposed(patches), parts=batch))
    # One kernel multiplies an infinite weight by the padding's zero, and another leaves that tap out.
    ambiguous = _not_finite(filters).any(2) @ np.tile(taps.T < 0, batch)
    result = move(product.undecided(ambiguous), lambda y: y.reshape(groups * outputs, batch, *sizes).swapaxes(0, 1))
    return depending(result, x, lambda g: _convolve(g, weight, None, axes, groups, not transposed))


def _layer(x: Ball, weight: Ball, bias: Ball | None, axes: list[ConvAxis], groups: int, transposed: bool) -> Ball:
    """Convolve an input that may lack its batch axis."""
    require(groups >= 1 and weight.shape[0] % groups == 0, f"{weight.shape[0]} channels cannot form {groups} groups")
    if x.ndim == weight.ndim:
        return _convolve(x, weight, bias, axes, groups, transposed)
    result = _convolve(arrays.reshape(x, (1, *x.shape)), weight, bias, axes, groups, transposed)
    return arrays.reshape(result, result.shape[1:])


def _spatial(x: Ball, weight: Ball, rank: int) -> tuple[Shape, Shape]:
    if weight.ndim != rank + 2 or x.ndim not in (rank + 1, rank + 2) or 0 in (*weight.shape, *x.shape[-rank:]):
        raise ValueError(f"the input and the weight must each have {rank} spatial axes that are not empty")
    return x.shape[-rank:], weight.shape[2:]


def conv(
    rank: int, x: Ball, weight: Ball, bias: Ball | None = None, *,
    stride: Sizes, padding: Sizes | str, dilation: Sizes, groups: int,
) -> Ball:  # fmt: skip
    strides, dilations = per_axis(stride, rank), per_axis(dilation, rank)
    require(padding != "same" or max(strides) <= 1, "the padding 'same' needs a stride of 1")
    paddings = per_axis(0 if padding in ("same", "valid") else padding, rank, 0)
    axes = []
    for size, kernel, step, pad, gap in zip(*_spatial(x, weight, rank), strides, paddings, dilations):
        both_sides = reach(kernel, gap) - 1 if padding == "same" else 2 * pad
        length = (size + both_sides - reach(kernel, gap)) // step + 1
        axes.append(ConvAxis(size, length, kernel, step, both_sides // 2, gap))
    return _layer(x, weight, bias, axes, groups, transposed=False)


def padded_conv(
    rank: int, x: Ball, weight: Ball, bias: Ball | None = None, *,
    stride: Sizes, padding: Any, input_dilation: Sizes, dilation: Sizes, groups: int,
) -> Ball:  # fmt: skip
    """Convolve as XLA does. The input is spread out first, and then padded or cut by a word or two numbers an axis."""
    require(bias is None, "it takes no bias")
    steps = per_axis(stride, rank), per_axis(dilation, rank), per_axis(input_dilation, rank)
    paddings = (padding,) * rank if isinstance(padding, str) else padding
    require(len(paddings) == rank, "there must be a padding for each spatial axis")
    axes = []
    for size, kernel, step, gap, spacing, pad in zip(*_spatial(x, weight, rank), *steps, paddings):
        length, span = reach(size, spacing), reach(kernel, gap)
        before, after = windows.edges(pad, length, span, step)
        axes.append(ConvAxis(size, (length + before + after - span) // step + 1, kernel, step, before, gap, spacing))
    return _layer(x, weight, None, axes, groups, transposed=False)


def conv_transpose(
    rank: int, x: Ball, weight: Ball, bias: Ball | None = None, *,
    stride: Sizes, padding: Sizes, output_padding: Sizes, groups: int, dilation: Sizes,
) -> Ball:  # fmt: skip
    steps = per_axis(stride, rank), per_axis(padding, rank, 0), per_axis(dilation, rank)
    axes, extras = [], per_axis(output_padding, rank, 0)
    for size, kernel, step, pad, gap, extra in zip(*_spatial(x, weight, rank), *steps, extras):
        require(extra < max(step, gap), "the output padding must be less than the stride or the dilation")
        axes.append(ConvAxis((size - 1) * step - 2 * pad + reach(kernel, gap) + extra, size, kernel, step, pad, gap))
    return _layer(x, weight, bias, axes, groups, transposed=True)


def _rows_as_groups(
    reference: Callable[..., Ball], x: Ball, weight: Ball, bias: Ball | None = None, *, groups: int, **params: Any
) -> Ball:
    """Convolve all rows at once, each in groups of channels of its own."""
    rows, channels = x.shape[0], x.ndim - weight.ndim + 1  # The latter is an axis: 1, or 0 without a batch.

    def joined(y: Ball, axis: int) -> Ball:
        return arrays.reshape(y, (*y.shape[:axis], rows * y.shape[axis + 1], *y.shape[axis + 2 :]))

    x = joined(arrays.swap_axes(x, 0, channels), channels)
    y = reference(x, joined(weight, 0), bias and joined(bias, 0), groups=rows * groups, **params)
    split = (*y.shape[:channels], rows, y.shape[channels] // rows, *y.shape[channels + 1 :])
    return arrays.swap_axes(arrays.reshape(y, split), 0, channels)


def _layers(reference: Callable[..., Ball], weights: tuple[int, ...], **extra: Any) -> list[Operator]:
    name, params = reference.__name__, {"stride": 1, "padding": 0, **extra, "dilation": 1, "groups": 1}
    return [
        Operator(
            f"{name}{rank}d", "convolution", name, functools.partial(reference, rank), DTYPES,
            params=params, rank=rank, derivatives=2, weight=weight, row_rule=_rows_as_groups,
        )
        for rank, weight in enumerate(weights, 1)
    ]  # fmt: skip


OPERATORS = [
    *_layers(conv, (4, 7, 4)),
    *_layers(conv_transpose, (3, 6, 3), output_padding=0),
    # Operators of their own, as an adapter for `conv2d` need not expect a pair for each axis, or a negative number.
    *_layers(padded_conv, (2, 3, 1), padding="valid", input_dilation=1),
]
