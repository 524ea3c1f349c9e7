"""Strategies for whole templates: operator, dtypes, shapes, parameters, call form and layouts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import hypothesis
from hypothesis import strategies as st

from difffuzz.case.dtypes import COMPLEX, FLOATS, FORMATS
from difffuzz.case.model import Form
from difffuzz.case.operator import Catalogue, Operator
from difffuzz.operators.catalogue import CHAIN
from difffuzz.strategies.chains import chain
from difffuzz.strategies.families.lookup import draw_function
from difffuzz.strategies.layouts import LAYOUTS
from difffuzz.strategies.template import Pick, Slot, Step, Template, one_in, picker

Cell = tuple[str, str]  # An operator, or "chain", and a dtype.


@dataclass(frozen=True)
class CallSupport:
    """What the backends that will get the templates can express."""

    views: bool = True
    derivatives: int = 0


@st.composite
def templates(draw: st.DrawFn, cells: Sequence[Cell], reach: CallSupport, catalogue: Catalogue) -> list[Template]:
    """A template for each of these operators, in its dtype."""
    pick = picker(draw)
    return [
        choose_form_and_layouts(
            pick, Template(chain(pick, dtype)) if name == CHAIN else plain_call(pick, catalogue[name], dtype), reach
        )
        for name, dtype in cells
    ]


def plain_call(pick: Pick, op: Operator, dtype: str) -> Template:
    return Template((draw_function(op.draw)(pick, op, dtype),))


def resized(pick: Pick, template: Template) -> Template:
    """The same calls on other shapes, and perhaps another rank. They may no longer fit together."""
    rank = max(len(slot.shape) for slot in template.slots)
    leading = pick(((), (), (2,), (3, 1)))
    sizes = {size: size + pick((1, 0, 2, 7, 16)) for slot in template.slots for size in slot.shape if size > 1}
    slots: dict[Any, Slot] = {
        slot: replace(slot, shape=leading * (len(slot.shape) == rank > 0) + tuple(sizes.get(n, n) for n in slot.shape))
        for slot in template.slots
    }
    steps = (replace(s, args=tuple(slots.get(a, a) for a in s.args), into=slots.get(s.into)) for s in template.steps)
    return replace(template, steps=tuple(steps))


def choose_form_and_layouts(pick: Pick, template: Template, reach: CallSupport) -> Template:
    """Choose the call form, the order of derivative and the layouts."""
    step = template.steps[-1]
    slots = template.slots
    gradient = 0
    if any(slot.dtype in FLOATS and not slot.scalar for slot in slots) and _is_real_valued(step):
        highest = min(reach.derivatives, *(plain_orders(each.operator) for each in template.steps))
        gradient = min(pick((0, 0, 0, 0, 0, 0, 1, 1, 2)), highest)
    form = pick(_forms(step, writes=reach.views and not gradient and len(template.steps) == 1))
    images = ("channels-last",) * 4 * any(len(slot.shape) in (4, 5) for slot in slots)  # It has kernels of its own.
    layouts = tuple(pick((*LAYOUTS, *images)) for _ in range(len(slots) + 1)) if reach.views else ()
    return replace(template, form=form, layouts=layouts, gradient=gradient, overwrites=one_in(pick, 6))


def plain_orders(op: Operator) -> int:
    """Of the gradients of all variables. Where elements are combined, the second order is left to the transforms."""
    return min(op.derivatives, 2 if op.elementwise else 1)


def _is_real_valued(step: Step) -> bool:
    return step.params.get("dtype") in (None, *FLOATS)


def _forms(step: Step, writes: bool) -> list[Form]:
    forms: list[Form] = ["function"] * 3
    first = step.args[0]
    # With a numpy scalar on its left, a Python operator would be numpy's own.
    if step.operator.symbol and not (isinstance(first, Slot) and first.scalar == "numpy"):
        forms += ["operator"] * 2
    if writes and common_dtype(step):
        forms += ["out"] * 3
        if step.operator.elementwise and isinstance(first, Slot) and not first.scalar:
            forms += ["inplace"]
    return forms


def common_dtype(step: Step) -> str | None:
    """The result's dtype, where the operands leave no room for the frameworks to promote differently."""
    op = step.operator
    if op.creates:
        return str(step.params["dtype"])
    slots = [arg for i, arg in enumerate(step.args) if isinstance(arg, Slot) and i not in op.unpromoted]
    dtypes = {slot.dtype for slot in slots if slot.scalar != "python"}
    numbers = {slot.dtype for slot in slots if slot.scalar == "python"}
    if len(dtypes) != 1:
        return None
    (dtype,) = dtypes
    if dtype not in COMPLEX and numbers.intersection(COMPLEX):
        return None
    if dtype not in FORMATS and numbers - {"bool", "bool" if dtype == "bool" else "int64"}:
        return None
    return op.result_dtype(dtype, step.params)


def draw_templates(cells: Sequence[Cell], reach: CallSupport, seed: int, catalogue: Catalogue) -> list[Template]:
    """One for each cell, all in a single example.

    Hypothesis follows each example with several near copies of it, which would spend most of a run on a few shapes.
    So it gets two: its simplest, which is None, and one at random.
    """
    drawn: list[Template] = []

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=2,
        database=None,
        deadline=None,
        derandomize=False,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(st.none() | templates(cells, reach, catalogue))
    def collect(batch: list[Template] | None) -> None:
        drawn.extend(batch or ())

    collect()
    return drawn
