"""Draws random calls: an operator's operands and parameters, and then the call form, gradient and layouts."""

from dataclasses import dataclass, replace
from typing import Any

from difffuzz.case.dtypes import COMPLEX, FLOATS, FORMATS
from difffuzz.case.layouts import IMAGE_LAYOUTS, LAYOUTS
from difffuzz.case.model import Form
from difffuzz.case.operator import Operator
from difffuzz.case.picks import Pick
from difffuzz.strategies.families.lookup import draw_function
from difffuzz.strategies.template import Slot, Step, Template, one_in
from difffuzz.strategies.transforms import LONE, NESTED, nests


@dataclass(frozen=True)
class CallSupport:
    """What the backends that will get the templates can express."""

    views: bool = True  # Strided arrays, and writes to them.
    derivatives: int = 0  # The highest order.
    transforms: bool = False


def plain_call(pick: Pick, op: Operator, dtype: str) -> Template:
    """Draw a call of the operator: a function call, on packed operands, without derivatives."""
    return Template((draw_function(op.draw)(pick, op, dtype),))


def resized(pick: Pick, template: Template) -> Template:
    """Return the same calls on larger shapes, perhaps with more axes. The operands may no longer fit together."""
    rank = max(len(slot.shape) for slot in template.slots)
    leading = pick(((), (), (2,), (3, 1)))
    sizes = {size: size + pick((1, 0, 2, 7, 16)) for slot in template.slots for size in slot.shape if size > 1}
    slots: dict[Any, Slot] = {}
    for slot in template.slots:
        shape = tuple(sizes.get(size, size) for size in slot.shape)
        slots[slot] = replace(slot, shape=leading + shape if len(shape) == rank > 0 else shape)
    steps = (replace(s, args=tuple(slots.get(a, a) for a in s.args), into=slots.get(s.into)) for s in template.steps)
    return replace(template, steps=tuple(steps))


def choose_form_and_layouts(pick: Pick, template: Template, support: CallSupport) -> Template:
    """Return the template with a random order of gradient or transforms, call form and layouts."""
    last, slots, gradient = template.steps[-1], template.slots, 0
    takes_floats = any(slot.dtype in FLOATS and not slot.scalar for slot in slots)
    if takes_floats and last.params.get("dtype") in (None, *FLOATS):
        highest = min(support.derivatives, *(plain_orders(each.operator) for each in template.steps))
        gradient = min(pick((0, 0, 0, 0, 0, 0, 1, 1, 2)), highest)
    if support.transforms and len(template.steps) == 1 and not gradient and one_in(pick, 10):
        possible = nests(last.operator, slots[0].dtype, LONE * 3 + NESTED)
        template = replace(template, nest=pick(possible or [()]))
    return with_any_arrangement(pick, replace(template, gradient=gradient), support.views)


def with_any_arrangement(pick: Pick, template: Template, views: bool) -> Template:
    """Return the template with a random call form and, if the backends have `views`, random layouts."""
    slots, is_plain = template.slots, not (template.gradient or template.nest)
    form = pick(_forms(template.steps[-1], writes=views and is_plain and len(template.steps) == 1))
    options: tuple[str, ...] = LAYOUTS
    if any(len(slot.shape) in (4, 5) for slot in slots):
        options += IMAGE_LAYOUTS
    layouts = tuple(pick(options) for _ in range(len(slots) + 1)) if views else ()
    return replace(template, form="function" if template.nest else form, layouts=layouts, overwrites=one_in(pick, 6))


def plain_orders(op: Operator) -> int:
    """Return the highest order of gradient to test without transforms: only elementwise operators get the second."""
    return min(op.derivatives, 2 if op.elementwise else 1)


def starts_with_numpy_scalar(step: Step) -> bool:
    """Return whether the first operand is a numpy scalar. A Python operator would then be numpy's own."""
    return isinstance(step.args[0], Slot) and step.args[0].scalar == "numpy"


def _forms(step: Step, writes: bool) -> list[Form]:
    """Return the ways in which the call can be written, the likelier ones repeated."""
    forms: list[Form] = ["function"] * 3
    first = step.args[0]
    if step.operator.symbol and not starts_with_numpy_scalar(step):
        forms += ["operator"] * 2
    if writes and common_dtype(step):
        forms += ["out"] * 3
        if step.operator.elementwise and isinstance(first, Slot) and not first.scalar:
            forms += ["inplace"]
    return forms


def promoted_slots(step: Step) -> list[Slot]:
    """Return the distinct operands that are data, and not masks, indices or the like."""
    args = (arg for place, arg in enumerate(step.args) if place not in step.operator.unpromoted)
    return list(dict.fromkeys(arg for arg in args if isinstance(arg, Slot)))


def common_dtype(step: Step) -> str | None:
    """Return the result's dtype, or None if the operands leave room for frameworks to promote differently."""
    op = step.operator
    if op.creates:
        return str(step.params["dtype"])
    slots = promoted_slots(step)
    dtypes = {slot.dtype for slot in slots if slot.scalar != "python"}
    number_dtypes = {slot.dtype for slot in slots if slot.scalar == "python"}
    if len(dtypes) != 1:
        return None
    (dtype,) = dtypes
    if dtype not in COMPLEX and number_dtypes.intersection(COMPLEX):
        return None
    if dtype not in FORMATS and number_dtypes - {"bool", "bool" if dtype == "bool" else "int64"}:
        return None
    return op.result_dtype(dtype, step.params)
