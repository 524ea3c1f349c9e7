"""Layer, RMS, group and batch normalisation, with torch's operands and parameters."""

import math
from collections.abc import Callable
from typing import Any

from difffuzz.case.dtypes import FLOATS
from difffuzz.case.model import Shape
from difffuzz.case.operator import Operator
from difffuzz.exact import arrays
from difffuzz.exact import functions as f
from difffuzz.exact.arrays import reshape
from difffuzz.exact.ball import Ball
from difffuzz.operators.nn import activations
from difffuzz.operators.nn.moments import Moments, affine, inverse_deviation, standardize
from difffuzz.operators.rows import unchanged
from difffuzz.operators.validate import require

FUSED: dict[str, Callable[[Ball], Ball]] = {
    "relu": activations.relu,
    "leaky_relu": lambda x: activations.leaky_relu(x, 0.01),
    "sigmoid": activations.sigmoid,
}


def _spread(parameter: Ball | None, shape: Shape, over: Shape, x: Ball) -> Ball | None:
    """Check that a parameter has `shape`, and give it the last axes `over`, to broadcast against `x`."""
    if parameter is not None and parameter.row_shape != shape:
        raise ValueError(f"a parameter has shape {parameter.shape}, where the input needs {shape}")
    return parameter and arrays.with_rank(reshape(parameter, (*x.rows, *over)), x.ndim)


def _over_last_axes(
    x: Ball, weight: Ball | None, bias: Ball | None, given: int | Shape | None, eps: float, centred: bool
) -> Ball:
    """Normalise over the given shape, or else over that of the weight or bias, or else over the last axis."""
    parameter = weight or bias
    shape = (given,) if isinstance(given, int) else given or (parameter.row_shape if parameter else x.shape[-1:])
    require(shape and x.shape[-len(shape) :] == shape, f"the input's shape {x.shape} does not end in {shape}")
    normal, moments = standardize(x, tuple(range(-len(shape), 0)), eps, centred)
    return affine(normal, x, moments, _spread(weight, shape, shape, x), _spread(bias, shape, shape, x))


def layer_norm(
    x: Ball, weight: Ball | None = None, bias: Ball | None = None, *, normalized_shape: int | Shape | None, eps: float
) -> Ball:
    return _over_last_axes(x, weight, bias, normalized_shape, eps, centred=True)


def rms_norm(x: Ball, weight: Ball | None = None, *, normalized_shape: int | Shape | None, eps: float) -> Ball:
    return _over_last_axes(x, weight, None, normalized_shape, eps, centred=False)


def group_norm(x: Ball, weight: Ball | None = None, bias: Ball | None = None, *, num_groups: int, eps: float) -> Ball:
    shape = x.row_shape
    if len(shape) < 2 or not 0 < num_groups <= max(shape[1], 1) or shape[1] % num_groups:
        raise ValueError(f"the channels of shape {shape} do not make {num_groups} groups")
    channels = (num_groups, shape[1] // num_groups)
    grouped = reshape(x, (*x.rows, shape[0], *channels, math.prod(shape[2:])))
    normal, moments = standardize(grouped, (-2, -1), eps)
    weight, bias = (_spread(each, shape[1:2], (*channels, 1), grouped) for each in (weight, bias))
    return reshape(affine(normal, grouped, moments, weight, bias), x.shape)


def _blend(running: Ball, fresh: Ball, momentum: float) -> Ball:
    return running * (1 - running.lift(momentum)) + fresh * momentum


def _train(
    x: Ball, axes: tuple[int, ...], mean: Ball | None, variance: Ball | None, momentum: float, eps: float
) -> tuple[Ball, Moments, list[Ball]]:
    """Standardise by the batch's own statistics. Also return those that `batch_norm` gives."""
    count = arrays.count(x, axes)
    require(count >= 2, "training needs more than one value for each statistic")
    normal, moments = standardize(x, axes, eps)
    saved = [moments.mean, moments.inverse]
    if mean is None or variance is None:
        return normal, moments, saved
    unbiased = f.within(moments.variance * (count / (count - 1)), 1)
    return normal, moments, [_blend(mean, moments.mean, momentum), _blend(variance, unbiased, momentum), *saved]


def _infer(
    x: Ball, mean: Ball | None, variance: Ball | None, inverse: bool, eps: float
) -> tuple[Ball, Moments, list[Ball]]:
    """Standardise by the running statistics, and return them too."""
    if mean is None or variance is None:
        raise ValueError("inference needs a running mean and variance")
    require(not (variance.mid < 0).any(), "a variance is negative")
    moments = Moments(mean, variance, variance if inverse else inverse_deviation(variance, eps))
    return (x - mean) * moments.inverse, moments, [mean, variance]


def batch_norm(
    x: Ball, running_mean: Ball | None = None, running_var: Ball | None = None, weight: Ball | None = None,
    bias: Ball | None = None,
    *, training: bool, momentum: float, eps: float, spatial: bool, inverse_variance: bool, activation: str | None,
) -> tuple[Ball, ...]:  # fmt: skip
    """Return the result; the new running mean and variance, if given; in training, the mean and inverse deviation.

    Statistics are per channel if `spatial`, and otherwise per activation, over the batch axis alone. With
    `inverse_variance`, inference takes `running_var` for 1 / sqrt(variance + eps), as MIOpen and cuDNN save it.
    """
    if len(x.row_shape) < 2 or (running_mean is None) != (running_var is None) or (training and inverse_variance):
        raise ValueError("it takes a batch of channels, both statistics or neither, and an inverse only in inference")
    require(activation in (None, *FUSED), f"activation must be one of {', '.join(FUSED)}")
    batch, _, *image = arrays.axes_in_a_row(x)
    axes, shape = ((batch, *image), x.row_shape[1:2]) if spatial else ((batch,), x.row_shape[1:])
    kept = arrays.kept_shape(x, axes)[batch:]
    mean, variance, weight, bias = (_spread(each, shape, kept, x) for each in (running_mean, running_var, weight, bias))
    normal, moments, statistics = (
        _train(x, axes, mean, variance, momentum, eps) if training else _infer(x, mean, variance, inverse_variance, eps)
    )
    result = affine(normal, x, moments, weight, bias)
    if activation:  # Unless the two share a kernel, what is between them is stored, and may overflow.
        result = FUSED[activation](arrays.stored(result))
    return result, *(reshape(each, (*x.rows, *shape)).either_zero() for each in statistics)


def _operator(reference: Callable[..., Any], params: dict[str, Any], **fields: Any) -> Operator:
    name, params = reference.__name__, {**params, "eps": 1e-5}
    fields = {"mixed_precision": True, "derivatives": 2, "row_rule": unchanged, **fields}
    return Operator(name, "normalization", name, reference, FLOATS, "float", params, **fields)


BATCH = {"training": False, "momentum": 0.1, "spatial": True, "inverse_variance": False, "activation": None}

OPERATORS = [
    _operator(layer_norm, {"normalized_shape": None}, weight=8),
    _operator(rms_norm, {"normalized_shape": None}, weight=5),
    _operator(group_norm, {"num_groups": 1}, weight=8),
    _operator(batch_norm, BATCH, updates=(1, 2), results=("result", "statistics"), weight=24),
]
