"""What torch does on purpose."""

import functools
import itertools

import numpy as np

from difffuzz.case.dtypes import COMPLEX, FINITE, FLOATS, FORMATS, Array
from difffuzz.case.edit import with_call, with_values
from difffuzz.case.model import Case, View
from difffuzz.exact.ball import Arithmetic
from difffuzz.oracle import models
from difffuzz.oracle.comparison import Comparison, Masks, References
from difffuzz.oracle.policies.record import Policy

EXTREMAL_VALUES = "https://docs.pytorch.org/docs/stable/notes/numerical_accuracy.html#extremal-values"
PRODUCTS = ("cross", "inner", "kron", "outer", "vecdot", "tensordot")
SOFTPLUS_THRESHOLD = 20


def _overflows_with_exp(c: Comparison) -> Masks:
    """Past the point where exp(|x|) overflows, though half of it would still fit. A half type is widened first."""
    dtype = c.reading.dtype
    if dtype not in FLOATS or c.case.gradient:
        return models.nothing(c)
    mid = c.expected()[0].mid
    return [(np.abs(mid) > Arithmetic(dtype).accumulator.largest / 2.001) & (c.got[0] == np.sign(mid) * np.inf)]


def _float8_saturates(c: Comparison) -> Masks:
    """A result does, and so does an operand of another dtype, such as a Python number."""
    if c.reading.dtype != FINITE:
        return models.nothing(c)
    case, largest = c.case, FORMATS[FINITE].largest
    for view in (view for view in case.inputs if case.dtype_of(view) not in ("bool", FINITE)):
        case = with_values(case, view, np.clip(case.read(view).real.astype(float), -largest, largest))
    clipped = Comparison(References(case), c.outcome)
    return list(map(np.logical_or, models.saturates(clipped), clipped.right))


def _overwrites_a_factor(c: Comparison) -> Masks:
    call = c.case.call
    factors = [arg.buffer for arg in call.args[-2:] if isinstance(arg, View)]
    return [np.full(c.got[0].shape, call.out is not None and call.out.buffer in factors)]


def _autocast_chooses(c: Comparison) -> Masks:
    eligible = c.case.dtype in ("float32", "float16", "bfloat16")
    return [np.asarray(eligible and c.outcome.outputs[0].dtype in ("bfloat16", "float32"))]


def _softplus_is_linear(c: Comparison) -> Masks:
    case = c.case
    x = c.operand(case.inputs[0])
    slope = c.operand(case.seeds[0]) if case.gradient else 1
    # At the threshold itself, either side's derivative is right.
    return [(x * case.call.params["beta"] >= SOFTPLUS_THRESHOLD) & (c.got[0] == (x, slope, 0)[case.gradient])]


def _takes_the_lower_median(c: Comparison) -> Masks:
    lower = Comparison(References(with_call(c.case, params={**c.case.call.params, "lower": True})), c.outcome)
    return lower.right


def _negative_zero_has_no_angle(c: Comparison) -> Masks:
    if c.case.dtype in COMPLEX:
        return models.nothing(c)
    return [(c.operand(c.case.inputs[0]) == 0) & (c.got[0] == 0)]


def _sum_of_powers_overflows(c: Comparison) -> Masks:
    order = c.case.call.params["ord"]
    if isinstance(order, str) or order <= 1 or c.case.gradient or c.reading.dtype not in FORMATS:
        return models.nothing(c)
    norm, largest = c.expected()[0], Arithmetic(c.reading.dtype).accumulator.largest
    return [(np.abs(norm.mid) + norm.rad >= largest ** (1 / order)) & (c.got[0] == np.inf)]


def _a_product_overflows(c: Comparison) -> Masks:
    """Only the elements that such a product goes into. The reference shows which, given NaN in its factors' place."""
    case = c.case
    if c.reading.dtype not in FORMATS or (case.op in ("kron", "outer", "vector_norm") and not case.gradient):
        return models.nothing(c)  # The values of these are judged as any other's.
    fused = case.op in ("layer_norm", "batch_norm")  # Their products are never stored in a half type.
    room = (Arithmetic(c.reading.dtype).accumulator if fused else FORMATS[c.reading.dtype]).largest
    marked = case
    for view, partner in _partners(case):
        if case.dtype_of(view) in FORMATS:
            too_large = np.abs(case.read(view)) * partner > room
            marked = with_values(marked, view, np.where(too_large, np.nan, marked.read(view)))
    reached = [np.isnan(each.mid) for each in Comparison(References(marked), c.outcome).expected()]
    if case.op in PRODUCTS and case.op != "cross":  # A large factor need not meet its largest partner.
        sizes = case
        for view in case.views:
            sizes = with_values(sizes, view, np.abs(case.read(view)))
        totals = Comparison(References(sizes), c.outcome).expected()
        reached = [mask & ~(np.abs(total.mid) <= room) for mask, total in zip(reached, totals)]
    return [mask & ~np.isfinite(got) for mask, got in zip(reached, c.got)]


def _partners(case: Case) -> list[tuple[View, Array]]:
    """Each factor, with the size of the most that it may be multiplied by."""

    def peak(view: View, beside: View) -> Array:
        sizes = np.abs(case.read(view)).reshape(case.rows, view.size).astype(np.longdouble)
        return np.fmax.reduce(sizes, 1, initial=0).reshape(-1, *(1,) * len(beside.shape))

    factors = [view for view in (*case.call.args, *case.seeds) if isinstance(view, View)]
    if not case.op.endswith("norm"):
        return [(one, peak(other, one)) for one, other in itertools.permutations(factors, 2)]
    partners = [(factors[0], np.abs(case.read(factors[0])).astype(np.longdouble))]
    if case.op == "batch_norm" and case.cotangent and case.call.args[1] and not case.call.params["training"]:
        # The running mean times the cotangent is summed over a channel before it is scaled.
        count = case.cotangent.size / max(factors[1].size, 1)
        partners.append((factors[1], peak(case.cotangent, factors[1]) * count))
    return partners


def _a_step_overflows(c: Comparison) -> Masks:
    """Within a small constant of the limit. sinc scales its operand first and divides by it last."""
    if c.reading.dtype not in FORMATS or c.case.gradient:
        return models.nothing(c)
    x, step = np.abs(c.operand(c.case.inputs[0]).astype(np.clongdouble)), np.abs(c.expected()[0].mid)
    step = np.fmax(x, step * x) if c.case.op == "sinc" else step
    lost = ~np.isfinite(c.got[0]) if c.case.op == "sinc" or c.reading.dtype in COMPLEX else c.got[0] == np.inf
    return [np.isfinite(x) & lost & (step > Arithmetic(c.reading.dtype).accumulator.largest / 8)]


def _a_square_overflows(c: Comparison) -> Masks:
    if c.reading.dtype not in FORMATS or not c.case.gradient:
        return models.nothing(c)
    x = np.abs(c.operand(c.case.inputs[0]))
    return [np.isfinite(x) & np.isnan(c.got[0]) & (x > Arithmetic(c.reading.dtype).accumulator.largest ** 0.5)]


def _a_complex_quotient_overflows(c: Comparison) -> Masks:
    if c.reading.dtype not in COMPLEX or c.case.gradient:
        return models.nothing(c)
    operands = [c.operand(view).astype(np.complex128) for view in c.case.inputs]
    peak = functools.reduce(np.maximum, [np.abs(part) for each in operands for part in (each.real, each.imag)])
    lost = ~np.isfinite(c.got[0]) | (c.got[0] == 0)
    return [lost & np.isfinite(peak) & (peak > FORMATS[c.reading.dtype].largest / 2)]


def _a_complex_reciprocal_overflows(c: Comparison) -> Masks:
    if c.reading.dtype not in COMPLEX or c.case.gradient:
        return models.nothing(c)
    size = np.abs(c.operand(c.case.inputs[-1]).astype(np.clongdouble))
    return [~np.isfinite(c.got[0]) & (size > 0) & (size * FORMATS[c.reading.dtype].largest < 1)]


POLICIES = [
    Policy(
        "scalar-wraps",
        "torch",
        "An integer scalar or 0-d operand is wrapped into the array's dtype, in comparisons too.",
        "https://github.com/pytorch/pytorch/pull/78881",
        models.wraps_operands,
    ),
    Policy(
        "early-overflow",
        "torch",
        "On the CPU, sinh and cosh round very large results to infinity.",
        "the docstrings of torch.sinh and torch.cosh",
        _overflows_with_exp,
        ops=("sinh", "cosh"),
        only_cpu=True,
    ),
    Policy(
        "float8-saturates",
        "torch",
        "What is too large for float8_e4m3fn becomes ±448, where JAX and torch before 2.12 give NaN.",
        "https://github.com/pytorch/pytorch/pull/178817",
        _float8_saturates,
    ),
    Policy(
        "uint8-truth",
        "torch",
        "any and all of a uint8 array give uint8.",
        "the docstrings of torch.any and torch.all",
        lambda c: [np.asarray(c.outcome.outputs[0].dtype == c.case.dtype == "uint8")],
        ops=("any", "all"),
        dtype=True,
    ),
    Policy(
        "product-in-place",
        "torch",
        "A matrix product does not support an out= that is one of its factors.",
        "https://github.com/pytorch/pytorch/issues/87551",
        _overwrites_a_factor,
        ops=("matmul", "addmm", "addmv", "addbmm", "baddbmm"),
    ),
    *(
        Policy(
            "autocast",
            backend,
            "Autocast runs each operator in the dtype that it chooses for it.",
            "the docstring of torch.autocast",
            _autocast_chooses,
            dtype=True,
        )
        for backend in ("torch:autocast", "torch:cuda:autocast")
    ),
    Policy(
        "softplus-threshold",
        "torch",
        "softplus is the identity where its input times beta is above 20.",
        "the docstring of torch.nn.functional.softplus",
        _softplus_is_linear,
        ops=("softplus",),
    ),
    Policy(
        "lower-median",
        "torch",
        "The median of an even number of elements is the lower of the two in the middle.",
        "the docstrings of torch.median and torch.nanmedian",
        _takes_the_lower_median,
        ops=("median", "nanmedian"),
    ),
    Policy(
        "angle-of-negative-zero",
        "torch",
        "The angle of a real number that is not negative is zero, even for -0.0.",
        "the note in the docstring of torch.angle",
        _negative_zero_has_no_angle,
        ops=("angle",),
    ),
    Policy(
        "norm-overflows",
        "torch",
        "A norm is infinite once the sum of its powers overflows, though the norm itself would fit.",
        EXTREMAL_VALUES,
        _sum_of_powers_overflows,
        ops=("vector_norm",),
    ),
    Policy(
        "product-overflows",
        "torch",
        "Linear algebra and norms may give an infinity or NaN once a product of two inputs overflows.",
        EXTREMAL_VALUES,
        _a_product_overflows,
        ops=(*PRODUCTS, "vector_norm", "group_norm", "layer_norm", "batch_norm"),
    ),
    Policy(
        "step-overflows",
        "torch",
        "With an input or a result next to the largest float, an intermediate may overflow and the result with it.",
        EXTREMAL_VALUES,
        _a_step_overflows,
        ops=("sinc", "gammaln", "hardswish", "gelu", "expm1"),
    ),
    Policy(
        "square-overflows",
        "torch",
        "A derivative of gelu may be NaN once the square of its input overflows.",
        EXTREMAL_VALUES,
        _a_square_overflows,
        ops=("gelu",),
    ),
    Policy(
        "complex-quotient-overflows",
        "torch",
        "Complex division, and sgn with it, may give 0, an infinity or NaN for a part above half the largest float.",
        "https://github.com/pytorch/pytorch/pull/92539",
        _a_complex_quotient_overflows,
        ops=("divide", "reciprocal", "sign"),
    ),
    Policy(
        "complex-reciprocal-overflows",
        "torch",
        "Complex division, and sgn with it, may give an infinity or NaN where the divisor's reciprocal overflows.",
        EXTREMAL_VALUES,
        _a_complex_reciprocal_overflows,
        ops=("divide", "sign"),
    ),
]
