"""The facts that a condition can be about. Each is read off a case and its wrong elements, with no further call.

A fact's name is stored data. So is what it is `of`: "operand 2", a parameter, or "" for the whole call.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from difffuzz.case.dtypes import COMPLEX, FORMATS, INTEGERS, SIGNED, Array, limits
from difffuzz.case.model import Case, View
from difffuzz.oracle.classify import trigger_levels
from difffuzz.oracle.elements import Elements
from difffuzz.subject import subject_of

Key = tuple[str, str]  # A fact's name, and what it is of.
BLOCKS = (2, 3, 4, 8, 16, 32, 64, 128)  # A size may have to be a multiple of one of these, or no multiple.
DEFAULT, GIVEN = "absent", "given"  # What a setting is, unless it is a mode or a switch that has been set.
LAYOUT_FACTS = ("strided", "reordered", "gaps", "expanded", "reversed")
SAME = "the same"  # An operand's dtype, if it is the call's.


class Fact(NamedTuple):
    # Gives a word, a truth value or a number, or an array of one for each element. None if the operand is absent.
    read: Callable[[Elements, str], Any]
    words: str  # `{}` stands for what it is of. A word or a range of numbers follows, unless it is a truth value.
    otherwise: str = ""  # The words for a truth value that is false.
    whole: str = "the input"  # What `{}` is for the whole call.


def read(elements: Elements, key: Key) -> Any:
    """Return a fact about these elements. One that a later release has added is None, and so meets no condition."""
    if key not in elements.facts:
        name, of = key
        with np.errstate(all="ignore"):
            elements.facts[key] = FACTS[name].read(elements, of) if name in FACTS else None
    return elements.facts[key]


def operands(case: Case) -> dict[str, View]:
    """Name the arrays of a lone call. A program's have no names, as their places mean nothing in another program."""
    if len(case.calls) > 1:
        return {}
    named = {f"operand {place + 1}": arg for place, arg in enumerate(case.call.args) if isinstance(arg, View)}
    named |= {f"seed {place + 1}": seed for place, seed in enumerate(case.seeds)}
    return named | ({"out": case.call.out} if case.call.out else {})


def dtype_of_the_call(elements: Elements, _: str = "") -> str:
    """Return the dtype whose kernel runs. An elementwise call converts its operands to the result's dtype first."""
    case, result = elements.case, elements.dtype
    if result in FORMATS:
        is_promoted = result in COMPLEX or case.dtype not in COMPLEX
    else:
        is_promoted = result in INTEGERS and case.call.operator.result in ("same", "kept") and case.dtype not in FORMATS
    return result if case.elementwise and is_promoted else case.dtype


def _of_a_view(read_view: Callable[[View], Any]) -> Callable[[Elements, str], Any]:
    """Make a fact of one operand. For the whole call it is the greatest among all arrays, or true if it is of any."""

    def read_fact(elements: Elements, of: str) -> Any:
        if not of:
            return max(map(read_view, elements.case.views))
        view = operands(elements.case).get(of)
        return view and read_view(view)

    return read_fact


def _operand_dtype(elements: Elements, of: str) -> str | None:
    if not (view := operands(elements.case).get(of)):
        return None
    dtype = elements.case.dtype_of(view)
    return SAME if dtype == dtype_of_the_call(elements) else dtype


def _places_of_the_operands(elements: Elements, _: str) -> str:
    return ", ".join(str(place) for place, arg in enumerate(elements.case.call.args, 1) if arg is not None)


def _kind(view: View) -> str:
    return {"python": "a Python number", "numpy": "a numpy scalar"}.get(
        view.scalar, "an array" if view.shape else "0-d"
    )


def is_reordered(view: View) -> bool:
    strides = [abs(stride) for stride in view.strides if stride]
    return not view.packed and strides != sorted(strides, reverse=True)


def has_gaps(view: View) -> bool:
    start, stop = view.span()
    return stop - start > math.prod(length for length, stride in zip(view.shape, view.strides) if stride)


def _is_reversed(view: View) -> bool:
    return any(stride < 0 for stride in view.strides)


def _layout_in_words(view: View) -> str:
    marks = {
        "reordered": is_reordered(view),
        "gapped": has_gaps(view),
        "expanded": 0 in view.strides,
        "reversed": _is_reversed(view),
    }
    return " and ".join(word for word, holds in marks.items() if holds) or ("contiguous" if view.packed else "offset")


def _size(elements: Elements, of: str) -> int | None:
    """Return how many elements an operand or the largest input has, or the length of one "axis -1 of operand 2"."""
    if not of:
        return elements.case.elements
    axis, _, name = of.rpartition(" of ")
    if not (view := operands(elements.case).get(name)):
        return None
    lengths = {f"axis {place - len(view.shape)}": length for place, length in enumerate(view.shape)}
    return lengths.get(axis) if axis else view.size


def _have_one_shape(elements: Elements, of: str) -> bool | None:
    one, other = map(operands(elements.case).get, of.partition(" and ")[::2])
    return one.shape == other.shape if one and other else None


def _holds_a_negative(elements: Elements, of: str) -> bool:
    value = elements.case.call.params.get(of.strip("`"))
    return isinstance(value, tuple) and any(isinstance(each, int | float) and each < 0 for each in value)


def _is_a_multiple(block: int, elements: Elements, of: str) -> bool | None:
    size = _size(elements, of)
    return None if size is None else size % block == 0


def values_in(elements: Elements, view: View) -> tuple[Array, Array]:
    """Return an operand's values as rows of a table, and for each element the row that goes into it."""
    values, index = elements.case.read(view), elements.index
    if not (elements.case.elementwise and index is not None and len(index) >= len(view.shape) and view.size):
        return values.reshape(len(values), view.size), elements.rows
    own = (np.minimum(at, length - 1) for at, length in zip(index[len(index) - len(view.shape) :], view.shape))
    return values[(elements.rows, *own)][:, None], slice(None)


def _of_values(reduce: Callable[[Array, str], Array], join: np.ufunc) -> Callable[[Elements, str], Any]:
    """Make a fact of the values that go into each element. `join` makes one fact of those of all inputs."""

    def read_fact(elements: Elements, of: str) -> Any:
        case, found = elements.case, []
        for view in filter(None, [operands(case).get(of)] if of else case.inputs):
            table, rows = values_in(elements, view)
            found.append(reduce(table, case.dtype_of(view))[rows])
        return functools.reduce(join, found) if found else None

    return read_fact


def _any(test: Callable[[Array, str], Array]) -> Callable[[Elements, str], Any]:
    return _of_values(lambda table, dtype: test(table, dtype).any(1), np.logical_or)


def _all(test: Callable[[Array, str], Array]) -> Callable[[Elements, str], Any]:
    return _of_values(lambda table, dtype: test(table, dtype).all(1), np.logical_and)


def _parts(table: Array) -> Array:
    """Return real numbers, with a complex number's parts side by side."""
    return (np.concatenate([table.real, table.imag], 1) if table.dtype.kind == "c" else table).astype(np.float64)


def _sizes(table: Array, otherwise: float) -> Array:
    """Return the magnitudes of the finite numbers that are not zero, and `otherwise` for the rest."""
    sizes = np.abs(_parts(table))
    return np.where((sizes > 0) & (sizes < np.inf), sizes, otherwise)


def _has_ties(elements: Elements, _: str) -> Array:
    case = elements.case
    tables = (values_in(elements, view) for view in case.inputs if case.dtype_of(view) in FORMATS)
    columns, rows = [], elements.rows
    for table, rows in tables:  # noqa: B007
        columns.append(np.abs(table))
    if len({len(each) for each in columns}) != 1:
        return False
    return (np.diff(np.sort(np.concatenate(columns, 1)), axis=1) == 0).any(1)[rows]


def _part(part: Callable[[Array], Array]) -> Callable[[Elements, str], Any]:
    """Make a fact of the one value that an operand gives to each element of an elementwise result."""
    first = _of_values(lambda table, _: part(table[:, :1]).astype(np.float64).sum(1), np.add)
    return lambda elements, of: first(elements, of) if elements.case.elementwise else None


def _setting(elements: Elements, of: str) -> str:
    return subject_of(elements.case).settings(elements.case).get(of, DEFAULT)


def _output(elements: Elements, _: str) -> str:
    is_a_value = elements.index is not None
    return subject_of(elements.case).output_name(elements.case, elements.output) if is_a_value else ""


def _number(elements: Elements, of: str) -> Array:
    """Return a Python number in words, for each element."""
    view = operands(elements.case).get(of)
    return elements.case.read(view)[elements.rows].astype(str) if view and view.scalar else None


def _transforms(elements: Elements, _: str) -> str:
    return " of ".join(reversed(subject_of(elements.case).transforms_of(elements.case, elements.output))) or "none"


def _layout(test: Callable[[View], bool], words: str, otherwise: str) -> Fact:
    return Fact(_of_a_view(test), words, otherwise, whole="the data")


def _is_least(table: Array, dtype: str) -> Array:
    return table == limits(dtype)[0] if dtype in SIGNED else np.zeros(table.shape, bool)


def _multiple_of(block: int) -> Fact:
    words, otherwise = (f"the size of {{}} is {word} multiple of {block}" for word in ("a", "no"))
    return Fact(functools.partial(_is_a_multiple, block), words, otherwise, whole="the largest input")


# These can change when the same elements are given in another shape, layout or call form.
OF_THE_ARRANGEMENT = {
    "earlier calls": Fact(lambda elements, _: bool(elements.case.earlier), "it comes only after earlier calls"),
    "setting": Fact(_setting, "{} is"),
    "parameter": Fact(lambda elements, of: str(elements.case.call.params.get(of.strip("`"))), "{} is"),
    "negative parameter": Fact(_holds_a_negative, "{} holds a negative number", "nothing in {} is negative"),
    "kind": Fact(_of_a_view(_kind), "{} is"),
    "operands": Fact(_places_of_the_operands, "the operands that are given are"),
    "operand dtype": Fact(_operand_dtype, "the dtype of {} is"),
    "strided": _layout(lambda view: not view.packed, "{} is not contiguous", "{} is contiguous"),
    "reordered": _layout(is_reordered, "{} has its axes reordered", "{} has its axes in order"),
    "gaps": _layout(has_gaps, "{} has gaps", "{} has no gaps"),
    "expanded": _layout(lambda view: 0 in view.strides, "{} has a stride of 0", "{} has no stride of 0"),
    "reversed": _layout(_is_reversed, "{} has a negative stride", "{} has no negative stride"),
    "layout": Fact(_of_a_view(_layout_in_words), "{} is"),
    "empty": Fact(_of_a_view(lambda view: not view.size), "an array is empty", "no array is empty"),
    "size": Fact(_size, "the size of {} is", whole="the largest input"),
    "axes": Fact(_of_a_view(lambda view: len(view.shape)), "the number of axes of {} is"),
    "one shape": Fact(_have_one_shape, "{} have the same shape", "{} differ in shape"),
    "longest axis": Fact(_of_a_view(lambda view: max(view.shape, default=1)), "the longest axis of {} is"),
    **{f"multiple of {block}": _multiple_of(block) for block in BLOCKS},
}
# For an elementwise call, only the values that go into the wrong element count.
_OF_THE_VALUES = {
    "nan": Fact(_any(lambda x, _: x != x), "{} holds a NaN", "{} holds no NaN"),
    "infinite": Fact(_any(lambda x, _: np.isinf(x)), "{} holds an infinity", "{} holds no infinity"),
    "minimum": Fact(_any(_is_least), "{} holds its dtype's minimum", "{} does not hold its dtype's minimum"),
    "zero": Fact(_any(lambda x, _: _parts(x) == 0), "{} holds a zero", "{} holds no zero"),
    "negative": Fact(_any(lambda x, _: x.real < 0), "{} holds a negative number", "nothing in {} is negative"),
    "not positive": Fact(_all(lambda x, _: ~(x.real > 0)), "nothing in {} is positive", "{} holds a positive number"),
    "imaginary": Fact(_any(lambda x, _: x.imag != 0), "{} has an imaginary part", "{} is real"),
    "class": Fact(_of_values(lambda x, dtype: trigger_levels(x, dtype).max(1, initial=0), np.maximum), "{} is"),
    "falls": Fact(
        _any(lambda x, _: x.real[:, 1:] < x.real[:, :-1]), "{} is not in rising order", "{} is in rising order"
    ),
    "ties": Fact(_has_ties, "two input values are equal in size", "all input values differ in size"),
    "largest": Fact(
        _of_values(lambda x, _: _sizes(x, 0).max(1, initial=0), np.maximum), "the largest magnitude in {} is"
    ),
    "smallest": Fact(
        _of_values(lambda x, _: _sizes(x, np.inf).min(1, initial=np.inf), np.minimum),
        "the smallest nonzero magnitude in {} is",
    ),
    "total": Fact(_of_values(lambda x, _: _sizes(x, 0).sum(1), np.add), "the sum of the magnitudes in {} is"),
    "number": Fact(_number, "{} is"),
    "value": Fact(_part(np.real), "{} is"),
    "imaginary part": Fact(_part(np.imag), "the imaginary part of {} is"),
    "answer": Fact(lambda elements, _: np.abs(elements.want), "the answer's magnitude is"),
}
FACTS = {
    "symptom": Fact(lambda elements, _: elements.symptom, "it"),
    "dtype": Fact(dtype_of_the_call, "the dtype is"),
    "transforms": Fact(_transforms, "the transforms are"),
    "output": Fact(_output, "what is wrong is"),
    "model": Fact(lambda elements, of: elements.predicted(of), "the mistake `{}` gives the same wrong value"),
    **OF_THE_ARRANGEMENT,
    **_OF_THE_VALUES,
}
