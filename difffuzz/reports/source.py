"""The parts that all reproducer scripts have. Of an entry's own text, only numbers and escaped strings get in."""

import cmath
import functools
import math
import re
from collections.abc import Iterable

import numpy as np

from difffuzz.case.dtypes import COMPLEX, FLOATS, FORMATS, STORAGE, Array
from difffuzz.case.model import Data, View
from difffuzz.case.text import number, runs
from difffuzz.oracle.discrepancy import WRONG_VALUE, Discrepancy

# Those of torch.testing.assert_close, relative and absolute.
DEFAULT_TOLERANCES = {
    "float16": (1e-3, 1e-5),
    "bfloat16": (1.6e-2, 1e-5),
    "float32": (1.3e-6, 1e-5),
    "float64": (1e-7, 1e-7),
}


def indented(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def assertion(failure: Discrepancy, result: str, unloaded: str, shapes: str) -> list[str]:
    """Write the check for a wrong shape, dtype or value.

    It takes the source of the result, of its values, and of all shapes. Without `unloaded`, the result has an `item`.
    """
    if failure.kind == "shape":
        right = [tuple(map(int, re.findall(r"\d+", each))) for each in re.findall(r"\((.*?)\)", failure.want)]
        return [f"got = {shapes}", f"assert got == {right}, f'got shape {{got}}, expected {right}'"]
    if failure.kind == "dtype":
        want = re.sub(r"\W", "", failure.want.split()[-1].replace("index", "int"))
        test = f"{want!r} in got" if " " in failure.want else f"got == {want!r}"
        return [f"got = str({result}.dtype).split('.')[-1].lower()", f"assert {test}, f'got {{got}}, expected {want}'"]
    place = ", ".join(map(str, failure.index)) or "()"
    shown = re.sub(r"[^\w.+-]", "", failure.want)
    element = f"{unloaded}[{place}]" if unloaded else f"{_element(result, failure)}.item()"
    is_narrow = failure.dtype in FORMATS and failure.dtype not in COMPLEX and unloaded and failure.dtype != "float64"
    return [
        f"got = {f'float({element})' if is_narrow else element}",
        f"assert {_is_right(failure)}, f'got {{got!s}}, expected {shown}'",
    ]


def _element(result: str, failure: Discrepancy) -> str:
    return f"{result}{list(failure.index)}" if failure.index else result


def _is_right(failure: Discrepancy) -> str:
    want = literal(failure.want)
    if failure.dtype in COMPLEX:
        return _complex_is_right(complex(failure.want), complex(failure.got), literal(failure.high))
    if failure.want == "nan":
        return "np.isnan(got)"
    if failure.trigger == "signed-zero":
        return f"got == 0 and {'' if want[0] == '-' else 'not '}np.signbit(got)"
    if failure.dtype not in FORMATS:
        return f"got == {want}"
    texts = failure.low, failure.high, failure.got  # Each has only the digits that its own dtype needs.
    low, high, got = (float(np.array(float(each or failure.want), STORAGE[failure.dtype])) for each in texts)
    if low == high == float(failure.want):
        return f"got == {want}"
    reach = max(high - float(failure.want), float(failure.want) - low)
    tolerance = float(f"{reach * 1.06:.2g}")  # Rounded up.
    if math.isfinite(tolerance) and not abs(got - float(failure.want)) <= 1.5 * tolerance:
        difference = f" {'+' if want[0] == '-' else '-'} {want.lstrip('-')}" if float(failure.want) else ""
        return f"abs(got{difference}) <= {tolerance}"
    return f"{literal(repr(low))} <= got <= {literal(repr(high))}"


def at_default_tolerances(failure: Discrepancy, result: str) -> list[str]:
    """Write the check as torch asks of reports on its compiler, if that tells the wrong value from every right one."""
    if failure.kind not in WRONG_VALUE or failure.dtype not in DEFAULT_TOLERANCES or failure.trigger == "signed-zero":
        return []
    rtol, atol = DEFAULT_TOLERANCES[failure.dtype]
    texts = failure.got, failure.low or failure.want, failure.high or failure.want
    wrong, *ends = (np.isclose(float(each), float(failure.want), rtol, atol, equal_nan=True) for each in texts)
    if wrong or not all(ends):
        return []
    equal_nan = ", equal_nan=True" if failure.want == "nan" else ""
    expected = f"got.new_tensor({literal(failure.want).replace('np.', 'torch.')})"
    return [f"got = {_element(result, failure)}", f"torch.testing.assert_close(got, {expected}{equal_nan})"]


def _complex_is_right(want: complex, got: complex, radius: str) -> str:
    if cmath.isfinite(want) and want != got:
        return f"abs(complex(got) - {literal(number(want, 'complex128'))}) <= {radius}"
    tests = []
    for name, right, given in (("got.real", want.real, got.real), ("got.imag", want.imag, got.imag)):
        if right != right:
            tests.append(f"np.isnan({name})")
        elif right == given == 0 and np.signbit(right) != np.signbit(given):
            tests.append(f"{'' if np.signbit(right) else 'not '}np.signbit({name})")
        else:
            tests.append(f"np.isclose({name}, {literal(repr(right))}, rtol=0, atol={radius})")
    return " and ".join(tests)


def literal(text: str) -> str:
    """Write a number as source. Anything else raises ValueError."""
    if text in ("True", "False"):
        return text
    if text.endswith("j"):
        value = complex(text)
        if cmath.isfinite(value) and not any(part == 0 and np.signbit(part) for part in (value.real, value.imag)):
            return f"({value.real!r}{value.imag:+}j)"
        return f"complex({literal(repr(value.real))}, {literal(repr(value.imag))})"
    return str(int(text)) if text.lstrip("-").isdigit() else re.sub(r"nan|inf", r"np.\g<0>", repr(float(text)))


def word_for(value: Array, dtype: str) -> str:
    """Write an element as source, with the sign of a NaN."""
    word = literal(number(value, STORAGE[dtype].name))
    return f"-{word}" if dtype in FLOATS and value != value and np.signbit(value) else word


def reshaping(shape: tuple[int, ...]) -> str:
    return f".reshape{shape}" if len(shape) > 1 else ""


def array(buffer: Data, view: View | None) -> str:
    """Write a buffer as a numpy array or a scalar, in the view's shape or flat."""
    dtype, values = buffer.dtype, buffer.values[0]
    shape, storage = view.shape if view else values.shape, STORAGE[dtype].name
    word = functools.partial(word_for, dtype=dtype)
    if view and not shape:
        if view.scalar == "numpy":
            return f"np.{'bool_' if storage == 'bool' else storage}({word(values[0])})"
        return word(values[0]) if view.scalar else f"np.array({word(values[0])}, {storage!r})"
    stretches = runs(values)
    if not stretches or (len(stretches) == 1 and values.size > 2):
        return f"np.full({shape[0] if len(shape) == 1 else shape}, {word(values[0]) if stretches else 0}, {storage!r})"
    period = next((n for n in range(2, 9) if values.size > 2 * n and values[n:].tobytes() == values[:-n].tobytes()), 0)
    if period:
        return f"np.resize(np.array([{', '.join(map(word, values[:period]))}], {storage!r}), {shape})"
    if len(stretches) * 3 < values.size:
        words, counts = ", ".join(word(value) for value, _ in stretches), [count for _, count in stretches]
        return f"np.array([{words}], {storage!r}).repeat({counts}){reshaping(shape)}"
    return f"np.array([{', '.join(map(word, values))}], {storage!r}){reshaping(shape)}"
