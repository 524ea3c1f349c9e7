"""The strategies that users call under a plain `@given`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from difffuzz.case import layouts as layout_recipes
from difffuzz.case.dtypes import COMPLEX, FLOATS, FORMATS, REAL, STORAGE, Array, cast
from difffuzz.case.dtypes import named as dtype_named
from difffuzz.case.edit import buffer_for
from difffuzz.case.model import Data, Shape, View
from difffuzz.case.native import as_numpy
from difffuzz.case.operator import Operator
from difffuzz.errors import InputError, choose
from difffuzz.operators.catalogue import named as operator_named
from difffuzz.operators.formula import BUILT_IN_AND_DEFINED
from difffuzz.strategies import shapes as shape_recipes
from difffuzz.strategies.calls import plain_call
from difffuzz.strategies.template import Slot, Template, picker
from difffuzz.strategies.values import FAST_PATHS, OUT_OF_RANGE, specials

LAYOUTS = tuple(dict.fromkeys(layout_recipes.LAYOUTS))  # Without the repeats, which are the fuzzer's weights.
DEFAULT_MAX_SIZE = 300


class Call(NamedTuple):
    """A drawn call, ready for `difffuzz.assert_correct(call.op, *call.operands, **call.params)`."""

    op: str
    operands: tuple[Any, ...]
    params: dict[str, Any]


def dtypes(among: Sequence[str] = REAL) -> st.SearchStrategy[str]:
    """Draw the name of a dtype, by default of any that is not complex."""
    return st.sampled_from([dtype_named(each) for each in among])


@st.composite
def array_shapes(draw: st.DrawFn, min_dims: int = 0, max_dims: int = 8, max_size: int = DEFAULT_MAX_SIZE) -> Shape:
    """Draw a shape, mostly with a length just below or above a SIMD width. It may be empty."""
    if not 0 <= min_dims <= max_dims or max_size < 1:
        raise InputError("array_shapes needs 0 <= min_dims <= max_dims, and a positive max_size")
    ranks = tuple(rank for rank in (*shape_recipes.RANKS, 0) if min_dims <= rank <= max_dims)
    return shape_recipes.shape(picker(draw), ranks or (min_dims,), max_size)


@st.composite
def broadcast_shapes(draw: st.DrawFn, count: int = 2, max_size: int = DEFAULT_MAX_SIZE) -> tuple[Shape, ...]:
    """Draw `count` shapes that broadcast together."""
    full = draw(array_shapes(max_size=max_size))
    return tuple(shape_recipes.broadcastable(picker(draw), full) for _ in range(count))


def scalars(dtype: str = "float64") -> st.SearchStrategy[Any]:
    """Draw a Python number for this dtype: one that kernels special-case, such as 0.5, an extreme, or one too large."""
    dtype = dtype_named(dtype)
    if dtype in FORMATS:  # Any float or complex dtype. Complex and float8 borrow the special values of float64.
        special = specials(dtype if dtype in FLOATS else "float64").tolist()
        return st.sampled_from([*map(float, FAST_PATHS), *special]) | st.floats()
    integers = [int(each) for each in (*FAST_PATHS, *OUT_OF_RANGE) if each % 1 == 0]
    return st.booleans() if dtype == "bool" else st.sampled_from([*integers, *specials(dtype).tolist()])


@st.composite
def arrays(
    draw: st.DrawFn,
    dtype: Any = None,
    shape: Shape | int | st.SearchStrategy[Shape] | None = None,
    elements: st.SearchStrategy[Any] | None = None,
    layouts: Sequence[str] = LAYOUTS,
) -> Array:
    """Draw a numpy view of a larger buffer. `dtype` and `shape` may be values or strategies.

    `elements` draws each value. `layouts` are some of `LAYOUTS`, such as "transposed", "stepped" (`x[::2]`) and
    "expanded" (a stride of 0).
    """

    def resolve(value: Any, default: st.SearchStrategy[Any]) -> Any:
        if value is None:
            return draw(default)
        return draw(value) if isinstance(value, st.SearchStrategy) else value

    dtype = resolve(dtype, dtypes())
    dtype = dtype_named(dtype if isinstance(dtype, str) else np.dtype(dtype).name)
    lengths = resolve(shape, array_shapes())
    valid_layouts = [choose(each, LAYOUTS, "layout") for each in layouts]
    pick = picker(draw)
    view = layout_recipes.lay_out(pick, pick(valid_layouts), (lengths,) if isinstance(lengths, int) else tuple(lengths))
    return _strided(view, dtype, draw(_values(dtype, view.shape, elements)))


def _values(dtype: str, shape: Shape, elements: st.SearchStrategy[Any] | None) -> st.SearchStrategy[Array]:
    """Return a strategy for an array's values. Floats come as float64, as Hypothesis refuses any that need rounding."""
    if elements is None and dtype not in ("bool", *COMPLEX):  # Those two have Hypothesis's own default.
        elements = hnp.from_dtype(STORAGE[dtype]) | st.sampled_from(specials(dtype).tolist())
    return hnp.arrays(np.float64 if dtype in FLOATS else STORAGE[dtype], shape, elements=elements)


def _strided(view: View, dtype: str, values: Array) -> Array:
    """Put the values in a buffer, and return the strided view of it. Cases have a leading axis of samples."""
    one_sample = Data(dtype, cast(values, dtype)[None])
    buffer = np.array(buffer_for(view, one_sample).values)  # A copy, so that the user may write to it.
    return view.over(as_numpy(Data(dtype, buffer)))[0, ...]


@st.composite
def operator_calls(draw: st.DrawFn, op: str, dtype: str | None = None, max_size: int = DEFAULT_MAX_SIZE) -> Call:
    """Draw a valid call of an operator: arrays in any layout, scalars as left or right operands, and parameters.

    With a `dtype`, every array operand has it, except masks and indices.
    """
    operator = operator_named(op, BUILT_IN_AND_DEFINED)
    call_dtype = draw(dtypes([dtype] if dtype else operator.dtypes))

    def fits(template: Template) -> bool:
        data = (arg for i, arg in enumerate(template.steps[0].args) if i not in operator.unpromoted)
        if dtype and any(isinstance(arg, Slot) and arg.scalar != "python" and arg.dtype != call_dtype for arg in data):
            return False
        return all(np.prod(slot.shape) <= max_size for slot in template.slots)

    template = draw(_templates(operator, call_dtype).filter(fits))
    values: dict[Any, Any] = {slot: draw(_operands(slot)) for slot in template.slots}
    (step,) = template.steps
    operands = tuple(None if arg is None else values[arg] for arg in step.args)
    return Call(operator.name, operands, {**operator.params, **step.params})


@st.composite
def _templates(draw: st.DrawFn, operator: Operator, dtype: str) -> Template:
    """Draw a call's shapes, dtypes and parameters. Each operand is a `Slot`, which has no values yet."""
    return plain_call(picker(draw), operator, dtype)


def _operands(slot: Slot) -> st.SearchStrategy[Any]:
    """Return a strategy for the array or the scalar that fills this slot."""

    def finish(array: Array) -> Any:
        if slot.domain:  # It maps any values to valid ones, such as indices into their range.
            with np.errstate(all="ignore"):
                array[...] = cast(slot.domain(cast(array, slot.dtype)[None]), slot.dtype)[0]
        if slot.scalar == "python":
            return array.item()
        return array[()] if slot.scalar else array  # Indexing with () gives a numpy scalar.

    layouts = layout_recipes.WRITABLE if slot.domain else LAYOUTS  # `finish` writes in place.
    return arrays(slot.dtype, slot.shape, layouts=layouts).map(finish)
