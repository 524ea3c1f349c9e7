"""The axes along which a call can vary, named once for all operators, and a list of goals that covers their pairs."""

import functools
import itertools
import math
import random
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from difffuzz.case.dtypes import CLASSES, FLOATS, HALVES, INTEGERS, KNOWN, limits
from difffuzz.case.model import Shape
from difffuzz.case.operator import Operator
from difffuzz.strategies.calls import common_dtype, plain_call
from difffuzz.strategies.layouts import STEPS
from difffuzz.strategies.template import MODEL, Nest, Pick, PickWithShape, Slot, Step, Template
from difffuzz.strategies.transforms import LONE, NESTED, nests

VECTOR = 16  # The elements in a vector register, at least.
BLOCK = 4096
GRAIN = 32768  # From here on a kernel may split its work.
PAST_HALF_RANGE = 65541  # More ones than float16 can count.
INTEGER_LIMITS = (-(2**31), 2**31 - 1)
SURVEYED = 120  # Draws that show which traits an operator's calls can have.
TRIES = 300
TRANSFORMED = 3  # In place of an order of derivative: the call under each nest of transforms.


class Place(NamedTuple):
    fits: Callable[[int, Shape], bool]  # Of an operand's size and shape.
    shapes: tuple[Shape, ...]


PLACES = {
    "short": Place(lambda n, _: 1 < n < 8, ((2, 3), (3, 2))),
    "tail": Place(lambda n, _: VECTOR < n < BLOCK and n % VECTOR > 0, ((3, 21), (5, 19), (3, 37), (11, 13))),
    "whole vectors": Place(lambda n, _: n > 0 and n % (4 * VECTOR) == 0, ((2, 64), (4, 32), (16, 16))),
    "high rank": Place(lambda _, shape: len(shape) > 4, ((2, 1, 3, 1, 2, 5), (1, 2, 1, 2, 1, 3, 17))),
    "long": Place(lambda n, _: BLOCK < n <= GRAIN and n % VECTOR > 0, ((5, 1031), (73, 71), (1709, 3))),
    "whole vectors, high rank": Place(
        lambda n, shape: n > 0 and n % (4 * VECTOR) == 0 and len(shape) > 4,
        ((2, 1, 2, 1, 2, 16), (1, 2, 1, 2, 1, 4, 8)),
    ),
    # A layout means little to these three, and the last two are costly, so they are not crossed with the layouts.
    "alone": Place(lambda n, shape: n == 1 and bool(shape), ((1,), (1, 1))),
    "no axes": Place(lambda _, shape: not shape, ((),)),
    "empty": Place(lambda n, _: n == 0, ((2, 0), (0, 3), (3, 0, 2))),
    "huge": Place(lambda n, _: n > GRAIN, ((PAST_HALF_RANGE,), (2, GRAIN + 5), (GRAIN + 5, 2))),
    "model": Place(lambda n, _: n >= BLOCK * VECTOR, (MODEL,)),
}
CROSSED_PLACES = ("short", "tail", "whole vectors", "high rank", "long")
JOINT_PLACES = ("short", "whole vectors, high rank", "long")  # These three are in all five, as a long array has a tail.
# Vector units have loads for the steps that are powers of two. The other steps mostly share one loop, and can wait.
FIRST_LAYOUTS = ("transposed", "padded", "offset", "expanded", "reversed", "step 2", "step 4", "step 8")
LAYOUTS = tuple(dict.fromkeys((*FIRST_LAYOUTS, "channels-last", *STEPS)))
WRITING_FORMS = ("out", "out with gaps", "inplace", "out is an input")
Trait = tuple[str, Any]  # Such as ("axis", "negative"), or ("operands", the pattern of scalars among them).


class Goal(NamedTuple):
    """One value of each axis of structure. The defaults make the plain call."""

    size_class: str = ""
    layout: str = "packed"
    only: int | None = None  # The one array that has the layout. -1 is `out` or the cotangent.
    form: str = "function"
    trait: Trait | None = None
    partner: str = ""  # The dtype of the last operand.
    values: Literal["all", "notable", "few"] = "all"  # A few will do where the goal pairs two axes of structure.
    nest: Nest = ()
    varied: int | None = None  # The one operand that the transforms take.


def goals(op: Operator, dtype: str, gradient: int, views: bool) -> list[Goal]:
    """Each value of each axis with all else plain, which pairs it with every value, and then the pairs among them."""
    order = random.Random(f"{op.name} {dtype}")  # So that a short run tries other goals in each dtype.
    stages = ([*itertools.chain(*stage)] for stage in _stages(op, dtype, gradient, views))
    return [goal for stage in stages for goal in order.sample(stage, len(stage))]


def count_goals(op: Operator, dtype: str, gradient: int, views: bool) -> tuple[int, int]:
    """How many come first, as they pair value, place, layout and form, and how many there are in all."""
    counts = [sum(map(len, stage)) for stage in _stages(op, dtype, gradient, views)]
    return sum(counts[:3]), sum(counts)


def _stages(op: Operator, dtype: str, gradient: int, views: bool) -> list[list[list[Goal]]]:
    """What tells most for its cost comes first."""
    if gradient == TRANSFORMED:
        return [[stage] for stage in _transform_aims(op, "float32" if dtype in FLOATS else "int32", views)]
    traits, ranks, mixes = survey(op)
    layouts = LAYOUTS * views
    forms = ("function", *WRITING_FORMS[: 4 if op.elementwise else 2] * (views and not gradient))
    singles, square, alone = _structure(layouts, forms, bool(op.symbol) and not gradient, len(ranks))
    pairs, later = (
        _pairs(each, forms, op.elementwise) for each in (layouts[: len(FIRST_LAYOUTS)], layouts[len(FIRST_LAYOUTS) :])
    )
    # A short array holds few values, and each row is a call, so there every magnitude has to wait.
    places = [Goal("tail"), Goal("short", values="notable"), *map(Goal, JOINT_PLACES[1:])]
    extras = [Goal(trait=each) for each in traits]
    extras += [Goal(partner=each) for each in _partners(op, dtype) if mixes and not gradient]
    whole = [name for name, default in op.params.items() if type(default) is int and not gradient]
    limits = [Goal("empty", trait=(name, limit)) for name in whole for limit in INTEGER_LIMITS]
    crossed = [_crossed(extra, layouts, forms) for extra in extras]
    few = [*map(_with_few_values, extras)]
    plain, huge = [[Goal()]], [Goal("huge")]
    model = [Goal("model")] * (not op.elementwise and dtype in FLOATS)
    empty = [Goal("empty")]  # Next to free, unless it costs a compile.
    soon, model = (model, []) if dtype == "float32" else ([], model)
    if not views:
        return [plain, [extras, huge, soon, model], [places], [singles, empty, limits], crossed]
    if op.elementwise:
        scalars = [each for each in extras if _has_python_scalar(each)]  # They have kernels of their own.
        rest = [each for each in extras if each not in scalars]
        scalars += [each._replace(form="operator") for each in scalars if op.symbol]
        return [
            plain,
            [empty, scalars],
            [pairs, places],
            [later, singles, rest, limits],
            [alone],
            [square],
            [huge],
            crossed,
        ]
    if op.arity:
        first = [pairs, places, few, huge, soon]
        return [plain, [empty], first, [model, later, singles, extras, limits], [alone], [square], crossed]
    # Each row of values costs a slow reference, so the goals that need few come first.
    # Their shapes are drawn, and differ by more than a place says, so each kind of layout is tried on several.
    kinds = [Goal("tail", each, values="few") for each in layouts if STEPS.get(each, 2) == 2] * 3
    every_value = [pairs, places, later, singles, extras, limits]
    return [plain, [empty], [kinds, few, soon], [model, alone], [square], every_value, crossed, [huge]]


@functools.cache
def _transform_aims(op: Operator, dtype: str, views: bool) -> list[list[Goal]]:
    """In stages: each transform alone, nested, with each trait, operand and layout, and then with the places."""
    traits, arrays = survey(op).traits, len(survey(op).ranks)
    lone = [each for each in nests(op, dtype, LONE) if arrays > 1 or each != ("vjp",)]
    own = [each for each in lone if each != ("vjp",)]  # These have formulas of their own.
    operands = [(nest, i) for nest in lone for i in range(arrays)] if arrays > 1 else [(nest, None) for nest in lone]
    layouts = ("transposed", "channels-last", "expanded", "step 2", "offset") * views
    return [
        [Goal(nest=nest) for nest in own],
        [Goal(nest=nest, values="all" if op.elementwise else "few") for nest in nests(op, dtype, NESTED)]
        + [Goal("short", nest=nest) for nest in own],
        [Goal(trait=each, nest=nest, values="few") for each in traits for nest in own]
        + [Goal(nest=nest, varied=i, values="few") for nest, i in operands if arrays > 1]
        + [Goal("tail", each, nest=nest, varied=i, values="few") for each in layouts for nest, i in operands],
        [Goal(each, nest=nest, values="few") for each in list(PLACES)[2:-2] for nest in own]
        + [Goal(trait=each, nest=nest) for each in traits for nest in nests(op, dtype)[:5]],
    ]


@functools.cache
def _with_few_values(goal: Goal) -> Goal:
    return goal._replace(values="few")


def _has_python_scalar(goal: Goal) -> bool:
    return goal.trait is not None and goal.trait[0] == "operands" and "python" in goal.trait[1]


@functools.cache
def _pairs(layouts: tuple[str, ...], forms: tuple[str, ...], elementwise: bool) -> list[Goal]:
    """Every pair of value, place, layout and form in few calls. One of a layout's three calls holds all the values."""
    writing = [each for each in forms if each not in ("function", "out")] if elementwise else forms  # Those come later.
    holder = "long" if elementwise else JOINT_PLACES[1]
    return [
        Goal(
            place,
            layout,
            form=(writing or forms)[(i + j) % len(writing or forms)],
            values="all" if place == holder else "few",
        )
        for i, layout in enumerate(layouts)
        for j, place in enumerate(JOINT_PLACES)
    ]


@functools.cache
def _structure(layouts: tuple[str, ...], forms: tuple[str, ...], symbol: bool, arrays: int) -> tuple[list[Goal], ...]:
    """Each value alone; a Latin square of place, layout and form; and each layout on one array at a time."""
    singles = [Goal(form=each) for each in (*forms[1:], *["operator"] * symbol)]
    singles += [Goal(layout=each) for each in layouts] + [
        Goal(each) for each in ("short", "whole vectors", "high rank", "alone", "no axes")
    ]
    square = [
        Goal(place, layout, form=forms[(i + j) % len(forms)], values="few")
        for i, layout in enumerate(layouts)
        for j, place in enumerate(CROSSED_PLACES)
    ]
    alone = [
        Goal("tail", layout, only, "out" if only < 0 and "out" in forms else "function", values="few")
        for layout, only in itertools.product(layouts, (*range(arrays), -1))
    ]
    return singles, square, alone


@functools.cache
def _crossed(extra: Goal, layouts: tuple[str, ...], forms: tuple[str, ...]) -> list[Goal]:
    """A trait or a partner with each place, layout and form."""
    turns = zip(layouts or ["packed"] * len(CROSSED_PLACES), itertools.cycle(CROSSED_PLACES), itertools.cycle(forms))
    return [extra._replace(size_class=place, layout=layout, form=form, values="few") for layout, place, form in turns]


@functools.cache
def _partners(op: Operator, dtype: str) -> list[str]:
    """One dtype of each other class, the other of its own, and for an integer that of the other sign."""
    own = [each for each in KNOWN if CLASSES[each] == CLASSES[dtype]]
    other_sign = [dtype[1:] if dtype[0] == "u" else f"u{dtype}"] * (dtype in INTEGERS)
    wanted = ["bool", "int32", "float32", "float16", "complex64", own[own.index(dtype) - 1], *other_sign]
    return [each for each in dict.fromkeys(wanted) if each in op.dtypes and each != dtype]


def traits_of(step: Step) -> Iterator[Trait]:
    """What a drawn call has besides its place: each parameter's class of value, and how its operands relate."""
    slots = [arg for arg in step.args if isinstance(arg, Slot)]
    length = max(slots[0].shape[-1:], default=0)
    for name, value in step.params.items():
        if value != step.operator.params[name]:
            yield name, _class_of(value)
        counts = [abs(each) for each in (value if isinstance(value, tuple) else [value]) if type(each) is int]
        if length > 2 and max(counts, default=0) >= length and not name.startswith("ax"):
            yield name, "twice past the axis" if max(counts) >= 2 * length else "past the axis"
    largest = max(math.prod(slot.shape) for slot in slots)
    pattern = tuple(
        slot.scalar or ("array" if math.prod(slot.shape) > 1 else "one" if slot.shape else "0-d") for slot in slots[:3]
    )
    if largest > 1 and set(pattern) != {"array"}:
        yield "operands", pattern
    if step.operator.elementwise and len({slot.shape for slot in slots}) > 1 and set(pattern) == {"array"}:
        yield "operands", "broadcast"
    if len(set(slots)) < len(slots):
        yield "operands", "one array twice"
    for arg in (step.args[i] for i in step.operator.unpromoted if i < len(step.args) and not step.operator.elementwise):
        if isinstance(arg, Slot) and arg.dtype in INTEGERS and limits(arg.dtype)[1] < max(slots[0].shape, default=0):
            yield "index narrower than an axis", arg.dtype
    if None in step.args:
        yield "absent", tuple(arg is None for arg in step.args)


def _class_of(value: Any) -> Any:
    if isinstance(value, tuple):
        return "several"
    if type(value) in (int, float):
        return "negative" if value < 0 else "zero" if value == 0 else "one" if value == 1 else "positive"
    return value


class Survey(NamedTuple):
    traits: list[Trait]
    ranks: list[set[int]]  # Those that each operand has as an array.
    mixes: bool  # Whether the last may have another dtype.


@functools.cache
def survey(op: Operator) -> Survey:
    pick = random.Random(op.name).choice
    steps = [plain_call(pick, op, op.dtypes[0]).steps[0] for _ in range(SURVEYED)]
    arrays = [[a for i, a in enumerate(s.args) if isinstance(a, Slot) and i not in op.unpromoted] for s in steps]
    mixes = any(len({slot.dtype for slot in slots if not slot.scalar}) > 1 for slots in arrays)
    traits = dict.fromkeys(trait for step in steps for trait in traits_of(step))
    operands = itertools.zip_longest(*(step.args for step in steps))
    ranks = [{len(a.shape) for a in each if isinstance(a, Slot) and not a.scalar} for each in operands]
    return Survey(list(traits), ranks, mixes)


def template_for(pick: Pick, op: Operator, dtype: str, gradient: int, goal: Goal) -> Template | None:
    """Drawn until it has the goal's trait and place, or at least the trait. None if the operator has no such call."""
    plain = goal == Goal(nest=goal.nest * op.elementwise) and op.arity and not op.unpromoted
    step = _plain_step(op, dtype, gradient) if plain else _aimed_step(pick, op, dtype, goal)
    if step and goal.nest:
        return replace(arranged(pick, step, 0, goal), nest=goal.nest, varied=goal.varied)
    return arranged(pick, step, gradient, goal) if step else None


def arranged(pick: Pick, step: Step, gradient: int, goal: Goal) -> Template:
    """With the goal's partner, layout and call form."""
    slots = Template((step,)).slots
    if goal.partner:
        other = replace(slots[-1], dtype=goal.partner)
        step = replace(step, args=tuple(other if arg is slots[-1] else arg for arg in step.args))
    layouts = [goal.layout if goal.only in (None, i) else "packed" for i in (*range(len(slots)), -1)]
    if goal.form == "out with gaps":
        layouts[-1] = pick(("padded", "stepped", "stepped", "mixed"))
    scalar_first = isinstance(step.args[0], Slot) and step.args[0].scalar
    if goal.form == "operator":  # With a numpy scalar on its left, a Python operator would be numpy's own.
        return Template((step,), "function" if scalar_first == "numpy" else "operator", tuple(layouts), gradient)
    if goal.form == "function" or not common_dtype(step):
        return Template((step,), "function", tuple(layouts), gradient)
    return Template(
        (step,), "inplace" if goal.form == "inplace" else "out", tuple(layouts), 0, goal.form == "out is an input"
    )


def _plain_step(op: Operator, dtype: str, gradient: int) -> Step:
    """Vectors that leave a tail. A gradient may count in float16, and that of a long product is undecided."""
    along_an_axis = PAST_HALF_RANGE if dtype == HALVES[0] and gradient else BLOCK + 3
    length = 1031 if op.elementwise else 35 if op.multiplies and gradient else along_an_axis
    return Step(op, tuple(Slot((length,), dtype) for _ in range(op.arity)))


def _aimed_step(pick: Pick, op: Operator, dtype: str, goal: Goal) -> Step | None:
    place, limit = PLACES[goal.size_class or "tail"], goal.trait and goal.trait[1] in INTEGER_LIMITS
    steered, fallback = PickWithShape(pick, pick(place.shapes)), None
    for tries in range(TRIES):
        # The operator may not have the shape that is aimed at, or not with this trait.
        step = plain_call(steered if tries < TRIES // 2 else pick, op, dtype).steps[0]
        if goal.trait and not limit and goal.trait not in traits_of(step):
            continue
        if op.creates:  # It has no operand that could have a place or a layout.
            return None if limit else step
        slots = Template((step,)).slots
        if not goal.trait and (any(slot.scalar for slot in slots) or (goal.partner and len(slots) < 2)):
            continue
        size, shape = max((math.prod(slot.shape), slot.shape) for slot in slots)
        if place.fits(size, shape) or (not goal.size_class and 1 < size <= BLOCK):
            return replace(step, params={**step.params, goal.trait[0]: goal.trait[1]}) if goal.trait and limit else step
        fallback = fallback or (step if 1 < size <= BLOCK else None)
        if fallback and tries > TRIES // 8 and (goal.trait or goal.layout != "packed"):
            break
    return fallback if not limit and (goal.layout != "packed" or goal.trait or goal.partner) else None
