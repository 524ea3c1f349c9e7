"""Draws a call that meets a coverage goal (`goals.py`): one with the goal's size, trait, layout and call form."""

import math
from dataclasses import replace

from difffuzz.case.model import Form
from difffuzz.case.operator import Operator
from difffuzz.strategies.calls import common_dtype, plain_call, starts_with_numpy_scalar
from difffuzz.strategies.goals import BLOCK, PAST_HALF_RANGE, SIZE_CLASSES, Goal
from difffuzz.strategies.template import Pick, PickWithShape, Slot, Step, Template
from difffuzz.strategies.traits import traits_of

TRIES = 300  # Calls drawn for one goal, at most.


def template_for(pick: Pick, op: Operator, dtype: str, gradient: int, goal: Goal) -> Template | None:
    """Return a call that meets the goal, or None if none was found."""
    asks_for_nothing = goal == (Goal(nest=goal.nest) if op.elementwise else Goal())
    if asks_for_nothing and op.arity and not op.unpromoted:
        return apply_goal(pick, _on_vectors(op, dtype, gradient), gradient, goal)
    step = _search(pick, op, dtype, goal)
    return apply_goal(pick, step, gradient, goal) if step else None


def apply_goal(pick: Pick, step: Step, gradient: int, goal: Goal) -> Template:
    """Give a drawn call the goal's second dtype, layout, call form and transforms."""
    slots = Template((step,)).slots
    if goal.partner:
        other = replace(slots[-1], dtype=goal.partner)
        step = replace(step, args=tuple(other if arg is slots[-1] else arg for arg in step.args))
    layouts = [goal.layout if goal.only in (None, i) else "packed" for i in (*range(len(slots)), -1)]
    if goal.form == "out with gaps":
        layouts[-1] = pick(("padded", "stepped", "stepped", "mixed"))
    template = Template((step,), "function", tuple(layouts), gradient, nest=goal.nest, varied=goal.varied)
    if goal.form == "operator":
        return template if starts_with_numpy_scalar(step) else replace(template, form="operator")
    if goal.form == "function" or not common_dtype(step):
        return template
    form: Form = "inplace" if goal.form == "inplace" else "out"
    return replace(template, form=form, gradient=0, overwrites=goal.form == "out is an input")


def _on_vectors(op: Operator, dtype: str, gradient: int) -> Step:
    """Return the operator's plainest call: on vectors whose length is no multiple of a SIMD register's."""
    if op.elementwise:
        length = 1031
    elif gradient and op.multiplies:  # The gradient of a long product has an error bound too wide to judge by.
        length = 35
    elif gradient and dtype == "float16":  # The backward pass may count the elements in float16.
        length = PAST_HALF_RANGE
    else:
        length = BLOCK + 3
    return Step(op, tuple(Slot((length,), dtype) for _ in range(op.arity)))


def _search(pick: Pick, op: Operator, dtype: str, goal: Goal) -> Step | None:
    """Draw calls until one has the goal's trait and size class.

    Failing that, a call of moderate size will do if the goal asks for a trait, a layout or a second dtype, but not if
    it asks for an extreme integer (`goal.limit`).
    """
    size_class = SIZE_CLASSES[goal.size_class or "tail"]
    with_shape, limit, fallback = PickWithShape(pick, pick(size_class.shapes)), goal.limit, None
    for tries in range(TRIES):
        # The second half of the tries asks for no shape: the operator may not take that one, or not with this trait.
        step = plain_call(with_shape if tries < TRIES // 2 else pick, op, dtype).steps[0]
        if goal.trait and not limit and goal.trait not in traits_of(step):
            continue
        if op.creates:  # It has no operand that could have a size or a layout.
            return None if limit else step
        slots = Template((step,)).slots
        if not goal.trait and (any(slot.scalar for slot in slots) or (goal.partner and len(slots) < 2)):
            continue
        size, shape = max((math.prod(slot.shape), slot.shape) for slot in slots)
        is_moderate = 1 < size <= BLOCK
        if size_class.fits(size, shape) or (is_moderate and not goal.size_class):
            return replace(step, params=step.params | limit)
        if is_moderate and not fallback:
            fallback = step
        if fallback and tries > TRIES // 8 and (goal.trait or goal.layout != "packed"):
            break
    return fallback if not limit and (goal.layout != "packed" or goal.trait or goal.partner) else None
