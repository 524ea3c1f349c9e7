"""Draws calls that have nothing in common with a failing one but its operator, dtype and arrangement."""

from collections.abc import Iterator
from dataclasses import replace

from difffuzz.case.model import Case, View
from difffuzz.scopes.facts import has_gaps, is_reordered
from difffuzz.strategies.expand import Expander
from difffuzz.strategies.goal_calls import template_for
from difffuzz.strategies.goals import Goal

COUNT = 40


def other_calls(case: Case) -> Iterator[Case]:
    """Yield small calls on ordinary values, with the case's call form, order of gradient and kinds of layout."""
    expander, call = Expander(0), case.call
    last = _layout_like(call.out or case.cotangent)
    for _ in range(COUNT):
        if template := template_for(expander.pick, call.operator, case.dtype, case.gradient, Goal()):
            in_its_place = dict(zip(template.steps[0].args, call.args))  # Either call may leave an operand out.
            own = [_layout_like(in_its_place.get(slot)) for slot in template.slots]
            drawn = expander.small_case(replace(template, form=call.form, layouts=(*own, last)), True, ample=False)
            if (drawn.call.form, drawn.nest) == (call.form, case.nest):
                yield replace(drawn.take([0]), threads=case.threads)


def _layout_like(view: object) -> str:
    if not isinstance(view, View) or view.packed:
        return "packed"
    if 0 in view.strides:
        return "expanded"
    if is_reordered(view):
        return "mixed" if has_gaps(view) else "channels-last"
    return "step 2" if has_gaps(view) else "offset"
