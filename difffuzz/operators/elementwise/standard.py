"""The array API standard's elementwise functions, with `fmod`, `trunc_divide`, `astype` and `where`."""

import operator
from collections.abc import Callable
from math import pi
from typing import Any

import numpy as np

from difffuzz.case.dtypes import ALL, BOOL, COMPLEX, FORMATS, INTEGERS, NUMBERS, Array, cast, limits, ulp
from difffuzz.case.operator import Operator
from difffuzz.case.quick import replace
from difffuzz.exact import arrays
from difffuzz.exact import complexes as c
from difffuzz.exact import functions as f
from difffuzz.exact.ball import Arithmetic, Ball, integer_radius
from difffuzz.operators.elementwise import integers
from difffuzz.operators.elementwise.integers import Reference, exact
from difffuzz.operators.elementwise.parts import elementwise
from difffuzz.operators.validate import require

SYMBOLS = {
    "add": "+", "subtract": "-", "multiply": "*", "divide": "/", "floor_divide": "//", "remainder": "%", "pow": "**",
    "bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "^", "bitwise_left_shift": "<<", "bitwise_right_shift": ">>",
    "equal": "==", "not_equal": "!=", "less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">=",
    "negative": "-", "positive": "+", "bitwise_invert": "~", "abs": "abs",
}  # fmt: skip
BITS = INTEGERS + BOOL
NUMERIC = NUMBERS + COMPLEX
EXP_EDGES = (11.09, -9.7, -17.3, 88.72, -87.33, -103.9, 709.78, -708.39, -745.1)
SINH_EDGES = (0, 11.78, 88.72, 89.41, -89.41, 709.78, 710.47, -710.47)
QUARTER_TURNS = tuple(k * pi / 2 for k in (1, -1, 2, 3, 4, 7, 100, 10001))
ROUNDING_EDGES = (0.5, -0.5, 1.5, 2.5, 1023.5, 2**22 + 0.5, 2**23, 2**31, 2**51 + 0.5, 2**52, 2**63)


def by_kind(floats: Reference, whole_numbers: Reference) -> Reference:
    """Make one reference from one for floats and one for integers."""
    return lambda *operands: (floats if operands[0].math.floating else whole_numbers)(*operands)


def or_complex(reals: Reference, complexes: Reference) -> Reference:
    """Make one reference from one for real numbers and one for complex numbers."""
    return lambda *operands: (complexes if operands[0].math.dtype in COMPLEX else reals)(*operands)


def identity(x: Ball) -> Ball:
    return x


def divide(x: Ball, y: Ball) -> Ball:
    return f.within(x / y, 2) if x.math.reciprocal or x.math.approximate else x / y


def reciprocal(x: Ball) -> Ball:
    return f.within(1 / x, 2) if x.math.approximate else 1 / x


def _whole_quotient(x: Ball, y: Ball, whole: f.Function) -> Ball:
    """Divide and make the quotient whole. It may be rounded before that, or not: 1 // 0.1 is 10 or 9."""
    dtype, quotient = x.math.dtype, divide(x, y)
    slack = quotient.rad + 2 * ulp(quotient.mid, dtype) * (abs(quotient.mid) * x.math.unit >= 1 / 8)
    # The carrier may round a quotient up to an integer that the exact one falls short of.
    nearly_whole = (quotient.mid == np.rint(quotient.mid)) & (np.fmod(x.mid, y.mid) != 0) & (quotient.mid != 0)
    slack = np.where(np.isfinite(quotient.mid), slack + nearly_whole * 0.5, 0)
    ends = [quotient.mid - slack, quotient.mid + slack]
    answers = [whole.fast(end) for end in ends] + [whole.fast(cast(end, dtype).astype(end.dtype)) for end in ends]
    result = arrays.between(np.minimum.reduce(answers), np.maximum.reduce(answers), x.math)
    overflows = np.isinf(answers[2]) & np.isinf(answers[3])
    result = replace(result, mid=np.where(overflows, quotient.mid, result.mid), rad=np.where(overflows, 0, result.rad))
    return replace(result.undecided(np.isinf(quotient.rad)), unrounded=True)


def floor_divide(x: Ball, y: Ball) -> Ball:
    # With one infinite operand the standard allows both its own answer and Python's.
    return _whole_quotient(x, y, f.floor).undefined_at((np.isinf(x.mid) ^ np.isinf(y.mid)) & ~np.isnan(x.mid + y.mid))


def power(x: Ball, y: Ball) -> Ball:
    """Raise x to y. A last bit decides whether a negative base gives NaN, and whether a base is exactly 1."""
    result = f.power(x, y) if y.exact else f.power(x, y).undecided((x.mid < 0) & (y.spread > 0))
    return result if x.exact else result.undecided(np.isnan(y.mid) & (x.spread > 0) & (abs(x.mid - 1) <= x.spread))


def logaddexp(x: Ball, y: Ball) -> Ball:
    """Return max + log1p(exp(-distance)). The two terms can cancel, so the budget is on each."""
    result = f.logaddexp(x, y)
    distance = np.abs(x.mid - y.mid)
    correction = np.log1p(np.exp(-distance))
    allowance = 2 * x.math.unit * correction * (f.ULPS + distance)
    return result.widened(np.where(np.isfinite(allowance), allowance, 0)).either_zero()


def nextafter(x: Ball, y: Ball) -> Ball:
    dtype = x.math.dtype
    start = np.clip(x.mid, -FORMATS[dtype].largest, FORMATS[dtype].largest)
    inward = (y.mid < x.mid) == (x.mid > 0)
    gap = ulp(np.where(inward, start * (1 - FORMATS[dtype].unit), start), dtype)
    moved = np.where(np.isinf(x.mid), start, start + np.where(y.mid > x.mid, gap, -gap))
    moved = np.where(moved == 0, np.copysign(0, x.mid), moved)
    mid = np.where(np.isnan(x.mid) | np.isnan(y.mid), np.nan, np.where(x.mid == y.mid, y.mid, moved))
    return Ball(mid, integer_radius(x, y), x.math)


def copysign(x: Ball, y: Ball) -> Ball:
    # IEEE 754 leaves the sign of a NaN open once it has been computed or converted.
    return f.copysign(x, y).undecided(np.isnan(y.mid) & (not y.untouched))


def signbit(x: Ball) -> Ball:
    if not x.math.floating:
        return f.compare(operator.lt, x, x.lift(0))
    return _truth(x, np.signbit(x.mid)).undecided(x.sign_unknown | (np.isnan(x.mid) & (not x.untouched)))


def _truth(x: Ball, values: Array) -> Ball:
    return Arithmetic("bool", x.math.precise).exactly(np.asarray(values, bool))


def _classify(test: Callable[[Array], Array]) -> Reference:
    return lambda x: _truth(x, test(x.mid if x.math.floating else np.zeros(x.shape))).undecided(np.isinf(x.spread))


def nonzero(x: Ball) -> Ball:
    return f.compare(operator.ne, x, x.math.exactly(0))


def _logical(test: Callable[..., Array]) -> Reference:
    return lambda *operands: exact(lambda *truths: np.asarray(test(*truths), bool))(*map(nonzero, operands))


def _comparison(test: Callable[[Any, Any], Array]) -> Reference:
    return lambda x, y: f.compare(test, x, y)


maximum = by_kind(lambda x, y: f.maximum(x, y).either_zero(), exact(np.maximum))
minimum = by_kind(lambda x, y: f.minimum(x, y).either_zero(), exact(np.minimum))
sign = or_complex(by_kind(lambda x: f.sign(x).either_zero(), exact(np.sign)), c.sign)


def clip(x: Ball, low: Ball | None = None, high: Ball | None = None) -> Ball:
    raised = x if low is None else maximum(x, low)
    result = raised if high is None else minimum(raised, high)
    return result if low is None or high is None else result.undefined_at(low.mid > high.mid)


def where(condition: Ball, x: Ball, y: Ball) -> Ball:
    chosen = arrays.where(condition.mid != 0, x, y)
    return chosen if condition.exact else chosen.undecided(condition.sign_unknown)


def round_to(x: Ball, decimals: int = 0) -> Ball:
    require(isinstance(decimals, int), "decimals must be an integer")
    if x.math.dtype in COMPLEX:
        return c.from_parts(round_to(c.real(x), decimals), round_to(c.imag(x), decimals), x)
    if x.math.floating:
        return _to_decimals(x, decimals) if decimals else f.rint(x)
    return _to_multiple(x, -decimals) if decimals < 0 else x


def _to_decimals(x: Ball, decimals: int) -> Ball:
    """Scale, round and unscale as a kernel may. That means nothing once the scale or scaled value is out of range."""
    form = FORMATS[x.math.dtype]
    if abs(decimals) > -np.log10(form.normal):
        return x.constant().undecided(np.True_)
    scale = x.math.carrier(10) ** decimals
    scaled = x.mid * scale
    # numpy builds a power of ten past 1e22, the last that a double holds, by one multiplication after another.
    multiplications = max(abs(decimals) - 22, 0) if form.digits == 53 else 0
    relative = x.math.unit * (4 + multiplications)
    slack = np.where(np.isfinite(scaled), relative * np.abs(scaled) + x.spread * scale, 0)
    result = arrays.between(np.rint(scaled - slack) / scale, np.rint(scaled + slack) / scale, x.math)
    overflows = np.isfinite(x.mid) & ~(np.abs(scaled) + slack < form.largest)
    result = replace(result.widened(relative * np.abs(result.mid)), unrounded=True)
    return result.undecided(overflows | np.isinf(x.spread))


def _to_multiple(x: Ball, zeros: int) -> Ball:
    """Round integers to a multiple of 10^zeros, with ties to the even one. No answer out of range is defined."""
    zeros = min(zeros, 30)  # Any 64-bit integer rounds to 0 by then.
    rounded = np.asarray(np.frompyfunc(lambda n: round(int(n), -zeros), 1, 1)(x.mid), object)
    low, high = limits(x.math.dtype)
    outside = np.asarray((rounded < low) | (rounded > high), bool)
    return Ball(np.where(outside, 0, rounded).astype(x.mid.dtype), integer_radius(x), x.math).undefined_at(outside)


def _op(name: str, family: str, draw: str, reference: Reference, points: Any = (), **fields: Any) -> Operator:
    fields = {"result": "same", "derivatives": 0, **fields}
    return elementwise(name, family, reference, *points, draw=draw, symbol=SYMBOLS.get(name, ""), **fields)


def _function(name: str, reference: Reference, *points: float, alias: str = "", **fields: Any) -> Operator:
    fields = {"draw": "unary", "result": "float", "derivatives": 2, "aliases": tuple(alias.split()), **fields}
    if name in c.FUNCTIONS:
        reference, fields["dtypes"] = or_complex(reference, c.FUNCTIONS[name]), ALL
    return _op(name, "function", reference=reference, points=points, **fields)


def _arithmetic(name: str, reference: Reference, draw: str = "binary", alias: str = "", **fields: Any) -> Operator:
    return _op(name, "arithmetic", draw, reference, aliases=tuple(alias.split()), **{"derivatives": 2, **fields})


def _rounding(name: str, reference: Reference, *aliases: str, draw: str = "unary", **fields: Any) -> Operator:
    fields = {"derivatives": 1, "points": ROUNDING_EDGES, **fields}
    return _op(name, "rounding", draw, reference, aliases=aliases, **fields)


def _part(name: str, reference: Reference, **fields: Any) -> Operator:
    """Make the record of a function that takes complex numbers to real ones."""
    return _arithmetic(name, reference, "unary", **{"result": "part", "dtypes": ALL, **fields})


def _test(name: str, family: str, draw: str, reference: Reference, *aliases: str, **fields: Any) -> Operator:
    return _op(name, family, draw, reference, result="bool", aliases=aliases, **fields)


def _bitwise(name: str, reference: Reference, *aliases: str, draw: str = "binary", **fields: Any) -> Operator:
    return _op(name, "bitwise", draw, reference, aliases=aliases, **{"dtypes": BITS, **fields})


OPERATORS = [
    _arithmetic("add", operator.add, dtypes=ALL, float8=True),
    _arithmetic("subtract", operator.sub, alias="sub", dtypes=NUMERIC, float8=True),
    _arithmetic("multiply", operator.mul, alias="mul", dtypes=ALL, float8=True),
    _arithmetic("divide", divide, alias="div true_divide", result="float", dtypes=ALL, float8=True),
    _arithmetic("floor_divide", by_kind(floor_divide, integers.floor_divide), derivatives=0),
    _arithmetic(
        "trunc_divide", by_kind(lambda x, y: _whole_quotient(x, y, f.trunc), integers.trunc_divide), dtypes=NUMBERS,
        derivatives=0,
    ),
    _arithmetic("remainder", by_kind(f.remainder, integers.remainder), alias="mod"),
    _arithmetic("fmod", by_kind(f.fmod, integers.fmod)),
    _arithmetic(
        "pow", or_complex(by_kind(power, integers.power), c.power), alias="power", dtypes=ALL, points=(0, 1, -1, 2),
    ),
    _arithmetic("maximum", maximum, float8=True),
    _arithmetic("minimum", minimum, float8=True),
    _arithmetic("clip", clip, "clip", alias="clamp", float8=True),
    _arithmetic("copysign", copysign, result="float"),
    _arithmetic("nextafter", nextafter, result="float", derivatives=0),
    _part("abs", or_complex(by_kind(f.absolute, exact(abs)), c.absolute), alias="absolute", float8=True),
    _arithmetic("negative", operator.neg, "unary", alias="neg", dtypes=NUMERIC, float8=True),
    _arithmetic("positive", identity, "unary", dtypes=ALL, aliases_input="maybe"),
    _arithmetic("sign", sign, "unary", alias="sgn", dtypes=ALL),
    _arithmetic("square", lambda x: x * x, "unary", dtypes=ALL, float8=True),
    _arithmetic("reciprocal", reciprocal, "unary", result="float", dtypes=ALL),
    _arithmetic("conj", c.conj, "unary", alias="conjugate", dtypes=ALL, aliases_input="maybe"),
    _part("real", or_complex(identity, c.real), aliases_input="maybe"),
    _part("imag", or_complex(lambda x: x.lift(np.zeros(x.shape)), c.imag), derivatives=0, aliases_input="maybe"),
    _function("sqrt", f.sqrt, 0, float8=True),
    _function("exp", f.exp, *EXP_EDGES, float8=True),
    _function("expm1", f.expm1, 0, *EXP_EDGES),
    _function("log", f.log, 0, 1, float8=True),
    _function("log1p", f.log1p, 0, -1),
    _function("log2", f.log2, 0, 1),
    _function("log10", f.log10, 0, 1),
    _function("sin", f.sin, *QUARTER_TURNS, float8=True),
    _function("cos", f.cos, *QUARTER_TURNS),
    _function("tan", f.tan, *QUARTER_TURNS),
    _function("asin", f.asin, 0, 1, -1, alias="arcsin"),
    _function("acos", f.acos, 0, 1, -1, alias="arccos"),
    _function("atan", f.atan, 0, 1, -1, alias="arctan"),
    _function("sinh", f.sinh, *SINH_EDGES),
    _function("cosh", f.cosh, *SINH_EDGES),
    _function("tanh", f.tanh, 0, 4, 9, -9, 19, float8=True),
    _function("asinh", f.asinh, 0, 1, -1, alias="arcsinh"),
    _function("acosh", f.acosh, 1, 2, alias="arccosh"),
    _function("atanh", f.atanh, 0, 1, -1, alias="arctanh"),
    _function("atan2", f.atan2, draw="binary", alias="arctan2"),
    _function("hypot", f.hypot, draw="binary"),
    _function("logaddexp", logaddexp, 0, -0.693, *EXP_EDGES, draw="binary"),
    _rounding("ceil", by_kind(f.ceil, identity), float8=True, aliases_input="maybe"),
    _rounding("floor", by_kind(f.floor, identity), float8=True, aliases_input="maybe"),
    _rounding(
        "round", round_to, "rint", "around", draw="decimals", arity=1, dtypes=ALL, params={"decimals": 0},
        float8=True, aliases_input="maybe",
    ),
    _rounding("trunc", by_kind(f.trunc, identity), "fix", aliases_input="maybe"),
    _test("equal", "comparison", "binary", _comparison(operator.eq), "eq", dtypes=ALL, float8=True),
    _test("not_equal", "comparison", "binary", _comparison(operator.ne), "ne", dtypes=ALL, float8=True),
    _test("less", "comparison", "binary", _comparison(operator.lt), "lt", float8=True),
    _test("less_equal", "comparison", "binary", _comparison(operator.le), "le"),
    _test("greater", "comparison", "binary", _comparison(operator.gt), "gt"),
    _test("greater_equal", "comparison", "binary", _comparison(operator.ge), "ge", float8=True),
    _test("isnan", "comparison", "unary", _classify(np.isnan), dtypes=ALL, float8=True),
    _test("isinf", "comparison", "unary", _classify(np.isinf), dtypes=ALL, float8=True),
    _test("isfinite", "comparison", "unary", _classify(np.isfinite), dtypes=ALL, float8=True),
    _test("signbit", "comparison", "unary", signbit),
    _test("logical_and", "logical", "binary", _logical(np.logical_and), dtypes=ALL),
    _test("logical_or", "logical", "binary", _logical(np.logical_or), dtypes=ALL),
    _test("logical_xor", "logical", "binary", _logical(operator.ne), dtypes=ALL),
    _test("logical_not", "logical", "unary", _logical(np.logical_not), dtypes=ALL),
    _bitwise("bitwise_and", exact(operator.and_)),
    _bitwise("bitwise_or", exact(operator.or_)),
    _bitwise("bitwise_xor", exact(operator.xor)),
    _bitwise("bitwise_invert", integers.invert, "bitwise_not", "invert", draw="unary"),
    _bitwise("bitwise_left_shift", integers.left_shift, "left_shift"),
    _bitwise("bitwise_right_shift", integers.right_shift, "right_shift"),
    # Every operand is converted to the dtype that the call works in, which leaves `astype` nothing to do.
    _op(
        "astype", "conversion", "astype", lambda x, dtype: x, dtypes=ALL, params={"dtype": "float32"},
        points=ROUNDING_EDGES, float8=True, aliases_input="maybe",
    ),
    _op("where", "conversion", "where", where, dtypes=ALL, unpromoted=(0,), selects=True, derivatives=1, float8=True),
]  # fmt: skip
