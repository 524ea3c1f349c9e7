"""A kernel's first goals: small calls, whose references cost little, chosen to differ as much as they can.

Most wrong formulas and missed parameters show on a dozen elements. The goals in `axes.py` then pair these with size.
"""

import functools
import itertools
import math
import random
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from difffuzz.case.dtypes import FLOATS
from difffuzz.case.model import Shape
from difffuzz.case.operator import Operator
from difffuzz.strategies.calls import plain_call
from difffuzz.strategies.goals import TRANSFORMED, Goal, Trait, arranged, survey, traits_of
from difffuzz.strategies.template import Nest, Pick, PickWithShape, Slot, Step, Template
from difffuzz.strategies.transforms import NESTED, nests

SMALL = "small"  # The place of these goals.
MOST_ELEMENTS = 160  # In an operand.
# They are few, as JAX compiles each step of a call once for each shape.
SHAPES = ((2,), (5,), (19,), (3, 4), (4, 3), (4, 1), (2, 3, 4), (1, 4, 3), (2, 4, 3, 2), (2, 4, 3, 2), (2, 2, 3, 2, 3))
LAYOUTS = ("transposed", "step 2", "channels-last", "expanded")
RANKS = {"transposed": range(2, 9), "channels-last": range(4, 6)}  # In which a layout is not packed.
OWN_FORMULAS = 4  # A library may spell out an axis up to this length.
WORTHS: dict[type, float] = {str: 4, bool: 2}  # A mode or a switch picks other code. A number or a shape counts 1.
MIXTURES = 16  # Calls with few values, in which parameters meet each other.
DRAWS = 8  # For each call that is wanted, as most are too large.


@functools.cache
def small_goals(op: Operator, dtype: str, gradient: int, views: bool) -> list[Goal]:
    """An elementwise operator's table does their work, except under transforms."""
    if gradient == TRANSFORMED:
        stages = _transformed(op, "float32" if dtype in FLOATS else "int32", views)
    elif op.elementwise:
        return []
    else:
        stages = _plain(op, bool(gradient), views)
    order = random.Random(f"{op.name} {dtype}")
    return [goal for stage in stages for goal in order.sample(stage, len(stage))]


def _variables(op: Operator, operands: Iterable[int]) -> list[int]:
    return [each for each in operands if each not in (*op.unpromoted, *op.constants, *op.updates)]


def _layouts(op: Operator, operand: int, views: bool) -> list[str]:
    ranks = survey(op).ranks[operand]
    return [each for each in LAYOUTS if views and ranks.intersection(RANKS.get(each, range(1, 9)))]


@functools.cache
def _plain(op: Operator, gradient: bool, views: bool) -> list[list[Goal]]:
    """Enough with every class of value to meet each trait, and then each array alone in each kind of layout."""
    found = survey(op)
    most = max(Counter(name for name, _ in found.traits).values(), default=0)
    count = min(max(most + 1, 6 if views else 4), 8)
    if op.arity and not gradient:  # The goals that follow pair its layouts with places, and share their references.
        return [[Goal(SMALL)] * count]
    alone = [Goal(SMALL, layout, i, values="few") for i in range(len(found.ranks)) for layout in _layouts(op, i, views)]
    form = "function" if gradient else "out"
    last = [Goal(SMALL, layout, -1, form, values="few") for layout in ("packed", *LAYOUTS[: 2 + gradient]) if views]
    mixtures = [Goal(SMALL, values="few")] * (min(2 * len(found.traits), MIXTURES) if views and not gradient else 0)
    long = [Goal("long", values="few")] * views  # A sum in a half type goes wrong only there.
    return [
        [Goal(SMALL)] * min(count, 6),
        long,
        [Goal(SMALL)] * (count - 6),
        alone[: 3 * len(LAYOUTS)] + last[gradient:] + mixtures,
    ]


@functools.cache
def _transformed(op: Operator, dtype: str, views: bool) -> list[list[Goal]]:
    """Each nest, and then each operand as the only one that is varied."""
    found, possible = survey(op), nests(op, dtype)

    def few(nest: Nest, varied: int | None = None, layout: str = "packed") -> Goal:
        return Goal(SMALL, layout, nest=nest, varied=varied, values="few")

    second = [few(nest) for nest in NESTED if "vmap" not in nest]
    forward = Goal("" if op.elementwise else SMALL, nest=("jvp",))
    batch = few(("vmap",))  # Chance picks its axes, so it comes in each stage.
    arrays = [i for i, ranks in enumerate(found.ranks[:5]) if ranks]
    floats = _variables(op, arrays)
    alone = [few(("vmap",), i) for i in arrays if len(arrays) > 1]
    alone += [few((kind,), i) for kind in ("jvp", "vjp") for i in floats if len(floats) > 1]
    mapped = [few(nest) for nest in NESTED if "vmap" in nest]
    stages = [[forward, batch], [*second, batch], [*alone, *mapped, batch]]
    stages[1] += [forward] * (not op.elementwise)
    if not op.elementwise:
        layouts = _layouts(op, 0, views)[:3]
        laid = [few(("vjp",), i, layout) for i in floats for layout in layouts if len(floats) > 1]
        laid += [few((kind,), None, layout) for kind in ("jvp", "vmap") for layout in layouts[-2:]]
        stages += [[forward, *laid, *second[:1]]]
    return [[goal for goal in stage if goal.nest in possible] for stage in stages]


class Sampler:
    """Hands out small calls of an operator, each with as many traits as possible that the earlier ones lacked."""

    def __init__(self, pick: Pick, op: Operator, dtype: str, met: Counter[Trait], choice: int) -> None:
        """`met` outlasts it. Each call is the best of `choice`."""
        self._pick, self._op, self._dtype, self._met, self._choice = pick, op, dtype, met, choice
        self._pool: list[tuple[Step, dict[Trait, float]]] = []

    def template(self, gradient: int, goal: Goal, novel: bool = True) -> Template | None:
        """A call that is not `novel` is a usual one, which more backends take. None if the operator has none."""
        fitting = self._fitting(goal, self._choice - len(self._pool)) or self._fitting(goal, self._choice)
        if not fitting:
            return None
        novel = novel and goal.layout == "packed"  # An odd call may give only zeros, and hide a layout's fault.
        step, traits = self._pool.pop(max(fitting, key=self._novelty) if novel else self._pick(fitting))
        self._met.update(traits.keys())
        if goal.nest:
            return replace(arranged(self._pick, step, 0, goal), nest=goal.nest, varied=goal.varied)
        return arranged(self._pick, step, gradient, goal)

    def _novelty(self, number: int) -> float:
        return sum(worth / (1 + self._met[trait]) ** 2 for trait, worth in self._pool[number][1].items())

    def _fitting(self, goal: Goal, more: int) -> list[int]:
        self._pool += [(step, dict(_worths(step))) for step in self._small_steps(more)] if more > 0 else []
        return [number for number, (step, _) in enumerate(self._pool) if _fits(step, goal)]

    def _small_steps(self, count: int) -> list[Step]:
        """Or the smallest, if it draws none."""
        small: list[Template] = []
        others: list[Template] = []
        for _ in range(DRAWS * count):
            template = plain_call(PickWithShape(self._pick, self._pick(SHAPES)), self._op, self._dtype)
            if all(0 not in slot.shape for slot in template.slots) and (template.size > 1 or self._op.creates):
                (small if template.size <= MOST_ELEMENTS else others).append(template)
            if len(small) == count:
                break
        return [each.steps[0] for each in small or sorted(others, key=lambda each: each.size)[:1]]


def _worths(step: Step) -> Iterator[tuple[Trait, float]]:
    """A default is what the library's own tests try most."""
    for name, value in traits_of(step):
        yield (name, value), WORTHS.get(type(step.params.get(name)), 1)
    for name, default in step.operator.params.items():
        if step.params.get(name, default) == default:
            yield (name, "default"), WORTHS.get(type(default), 1) / 2
    shapes = [arg.shape for arg in step.args if isinstance(arg, Slot)]
    yield ("last axis", min(max(shapes[0][-1:], default=0), OWN_FORMULAS + 1)), 1 if shapes[0][-1:] != (1,) else 0.2
    yield ("last two axes", _compared(shapes[0][-1:], shapes[0][-2:-1])), 0.5
    yield ("ranks", tuple(map(len, shapes[:3]))), 0.5
    for (i, one), (j, other) in itertools.combinations(enumerate(shapes[:3]), 2):
        yield ("shapes", (i, j, _compared(one, other))), 1


def _compared(one: Shape, other: Shape) -> object:
    if len(one) != len(other):
        return "higher" if len(one) > len(other) else "lower"
    return frozenset("one" if 1 in (a, b) else a < b for a, b in zip(one, other) if a != b)


def _fits(step: Step, goal: Goal) -> bool:
    """Whether the operand that the goal names is there, beside others that are fixed, and its layout would show."""
    if goal.varied is not None:
        arg = step.args[goal.varied] if goal.varied < len(step.args) else None
        others = (step.args[i] for i in _variables(step.operator, range(len(step.args))) if i != goal.varied)
        if not isinstance(arg, Slot) or arg.scalar or ("vmap" not in goal.nest and not any(others)):
            return False
    if goal.layout == "packed" or goal.only == -1:
        return True
    slots = Template((step,)).slots[goal.only or 0 :]
    shape = slots[0].shape if slots else ()
    if goal.layout == "channels-last":
        return len(shape) in RANKS[goal.layout] and 1 not in (shape[1], math.prod(shape[2:]))
    return len(shape) > 1 and min(shape[-2:]) > 1 if goal.layout == "transposed" else math.prod(shape) > 2
