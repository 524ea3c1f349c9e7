"""What torch does on purpose."""

import functools
import itertools

import numpy as np

from difffuzz.case.dtypes import COMPLEX, FINITE, FLOATS, FORMATS, Array
from difffuzz.case.edit import map_values, with_params, with_values
from difffuzz.case.model import Case, View
from difffuzz.exact.ball import Arithmetic
from difffuzz.oracle import models
from difffuzz.oracle.comparison import Comparison, Masks
from difffuzz.oracle.policies.record import Policy

EXTREMAL_VALUES = "https://docs.pytorch.org/docs/stable/notes/numerical_accuracy.html#extremal-values"
PRODUCTS = ("cross", "inner", "kron", "outer", "vecdot", "tensordot")
SOFTPLUS_THRESHOLD = 20


def _largest_step(comparison: Comparison) -> float:
    """Return the largest number that a step can hold. A half type is widened first."""
    return Arithmetic(comparison.dtype).accumulator.largest


def _overflows_with_exp(comparison: Comparison) -> Masks:
    """Predict an infinity past the point where exp(|x|) overflows, though half of it would still fit."""
    mid = comparison.expected()[0].mid
    return [(np.abs(mid) > _largest_step(comparison) / 2.001) & (comparison.got[0] == np.sign(mid) * np.inf)]


def _float8_saturates(comparison: Comparison) -> Masks:
    """Let a result saturate, and an operand of another dtype too, such as a Python number."""
    case, largest = comparison.case, FORMATS[FINITE].largest
    others = [view for view in case.inputs if case.dtype_of(view) not in ("bool", FINITE)]
    case = map_values(case, others, lambda x, _: np.clip(x.real.astype(float), -largest, largest))
    clipped = comparison.against(case)
    return list(map(np.logical_or, models.saturates(clipped), clipped.right))


def _overwrites_a_factor(comparison: Comparison) -> Masks:
    call = comparison.case.call
    factors = [arg.buffer for arg in call.args[-2:] if isinstance(arg, View)]
    return [np.full(comparison.got[0].shape, call.out is not None and call.out.buffer in factors)]


def _autocast_chooses(comparison: Comparison) -> Masks:
    case = comparison.case
    eligible = any(case.dtype_of(view) in ("float32", "float16", "bfloat16") for view in case.inputs)
    return [np.asarray(eligible and comparison.result_dtype in ("bfloat16", "float32"))]


def _softplus_is_linear(comparison: Comparison) -> Masks:
    case, x = comparison.case, comparison.first_operand
    derivatives = [x, comparison.operand(case.seeds[0]) if case.gradient else 1, 0]  # Of the identity, by order.
    # At the threshold itself, either side's derivative is right.
    return [(x * case.call.params["beta"] >= SOFTPLUS_THRESHOLD) & (comparison.got[0] == derivatives[case.gradient])]


def _takes_the_lower_median(comparison: Comparison) -> Masks:
    return comparison.against(with_params(comparison.case, lower=True)).right


def _negative_zero_has_no_angle(comparison: Comparison) -> Masks:
    if comparison.case.dtype in COMPLEX:
        return models.nothing(comparison)
    return [(comparison.first_operand == 0) & (comparison.got[0] == 0)]


def _sum_of_powers_overflows(comparison: Comparison) -> Masks:
    order = comparison.case.call.params["ord"]
    if isinstance(order, str) or order <= 1 or comparison.case.gradient or comparison.dtype not in FORMATS:
        return models.nothing(comparison)
    norm, largest = comparison.expected()[0], _largest_step(comparison)
    return [(np.abs(norm.mid) + norm.rad >= largest ** (1 / order)) & (comparison.got[0] == np.inf)]


def _a_product_overflows(comparison: Comparison) -> Masks:
    """Mark the elements that such a product goes into. The reference shows which, given NaN for its factors."""
    case = comparison.case
    if comparison.dtype not in FORMATS or (case.op in ("kron", "outer", "vector_norm") and not case.gradient):
        return models.nothing(comparison)  # The values of these are judged as any other's.
    fused = case.op in ("layer_norm", "batch_norm")  # Their products are never stored in a half type.
    room = _largest_step(comparison) if fused else FORMATS[comparison.dtype].largest
    marked = case
    for view, partner in _partners(case):
        if case.dtype_of(view) in FORMATS:
            too_large = np.abs(case.read(view)) * partner > room
            marked = with_values(marked, view, np.where(too_large, np.nan, marked.read(view)))
    reached = [np.isnan(each.mid) for each in comparison.against(marked).expected()]
    if case.op in PRODUCTS and case.op != "cross":  # A large factor need not meet its largest partner.
        totals = comparison.against(map_values(case, case.views, lambda x, _: np.abs(x))).expected()
        reached = [mask & ~(np.abs(total.mid) <= room) for mask, total in zip(reached, totals)]
    return [mask & ~np.isfinite(got) for mask, got in zip(reached, comparison.got)]


def _partners(case: Case) -> list[tuple[View, Array]]:
    """Return each factor, with the size of the most that it may be multiplied by."""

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


def _a_step_overflows(comparison: Comparison) -> Masks:
    """Allow an overflow within a small factor of the limit. sinc scales its operand first and divides by it last."""
    x, step = np.abs(comparison.first_operand.astype(np.clongdouble)), np.abs(comparison.expected()[0].mid)
    got, is_sinc = comparison.got[0], comparison.case.op == "sinc"
    step = np.fmax(x, step * x) if is_sinc else step
    lost = ~np.isfinite(got) if is_sinc or comparison.dtype in COMPLEX else got == np.inf
    return [np.isfinite(x) & lost & (step > _largest_step(comparison) / 8)]


def _a_square_overflows(comparison: Comparison) -> Masks:
    if comparison.dtype not in FORMATS or not comparison.case.gradient:
        return models.nothing(comparison)
    x = np.abs(comparison.first_operand)
    return [np.isfinite(x) & np.isnan(comparison.got[0]) & (x > _largest_step(comparison) ** 0.5)]


def _a_complex_quotient_overflows(comparison: Comparison) -> Masks:
    operands = [comparison.operand(view).astype(np.complex128) for view in comparison.case.inputs]
    peak = functools.reduce(np.maximum, [np.abs(part) for each in operands for part in (each.real, each.imag)])
    lost = ~np.isfinite(comparison.got[0]) | (comparison.got[0] == 0)
    return [lost & np.isfinite(peak) & (peak > FORMATS[comparison.dtype].largest / 2)]


def _a_complex_reciprocal_overflows(comparison: Comparison) -> Masks:
    size = np.abs(comparison.operand(comparison.case.inputs[-1]).astype(np.clongdouble))
    return [~np.isfinite(comparison.got[0]) & (size > 0) & (size * FORMATS[comparison.dtype].largest < 1)]


POLICIES = [
    Policy("scalar-wraps", "torch",
           "An integer scalar or 0-d operand is wrapped into the array's dtype, in comparisons too.",
           "https://github.com/pytorch/pytorch/pull/78881", models.wraps_operands),
    Policy("early-overflow", "torch",
           "On the CPU, sinh and cosh round very large results to infinity.",
           "the docstrings of torch.sinh and torch.cosh", _overflows_with_exp, ops=("sinh", "cosh"), works_in=FLOATS,
           gradients=False, only_cpu=True),
    Policy("float8-saturates", "torch",
           "What is too large for float8_e4m3fn becomes ±448, where JAX and torch before 2.13 give NaN.",
           "https://github.com/pytorch/pytorch/pull/178817", _float8_saturates, works_in=(FINITE,)),
    Policy("uint8-truth", "torch",
           "any and all of a uint8 array give uint8.",
           "the docstrings of torch.any and torch.all",
           lambda comparison: [np.asarray(comparison.result_dtype == comparison.case.dtype == "uint8")],
           ops=("any", "all"), dtype=True),
    Policy("product-in-place", "torch",
           "A matrix product does not support an out= that is one of its factors.",
           "https://github.com/pytorch/pytorch/issues/87551", _overwrites_a_factor,
           ops=("matmul", "addmm", "addmv", "addbmm", "baddbmm")),
    Policy("autocast", "torch:autocast",
           "Autocast runs each operator in the dtype that it chooses for it.",
           "the docstring of torch.autocast", _autocast_chooses, dtype=True),
    Policy("softplus-threshold", "torch",
           "softplus is the identity where its input times beta is above 20.",
           "the docstring of torch.nn.functional.softplus", _softplus_is_linear, ops=("softplus",)),
    Policy("lower-median", "torch",
           "The median of an even number of elements is the lower of the two in the middle.",
           "the docstrings of torch.median and torch.nanmedian", _takes_the_lower_median, ops=("median", "nanmedian")),
    Policy("angle-of-negative-zero", "torch",
           "The angle of a real number that is not negative is zero, even for -0.0.",
           "the note in the docstring of torch.angle", _negative_zero_has_no_angle, ops=("angle",)),
    Policy("norm-overflows", "torch",
           "A norm is infinite once the sum of its powers overflows, though the norm itself would fit.",
           EXTREMAL_VALUES, _sum_of_powers_overflows, ops=("vector_norm",)),
    Policy("product-overflows", "torch",
           "Linear algebra and norms may give an infinity or NaN once a product of two inputs overflows.",
           EXTREMAL_VALUES, _a_product_overflows,
           ops=(*PRODUCTS, "vector_norm", "group_norm", "layer_norm", "batch_norm")),
    Policy("step-overflows", "torch",
           "With an input or a result next to the largest float, an intermediate may overflow and the result with it.",
           EXTREMAL_VALUES, _a_step_overflows, ops=("sinc", "gammaln", "hardswish", "gelu", "expm1"), works_in=FORMATS,
           gradients=False),
    Policy("square-overflows", "torch",
           "A derivative of gelu may be NaN once the square of its input overflows.",
           EXTREMAL_VALUES, _a_square_overflows, ops=("gelu",)),
    Policy("complex-quotient-overflows", "torch",
           "Complex division, and sgn with it, may give 0, an infinity or NaN for a part above half the largest float.",
           "https://github.com/pytorch/pytorch/pull/92539", _a_complex_quotient_overflows,
           ops=("divide", "reciprocal", "sign"), works_in=COMPLEX, gradients=False),
    Policy("complex-reciprocal-overflows", "torch",
           "Complex division, and sgn with it, may give an infinity or NaN where the divisor's reciprocal overflows.",
           EXTREMAL_VALUES, _a_complex_reciprocal_overflows, ops=("divide", "sign"), works_in=COMPLEX, gradients=False),
]  # fmt: skip
