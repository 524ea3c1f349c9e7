"""What the error of a result that adds up many terms looks like, found by making the usual mistakes on purpose."""

from collections.abc import Iterator

import numpy as np

from difffuzz.case.dtypes import FLOATS, FORMATS, Array
from difffuzz.case.edit import with_values
from difffuzz.case.model import Case
from difffuzz.operators.evaluate import evaluate
from difffuzz.oracle.comparison import Comparison
from difffuzz.oracle.discrepancy import Discrepancy
from difffuzz.oracle.summation_orders import LARGE, times_the_noise

NARROWER = {"TF32 inputs": 11, "bfloat16 inputs": 8, "float32 inputs": 24}  # With their digits.
MOST_TIMES = 10**6  # A larger error is no matter of rounding.
NEAR = 2.5  # Two errors within this factor are of one size.
EXPLAINED = 0.2  # A mistake that leaves no more than this share of the error is the one that was made.


def likeness(c: Comparison, failure: Discrepancy) -> str:
    """Such as "270 times the error of the worst honest order; the size of TF32 inputs". For a case of one row."""
    if c.case.elementwise or failure.kind not in ("precision", "value") or failure.dtype not in FORMATS:
        return ""
    with np.errstate(all="ignore"):
        got, expected = c.got[failure.output], c.sharpened()[failure.output]
        times = times_the_noise(got, expected)
        words = [f"{float(f'{times:.2g}'):,.0f} times the error of the worst honest order"] * (2 <= times <= MOST_TIMES)
        return "; ".join([*words, *filter(None, [_mistake(c, failure.output)])])


def _mistake(c: Comparison, output: int) -> str:
    got, mid = c.got[output], c.expected()[output].mid
    error, of_its_size = _norm(got - mid), []
    for name, case in _mistakes(c.case):
        mistaken = evaluate(case, c.reading)[output].mid
        if _norm(got - mistaken) < EXPLAINED * error:
            return f"as with {name}"
        of_its_size += [name] * bool(name in NARROWER and 1 / NEAR < _norm(mistaken - mid) / error < NEAR)
    return f"the size of {of_its_size[0]}" if of_its_size else ""


def _mistakes(case: Case) -> Iterator[tuple[str, Case]]:
    arrays = [view for view in case.inputs if case.dtype_of(view) in FLOATS and 1 < view.size <= LARGE]
    for name, digits in NARROWER.items() if arrays and case.dtype in ("float32", "float64") else ():
        if digits < FORMATS[case.dtype].digits:
            rounded = case
            for view in arrays:
                fraction, exponent = np.frexp(case.read(view))
                rounded = with_values(rounded, view, np.ldexp(np.rint(fraction * 2**digits), exponent - digits))
            yield name, rounded
    for view in () if case.call.operator.multiplies else arrays[:1]:
        values = case.read(view).copy()
        np.moveaxis(values, 1 + int(np.argmax(view.shape)), 0)[-1] = 0
        yield "the last term left out", with_values(case, view, values)


def _norm(errors: Array) -> Array:
    return np.hypot.reduce(np.abs(errors[np.isfinite(errors)]), initial=0)
