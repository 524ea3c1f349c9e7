"""Draws a call that meets a coverage goal (`goals.py`): one with the goal's size, trait and second dtype."""

import itertools
import math
from collections.abc import Container, Iterator
from dataclasses import replace

from difffuzz.case.operator import Operator
from difffuzz.case.picks import Pick
from difffuzz.strategies.calls import plain_call, promoted_slots
from difffuzz.strategies.goals import BLOCK, ON_VECTORS, PAST_HALF_RANGE, SIZE_CLASSES, SMALL, Goal
from difffuzz.strategies.template import PickWithShape, Slot, Step, Template
from difffuzz.strategies.traits import shape_traits_of, traits_of
from difffuzz.strategies.tuning import TRIES


def template_for(
    pick: Pick, op: Operator, dtype: str, gradient: int, goal: Goal, met: Container[Goal] = (), candidates: int = 1
) -> Template | None:
    """Return a call that meets the goal, or None. Among so many `candidates`, it has the most traits not yet `met`."""

    def novelty(step: Step) -> int:
        return sum(each not in met for each in also_met(goal, step))

    step: Step | None
    if goal.size_class == ON_VECTORS:
        step = _on_vectors(op, dtype, gradient)
    else:
        steps = list(itertools.islice(_calls_for(pick, op, dtype, goal), candidates))
        step = max(steps, key=novelty) if len(steps) > 1 else next(iter(steps), None)
    if not step:
        return None
    if goal.partner:
        last = promoted_slots(step)[-1]
        other = replace(last, dtype=goal.partner)
        step = replace(step, args=tuple(other if arg is last else arg for arg in step.args))
    return Template((step,), gradient=gradient, nest=goal.nest, varied=goal.varied)


def also_met(goal: Goal, step: Step) -> Iterator[Goal]:
    """Yield the goals that a call for this goal meets as well: the same with each of the call's traits."""
    if not (goal.partner or goal.limit):
        for trait in _all_traits(step, goal):
            yield goal._replace(trait=trait)
            yield goal._replace(trait=trait, values="few")


def _all_traits(step: Step, goal: Goal) -> list[tuple[str, object]]:
    return [*traits_of(step), *shape_traits_of(step)] if goal.size_class == SMALL else [*traits_of(step)]


def _on_vectors(op: Operator, dtype: str, gradient: int) -> Step:
    """Return the operator's plainest call: on vectors whose length is no multiple of a SIMD register's."""
    if gradient and op.multiplies:  # The gradient of a long product has an error bound too wide to judge by.
        length = 35
    elif gradient and dtype == "float16":  # The backward pass may count the elements in float16.
        length = PAST_HALF_RANGE
    else:
        length = BLOCK + 3
    return Step(op, tuple(Slot((length,), dtype) for _ in range(op.arity)))


def _calls_for(pick: Pick, op: Operator, dtype: str, goal: Goal) -> Iterator[Step]:
    """Yield drawn calls that meet the goal. If it asks for a modest size that none has, another such will do."""
    size_class, limit = SIZE_CLASSES[goal.size_class], goal.limit
    found, of_other_sizes = False, []
    for tries in range(TRIES):
        # The last tries ask for no shape: the operator may not take those, or not with this trait.
        with_shape = PickWithShape(pick, pick(size_class.shapes)) if tries < TRIES * 3 // 4 else pick
        step = plain_call(with_shape, op, dtype).steps[0]
        size, shape = max((math.prod(arg.shape), arg.shape) for arg in step.args if isinstance(arg, Slot))
        fits = not limit if op.creates else size_class.fits(size, shape)  # One that creates has only numbers.
        if fits and _suits(step, goal):
            found = True
            yield replace(step, params=step.params | limit)
        elif goal.size_class in (SMALL, "short", "tail") and 0 < size <= BLOCK:
            of_other_sizes.append(step)
    if not found:
        yield from (step for step in of_other_sizes if _suits(step, goal))


def _suits(step: Step, goal: Goal) -> bool:
    return _has_the_operands(step, goal) and _has_the_trait(step, goal)


def _has_the_trait(step: Step, goal: Goal) -> bool:
    return not goal.trait or bool(goal.limit) or goal.trait in _all_traits(step, goal)


def _has_the_operands(step: Step, goal: Goal) -> bool:
    """Say whether a call has two operands to mix, the one to vary, and a number only if a trait may need it."""
    if goal.partner and (len(slots := promoted_slots(step)) < 2 or slots[-1].scalar or slots[-1].domain):
        return False
    if goal.varied is not None:
        varied = step.args[goal.varied] if goal.varied < len(step.args) else None
        return isinstance(varied, Slot) and not varied.scalar
    return bool(goal.trait) or not step.operator.elementwise or not any(each.scalar for each in promoted_slots(step))
