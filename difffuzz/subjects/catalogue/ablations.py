"""Each ablation takes one thing out of a failing case, to see if it matters. It gives None if the case lacks it."""

from collections.abc import Callable

import numpy as np

from difffuzz.case.dtypes import COMPLEX, FORMATS, INTEGERS, NARROW, SIGNED, Array, cast, limits
from difffuzz.case.edit import as_function, map_values, one_element, retyped, substitute, with_values
from difffuzz.case.model import Case, Data
from difffuzz.oracle.classify import trigger_levels
from difffuzz.oracle.discrepancy import WRONG_VALUE, Discrepancy

WIDEST = {**dict.fromkeys((*NARROW, "float32"), "float64"), "complex64": "complex128"}
MODEST = (2.0**-6, 2.0**4)
Ablation = Callable[[Case, Discrepancy], Case | None]


def scalars_as_arrays(case: Case, failure: Discrepancy) -> Case | None:
    scalars = [view for view in case.inputs if not view.shape]
    if not scalars or len(scalars) == len(case.inputs) or not case.elementwise:
        return None
    shape = next(view.shape for view in case.inputs if view.shape)
    dtype = failure.dtype if failure.dtype in FORMATS else case.dtype
    arrays = {view: Data(dtype, np.broadcast_to(cast(case.read(view), dtype), (1, *shape))) for view in scalars}
    return substitute(as_function(case), arrays)


def element_alone(case: Case, failure: Discrepancy) -> Case | None:
    fits = case.elementwise and case.elements > 1 and failure.kind in WRONG_VALUE
    return one_element(case, failure.index) if fits else None


def in_double_precision(case: Case, failure: Discrepancy) -> Case | None:
    wider = WIDEST.get(case.dtype)
    return retyped(case, case.dtype, wider) if failure.is_lost and wider else None


def _replacing(marks: Callable[[Array, str], Array], by: Callable[[Array], Array] = np.ones_like) -> Ablation:
    """Make an ablation that replaces the marked values of each input."""

    def ablation(case: Case, _: Discrepancy) -> Case | None:
        changed = case
        for view in case.inputs:
            values = case.read(view)
            if np.any(marked := marks(values, case.dtype_of(view))):
                changed = with_values(changed, view, np.where(marked, by(values), values))
        return None if changed is case else changed

    return ablation


without_nan = _replacing(lambda x, _: x != x)
without_infinities = _replacing(lambda x, _: np.isinf(x))
without_zeros = _replacing(lambda x, dtype: dtype in FORMATS and x == 0, lambda x: np.full_like(x, 2.0**-4))
without_the_minimum = _replacing(lambda x, dtype: dtype in SIGNED and x == limits(dtype)[0])
_without_extreme_values = _replacing(lambda x, dtype: trigger_levels(x, dtype) == 1)
_with_modest_sizes = _replacing(
    lambda x, dtype: (dtype in FORMATS) & (x != 0) & (np.abs(x) != np.clip(np.abs(x), *MODEST)),
    lambda x: x / np.where(x != 0, np.abs(x), 1) * np.clip(np.abs(x), *MODEST),
)


def without_extremes(case: Case, failure: Discrepancy) -> Case | None:
    """Replace the extreme values, or else those outside `MODEST`, where an exponential may leave the range."""
    return _without_extreme_values(case, failure) or (_with_modest_sizes(case, failure) if failure.is_lost else None)


def without_ties(case: Case, failure: Discrepancy) -> Case | None:
    """Scale each float by a slightly different factor."""
    floats = [view for view in case.inputs if case.dtype_of(view) in FORMATS]
    every = np.concatenate([np.abs(case.read(view)).ravel() for view in floats] or [[]])
    if len(np.unique(every)) == len(every) or failure.kind == "precision":  # Any other values round otherwise.
        return None
    rng = np.random.default_rng(0)
    return map_values(case, floats, lambda x, _: x * rng.uniform(0.9, 1, x.shape[1:]))


def in_int64(case: Case, _: Discrepancy) -> Case | None:
    narrow = {case.dtype_of(view) for view in case.inputs if case.dtype_of(view) in INTEGERS} - {"int64", "uint64"}
    for dtype in narrow:
        case = retyped(case, dtype, "int64")
    return case if narrow else None


def without_empty_axes(case: Case, _: Discrepancy) -> Case | None:
    empty = [view for view in case.views if not view.size]
    ones = {view: np.ones((1, *(size or 2 for size in view.shape))) for view in empty}
    filled = {view: Data(case.dtype_of(view), cast(values, case.dtype_of(view))) for view, values in ones.items()}
    return substitute(case, filled) if empty else None


def on_the_positive_axis(case: Case, _: Discrepancy) -> Case | None:
    views = [view for view in case.inputs if case.dtype_of(view) in COMPLEX and np.any(case.read(view).imag)]
    return map_values(case, views, lambda x, _: np.abs(x)) if views else None
