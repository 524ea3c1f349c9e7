"""Scaled products with a term added: linear layers, the BLAS family and the elementwise `op_tensor` kernel.

A kernel that is not fused keeps each stage `stored` in an array, where a half type has its own narrow range.
"""

import functools
import operator

import numpy as np

from difffuzz.case.dtypes import COMPLEX, FORMATS, HALVES, NUMBERS, Array, Format, cast, limits
from difffuzz.case.operator import Operator, Part
from difffuzz.case.quick import replace
from difffuzz.exact import arrays, summation_orders
from difffuzz.exact.arrays import move, stored
from difffuzz.exact.ball import Ball, Pullback, link
from difffuzz.exact.gradient import variable
from difffuzz.exact.pullback import pull_back
from difffuzz.operators.elementwise.standard import maximum, minimum
from difffuzz.operators.linalg.products import product_operator
from difffuzz.operators.rows import broadcasting
from difffuzz.operators.validate import require

OPERATIONS = {"add": operator.add, "multiply": operator.mul, "minimum": minimum, "maximum": maximum}


def _scaled(x: Ball, factor: float) -> Ball:
    """Scale a broadcast or a matrix product. Its gradient may take the factor before that step's sum, or after."""
    if not x.math.floating and (factor % 1 or not limits(x.math.dtype)[0] <= factor <= limits(x.math.dtype)[1]):
        raise ValueError(f"{x.math.dtype} cannot hold the factor {factor}")

    def times(y: Ball) -> Ball:
        return stored(stored(y) * factor)

    def either_order(source: Ball, back: Pullback, g: Ball) -> Ball:
        before, after = (_summed_like(back(each), source) for each in (times(g), g))
        return before.widened(times(after).spread)

    edges = [(source, functools.partial(either_order, source, back)) for source, back in x.parents or ()]
    return x if factor == 1 else replace(times(x), parents=link(*edges))


def _summed_like(g: Ball, x: Ball) -> Ball:
    """Sum a gradient over the axes along which `x` was broadcast."""
    source = variable(x)
    return pull_back(arrays.broadcast(source, g.shape), g, [source])[0]


def _blended(x: Ball, c: Ball | None, beta: float) -> Ball:
    """Return x + beta * c. As in BLAS, a beta of zero means that c is not read, so that its NaNs do not spread."""
    if c is not None and np.broadcast_shapes(c.shape, x.shape) != x.shape:
        raise ValueError(f"a term of shape {c.shape} cannot be added to a result of shape {x.shape}")
    if c is None or beta == 0:
        return x.either_zero()
    term = _scaled(arrays.broadcast(c, x.shape), beta)
    result = (stored(x) + term).either_zero()
    if x.math.dtype not in HALVES or not np.any(np.isinf(result.rad)):
        return result
    # Storing x first may overflow. If the sum overflows to the same side, both ways give that infinity.
    fused = x + term
    overflows = np.isinf(cast(np.fmax(np.abs(fused.mid) - fused.spread, 0), x.math.dtype))
    overflows &= (np.sign(fused.mid) == np.sign(x.mid)) & ~x.sign_unknown
    return replace(result, rad=np.where(overflows, fused.rad, result.rad))


def op_tensor(a: Ball, b: Ball, c: Ball, operation: str, alpha1: float, alpha2: float, beta: float) -> Ball:
    require(operation in OPERATIONS, f"the operation must be one of {', '.join(OPERATIONS)}")
    if not a.shape == c.shape == np.broadcast_shapes(a.shape, b.shape):
        raise ValueError("A and C must have one shape, to which B broadcasts")
    scaled = (_scaled(arrays.broadcast(x, c.shape), alpha) for x, alpha in ((a, alpha1), (b, alpha2)))
    return _blended(OPERATIONS[operation](*scaled), c, beta)


def _magnitudes(x: Ball) -> Array:
    return np.where(np.isfinite(x.mid), np.abs(x.mid), 0).astype(np.float64)


def _rounded(x: Ball, form: Format, roundings: int, sizes: Array, whole: Array) -> Ball:
    """Grant roundings of terms whose sizes add up to `sizes`. Small enough integers need none.

    The range is the accumulator's in any case, so the parts of a half type's sum must not overflow.
    """
    lost = np.where(whole & (sizes <= 2.0**form.digits), 0, roundings * (form.unit * sizes + form.tiny * (sizes > 0)))
    return x.widened(lost).undecided(~(sizes + lost <= x.math.accumulator.largest))


def _leaves_range(x: Ball, alpha: float, axis: int) -> Array:
    """Mark the rows or columns in which scaling an element overflows or underflows."""
    sizes, form = _magnitudes(x), x.math.accumulator
    outside = (abs(alpha) * sizes > form.largest) | (abs(alpha) * sizes < form.normal)
    return np.any(outside & (sizes > 0), axis, keepdims=True)


def _overflows_in_three_products(a: Ball, b: Ball) -> Array:
    """Mark where a complex product may overflow if it is taken as three real ones, as torch's convolutions do.

    One of those multiplies the sums of the real and imaginary parts, and the other two are then subtracted from it.
    """
    left, right = _magnitudes(a), _magnitudes(b)
    largest = np.maximum(left.max(-1, keepdims=True, initial=0), right.max(-2, keepdims=True, initial=0))
    return ~(np.maximum(np.sqrt(2) * largest, 3 * (left @ right)) <= a.math.accumulator.largest)


def gemm(a: Ball, b: Ball, c: Ball | None = None, alpha: float = 1, beta: float = 1, parts: int = 1) -> Ball:
    """Return alpha * (a @ b) + beta * c, for stacks of matrices. The contraction may be `parts` separate products."""
    product = arrays.matmul(a, b)
    result = _blended(_scaled(product, alpha), c, beta)
    added = [] if c is None or beta == 0 else [c]
    if a.math.dtype in COMPLEX:  # A kernel may multiply by a complex 1, which spreads one part's NaN to the other.
        result = result.undecided(~np.isfinite(result.mid) | _overflows_in_three_products(a, b))
    if not a.math.floating or (alpha == parts == 1 and not added):
        return result
    sizes = abs(alpha) * (_magnitudes(a) @ _magnitudes(b)) + sum(abs(beta) * _magnitudes(x) for x in added)
    whole = arrays.whole_products(a, b) & (alpha % 1 == beta % 1 == 0)
    for x in added:
        whole = whole & x.exact & (x.mid == np.rint(x.mid))
    # A fused kernel starts its accumulator at beta * c and scales term by term, so all of that rounds at each step.
    roundings = a.shape[-1] + 1
    if a.math.follows_order:  # This order takes the place of the product's own.
        start = sum(beta * np.where(np.isfinite(x.mid), x.mid, 0) for x in added)
        unrounded = alpha * (a.mid @ b.mid - product.mid)
        of_order = summation_orders.of_product(alpha * a.mid, b.mid, a.math, start)
        error = np.nan_to_num(unrounded, posinf=0, neginf=0) + of_order
        result, roundings = replace(result, mid=result.mid + error), 2
    result = _rounded(result, a.math.accumulator, roundings, sizes, whole)
    if abs(alpha) not in (0, 1):  # BLAS may scale either matrix first.
        result = result.undecided(_leaves_range(a, alpha, -1) | _leaves_range(b, alpha, -2))
    if parts > 1:  # Each is stored once before they are added up. That does not excuse a running sum in a half type.
        result = _rounded(result, FORMATS[a.math.dtype], 1, sizes, whole)
    # With an alpha of zero BLAS does not read the matrices, where the formula takes their NaNs.
    return result.undefined_at(~np.isfinite(product.mid) & (alpha == 0))


def _require_ranks(operands: tuple[Ball, ...], *ranks: int) -> None:
    require(
        tuple(len(x.row_shape) for x in operands) == ranks,
        f"the factors must have {' and '.join(map(str, ranks))} axes",
    )


def linear(x: Ball, weight: Ball, bias: Ball | None = None) -> Ball:
    if weight.ndim != 2 or not x.ndim or (bias is not None and bias.shape != weight.shape[:1]):
        raise ValueError("it takes an input (..., in), a weight (out, in) and a bias (out,)")
    rows = arrays.reshape(x, (arrays.count(x, tuple(range(x.ndim - 1))), x.shape[-1]))
    return arrays.reshape(gemm(rows, arrays.transposed(weight), bias), (*x.shape[:-1], weight.shape[0]))


def addmm(c: Ball, a: Ball, b: Ball, beta: float, alpha: float) -> Ball:
    _require_ranks((a, b), 2, 2)
    return gemm(a, b, c, alpha, beta)


def addmv(c: Ball, a: Ball, vector: Ball, beta: float, alpha: float) -> Ball:
    _require_ranks((a, vector), 2, 1)
    column = gemm(a, move(vector, lambda v: v[:, None]), move(c, lambda v: v[..., None]), alpha, beta)
    return _reshaped(column, a.shape[:1])


def _reshaped(x: Ball, shape: tuple[int, ...]) -> Ball:
    flat = arrays.reshape(x, shape)
    return flat if x.undefined is None else flat.undefined_at(x.undefined.reshape(shape))


def _require_batches(a: Ball, b: Ball) -> None:
    _require_ranks((a, b), 3, 3)
    require(a.row_shape[::2] == b.row_shape[:2], f"batches of shapes {a.shape} and {b.shape} cannot be multiplied")


def baddbmm(c: Ball, a: Ball, b: Ball, beta: float, alpha: float) -> Ball:
    _require_batches(a, b)
    return gemm(a, b, c, alpha, beta)


def addbmm(c: Ball, a: Ball, b: Ball, beta: float, alpha: float) -> Ball:
    """Add up a batch of products, as one long contraction."""
    _require_batches(a, b)
    length = a.shape[0] * a.shape[2]
    left = move(a, lambda v: v.swapaxes(0, 1).reshape(a.shape[1], length))
    return gemm(left, arrays.reshape(b, (length, b.shape[2])), c, alpha, beta, parts=a.shape[0])


SCALED = {"dtypes": NUMBERS + COMPLEX, "params": {"beta": 1, "alpha": 1}, "built_on": (Part("matmul", (1, 2)),)}
OPERATORS = [
    Operator(
        "op_tensor", "kernel", "op_tensor", op_tensor, ("float32", "float64", "float16"),
        params={"operation": "add", "alpha1": 1, "alpha2": 1, "beta": 0}, derivatives=2, weight=10,
        row_rule=broadcasting,
    ),
    product_operator(linear, 6, built_on=(Part("matmul", (0, 1), transposes_last=True),)),
    product_operator(addmm, 4, row_rule=broadcasting, **SCALED),
    product_operator(addmv, 3, **SCALED),
    product_operator(addbmm, 3, **SCALED),
    product_operator(baddbmm, 4, row_rule=broadcasting, **SCALED),
]  # fmt: skip
