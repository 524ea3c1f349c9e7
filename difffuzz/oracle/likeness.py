"""What the error of a result that adds up many terms looks like, found by making the usual mistakes on purpose."""

import functools
from collections.abc import Iterator

import numpy as np

from difffuzz.case.dtypes import FLOATS, FORMATS, Array
from difffuzz.case.edit import map_values, with_values
from difffuzz.case.model import Case
from difffuzz.operators.evaluate import evaluate
from difffuzz.oracle.comparison import Comparison
from difffuzz.oracle.discrepancy import Discrepancy
from difffuzz.oracle.summation_orders import LARGE, times_the_noise

NARROWER = {"TF32 inputs": 11, "bfloat16 inputs": 8, "float32 inputs": 24}  # With their digits.
MOST_TIMES = 10**6  # A larger error is no matter of rounding.
NEAR = 2.5  # Two errors within this factor are of one size.
EXPLAINED = 0.2  # A mistake that leaves no more than this share of the error is the one that was made.


def likeness(comparison: Comparison, failure: Discrepancy) -> str:
    """Describe one row's error, as in "270 times the error of the worst honest order; the size of TF32 inputs"."""
    if comparison.case.elementwise or failure.kind not in ("precision", "value") or failure.dtype not in FORMATS:
        return ""
    with np.errstate(all="ignore"):
        times = times_the_noise(comparison.got[failure.output], comparison.sharpened()[failure.output])
        size = f"{float(f'{times:.2g}'):,.0f} times the error of the worst honest order"
        return "; ".join(filter(None, [size if 2 <= times <= MOST_TIMES else "", _mistake(comparison, failure.output)]))


def _mistake(comparison: Comparison, output: int) -> str:
    got, mid = comparison.got[output], comparison.expected()[output].mid
    error, of_its_size = _norm(got - mid), []
    for name, case in _mistakes(comparison.case):
        mistaken = evaluate(case, comparison.reading)[output].mid
        if _norm(got - mistaken) < EXPLAINED * error:
            return f"as with {name}"
        if name in NARROWER and 1 / NEAR < _norm(mistaken - mid) / error < NEAR:
            of_its_size.append(name)
    return f"the size of {of_its_size[0]}" if of_its_size else ""


def _mistakes(case: Case) -> Iterator[tuple[str, Case]]:
    """Yield each usual mistake's name, with the case whose right result is that mistake's."""
    arrays = [view for view in case.inputs if case.dtype_of(view) in FLOATS and 1 < view.size <= LARGE]
    for name, digits in NARROWER.items():
        if arrays and case.dtype in ("float32", "float64") and digits < FORMATS[case.dtype].digits:
            yield name, map_values(case, arrays, functools.partial(_rounded, digits))
    if arrays and not case.call.operator.multiplies:
        values = case.read(arrays[0]).copy()
        np.moveaxis(values, 1 + int(np.argmax(arrays[0].shape)), 0)[-1] = 0
        yield "the last term left out", with_values(case, arrays[0], values)


def _rounded(digits: int, values: Array, _: str) -> Array:
    fraction, exponent = np.frexp(values)
    return np.ldexp(np.rint(fraction * 2**digits), exponent - digits)


def _norm(errors: Array) -> Array:
    return np.hypot.reduce(np.abs(errors[np.isfinite(errors)]), initial=0)
