"""Plainer values and dtypes for a case. Each function yields candidates, the plainest first."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from difffuzz.case.dtypes import CLASSES, COMPLEX, FORMATS, INTEGERS, NARROW, Array, bits, cast, limits
from difffuzz.case.edit import element_at, map_values, retyped, with_values
from difffuzz.case.model import Case, View
from difffuzz.case.patterns import PATTERNS, pattern_of
from difffuzz.oracle.classify import trigger_levels
from difffuzz.oracle.discrepancy import TRIGGERS, WRONG_VALUE, Discrepancy

FEW = 30  # Values, which a script can list.
MOST_DISTINCT = 8  # An array with more different values than this keeps them.
SHARES = (2, 4, 8, 16)
PLAIN_NUMBERS = (1, 2, 3, 0, -1)
PROMOTION = ("bool", "integer", "float8", "half", "float", "complex")


def more_ordinary(case: Case, failure: Discrepancy) -> Iterator[Case]:
    """Replace all the special values, or all the extreme ones too, where elements are combined."""
    if failure.trigger in ("extreme", "special") and not case.elementwise:
        yield from (up_to_trigger(case, trigger) for trigger in range(TRIGGERS.index(failure.trigger)))


def in_the_results_dtype(case: Case, failure: Discrepancy) -> Iterator[Case]:
    """Convert the operands first. A call that does so runs the result's kernel, and this is that kernel's finding."""
    result = failure.dtype
    wider = result in CLASSES and PROMOTION.index(CLASSES[result]) > PROMOTION.index(CLASSES[case.dtype])
    if wider and not case.call.params.get("dtype"):
        yield retyped(case, case.dtype, result)


def in_float32(case: Case, failure: Discrepancy) -> Iterator[Case]:
    """Try float32. What goes wrong there too is not about the dtype, and should not be reported once for each."""
    structural = case.needs and case.dtype not in (*COMPLEX, "float64")
    if (case.dtype in NARROW or structural) and failure.kind != "precision":
        yield retyped(case, case.dtype, "float32")


def regular(case: Case, failure: Discrepancy, number: int) -> Iterator[Case]:
    """Make one array constant, or a formula."""
    view = case.views[number]
    if _distinct(case.read(view)) < 2:
        return
    index = failure.index if case.elementwise and failure.kind in WRONG_VALUE else None
    options = [1, element_at(case, view, index)]
    if not _has_a_formula(case, view):
        formulas = list(PATTERNS.values())
        options += [make(view.size).reshape(view.shape) for make in (formulas if view.size > FEW else formulas[:1])]
    yield from (with_values(case, view, each) for each in options)


def irregular_arrays(case: Case) -> list[View]:
    """Return the arrays that are neither constant nor a formula."""
    return [view for view in case.views if _distinct(case.read(view)) > 1 and not _has_a_formula(case, view)]


def _has_a_formula(case: Case, view: View) -> bool:
    return bool(pattern_of(case.read(view).ravel(), case.dtype_of(view)))


def ever_finer_shares(case: Case) -> list[tuple[View, int]]:
    return [(view, shares) for view in irregular_arrays(case) for shares in SHARES]


def more_ones(case: Case, _: Discrepancy, division: tuple[View, int]) -> Iterator[Case]:
    """Divide an array's other values into so many shares, and set one share to 1."""
    view, shares = division
    if len(others := np.flatnonzero(case.read(view) != 1)) >= shares:
        for share in np.array_split(others, shares):
            values = case.read(view).reshape(-1).copy()
            values[share] = 1
            yield with_values(case, view, values.reshape(view.shape))


def ones_and_twos(case: Case, _: Discrepancy, view: View) -> Iterator[Case]:
    """Put 2 in place of each of an array's values that is not 1."""
    yield with_values(case, view, np.where(case.read(view) == 1, 1, 2))


def modest_integers(case: Case, failure: Discrepancy) -> Iterator[Case]:
    """Replace all extreme integers at once, since a failure may need each operand to be large."""
    if failure.trigger == "extreme" and case.dtype in INTEGERS:
        yield map_values(case, case.inputs, lambda *_: 100)
        yield map_values(case, case.inputs, lambda *_: -100)


def places_of_each_value(case: Case) -> Iterator[tuple[View, Array]]:
    """Yield each array that has few different values, with a mask for each of them."""
    for view in case.views:
        values = bits(np.ascontiguousarray(case.read(view)))
        is_read = view in case.inputs or view != case.call.out
        if is_read and case.dtype_of(view) != "bool" and len(distinct := np.unique(values)) <= MOST_DISTINCT:
            yield from ((view, values == each) for each in distinct)


def plainer_number(case: Case, _: Discrepancy, where: tuple[View, Array]) -> Iterator[Case]:
    """Replace one value, wherever an array has it."""
    view, places = where
    values = case.read(view)
    for number in _plainer(values[places][0], case.dtype_of(view)):
        yield with_values(case, view, np.where(places, number, values))


def up_to_trigger(case: Case, level: int) -> Case:
    """Put 1 in place of each value that is more unusual than this place in `TRIGGERS`."""
    return map_values(case, case.inputs, lambda x, dtype: np.where(trigger_levels(x, dtype) > level, 1, x))


def _distinct(values: Array) -> int:
    return len(np.unique(bits(np.ascontiguousarray(values))))


def _plainer(value: Any, dtype: str) -> Iterator[Array]:
    """Yield numbers that read more easily than `value`, the plainest first."""
    options: list[Any] = list(PLAIN_NUMBERS)
    if dtype in COMPLEX:
        options += [1j, complex(value.real, 0), complex(1, value.imag), complex(value.real, 1)]
        for z in (value + 0j, value):  # A negative zero that plays no part would pass for the failure's trigger.
            options += [*(complex(float(f"{z.real:.{n}g}"), float(f"{z.imag:.{n}g}")) for n in (1, 2, 4)), z]
    elif dtype not in FORMATS:
        low, high = limits(dtype)
        options = [n for n in (*options, *(int(float(f"{value:.{n}g}")) for n in (1, 2))) if low <= n <= high]
    elif math.isfinite(value):
        digits = math.log10(abs(value) or 1)
        powers = [10 ** math.copysign(n, digits) for n in (3, 10, 20, 30, 100) if n < abs(digits)]
        options += [math.copysign(power, value) for power in powers]
        options += [float(f"{float(value):.{n}g}") for n in (1, 2, 3, 5)]
    for option in options:
        number = cast(np.array(option, object if isinstance(option, int) and dtype not in FORMATS else None), dtype)
        if number.tobytes() == value.tobytes():
            return
        yield number
