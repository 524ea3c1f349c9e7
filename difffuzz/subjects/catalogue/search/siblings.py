"""Carries a new finding's case over to its siblings: the operators and dtypes that may share the faulty code."""

import contextlib
from collections.abc import Iterator

from difffuzz.case.dtypes import CLASSES, FLOATS
from difffuzz.case.edit import retyped, with_call
from difffuzz.case.model import Case
from difffuzz.case.nesting import with_gradient
from difffuzz.case.operator import Catalogue
from difffuzz.operators.evaluate import InvalidCall, result_of
from difffuzz.strategies.random_templates import Cell


def siblings(case: Case, cells: set[Cell], catalogue: Catalogue) -> Iterator[Case]:
    """Yield the case in each like dtype and with each like operator, if that is valid and in the run's `cells`."""
    own, call = case.call.operator, case.call
    if len(case.calls) > 1 or case.earlier or case.needs_transforms:
        return
    alike = FLOATS if case.dtype in FLOATS else [each for each in own.takes if CLASSES[each] == CLASSES[case.dtype]]
    candidates = [retyped(case, case.dtype, dtype) for dtype in alike if dtype != case.dtype]
    for op in catalogue.values():
        same_calls = (op.family, op.draw, op.rank, op.updates) == (own.family, own.draw, own.rank, own.updates)
        if same_calls and op is not own and op.derivatives >= case.gradient and (op.symbol or call.form != "operator"):
            params = {name: call.params.get(name, default) for name, default in op.params.items()}
            sibling = with_call(case, operator=op, params=params)
            candidates.append(with_gradient(sibling, case.cotangent, case.gradient) if case.cotangent else sibling)
    for each in candidates:
        with contextlib.suppress(InvalidCall):
            shape, dtype, _ = result_of(each, thorough=True)
            view = each.call.destination or each.cotangent
            if (each.op, each.dtype) in cells and (not view or (view.shape, each.dtype_of(view)) == (shape, dtype)):
                yield each
