"""Strategies for whole signatures: operator, dtypes, shapes, parameters, call form and layouts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from hypothesis import strategies as st

from difffuzz.case.dtypes import FLOATS, FORMATS
from difffuzz.case.model import SYMBOLS, Form
from difffuzz.operators import CATALOGUE, CHAIN
from difffuzz.operators.record import Operator
from difffuzz.strategies import calls, layers, norms, numeric
from difffuzz.strategies.chains import chain
from difffuzz.strategies.layouts import LAYOUTS
from difffuzz.strategies.signature import Pick, Signature, Slot, Step, picker

SKETCHES = calls.SKETCHES | layers.SKETCHES | norms.SKETCHES | numeric.SKETCHES
Target = tuple[str, str]  # An operator, or "chain", and a dtype.


@dataclass(frozen=True)
class Reach:
    """What the backends that will get the signatures can express."""

    views: bool = True
    derivatives: int = 0


@st.composite
def signatures(draw: st.DrawFn, targets: Sequence[Target], reach: Reach) -> list[Signature]:
    """A signature for each of these operators, in its dtype."""
    pick = picker(draw)
    return [dress(pick, sketch(pick, name, dtype), reach) for name, dtype in targets]


def sketch(pick: Pick, name: str, dtype: str) -> Signature:
    if name == CHAIN:
        return Signature(chain(pick, dtype))
    op = CATALOGUE[name]
    return Signature((SKETCHES[op.signature](pick, op, dtype),))


def resized(pick: Pick, signature: Signature) -> Signature:
    """The same calls on other shapes, and perhaps another rank. They may no longer fit together."""
    rank = max(len(slot.shape) for slot in signature.slots)
    leading = pick(((), (), (2,), (3, 1)))
    sizes = {size: size + pick((1, 0, 2, 7, 16)) for slot in signature.slots for size in slot.shape if size > 1}
    slots: dict[Any, Slot] = {
        slot: replace(slot, shape=leading * (len(slot.shape) == rank > 0) + tuple(sizes.get(n, n) for n in slot.shape))
        for slot in signature.slots
    }
    steps = (replace(s, args=tuple(slots.get(a, a) for a in s.args), into=slots.get(s.into)) for s in signature.steps)
    return replace(signature, steps=tuple(steps))


def dress(pick: Pick, signature: Signature, reach: Reach) -> Signature:
    """Choose the call form, the order of derivative and the layouts."""
    step = signature.steps[-1]
    slots = signature.slots
    gradient = 0
    if any(slot.dtype in FLOATS and not slot.scalar for slot in slots) and _is_real_valued(step):
        highest = min(reach.derivatives, *(CATALOGUE[each.op].derivatives for each in signature.steps))
        gradient = min(pick((0, 0, 0, 0, 0, 0, 1, 1, 2)), highest)
    form = pick(_forms(step, writes=reach.views and not gradient and len(signature.steps) == 1))
    images = ("channels-last",) * 4 * any(len(slot.shape) in (4, 5) for slot in slots)  # It has kernels of its own.
    layouts = tuple(pick((*LAYOUTS, *images)) for _ in range(len(slots) + 1)) if reach.views else ()
    return replace(signature, form=form, layouts=layouts, gradient=gradient)


def _is_real_valued(step: Step) -> bool:
    return step.params.get("dtype") in (None, *FLOATS)


def _forms(step: Step, writes: bool) -> list[Form]:
    forms: list[Form] = ["function"] * 3
    first = step.args[0]
    # With a numpy scalar on its left, a Python operator would be numpy's own.
    if step.op in SYMBOLS and not (isinstance(first, Slot) and first.scalar == "numpy"):
        forms += ["operator"] * 2
    if writes and common_dtype(step):
        forms += ["out"] * 3
        if CATALOGUE[step.op].elementwise and isinstance(first, Slot) and not first.scalar:
            forms += ["inplace"]
    return forms


def common_dtype(step: Step) -> str | None:
    """The result's dtype, where the operands leave no room for the frameworks to promote differently."""
    op: Operator = CATALOGUE[step.op]
    slots = [arg for i, arg in enumerate(step.args) if isinstance(arg, Slot) and i not in op.unpromoted]
    dtypes = {slot.dtype for slot in slots if slot.scalar != "python"}
    numbers = {slot.dtype for slot in slots if slot.scalar == "python"}
    if len(dtypes) != 1:
        return None
    (dtype,) = dtypes
    if dtype not in FORMATS and numbers - {"bool", "bool" if dtype == "bool" else "int64"}:
        return None
    return op.result_dtype(dtype, step.params)
