"""Programs of up to a dozen calls, each built round two kinds of call that are neighbours."""

import contextlib
import functools
import itertools
import random

from difffuzz.case.model import Shape
from difffuzz.strategies import shapes
from difffuzz.strategies.chains import Node
from difffuzz.strategies.expand import Expander
from difffuzz.strategies.links import KINDS, LENGTHS, MOST_ELEMENTS, READING, WRITING, Grower, ProgramSupport, Stuck
from difffuzz.strategies.template import Slot, Template, one_in

MOST_CALLS = 12
TRIES = 10
SIDES = (1, 2, 2, 3, 3, 4, 4, 5, 8)
Neighbours = tuple[str, str]

LAYOUTS, CUTS = ("transpose", "reorder", "reshape"), ("slice", "pad")
# What compilers fuse, fold or move past each other: any of the first kinds, and then any of the second.
REWRITTEN = (
    (("pointwise", "number", "mask", "cast", *LAYOUTS, *CUTS), ("reduction", "choice", "product")),
    (("product",), ("pointwise", "number", "reduction", *LAYOUTS)),
    (CUTS, ("window", *CUTS)),
    (("window",), ("pointwise", *CUTS)),
    (("scatter",), ("gather", "slice", "reduction")),
    (("number", "cast"), ("number", "cast")),
    (("pointwise", "reinterpret", "scatter", "slice", *LAYOUTS), tuple(WRITING)),
    (tuple(WRITING), ("reinterpret", "overwrite")),
)


@functools.cache
def neighbours(writes: bool, dtype: str) -> list[Neighbours]:
    """Those that compilers rewrite come before the others, and again among them. Each dtype has its own order."""
    kinds, order = KINDS if writes else READING, random.Random(dtype)
    every = list(itertools.product(kinds, kinds))
    first = [pair for pair in every if any(pair[0] in before and pair[1] in after for before, after in REWRITTEN)]
    return [pair for stage in (first, first, first + every) for pair in order.sample(stage, len(stage))]


def program(expander: Expander, reach: ProgramSupport, pair: Neighbours, dtype: str) -> tuple[Template, bool] | None:
    """With whether its inputs must be packed. None if no call of the second kind takes a result of the first."""
    pick = expander.pick
    others = [*READING, *["pointwise", "number", "transpose"] * 2, *[*WRITING] * (reach.writes and one_in(pick, 3))]
    for _ in range(TRIES):
        before, after = ([pick(others) for _ in range(pick((0, 0, 0, 0, 1, 1, 2)))] for _ in range(2))
        glue = pick(((), (), (), ("pointwise",), ("number",)))  # Such a step is fused into both of its neighbours.
        shape = _first_shape(expander)
        g = Grower(pick, [Node(Slot(shape, dtype), shape, dtype)], 0, expander=expander, reach=reach)
        with contextlib.suppress(Stuck):
            for kind in (*before, pair[0], *glue, pair[1], *after):
                KINDS[kind](g)
            if len(g.steps) <= MOST_CALLS and all(step.operator.name in reach.ops for step in g.steps):
                return Template(tuple(g.steps), returns=_returned(g)), g.packed
    return None


def _first_shape(expander: Expander) -> Shape:
    pick = expander.pick
    if one_in(pick, 6):
        return tuple(size or 2 for size in shapes.shape(pick, (1, 2, 2, 3, 4), MOST_ELEMENTS // 2))
    sides = [pick(SIDES) for _ in range(pick((1, 2, 2, 2, 3, 3, 4, 4)))]
    for _ in range(pick((1, 1, 2)) if len(sides) < 4 else 1):
        sides[pick((-1, pick(range(len(sides)))))] = pick(LENGTHS)
    return tuple(sides)


def _returned(g: Grower) -> tuple[int, ...]:
    """Each result that nothing reads, and now and then one that is read too."""
    read = {arg for step in g.steps for arg in step.args}
    earlier = [number for number, step in enumerate(g.steps[:-1]) if not step.in_place]
    return tuple(number for number in earlier if number not in read or one_in(g.pick, 8))
