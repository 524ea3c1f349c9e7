"""The reference is the true value in the tails too, where the formulas that frameworks use cancel."""

import itertools
import sys

import mpmath as mp
import numpy as np
import pytest

from difffuzz.case.edit import with_values
from difffuzz.exact.precise import to_mpmath
from difffuzz.operators.catalogue import BUILT_IN
from difffuzz.operators.evaluate import Reading, evaluate
from difffuzz.operators.operands import build_case

BITS = 1000  # A second difference loses 2 * STEP_BITS, and 100 more for each 1e-30 in the answer.
STEP_BITS = 60
SIZES = (1e-30, 1e-9, 1 - 2.0**-20, 1 + 2.0**-20, 9.25, 25.25, 45.25, 1e6 + 0.25, 1e15 + 0.25)
POINTS = [(sign * size,) for size in SIZES for sign in (1, -1)]
PAIRS = list(itertools.permutations((1e-20, 0.7, -0.3, 45.3, 1.1e12), 2))


def sigmoid(x):
    return 1 / (1 + mp.exp(-x))


def softplus(x):
    return mp.log1p(mp.exp(x))


def logsumexp(*xs):
    return mp.log(sum(map(mp.exp, xs)))


def erfinv(x):
    return mp.findroot(lambda y: mp.erf(y) - x, mp.erfinv(x)) if abs(x) < 1 else mp.nan


def gelu_by_tanh(x):
    return x * (1 + mp.tanh(mp.sqrt(2 / mp.pi) * (x + 0.044715 * x**3))) / 2


SAME_NAME = "sqrt exp expm1 log log1p log10 sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh erf erfc"
UNARY = {name: getattr(mp, name) for name in SAME_NAME.split()} | {
    "log2": lambda x: mp.log(x, 2),
    "exp2": lambda x: 2**x,
    "cbrt": lambda x: mp.sign(x) * mp.cbrt(abs(x)),
    "rsqrt": lambda x: 1 / mp.sqrt(x),
    "reciprocal": lambda x: 1 / x,
    "square": lambda x: x * x,
    "sinc": mp.sincpi,
    "erfcx": lambda x: mp.exp(x * x) * mp.erfc(x),
    "erfinv": erfinv,
    "ndtr": mp.ncdf,
    "log_ndtr": lambda x: mp.log(mp.ncdf(x)),
    "ndtri": lambda p: mp.sqrt(2) * erfinv(2 * p - 1),
    "i0": lambda x: mp.besseli(0, x),
    "i1": lambda x: mp.besseli(1, x),
    "i0e": lambda x: mp.besseli(0, x) * mp.exp(-abs(x)),
    "i1e": lambda x: mp.besseli(1, x) * mp.exp(-abs(x)),
    "logit": lambda x: mp.log(x / (1 - x)),
    "entr": lambda x: -x * mp.log(x),
    "gammaln": lambda x: mp.loggamma(x).real,
    "digamma": lambda x: mp.digamma(x) if x > 0 else mp.digamma(1 - x) - mp.pi * mp.cospi(x) / mp.sinpi(x),
    "sigmoid": sigmoid,
    "silu": lambda x: x * sigmoid(x),
    "gelu": lambda x: x * mp.ncdf(x),
    "softplus": softplus,
    "elu": lambda x: x if x > 0 else mp.expm1(x),
    "hardswish": lambda x: x * min(max(x + 3, 0), 6) / 6,
}
BINARY = {
    "multiply": lambda x, y: x * y,
    "divide": lambda x, y: x / y,
    "pow": lambda x, y: x**y,
    "atan2": mp.atan2,
    "hypot": mp.hypot,
    "copysign": lambda x, y: abs(x) * mp.sign(y),
    "logaddexp": logsumexp,
    "logaddexp2": lambda x, y: mp.log(2**x + 2**y, 2),
    "xlogy": lambda x, y: x * mp.log(y),
    "xlog1py": lambda x, y: x * mp.log1p(y),
}
# Their slopes are constant between kinks, so they have no tails.
PIECEWISE_LINEAR = """
    add subtract remainder fmod maximum minimum clip abs negative positive sign conj real ceil floor round trunc where
    ldexp fmax fmin nan_to_num deg2rad rad2deg relu leaky_relu hardtanh
"""
SURE = [(x, label) for x in (45.0, -45.0, 1e-20) for label in (0.0, 1.0)]
ELEMENTWISE = [
    *((name, {}, formula, POINTS) for name, formula in UNARY.items()),
    *((name, {}, formula, PAIRS) for name, formula in BINARY.items()),
    ("logaddexp", {}, logsumexp, [(1e15, 1e15 + 1)]),
    ("gelu", {"approximate": "tanh"}, gelu_by_tanh, POINTS),
    ("softplus", {"beta": 2}, lambda x: softplus(2 * x) / 2, POINTS),
    ("binary_cross_entropy_with_logits", {}, lambda x, t: t * softplus(-x) + (1 - t) * softplus(x), SURE),
    ("multilabel_soft_margin_loss", {}, lambda x, t: t * softplus(-x) + (1 - t) * softplus(x), SURE[:4]),
    ("binary_cross_entropy", {}, lambda x, t: (t - 1) * mp.log1p(-x) - t * mp.log(x), SURE[4:]),
    ("soft_margin_loss", {}, lambda x, t: softplus(-x * t), SURE[1::2]),
]


def derivative(formula, point, *positions):
    """Differentiate for each of these operands in turn, by central differences."""
    if not positions:
        return formula(*point)
    position, *others = positions
    step = mp.ldexp(min(abs(point[position]), 1) or 2.0**-200, -STEP_BITS)
    moved = ([x + sign * step if i == position else x for i, x in enumerate(point)] for sign in (1, -1))
    ahead, behind = (derivative(formula, each, *others) for each in moved)
    return (ahead - behind) / (2 * step)


def reference(case):
    """Return the precise values, which must lie well within the bounds of the fast reference."""
    fast, precise = (evaluate(case, Reading(case.dtype, precise=each)) for each in (False, True))
    for quick, slow in zip(fast, precise, strict=True):
        assert not np.any(np.abs(slow.mid - quick.mid) > quick.rad + 1e-15 * np.abs(slow.mid))
    return [each.mid.ravel() for each in precise]


def is_true(got, formula, point, positions):
    """Compare with mpmath. Where the function has no real value, or one out of range, anything will do."""
    with mp.workprec(BITS):
        point = [mp.mpf(float(x)) for x in point]
        value = formula(*point)
        if mp.im(value) or not abs(value) < sys.float_info.max:
            return True
        true = derivative(formula, point, *positions)
        if mp.im(true) or not abs(true) < sys.float_info.max:
            return True
        return abs(to_mpmath(got) - true) <= 1e-12 * abs(true) + 1e-100


def test_no_differentiable_elementwise_operator_is_left_out():
    differentiable = {name for name, op in BUILT_IN.items() if op.elementwise and op.derivatives}
    assert differentiable - {*UNARY, *BINARY} == set(PIECEWISE_LINEAR.split())


@pytest.mark.parametrize("name, params, formula, points", ELEMENTWISE, ids=[each[0] for each in ELEMENTWISE])
def test_values_and_derivatives_in_the_tails(name, params, formula, points):
    wrong = []
    for point, order in itertools.product(points, range(BUILT_IN[name].derivatives + 1)):
        case = build_case(name, [np.array([x]) for x in point], params, gradient=order)
        each_positions = itertools.product(range(len(case.variables)), repeat=order)
        for (got,), positions in zip(reference(case), each_positions, strict=True):
            if not is_true(got, formula, point, positions):
                wrong.append((point, positions, got))
    assert not wrong


FIRST_OF_A_ROW = {
    "softmax": lambda *xs: mp.exp(xs[0] - logsumexp(*xs)),
    "log_softmax": lambda *xs: xs[0] - logsumexp(*xs),
    "logsumexp": logsumexp,
    "cross_entropy": lambda *xs: logsumexp(*xs) - xs[0],
}


@pytest.mark.parametrize("name", FIRST_OF_A_ROW)
@pytest.mark.parametrize("row", [(45, 0, -1), (0, 45, -1), (0, -45, -46), (1e15, 1e15 + 1, 1e15 - 40)])
@pytest.mark.parametrize("nest", [(), ("vjp",), ("jvp",), ("vjp", "vjp"), ("vjp", "jvp"), ("jvp", "jvp")], ids=str)
def test_a_row_in_which_one_element_has_nearly_all_the_weight(name, row, nest):
    """Each seed picks the first element, so that the first of the answer is a derivative for that alone."""
    labels = [np.int64([0])] if name == "cross_entropy" else []
    case = build_case(name, [np.float64([row]), *labels], {}, transforms=nest)
    for view in case.seeds:
        case = with_values(case, view, np.eye(1, view.size).reshape(1, *view.shape))
    assert is_true(reference(case)[0][0], FIRST_OF_A_ROW[name], row, [0] * len(nest))
