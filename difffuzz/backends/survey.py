"""What the backends offer, found by asking them."""

import itertools
from collections.abc import Sequence

import numpy as np

from difffuzz.backends.client import Backend
from difffuzz.case.dtypes import REAL, cast
from difffuzz.case.model import Call, Case, Data, View
from difffuzz.case.operator import Operator
from difffuzz.operators.catalogue import BUILT_IN


def support(backend: Backend, op: Operator) -> str:
    """Say whether an adapter spells an operator with its framework's own function, with several, or not at all."""
    return "-" if not backend.traits.spells(op.name) else "composed" if op.name in backend.traits.composed else "yes"


def promotions(backends: Sequence[Backend]) -> dict[tuple[str, str], list[str]]:
    """Return for each pair of dtypes the dtype of their sum on each backend."""
    call = Call(BUILT_IN["add"], (View(0, (1,), (1,)), View(1, (1,), (1,))))
    found = {}
    for pair in itertools.combinations(REAL, 2):
        case = Case(tuple(Data(dtype, cast(np.ones((1, 1)), dtype)) for dtype in pair), (call,))
        outcomes = [backend.run(case)[0] for backend in backends]
        found[pair] = [each.outputs[0].dtype if each.outputs else "-" for each in outcomes]
    return found
