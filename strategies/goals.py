"""Lists the coverage goals of an operator in one dtype: the calls that a run makes of it, the cheapest first.

Calls differ in size, values, dtypes and traits (`traits.py`). The goals try each choice on its own, and then each trait
and dtype at each size. Layouts and call forms are no goals, as every case is rearranged (`case/rearrangements.py`).
"""

import enum
import functools
import itertools
import random
from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

from difffuzz.case.dtypes import CLASSES, FLOATS, INTEGERS, KNOWN
from difffuzz.case.model import Shape
from difffuzz.case.operator import Operator
from difffuzz.strategies.template import MODEL, Nest
from difffuzz.strategies.traits import MOST_IN_A_SMALL_CALL, SMALL_SHAPES, Trait, is_a_mode, survey
from difffuzz.strategies.transforms import LONE, NESTED, nests

VECTOR = 16  # The elements in a vector register, at least.
WHOLE_VECTORS = 4 * VECTOR  # An unrolled loop takes so many at once.
BLOCK = 4096  # Past so many elements a kernel may work in blocks.
GRAIN = 32768  # From here on a kernel may split its work among threads.
PAST_HALF_RANGE = 65541  # More ones than float16 can count.
INTEGER_LIMITS = (-(2**31), 2**31 - 1)  # Those of int32.
SMALL, ON_VECTORS, LONG_OF_HIGH_RANK = "small", "vectors", "long, high rank"


class SizeClass(NamedTuple):
    """Shapes that take one path through a kernel. A "tail" is what is left after the last whole SIMD vector."""

    fits: Callable[[int, Shape], bool]  # Takes an operand's size and shape.
    shapes: tuple[Shape, ...]  # Examples.


SIZE_CLASSES = {
    # Most wrong formulas and missed parameters show on a dozen elements, whose references cost little.
    SMALL: SizeClass(lambda n, _: 1 < n <= MOST_IN_A_SMALL_CALL, SMALL_SHAPES),
    "short": SizeClass(lambda n, _: 1 < n < 8, ((2, 3), (3, 2))),
    "tail": SizeClass(lambda n, _: VECTOR < n < BLOCK and n % VECTOR > 0, ((3, 21), (9, 7), (5, 19), (11, 13))),
    "whole vectors": SizeClass(lambda n, _: n > 0 and n % WHOLE_VECTORS == 0, ((2, 64), (4, 32), (16, 16), (192,))),
    "high rank": SizeClass(lambda _, shape: len(shape) > 4, ((2, 1, 3, 1, 2, 5), (1, 2, 1, 2, 1, 3, 16))),
    "long": SizeClass(lambda n, _: BLOCK < n <= GRAIN and n % VECTOR > 0, ((5, 1031), (73, 71), (1709, 3))),
    LONG_OF_HIGH_RANK: SizeClass(lambda n, shape: n > BLOCK and len(shape) > 4, ((2, 1, 1, 3, 2, 343),)),
    "alone": SizeClass(lambda n, shape: n == 1 and bool(shape), ((1,), (1, 1))),
    "no axes": SizeClass(lambda _, shape: not shape, ((),)),
    "empty": SizeClass(lambda n, _: n == 0, ((2, 0), (0, 3), (3, 0, 2))),
    "huge": SizeClass(lambda n, _: n > GRAIN, ((PAST_HALF_RANGE,), (2, GRAIN + 5), (GRAIN + 5, 2))),
    "model": SizeClass(lambda n, _: n >= BLOCK * VECTOR, (MODEL,)),
}
MODERATE_SIZES = ("tail", "short", "whole vectors", "high rank")


class CallKind(enum.Enum):
    """What is tested of an operator. Each kind has a list of goals of its own. The values are the ledger's."""

    PLAIN = 0
    GRADIENT = 1
    SECOND_GRADIENT = 2
    TRANSFORMED = 3  # Under `vjp`, `jvp` and `vmap`, alone and nested. Each goal names its own.

    @property
    def gradient(self) -> int:
        """The order of the plain gradient that its calls take."""
        return 0 if self is CallKind.TRANSFORMED else self.value


Values = Literal["few", "all", "many"]  # A few rows, one for each class of value, or hundreds of random ones besides.


class Goal(NamedTuple):
    """What one call should be like."""

    size_class: str = SMALL
    trait: Trait | None = None
    partner: str = ""  # The dtype of the last operand, if it is to differ.
    values: Values = "all"
    nest: Nest = ()
    varied: int | None = None  # The position of the one operand that the transforms differentiate or map.
    as_it_is: bool = False  # Its case is not rearranged.

    @property
    def limit(self) -> dict[str, int]:
        """The parameter that this goal sets to an extreme integer, if any. No draw function chooses such a value."""
        return dict([self.trait]) if self.trait and self.trait[1] in INTEGER_LIMITS else {}


class GridGoal(NamedTuple):
    """An elementwise operator's value grid is run as one vector, and then in each of these size classes."""

    size_classes: tuple[str, ...] = ()
    then: tuple[Goal, ...] = ()  # Cheap goals that share its turn, so that they do not wait out the grid's cost.


Stages = list[list[Goal | GridGoal]]  # The goals of one stage are equally useful.


def goals(op: Operator, dtype: str, kind: CallKind, compiles: bool) -> list[Goal | GridGoal]:
    """Return the goals in their order. Each dtype has its own within a stage, so that a short run sees more of them."""
    order = random.Random(f"{op.name} {dtype}")
    return [goal for stage in _stages(op, dtype, kind, compiles) for goal in order.sample(stage, len(stage))]


def count_goals(op: Operator, dtype: str, kind: CallKind, compiles: bool) -> int:
    return sum(map(len, _stages(op, dtype, kind, compiles)))


def count_first_goals(op: Operator, dtype: str, kind: CallKind, compiles: bool) -> int:
    """Return how many goals share the first turn.

    Each nest of derivatives has formulas of its own, and only an elementwise operator gets a turn for each.
    """
    if kind is not CallKind.TRANSFORMED or op.elementwise or compiles:
        return 1
    alone, nested, on_each_operand, *_ = _stages(op, dtype, kind, compiles)
    return max(len(alone) + len(nested) + len(on_each_operand), 1)


def _stages(op: Operator, dtype: str, kind: CallKind, compiles: bool) -> Stages:
    if kind is CallKind.TRANSFORMED:
        return _under_transforms(op, "float32" if dtype in FLOATS else "int32")
    early, late = _of_an_elementwise_call(op, compiles) if op.elementwise else _of_any_other_call(op)
    if kind is not CallKind.PLAIN:
        return [*early, *late]
    partners = tuple(_partners(op, dtype)) if survey(op).mixes_dtypes else ()
    mixed, mixed_at_each_size = _mixed(partners, "many" if op.elementwise else "few")
    return [*early, mixed, _at_the_limits(op), *late, mixed_at_each_size]


@functools.cache
def _of_an_elementwise_call(op: Operator, compiles: bool) -> tuple[Stages, Stages]:
    """Return the early and the late stages. For a compile, one long vector tells the most, so other sizes wait.

    A short run gives most dtypes only their first goal, so that one has as few sizes as reach every path of a kernel.
    """
    traits = survey(op).traits
    scalars = [Goal("tail", each) for each in traits if "python" in str(each)]  # They have own kernels.
    unarranged = tuple(each._replace(as_it_is=True) for each in scalars)
    first = GridGoal((LONG_OF_HIGH_RANK, "tail", "whole vectors", "short"), then=unarranged)
    start: Stages = [[GridGoal()], [*scalars]] if compiles else [[first], [Goal("empty")], [*scalars]]
    early: Stages = [
        *start,
        [goal for each in traits if (goal := Goal("tail", each)) not in scalars],
        [GridGoal(("alone", "no axes", "whole vectors"))],
    ]
    in_each_size = GridGoal(("long", "tail", "high rank", "short", "empty"))
    return early, [[in_each_size], [GridGoal(("huge",))], *_traits_at_each_size(traits, "many")]


@functools.cache
def _of_any_other_call(op: Operator) -> tuple[Stages, Stages]:
    """Return the early and the late stages. Only an operator that takes vectors has references for many long rows."""
    surveyed = survey(op)
    modes = [each for each in surveyed.traits if each[0] in op.params and is_a_mode(each)]
    others = [each for each in surveyed.traits if each not in modes]
    traits: Stages = [
        [Goal(), *(Goal(trait=each) for each in modes)],
        [Goal(trait=each, values="few") for each in surveyed.shape_traits],
        [Goal("long", values="all" if op.arity else "few"), *(Goal(trait=each) for each in others)],
    ]
    sizes: Stages = [[Goal(each, values="all" if op.arity else "few") for each in MODERATE_SIZES]]
    if op.arity and not op.unpromoted:
        early: Stages = [[Goal(LONG_OF_HIGH_RANK)], [Goal(ON_VECTORS)], [Goal("empty")], *sizes, *traits]
    else:
        early = [[Goal()], [Goal("empty")], *traits, *sizes]
    early.append([Goal("model", values="few"), Goal("alone"), Goal("no axes")])
    with_all_values = [Goal(each) for each in ("long", "huge", *MODERATE_SIZES)]
    return early, [[*with_all_values], *_traits_at_each_size(surveyed.traits, "few")]


def _traits_at_each_size(traits: list[Trait], values: Values) -> Stages:
    stages = ("long",), MODERATE_SIZES, ("empty", "alone", "huge")
    return [[Goal(size, each, values=values) for size in sizes for each in traits] for sizes in stages]


@functools.cache
def _mixed(partners: tuple[str, ...], values: Values) -> tuple[list[Goal | GridGoal], list[Goal | GridGoal]]:
    """Return a goal for each second dtype, and the same at each other size."""
    pairs = itertools.product(partners, ("short", "long", "no axes"))
    return [Goal("tail", partner=each) for each in partners], [Goal(size, None, each, values) for each, size in pairs]


@functools.cache
def _at_the_limits(op: Operator) -> list[Goal | GridGoal]:
    """Return a goal for each integer parameter at each limit. The call is empty, or it could not end."""
    integers = [name for name, default in op.params.items() if type(default) is int]
    return [Goal("empty", trait=(name, limit)) for name in integers for limit in INTEGER_LIMITS]


@functools.cache
def _under_transforms(op: Operator, dtype: str) -> Stages:
    """Return stages for each transform alone, nested, on each operand alone, with each trait and at each size."""
    surveyed, lone = survey(op), nests(op, dtype, LONE)
    own_rules = [each for each in lone if each != ("vjp",)]  # A `vjp` uses the plain gradient's formula.
    size = "tail" if op.elementwise else SMALL
    nested = nests(op, dtype, NESTED)

    def few(among: Iterable[Nest], size: str = size, **more: object) -> list[Goal | GridGoal]:
        return [Goal(size, nest=each, values="few")._replace(**more) for each in among]  # type: ignore[arg-type]

    operands = surveyed.arrays if len(surveyed.arrays) > 1 else []
    return [
        [Goal(size, nest=each, values="few" if each == ("vmap",) else "all") for each in own_rules],
        few(each for each in nested if "vmap" not in each),
        [goal for place in operands for goal in few(lone, varied=place)],
        few(each for each in nested if "vmap" in each),
        [goal for each in surveyed.traits for goal in few(own_rules, trait=each)],
        [goal for each in (*MODERATE_SIZES, "long", "alone", "no axes", "empty") for goal in few(own_rules, each)],
        [Goal(size, trait, nest=each) for trait in (None, *surveyed.traits) for each in (*lone, *nested)[:5]],
    ]


@functools.cache
def _partners(op: Operator, dtype: str) -> list[str]:
    """Return the dtypes to mix with this one: one of each class, one more of its class, its (un)signed match."""
    same_class = [each for each in KNOWN if CLASSES[each] == CLASSES[dtype]]
    wanted = ["bool", "int32", "int64", "float32", "float16", "complex64", same_class[same_class.index(dtype) - 1]]
    if dtype in INTEGERS:
        wanted.append(dtype[1:] if dtype.startswith("u") else f"u{dtype}")
    return [each for each in dict.fromkeys(wanted) if each in op.dtypes and each != dtype]
