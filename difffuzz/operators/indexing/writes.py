"""Operators that programs write and alias with: an assignment, a view in another dtype, and torch's `foreach` forms."""

import operator
from collections.abc import Callable

import numpy as np

from difffuzz.case.dtypes import ALL, COMPLEX, FORMATS, INTEGERS, NUMBERS, STORAGE, cast
from difffuzz.case.operator import Operator
from difffuzz.case.quick import replace
from difffuzz.exact import arrays
from difffuzz.exact.ball import ZERO, Ball
from difffuzz.operators.validate import require

VIEWABLE = ("float32", "float64", "float16", *INTEGERS)


def setitem(x: Ball, value: Ball) -> Ball:
    new = arrays.broadcast(value, x.shape)
    if x.parents is None:
        return new
    # Frameworks send zeros back to what is overwritten, and those make a NaN where they meet an infinite slope.
    both = arrays.concatenate([arrays.reshape(each, (1, *x.shape)) for each in (x, new)], 0)
    return arrays.move(both, lambda a: a[1, ...])


def view(x: Ball, dtype: str) -> Ball:
    """Read the bits as another dtype. Those of a NaN are not followed, nor those of a value that may be rounded."""
    require(x.math.dtype in VIEWABLE and dtype in VIEWABLE, f"it takes and gives {', '.join(VIEWABLE)}")
    old, math = np.array(cast(x.mid, x.math.dtype), order="C"), replace(x.math, dtype=dtype)
    new = old.view(STORAGE[dtype])
    unsure = (x.radii > 0) | (old != old) | ((old == 0) & (x.math.dtype in FORMATS and not x.signed))
    unsure = unsure.repeat(old.itemsize).reshape(*new.shape, new.itemsize).any(-1)
    return Ball(np.asarray(new, math.carrier), np.where(unsure, np.inf, 0.0) if unsure.any() else ZERO, math)


def _foreach(name: str, combine: Callable[[Ball, Ball], Ball], dtypes: tuple[str, ...] = ALL) -> Operator:
    def reference(*pairs: Ball) -> Ball:
        require(len(pairs) in (2, 4) and pairs[0].shape == pairs[1].shape, "it takes one or two pairs of one shape")
        return combine(*pairs[:2])

    return Operator(f"foreach_{name}", "foreach", "foreach", reference, dtypes, "kept", paired=True)


OPERATORS = [
    Operator("setitem", "movement", "setitem", setitem, ALL, "kept", statement="{0}[...] = {1}"),
    Operator(
        "view", "movement", "view", view, VIEWABLE, params={"dtype": "int32"}, unpromoted=(0,), aliases_input="always",
    ),
    _foreach("add", operator.add),
    _foreach("sub", operator.sub, NUMBERS + COMPLEX),
    _foreach("mul", operator.mul),
]  # fmt: skip
