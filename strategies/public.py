"""The strategies that users call under a plain `@given`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from difffuzz.case.dtypes import COMPLEX, FLOATS, FORMATS, REAL, STORAGE, Array, cast, named
from difffuzz.case.edit import lay
from difffuzz.case.model import Data, Shape, View
from difffuzz.case.native import as_numpy
from difffuzz.errors import InputError, choose
from difffuzz.operators.catalogue import named as named_operator
from difffuzz.operators.formula import AT_HAND
from difffuzz.strategies import layouts as layout_recipes
from difffuzz.strategies import shapes as shape_recipes
from difffuzz.strategies.calls import plain_call
from difffuzz.strategies.template import Slot, Template, picker
from difffuzz.strategies.values import FAST_PATHS, OUT_OF_RANGE, specials

LAYOUTS = tuple(dict.fromkeys(layout_recipes.LAYOUTS))
MOST_ELEMENTS = 300


class Call(NamedTuple):
    """A drawn call, ready for `difffuzz.assert_correct(call.op, *call.operands, **call.params)`."""

    op: str
    operands: tuple[Any, ...]
    params: dict[str, Any]


def dtypes(among: Sequence[str] = REAL) -> st.SearchStrategy[str]:
    """Draw the name of a dtype."""
    return st.sampled_from([named(each) for each in among])


@st.composite
def array_shapes(draw: st.DrawFn, min_dims: int = 0, max_dims: int = 8, max_size: int = MOST_ELEMENTS) -> Shape:
    """Draw a shape with a length on either side of a vector width. It may be empty."""
    if not 0 <= min_dims <= max_dims or max_size < 1:
        raise InputError("array_shapes needs 0 <= min_dims <= max_dims, and a positive max_size")
    ranks = tuple(rank for rank in (*shape_recipes.RANKS, 0) if min_dims <= rank <= max_dims)
    return shape_recipes.shape(picker(draw), ranks or (min_dims,), max_size)


@st.composite
def broadcast_shapes(draw: st.DrawFn, count: int = 2, max_size: int = MOST_ELEMENTS) -> tuple[Shape, ...]:
    """Draw `count` shapes that broadcast together."""
    full = draw(array_shapes(max_size=max_size))
    return tuple(shape_recipes.broadcastable(picker(draw), full) for _ in range(count))


def scalars(dtype: str = "float64") -> st.SearchStrategy[Any]:
    """Draw a Python number to go with this dtype: one with a fast path, a special value, or one it cannot hold."""
    dtype = named(dtype)
    if dtype in FORMATS:
        special = specials(dtype if dtype in FLOATS else "float64").tolist()
        return st.sampled_from([*map(float, FAST_PATHS), *special]) | st.floats()
    whole = [int(each) for each in (*FAST_PATHS, *OUT_OF_RANGE) if each % 1 == 0]
    return st.booleans() if dtype == "bool" else st.sampled_from([*whole, *specials(dtype).tolist()])


@st.composite
def arrays(
    draw: st.DrawFn,
    dtype: Any = None,
    shape: Shape | int | st.SearchStrategy[Shape] | None = None,
    elements: st.SearchStrategy[Any] | None = None,
    layouts: Sequence[str] = LAYOUTS,
) -> Array:
    """Draw a numpy view of a larger buffer: transposed, padded, offset, stepped, reversed or expanded."""

    def drawn_from(given: Any, default: st.SearchStrategy[Any]) -> Any:
        if given is None:
            return draw(default)
        return draw(given) if isinstance(given, st.SearchStrategy) else given

    dtype = drawn_from(dtype, dtypes())
    dtype = named(dtype if isinstance(dtype, str) else np.dtype(dtype).name)
    drawn = drawn_from(shape, array_shapes())
    pick = picker(draw)
    layout = pick([choose(each, LAYOUTS, "layout") for each in layouts])
    view = layout_recipes.lay_out(pick, layout, (drawn,) if isinstance(drawn, int) else tuple(drawn))
    return _strided(view, dtype, draw(_values(dtype, view.shape, elements)))


def _values(dtype: str, shape: Shape, elements: st.SearchStrategy[Any] | None) -> st.SearchStrategy[Array]:
    if elements is None and dtype not in ("bool", *COMPLEX):
        elements = hnp.from_dtype(STORAGE[dtype]) | st.sampled_from(specials(dtype).tolist())
    return hnp.arrays(np.float64 if dtype in FLOATS else STORAGE[dtype], shape, elements=elements)


def _strided(view: View, dtype: str, values: Array) -> Array:
    buffer = np.array(lay(view, Data(dtype, cast(values, dtype)[None])).values)
    return view.over(as_numpy(Data(dtype, buffer)))[0, ...]


@st.composite
def operator_calls(draw: st.DrawFn, op: str, dtype: str | None = None, max_size: int = MOST_ELEMENTS) -> Call:
    """Draw a valid call of an operator: operands in any layout, scalars on either side, and parameters.

    With a `dtype`, every array operand has it, but for masks and indices.
    """
    record = named_operator(op, AT_HAND)
    kind = draw(dtypes([dtype] if dtype else record.dtypes))
    templates = st.composite(lambda draw: plain_call(picker(draw), record, kind))()

    def fits(template: Template) -> bool:
        own = (arg for i, arg in enumerate(template.steps[0].args) if i not in record.unpromoted)
        mixed = any(isinstance(arg, Slot) and arg.scalar != "python" and arg.dtype != kind for arg in own)
        return not (dtype and mixed) and all(np.prod(slot.shape) <= max_size for slot in template.slots)

    template = draw(templates.filter(fits))
    operands: dict[Any, Any] = {slot: draw(_operands(slot)) for slot in template.slots}
    (step,) = template.steps
    return Call(record.name, tuple(map(operands.get, step.args)), {**record.params, **step.params})


def _operands(slot: Slot) -> st.SearchStrategy[Any]:
    """Return a strategy for the array or the scalar that fills this slot."""

    def finish(array: Array) -> Any:
        if slot.domain:
            with np.errstate(all="ignore"):
                array[...] = cast(slot.domain(cast(array, slot.dtype)[None]), slot.dtype)[0]
        if slot.scalar == "python":
            return array.item()
        return array[()] if slot.scalar else array

    return arrays(slot.dtype, slot.shape, layouts=layout_recipes.WRITABLE if slot.domain else LAYOUTS).map(finish)
