"""Wraps a plain call in transforms: `vjp` (reverse mode), `jvp` (forward mode) and `vmap` (batching).

A nest is a sequence of them, from the inside out. A seed is the cotangent of a `vjp`, or a tangent of a `jvp`.
"""

from collections.abc import Callable, Sequence

from difffuzz.case.dtypes import COMPLEX, FLOATS
from difffuzz.case.model import Case, TransformKind, View
from difffuzz.case.nesting import Seeds, batched, differentiated
from difffuzz.case.operator import Operator
from difffuzz.case.picks import Pick
from difffuzz.operators.evaluate import result_of
from difffuzz.strategies.template import Nest, one_in

LONE: tuple[Nest, ...] = (("jvp",), ("vmap",), ("vjp",))
NESTED: tuple[Nest, ...] = (
    ("vjp", "jvp"), ("vjp", "vmap"), ("jvp", "vmap"), ("vjp", "vjp"), ("jvp", "jvp"), ("jvp", "vjp"),
    ("vmap", "vjp"), ("vmap", "jvp"), ("vmap", "vmap"), ("vjp", "jvp", "vmap"),
)  # fmt: skip
BATCH_SIZES = (2, 2, 2, 3, 3, 3, 1)


def derivative_order(nest: Nest) -> int:
    """Return how many times the nest differentiates."""
    return len(nest) - nest.count("vmap")


def nests(op: Operator, dtype: str, among: Sequence[Nest] = LONE + NESTED) -> list[Nest]:
    """Return the nests in which the operator can be wrapped."""
    if op.creates:
        return []
    highest = op.derivatives if dtype in FLOATS else 0
    return [each for each in among if derivative_order(each) <= highest and not (op.ragged and "vmap" in each)]


def transformed(pick: Pick, case: Case, nest: Nest, only: int | None, seeds: Callable[[str], Seeds]) -> Case:
    """Wrap the case in the nest, or return it as it is if its dtypes do not allow that.

    Each transform takes some of the operands, or `only` the one at that position. `seeds` makes values in a dtype.
    """
    unpromoted = [arg for each in case.calls for i, arg in enumerate(each.args) if i in each.operator.unpromoted]
    if len({case.dtype_of(view) for view in case.inputs if not view.scalar and view not in unpromoted}) != 1:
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
    for i in (i for i, kind in enumerate(nest) if kind == "vmap"):
        inner_seeds = [seed for each in case.transforms[:i] for seed in each.seeds]
        mapped = _some(pick, case, [view for view in (*case.inputs, *inner_seeds) if not view.scalar], only)
        if inner_seeds and one_in(pick, 3):  # A Jacobian maps over its tangents or cotangents alone.
            mapped = inner_seeds
        else:  # A running statistic cannot be shared by a batch.
            mapped = [*mapped, *(view for view in case.call.state if isinstance(view, View))]
        # The commonest fault is a rule that assumes the batch axis is first. So put it first, last or anywhere.
        axes = {view: pick((0, len(view.shape), pick(range(len(view.shape) + 1)))) for view in mapped}
        case = batched(case, i, axes, pick(BATCH_SIZES))
    return case


def _some(pick: Pick, case: Case, views: list[View], only: int | None) -> list[View]:
    """Choose the views that a transform takes: operand number `only` if it is among them, or else all or a few."""
    if only is not None and (chosen := [view for view in views if view in case.call.args[only : only + 1]]):
        return chosen
    return views if one_in(pick, 2) else [view for view in views if one_in(pick, 2)] or [pick(views)]
