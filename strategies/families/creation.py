"""Numbers and parameters for the operators that create arrays."""

from typing import Any

import numpy as np

from difffuzz.case.dtypes import FORMATS, Array, limits
from difffuzz.case.operator import Operator
from difffuzz.case.picks import Pick
from difffuzz.strategies import shapes
from difffuzz.strategies.families.common import number_dtype
from difffuzz.strategies.template import Domain, Slot, Step, one_in

STARTS = (0, 0, 0, 1, -1, 5, -7, 100, 1000, -3000)
STEPS = (1, 1, 1, 2, 3, -1, -1, -2, 7, -5, 100)
FRACTIONS = (0.5, 0.25, 0.1, -0.1, 0.3, 1 / 3, 0.001, 1.5, -2.5, 1.0)
SIDES = (*shapes.TINY, 0, 16, 17, 33, 64, 127, 128, 129, 257, 300)
EXPONENTS = {"float16": 4, "float64": 300}  # Powers of ten that stay in range. Other floats get 37.


def _given(value: float) -> Slot:
    """Return a Python number that has this value in every row."""
    kind = "float64" if isinstance(value, float) else "int64"
    return Slot((), kind, "python", lambda values: np.full(values.shape, value, kind))


def _count(pick: Pick, costly: bool = False) -> int:
    """Draw the result's length. If the reference is `costly` for each element, only a request gets a `HUGE` one."""
    if shapes.wants_few(pick) or shapes.wants_many(pick):
        return shapes.shape(pick, (1,))[0]
    return pick([each for each in shapes.LENGTHS if not (costly and each in shapes.HUGE)])


def arange(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw a range that fits the dtype. It stops on an element, just past one or just short of the next."""
    floating = dtype in FORMATS
    largest = 60_000 if dtype == "float16" else 2**51
    low, high = (-largest, largest) if floating else limits(dtype)
    low, high = max(low, -(2**63) + 1), min(high, 2**63 - 2)
    start: Any = pick((*STARTS, low, high, high // 2, 2**24 + 1, 2**53 + 1))
    start = min(max(start, low), high)
    step: Any = pick((*STEPS, high // 5 + 1, -(high // 3)))
    if floating and abs(start) < 2**30 and one_in(pick, 2):
        start, step = start + pick((0, 0.0, 0.5, 0.1)), pick(FRACTIONS)
    count = min(_count(pick), int(((high if step > 0 else low) - start) // step) + 1)
    overshoot = step * pick((1, 1, 0.5, 0.01)) if isinstance(step, float) else pick((step, 1 if step > 0 else -1))
    stop = min(max(start + (count - 1) * step + overshoot, low - 1), high + 1)
    if one_in(pick, 20):
        start, stop = min(max(stop, low), high), start
    return Step(op, (_given(start), _given(stop), _given(step)), {"dtype": dtype})


def _within(low: float, high: float) -> Domain:
    """Return a domain that makes values finite, and clips them to these limits."""
    return lambda values: np.clip(np.nan_to_num(values), low, high)


def _spaced(pick: Pick, op: Operator, dtype: str, ends: list[Slot], **params: Any) -> Step:
    num = 50 if one_in(pick, 8) and not shapes.wants_many(pick) else _count(pick, costly=op.name != "linspace")
    return Step(op, tuple(ends), {"num": num, "endpoint": not one_in(pick, 5), **params, "dtype": dtype})


def linspace(pick: Pick, op: Operator, dtype: str) -> Step:
    if dtype in FORMATS:
        kind, domain = "float64", _within(-FORMATS[dtype].largest, FORMATS[dtype].largest)
    else:
        kind, domain = "int64", _within(limits(dtype)[0], min(limits(dtype)[1], 2**63 - 1))
    ends = [_given(pick((0, 0, 1, 10, 100))) if one_in(pick, 4) else Slot((), kind, "python", domain) for _ in range(2)]
    return _spaced(pick, op, dtype, ends)


def logspace(pick: Pick, op: Operator, dtype: str) -> Step:
    limit = EXPONENTS.get(dtype, 37) if dtype in FORMATS else int(np.log10(float(limits(dtype)[1])))

    def domain(values: Array) -> Array:
        """Wrap ordinary numbers into the range, or both ends would often be the limit."""
        return _within(-limit, limit)(np.where(np.abs(values) < 1000, np.fmod(values, limit + 1), values))

    ends = [Slot((), pick(("float64", "float64", "int64")), "python", domain) for _ in range(2)]
    return _spaced(pick, op, dtype, ends, base=pick((10.0, 10.0, 2.0, 2, 0.5, 1.0, 2.718281828459045)))


def geomspace(pick: Pick, op: Operator, dtype: str) -> Step:
    sign, form = pick((1, 1, 1, -1)), FORMATS[dtype]

    def domain(values: Array) -> Array:
        return sign * _within(form.normal, form.largest)(np.abs(np.where(values == 0, 1, values)))

    return _spaced(pick, op, dtype, [Slot((), "float64", "python", domain) for _ in range(2)])


def full(pick: Pick, op: Operator, dtype: str) -> Step:
    matching = number_dtype(dtype)
    value = Slot((), pick((matching, matching, matching, "float64", "int64", "bool")), "python")
    return Step(op, (value,), {"shape": shapes.shape(pick), "dtype": dtype})


def diagonals(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw the sides of a matrix and the offset of a diagonal, as for `eye`."""
    rows = pick(SIDES)
    widths = (*SIDES, 2049, 4099) if rows < 10 else SIDES
    columns = rows if one_in(pick, 3) else pick(widths)
    ((rows, columns),) = shapes.fitted(pick, (rows, columns), may_be_empty=(0, 1))
    k = pick((0, 0, 0, 0, 1, -1, 2, -3, columns - 1, columns, columns + 5, 1 - rows, -rows, -rows - 5))
    return Step(op, (_given(rows), _given(columns)), {"k": k, "dtype": dtype})


def taper(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw the length of a window function, such as Hann's."""
    params = {"beta": pick((12.0, 0.0, 0.5, 5, 8.6, 14.0, 50.0))} if "beta" in op.params else {}
    return Step(op, (_given(_count(pick, costly=True)),), {"periodic": one_in(pick, 3), **params, "dtype": dtype})


def frequencies(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw the length and spacing for the sample frequencies of an FFT."""
    return Step(op, (_given(_count(pick) or 1),), {"d": pick((1.0, 1.0, 0.5, 0.1, 2, 1 / 16000, -1.0)), "dtype": dtype})
