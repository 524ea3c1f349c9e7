"""A control is the same call with nothing unusual left in it. A bug that shows there needs no special input."""

from dataclasses import replace

import numpy as np

from difffuzz.case.dtypes import FORMATS
from difffuzz.case.edit import as_function, contiguous, with_values
from difffuzz.case.model import Case, View
from difffuzz.subjects.catalogue.shrink.cuts import default_parameters, narrowed, tied_axes
from difffuzz.subjects.catalogue.shrink.transforms import if_valid


def control(case: Case) -> Case:
    """Return the same call, small and packed, with default parameters, on values from 1 to 2."""
    case = contiguous(as_function(replace(case, earlier=(), threads=1)))
    for view in indices_of(case):
        case = _within_the_array(case, view)
    while plainer := next(default_parameters(case), None):
        case = plainer
    while smaller := _with_a_shorter_axis(case):
        case = smaller
    for number, view in enumerate(case.views):
        if view not in indices_of(case):
            values = (np.arange(view.size).reshape(view.shape) * 3 + number + 1) % 5 / 4 + 1
            case = with_values(case, view, values if view.scalar else values + 0.5j)  # A real dtype drops that part.
    return case


def indices_of(case: Case) -> list[View]:
    """Return the inputs that are indices, masks, counts and the like."""
    special = [arg for call in case.calls if not call.operator.elementwise for arg in call.unpromoted]
    return [view for view in case.inputs if view in special and case.dtype_of(view) not in FORMATS]


def _within_the_array(case: Case, indices: View) -> Case:
    """Put 0 for each index that is negative or past every axis, if the call takes that."""
    values, longest = case.read(indices), max(max(view.shape, default=1) for view in case.inputs)
    outside = (values < 0) | (values >= longest)
    if case.dtype_of(indices) == "bool" or not outside.any():
        return case
    return if_valid(with_values(case, indices, np.where(outside, 0, values)), thorough=True) or case


def _with_a_shorter_axis(case: Case) -> Case | None:
    long = (axes for axes in tied_axes(case) if all(view.shape[axis] > 3 for view, axis in axes))
    return next(filter(None, (narrowed(case, dict.fromkeys(axes, (0, 3))) for axes in long)), None)
