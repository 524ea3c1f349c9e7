"""Puts a plain call under a nest of transforms."""

from collections.abc import Callable, Sequence

from difffuzz.case.dtypes import COMPLEX, FLOATS
from difffuzz.case.model import Case, TransformKind, View
from difffuzz.case.nesting import Seeds, batched, differentiated
from difffuzz.case.operator import Operator
from difffuzz.operators.evaluate import result_of
from difffuzz.strategies.template import Nest, Pick, one_in

LONE: tuple[Nest, ...] = (("jvp",), ("vmap",), ("vjp",))
NESTED: tuple[Nest, ...] = (
    ("vjp", "jvp"), ("vjp", "vmap"), ("jvp", "vmap"), ("vjp", "vjp"), ("jvp", "jvp"), ("jvp", "vjp"),
    ("vmap", "vjp"), ("vmap", "jvp"), ("vmap", "vmap"), ("vjp", "jvp", "vmap"),
)  # fmt: skip
LENGTHS = (2, 2, 2, 3, 3, 3, 1)


def nests(op: Operator, dtype: str, among: Sequence[Nest] = LONE + NESTED) -> list[Nest]:
    """Those that the operator can be put under."""
    orders = op.derivatives * (dtype in FLOATS)
    fitting = (each for each in among if len(each) - each.count("vmap") <= orders)
    return [] if op.creates else [each for each in fitting if not (op.ragged and "vmap" in each)]


def transformed(pick: Pick, case: Case, nest: Nest, only: int | None, seeds: Callable[[str], Seeds]) -> Case:
    """Each transform takes some of the operands, or `only` that one. A call of mixed dtypes stays as it is."""
    call = case.call
    own = [arg for each in case.calls for at, arg in enumerate(each.args) if at in each.operator.unpromoted]
    if len({case.dtype_of(view) for view in case.inputs if not view.scalar and view not in own}) != 1:
        return case
    kinds: list[TransformKind] = [kind for kind in nest if kind != "vmap"]
    if kinds:
        shape, dtype, _ = result_of(case)
        if any(case.dtype_of(view) in COMPLEX for view in case.inputs):  # A scalar makes the result complex too.
            return case
        if dtype not in FLOATS or {case.dtype_of(view) for view in case.variables} != {dtype}:
            return case
    for kind in kinds:
        case = differentiated(case, kind, _some(pick, case, case.variables, only), shape, seeds(dtype))
    for at in (at for at, kind in enumerate(nest) if kind == "vmap"):
        known = [seed for each in case.transforms[:at] for seed in each.seeds]
        mapped = _some(pick, case, [view for view in (*case.inputs, *known) if not view.scalar], only)
        # A Jacobian maps over its tangents or cotangents alone, and a running statistic cannot be shared.
        mapped = known if known and one_in(pick, 3) else [*mapped, *(v for v in call.state if isinstance(v, View))]
        # A rule that takes the batch to be first is the commonest fault.
        axes = {view: pick((0, len(view.shape), pick(range(len(view.shape) + 1)))) for view in mapped}
        case = batched(case, at, axes, pick(LENGTHS))
        call = case.call
    return case


def _some(pick: Pick, case: Case, views: list[View], only: int | None) -> list[View]:
    if only is not None and (chosen := [view for view in views if view in case.call.args[only : only + 1]]):
        return chosen
    return views if one_in(pick, 2) else [view for view in views if one_in(pick, 2)] or [pick(views)]
