"""Lists the coverage goals of an operator in one dtype: the calls that a run makes of it, the most useful first.

Calls differ in size, layout, call form, values and traits (`traits.py`). The goals try each choice on its own, and then
each pair of choices. `goal_calls.py` draws a call for a goal.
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
from difffuzz.strategies.layouts import STEPS
from difffuzz.strategies.template import MODEL, Nest
from difffuzz.strategies.traits import Trait, survey
from difffuzz.strategies.transforms import LONE, NESTED, nests

VECTOR = 16  # The elements in a vector register, at least.
BLOCK = 4096  # Past so many elements a kernel may work in blocks.
GRAIN = 32768  # From here on a kernel may split its work among threads.
PAST_HALF_RANGE = 65541  # More ones than float16 can count.
INTEGER_LIMITS = (-(2**31), 2**31 - 1)  # Those of int32.


class SizeClass(NamedTuple):
    """Shapes that take one path through a kernel. A "tail" is what is left after the last whole SIMD vector."""

    fits: Callable[[int, Shape], bool]  # Takes an operand's size and shape.
    shapes: tuple[Shape, ...]  # Examples.


SIZE_CLASSES = {
    "short": SizeClass(lambda n, _: 1 < n < 8, ((2, 3), (3, 2))),
    "tail": SizeClass(lambda n, _: VECTOR < n < BLOCK and n % VECTOR > 0, ((3, 21), (5, 19), (3, 37), (11, 13))),
    "whole vectors": SizeClass(lambda n, _: n > 0 and n % (4 * VECTOR) == 0, ((2, 64), (4, 32), (16, 16))),
    "high rank": SizeClass(lambda _, shape: len(shape) > 4, ((2, 1, 3, 1, 2, 5), (1, 2, 1, 2, 1, 3, 17))),
    "long": SizeClass(lambda n, _: BLOCK < n <= GRAIN and n % VECTOR > 0, ((5, 1031), (73, 71), (1709, 3))),
    "whole vectors, high rank": SizeClass(
        lambda n, shape: n > 0 and n % (4 * VECTOR) == 0 and len(shape) > 4,
        ((2, 1, 2, 1, 2, 16), (1, 2, 1, 2, 1, 4, 8)),
    ),
    # The rest are not paired with layouts: a layout means little to the first three, and the last two are costly.
    "alone": SizeClass(lambda n, shape: n == 1 and bool(shape), ((1,), (1, 1))),
    "no axes": SizeClass(lambda _, shape: not shape, ((),)),
    "empty": SizeClass(lambda n, _: n == 0, ((2, 0), (0, 3), (3, 0, 2))),
    "huge": SizeClass(lambda n, _: n > GRAIN, ((PAST_HALF_RANGE,), (2, GRAIN + 5), (GRAIN + 5, 2))),
    "model": SizeClass(lambda n, _: n >= BLOCK * VECTOR, (MODEL,)),
}
BASIC_SIZES = ("short", "tail", "whole vectors", "high rank", "long")
COMBINED_SIZES = ("short", "whole vectors, high rank", "long")  # Cover `BASIC_SIZES`, as "long" has a tail too.
# Vector units have loads for the steps that are powers of two. The other steps mostly share one loop, and can wait.
FIRST_LAYOUTS = ("transposed", "padded", "offset", "expanded", "reversed", "step 2", "step 4", "step 8")
LAYOUTS = tuple(dict.fromkeys((*FIRST_LAYOUTS, "channels-last", *STEPS)))
WRITING_FORMS = ("out", "out with gaps", "inplace", "out is an input")


class CallKind(enum.Enum):
    """What is tested of an operator. Each kind has a list of goals of its own."""

    PLAIN = enum.auto()
    GRADIENT = enum.auto()
    SECOND_GRADIENT = enum.auto()
    TRANSFORMED = enum.auto()  # Under `vjp`, `jvp` and `vmap`, alone and nested. Each goal names its own.

    @property
    def gradient(self) -> int:
        """The order of the plain gradient that its calls take."""
        return 0 if self is CallKind.TRANSFORMED else BY_GRADIENT.index(self)


BY_GRADIENT = (CallKind.PLAIN, CallKind.GRADIENT, CallKind.SECOND_GRADIENT)


class Goal(NamedTuple):
    """What one call should be like. The defaults ask for the plain call."""

    size_class: str = ""  # If empty, any moderate size.
    layout: str = "packed"
    only: int | None = None  # Which array has the layout: -1 for `out` or the cotangent, None for all.
    form: str = "function"
    trait: Trait | None = None
    partner: str = ""  # The dtype of the last operand, if it is to differ.
    # "notable" is the special and small values. "few" will do where the goal pairs two other choices.
    values: Literal["all", "notable", "few"] = "all"
    nest: Nest = ()
    varied: int | None = None  # The position of the one operand that the transforms differentiate or map.

    @property
    def limit(self) -> dict[str, int]:
        """The parameter that this goal sets to an extreme integer, if any. No draw function chooses such a value."""
        return dict([self.trait]) if self.trait and self.trait[1] in INTEGER_LIMITS else {}


# Equally useful goals, which run in a random order. The inner lists are cached and not joined, so counting is cheap.
Stage = list[list[Goal]]


def goals(op: Operator, dtype: str, kind: CallKind, views: bool) -> list[Goal]:
    """Return the goals in their order. `views` says whether the backends have strided arrays, and can write."""
    return shuffle_stages(op, dtype, ([*itertools.chain(*stage)] for stage in _stages(op, dtype, kind, views)))


def shuffle_stages(op: Operator, dtype: str, stages: Iterable[list[Goal]]) -> list[Goal]:
    """Shuffle each stage, and join them. Each dtype has its own fixed order, so that a short run sees more goals."""
    order = random.Random(f"{op.name} {dtype}")
    return [goal for stage in stages for goal in order.sample(stage, len(stage))]


def count_goals(op: Operator, dtype: str, kind: CallKind, views: bool) -> tuple[int, int]:
    """Count the core goals, and all goals. The core is the first three stages: pairs of value, size, layout, form."""
    counts = [sum(map(len, stage)) for stage in _stages(op, dtype, kind, views)]
    return sum(counts[:3]), sum(counts)


def _stages(op: Operator, dtype: str, kind: CallKind, views: bool) -> list[Stage]:
    """Return the goals in stages. Those that find most for their cost come first."""
    if kind is CallKind.TRANSFORMED:
        return [[stage] for stage in _transform_stages(op, "float32" if dtype in FLOATS else "int32", views)]
    surveyed, is_plain = survey(op), kind is CallKind.PLAIN
    layouts = LAYOUTS if views else ()
    forms: tuple[str, ...] = ("function",)
    if views and is_plain:
        forms += WRITING_FORMS if op.elementwise else ("out", "out with gaps")
    singles = _single_choices(layouts, forms, has_symbol=is_plain and bool(op.symbol))
    latin_square, one_array = _latin_square(layouts, forms), _one_array_at_a_time(layouts, forms, len(surveyed.ranks))
    pairs = _pairs(layouts[: len(FIRST_LAYOUTS)], forms, op.elementwise)
    later_pairs = _pairs(layouts[len(FIRST_LAYOUTS) :], forms, op.elementwise)
    # A short array would need many rows, each a call, to hold every magnitude. So here it gets only the notable values.
    sizes = [Goal("tail"), Goal("short", values="notable"), *map(Goal, COMBINED_SIZES[1:])]
    traits, limits = [Goal(trait=each) for each in surveyed.traits], []
    if is_plain:
        if surveyed.mixes_dtypes:
            traits += [Goal(partner=each) for each in _partners(op, dtype)]
        integers = [name for name, default in op.params.items() if type(default) is int]
        limits = [Goal("empty", trait=(name, limit)) for name in integers for limit in INTEGER_LIMITS]
    crossed = [_crossed(goal, layouts, forms) for goal in traits]
    plain, huge, empty = [[Goal()]], [Goal("huge")], [Goal("empty")]  # An empty call costs a compile at most.
    model = [Goal("model")] if dtype in FLOATS and not op.elementwise else []
    early_model, late_model = (model, []) if dtype == "float32" else ([], model)
    if not views:
        return [plain, [traits, huge, model], [sizes], [singles, empty, limits], crossed]
    if op.elementwise:
        scalars = [each for each in traits if _has_python_scalar(each)]  # They have kernels of their own.
        others = [each for each in traits if each not in scalars]
        if op.symbol:
            scalars += [each._replace(form="operator") for each in scalars]
        core = [plain, [empty, scalars], [pairs, sizes]]
        return [*core, [later_pairs, singles, others, limits], [one_array], [latin_square], [huge], crossed]
    quick_traits = [*map(_with_few_values, traits)]
    if op.arity:
        core = [plain, [empty], [pairs, sizes, quick_traits, huge, early_model]]
        return [*core, [late_model, later_pairs, singles, traits, limits], [one_array], [latin_square], crossed]
    # What is left needs more than vectors, as a convolution does. Its reference is slow, so goals of few values lead.
    # Its shapes vary widely within one size class, so each kind of layout is tried three times.
    quick_layouts = [Goal("tail", each, values="few") for each in layouts if each == "step 2" or each not in STEPS] * 3
    core = [plain, [empty], [quick_layouts, quick_traits, early_model]]
    every_value = [pairs, sizes, later_pairs, singles, traits, limits]
    return [*core, [late_model, one_array], [latin_square], every_value, crossed, [huge]]


@functools.cache
def _transform_stages(op: Operator, dtype: str, views: bool) -> list[list[Goal]]:
    """Return four stages: each transform alone; nested; with each trait, operand and layout; and with each size."""
    traits, operands = survey(op).traits, len(survey(op).ranks)
    lone = nests(op, dtype, LONE)
    own_rules = [each for each in lone if each != ("vjp",)]  # A `vjp` uses the plain gradient's formula.
    if operands > 1:
        varied: list[tuple[Nest, int | None]] = [(nest, i) for nest in lone for i in range(operands)]
    else:
        varied = [(nest, None) for nest in own_rules]
    layouts = ("transposed", "channels-last", "expanded", "step 2", "offset") if views else ()
    sizes = [each for each in SIZE_CLASSES if each not in ("short", "tail", "huge", "model")]
    return [
        [Goal(nest=nest) for nest in own_rules],
        [Goal(nest=nest, values="all" if op.elementwise else "few") for nest in nests(op, dtype, NESTED)]
        + [Goal("short", nest=nest) for nest in own_rules],
        [Goal(trait=each, nest=nest, values="few") for each in traits for nest in own_rules]
        + [Goal(nest=nest, varied=i, values="few") for nest, i in varied if i is not None]
        + [Goal("tail", each, nest=nest, varied=i, values="few") for each in layouts for nest, i in varied],
        [Goal(each, nest=nest, values="few") for each in sizes for nest in own_rules]
        + [Goal(trait=each, nest=nest) for each in traits for nest in nests(op, dtype)[:5]],
    ]


@functools.cache
def _with_few_values(goal: Goal) -> Goal:
    return goal._replace(values="few")


def _has_python_scalar(goal: Goal) -> bool:
    return goal.trait is not None and goal.trait[0] == "operands" and "python" in goal.trait[1]


@functools.cache
def _single_choices(layouts: tuple[str, ...], forms: tuple[str, ...], has_symbol: bool) -> list[Goal]:
    """Return a goal for each form, layout and cheap size class, with all else plain."""
    singles = [Goal(form=each) for each in forms if each != "function"]
    if has_symbol:
        singles.append(Goal(form="operator"))
    singles += [Goal(layout=each) for each in layouts]
    return singles + [Goal(each) for each in ("short", "whole vectors", "high rank", "alone", "no axes")]


@functools.cache
def _pairs(layouts: tuple[str, ...], forms: tuple[str, ...], elementwise: bool) -> list[Goal]:
    """Return three goals for each layout, to pair it with each size while the forms rotate. One has all the values."""
    if elementwise and len(forms) > 1:
        forms = tuple(each for each in forms if each not in ("function", "out"))  # Those two come later.
    with_all_values = "long" if elementwise else "whole vectors, high rank"
    return [
        Goal(size, layout, form=forms[(i + j) % len(forms)], values="all" if size == with_all_values else "few")
        for i, layout in enumerate(layouts)
        for j, size in enumerate(COMBINED_SIZES)
    ]


@functools.cache
def _latin_square(layouts: tuple[str, ...], forms: tuple[str, ...]) -> list[Goal]:
    """Pair each layout with each basic size, while the forms rotate."""
    return [
        Goal(size, layout, form=forms[(i + j) % len(forms)], values="few")
        for i, layout in enumerate(layouts)
        for j, size in enumerate(BASIC_SIZES)
    ]


@functools.cache
def _one_array_at_a_time(layouts: tuple[str, ...], forms: tuple[str, ...], operands: int) -> list[Goal]:
    """Give each layout to each operand in turn, and then to `out` or the cotangent, while the others are packed."""
    return [
        Goal("tail", layout, only, "out" if only < 0 and "out" in forms else "function", values="few")
        for layout, only in itertools.product(layouts, (*range(operands), -1))
    ]


@functools.cache
def _crossed(goal: Goal, layouts: tuple[str, ...], forms: tuple[str, ...]) -> list[Goal]:
    """Pair a goal's trait or second dtype with each size, layout and form."""
    choices = zip(layouts or ["packed"] * len(BASIC_SIZES), itertools.cycle(BASIC_SIZES), itertools.cycle(forms))
    return [goal._replace(size_class=size, layout=layout, form=form, values="few") for layout, size, form in choices]


@functools.cache
def _partners(op: Operator, dtype: str) -> list[str]:
    """Return the dtypes to mix with this one: one of each class, one more of its class, its (un)signed match."""
    same_class = [each for each in KNOWN if CLASSES[each] == CLASSES[dtype]]
    wanted = ["bool", "int32", "float32", "float16", "complex64", same_class[same_class.index(dtype) - 1]]
    if dtype in INTEGERS:
        wanted.append(dtype[1:] if dtype.startswith("u") else f"u{dtype}")
    return [each for each in dict.fromkeys(wanted) if each in op.dtypes and each != dtype]
