"""Small cases: an operator's first coverage goals. Their references cost little, and they differ as much as they can.

Most wrong formulas and missed parameters show on a dozen elements. `small_goals` lists the goals, and a `Sampler` finds
calls for them that have new traits (`traits.py`). The goals in `goals.py` then pair those traits with size.
"""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator

from difffuzz.case.dtypes import FLOATS
from difffuzz.case.model import Shape
from difffuzz.case.operator import Operator
from difffuzz.strategies.calls import plain_call
from difffuzz.strategies.goal_calls import apply_goal
from difffuzz.strategies.goals import CallKind, Goal, shuffle_stages
from difffuzz.strategies.template import Nest, Pick, PickWithShape, Slot, Step, Template
from difffuzz.strategies.traits import Trait, survey, traits_of
from difffuzz.strategies.transforms import NESTED, nests

SMALL = "small"  # The size class of these goals.
MOST_ELEMENTS = 160  # In an operand.
# The shapes are few, as JAX compiles each step of a call once for each shape.
SHAPES = ((2,), (5,), (19,), (3, 4), (4, 3), (4, 1), (2, 3, 4), (1, 4, 3), (2, 4, 3, 2), (2, 4, 3, 2), (2, 2, 3, 2, 3))
LAYOUTS = ("transposed", "step 2", "channels-last", "expanded")
RANKS = {"transposed": range(2, 9), "channels-last": range(4, 6)}  # The ranks at which these differ from packed.
UNROLLED_LENGTH = 4  # A library may have a formula for each length of an axis up to this.
# The weight of a parameter's trait, by the parameter's type; 1 for other types. A mode or a switch picks other code.
WEIGHTS: dict[type, float] = {str: 4, bool: 2}
MIXTURES = 16  # Calls with few values, in which parameters meet each other.
DRAWS = 8  # Calls drawn for each small one that is wanted, as most are too large.


@functools.cache
def small_goals(op: Operator, dtype: str, kind: CallKind, views: bool) -> list[Goal]:
    """Return the goals that come before all others of this operator."""
    if kind is CallKind.TRANSFORMED:
        return shuffle_stages(op, dtype, _transform_stages(op, "float32" if dtype in FLOATS else "int32", views))
    if op.elementwise:  # `value_grid.py` does this work for such an operator.
        return []
    return shuffle_stages(op, dtype, _plain_stages(op, kind is not CallKind.PLAIN, views))


def _differentiable(op: Operator, operands: Iterable[int]) -> list[int]:
    return [each for each in operands if each not in (*op.unpromoted, *op.constants, *op.updates)]


def _layouts(op: Operator, operand: int, views: bool) -> list[str]:
    """Return the layouts that this operand can have."""
    ranks = survey(op).ranks[operand]
    return [each for each in LAYOUTS if views and ranks.intersection(RANKS.get(each, range(1, 9)))]


@functools.cache
def _plain_stages(op: Operator, is_gradient: bool, views: bool) -> list[list[Goal]]:
    """Return enough goals with all values to meet each trait, and then each array alone in each kind of layout."""
    surveyed = survey(op)
    most_choices = max(Counter(name for name, _ in surveyed.traits).values(), default=0)  # Of any one parameter.
    count = min(max(most_choices + 1, 6 if views else 4), 8)
    with_all_values = [Goal(SMALL)] * count
    if op.arity and not is_gradient:  # For such an operator, `goals.py` tries layouts, on shared references.
        return [with_all_values]
    if not views:
        return [with_all_values[:6], with_all_values[6:]]
    operands = range(len(surveyed.ranks))
    last = [Goal(SMALL, each, i, values="few") for i in operands for each in _layouts(op, i, views)][: 3 * len(LAYOUTS)]
    if is_gradient:  # The layouts of the cotangent.
        last += [Goal(SMALL, layout, -1, values="few") for layout in LAYOUTS[:3]]
    else:
        last += [Goal(SMALL, layout, -1, "out", values="few") for layout in ("packed", *LAYOUTS[:2])]
        last += [Goal(SMALL, values="few")] * min(2 * len(surveyed.traits), MIXTURES)
    long = [Goal("long", values="few")]  # A sum in a half type goes wrong only on a long array.
    return [with_all_values[:6], long, with_all_values[6:], last]


@functools.cache
def _transform_stages(op: Operator, dtype: str, views: bool) -> list[list[Goal]]:
    """Return goals for each nest of transforms, and then for each operand as the only one that is varied."""

    def few(nest: Nest, varied: int | None = None, layout: str = "packed") -> Goal:
        return Goal(SMALL, layout, nest=nest, varied=varied, values="few")

    forward = Goal("" if op.elementwise else SMALL, nest=("jvp",))
    batch = few(("vmap",))  # The mapped axes are random, so this goal is repeated in three stages.
    second_order = [few(nest) for nest in NESTED if "vmap" not in nest]
    mapped = [few(nest) for nest in NESTED if "vmap" in nest]
    arrays = [i for i, ranks in enumerate(survey(op).ranks[:5]) if ranks]
    floats = _differentiable(op, arrays)
    one_operand = [few(("vmap",), i) for i in arrays if len(arrays) > 1]
    one_operand += [few((kind,), i) for kind in ("jvp", "vjp") for i in floats if len(floats) > 1]
    stages = [[forward, batch], [*second_order, batch], [*one_operand, *mapped, batch]]
    if not op.elementwise:
        layouts = _layouts(op, 0, views)[:3]
        strided = [few(("vjp",), i, layout) for i in floats for layout in layouts if len(floats) > 1]
        strided += [few((kind,), None, layout) for kind in ("jvp", "vmap") for layout in layouts[-2:]]
        stages[1].append(forward)
        stages.append([forward, *strided, second_order[0]])
    possible = nests(op, dtype)
    return [[goal for goal in stage if goal.nest in possible] for stage in stages]


class Sampler:
    """Hands out small calls of an operator, each with as many traits as possible that the earlier ones lacked."""

    def __init__(self, pick: Pick, op: Operator, dtype: str, seen: Counter[Trait], pool_size: int) -> None:
        """Each call is chosen among `pool_size` candidates. Its traits are counted in `seen`, which the caller owns."""
        self._pick, self._op, self._dtype, self._seen, self._pool_size = pick, op, dtype, seen, pool_size
        self._pool: list[tuple[Step, dict[Trait, float]]] = []

    def template(self, gradient: int, goal: Goal, novel: bool = True) -> Template | None:
        """Return a call for the goal, or None. Unless `novel`, choose at random: backends refuse fewer such calls."""
        fitting = self._refill(goal, self._pool_size - len(self._pool)) or self._refill(goal, self._pool_size)
        if not fitting:
            return None
        novel = novel and goal.layout == "packed"  # An odd call may give only zeros, and hide a layout's fault.
        step, traits = self._pool.pop(max(fitting, key=self._novelty) if novel else self._pick(fitting))
        self._seen.update(traits.keys())
        return apply_goal(self._pick, step, gradient, goal)

    def _novelty(self, position: int) -> float:
        """Score a call in the pool by its traits. A trait counts for less each time that it has been seen."""
        return sum(weight / (1 + self._seen[trait]) ** 2 for trait, weight in self._pool[position][1].items())

    def _refill(self, goal: Goal, count: int) -> list[int]:
        """Add up to `count` calls to the pool, and return the positions of all that can meet the goal."""
        self._pool += [(step, dict(_weighted_traits(step))) for step in self._small_steps(count)]
        return [position for position, (step, _) in enumerate(self._pool) if _can_meet(step, goal)]

    def _small_steps(self, count: int) -> list[Step]:
        """Draw up to `count` small calls. If all are too large, return the smallest."""
        small: list[Template] = []
        large: list[Template] = []
        for _ in range(DRAWS * count):
            template = plain_call(PickWithShape(self._pick, self._pick(SHAPES)), self._op, self._dtype)
            if all(0 not in slot.shape for slot in template.slots) and (template.size > 1 or self._op.creates):
                (small if template.size <= MOST_ELEMENTS else large).append(template)
            if len(small) == count:
                break
        return [each.steps[0] for each in small or sorted(large, key=lambda each: each.size)[:1]]


def _weighted_traits(step: Step) -> Iterator[tuple[Trait, float]]:
    """Yield a call's traits, and further traits that describe its shapes, each with its weight."""
    for name, value in traits_of(step):
        yield (name, value), WEIGHTS.get(type(step.params.get(name)), 1)
    for name, default in step.operator.params.items():
        if step.params.get(name, default) == default:  # Half weight: the library's own tests try defaults most.
            yield (name, "default"), WEIGHTS.get(type(default), 1) / 2
    shapes = [arg.shape for arg in step.args if isinstance(arg, Slot)]
    last_axis = max(shapes[0][-1:], default=0)
    yield ("last axis", min(last_axis, UNROLLED_LENGTH + 1)), 0.2 if last_axis == 1 else 1
    yield ("last two axes", _relation(shapes[0][-1:], shapes[0][-2:-1])), 0.5
    yield ("ranks", tuple(map(len, shapes[:3]))), 0.5
    for (i, one), (j, other) in itertools.combinations(enumerate(shapes[:3]), 2):
        yield ("shapes", (i, j, _relation(one, other))), 1


def _relation(one: Shape, other: Shape) -> object:
    """Return a key for how two shapes differ: in rank, or by axes that are 1, shorter or longer."""
    if len(one) != len(other):
        return "higher" if len(one) > len(other) else "lower"
    return frozenset("one" if 1 in (a, b) else a < b for a, b in zip(one, other) if a != b)


def _can_meet(step: Step, goal: Goal) -> bool:
    """Return whether the call has the operand to be varied, beside fixed ones, and a shape that shows the layout."""
    if goal.varied is not None:
        arg = step.args[goal.varied] if goal.varied < len(step.args) else None
        others = (step.args[i] for i in _differentiable(step.operator, range(len(step.args))) if i != goal.varied)
        if not isinstance(arg, Slot) or arg.scalar or ("vmap" not in goal.nest and not any(others)):
            return False
    if goal.layout == "packed" or goal.only == -1:
        return True
    slots = Template((step,)).slots[goal.only or 0 :]
    shape = slots[0].shape if slots else ()
    if goal.layout == "channels-last":
        return len(shape) in RANKS[goal.layout] and 1 not in (shape[1], math.prod(shape[2:]))
    if goal.layout == "transposed":
        return len(shape) > 1 and min(shape[-2:]) > 1
    return math.prod(shape) > 2
