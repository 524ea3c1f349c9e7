"""Generates a program by adding links to one input. A link is a call or a few of one kind, such as "reduction".

The kinds are chosen in one of two ways. `program` is given two kinds that must follow each other, a pair of
neighbours, so that a run can cover all pairs. `chain` takes random kinds that do not write.
"""

import contextlib
import functools
import itertools
import random
from collections.abc import Iterable, Iterator
from dataclasses import replace

from difffuzz.case.dtypes import FORMATS, NUMBERS
from difffuzz.case.model import Shape
from difffuzz.case.picks import Pick
from difffuzz.operators.catalogue import BUILT_IN
from difffuzz.strategies import shapes
from difffuzz.strategies.expand import Expander
from difffuzz.strategies.programs.builder import LENGTHS, MOST_ELEMENTS, DeadEnd, ProgramBuilder, ProgramSupport, Value
from difffuzz.strategies.programs.reading import AT_ANY_SIZE, READING
from difffuzz.strategies.programs.writing import WRITING
from difffuzz.strategies.template import Slot, Template, maybe_reversed, one_in

KINDS = READING | WRITING
MOST_CALLS = 12
TRIES = 10
SIDES = (1, 2, 2, 3, 3, 4, 4, 5, 8)
Neighbours = tuple[str, str]

MOVES, CUTS = ("transpose", "reorder", "reshape"), ("slice", "pad")
# What compilers fuse, fold or move past each other: any of the first kinds, and then any of the second.
REWRITTEN = (
    (("pointwise", "number", "mask", "cast", *MOVES, *CUTS), ("reduction", "choice", "product")),
    (("product",), ("pointwise", "number", "reduction", *MOVES)),
    (CUTS, ("window", *CUTS)),
    (("window",), ("pointwise", *CUTS)),
    (("scatter", "update"), ("gather", "slice", "reduction", "update")),
    (("made",), ("scatter", "reduction", "mask", "through a view")),
    (("pointwise",), ("lowered product",)),
    (("transpose", "split"), ("transpose", "split", "slice")),
    (("number", "cast"), ("number", "cast")),
    (("pointwise", "reinterpret", "scatter", "slice", *MOVES), tuple(WRITING)),
    (tuple(WRITING), ("reinterpret", "overwrite")),
)
# A chain's kinds, the likelier ones repeated. All of them work at any size, and never meet a dead end.
INTEGER_CHAIN = (*["pointwise"] * 18, *["mask", "reduction"] * 7, *["slice", "reshape"] * 2, *MOVES)
FLOAT_CHAIN = (*INTEGER_CHAIN, *["reduction", "product"] * 4)


def _build(b: ProgramBuilder, shape: Shape, dtype: str, kinds: Iterable[str]) -> Template:
    """Start from an input of this shape and dtype, and add a link of each kind. This may raise `DeadEnd`."""
    b.values.append(Value(Slot(shape, dtype), shape, dtype))
    for kind in kinds:
        link = AT_ANY_SIZE[kind] if kind in AT_ANY_SIZE and not b.can_attach else KINDS[kind]
        link(b)
    return Template(tuple(b.steps))


def chain(pick: Pick, dtype: str) -> Template:
    """Draw a program of two to six calls that does not write. It needs no reference, so Hypothesis can draw many."""
    if one_in(pick, 6):  # Compilers tile a long axis, and fuse what they tile.
        shape = maybe_reversed(pick, (pick(shapes.HUGE), pick((2, 3, 4))), 3)
    else:
        shape = tuple(size or 2 for size in shapes.shape(pick, (1, 1, 2, 2, 2, 3, 4)))
    b = ProgramBuilder(pick, ProgramSupport(BUILT_IN, NUMBERS, writes=False), length=pick((2, 2, 3, 3, 3, 4, 5, 6)))

    def kinds() -> Iterator[str]:
        while len(b.steps) != b.length:
            yield pick(FLOAT_CHAIN if dtype in FORMATS else INTEGER_CHAIN)

    return _build(b, shape, dtype, kinds())


@functools.cache
def neighbours(writes: bool, dtype: str) -> list[Neighbours]:
    """Return all pairs of kinds, shuffled differently for each dtype. `REWRITTEN` pairs come first, and repeat."""
    kinds, order = KINDS if writes else READING, random.Random(dtype)
    every = list(itertools.product(kinds, kinds))
    rewritten = [pair for pair in every if any(pair[0] in before and pair[1] in after for before, after in REWRITTEN)]
    return [pair for stage in (rewritten, rewritten, rewritten + every) for pair in order.sample(stage, len(stage))]


def program(expander: Expander, support: ProgramSupport, pair: Neighbours, dtype: str) -> tuple[Template, bool] | None:
    """Draw a program of up to twelve calls that holds the pair, and say whether its inputs must be packed.

    Return None if all tries fail, as when no call of the second kind takes a result of the first.
    """
    pick = expander.pick
    others = [*READING, *["pointwise", "number", "transpose"] * 2]
    if support.writes and one_in(pick, 3):
        others += WRITING
    for _ in range(TRIES):
        before, after = ([pick(others) for _ in range(pick((0, 0, 0, 0, 1, 1, 2)))] for _ in range(2))
        between = pick(((), (), (), ("pointwise",), ("number",)))  # Such a step is fused into both of its neighbours.
        b = ProgramBuilder(pick, support, expander)
        with contextlib.suppress(DeadEnd):
            template = _build(b, _first_shape(pick), dtype, (*before, pair[0], *between, pair[1], *after))
            if len(b.steps) <= MOST_CALLS and all(step.operator.name in support.ops for step in b.steps):
                constants = any(step.operator.ragged for step in b.steps)  # A compiler must know each shape.
                return replace(template, returns=_returned(b), constants=constants), b.needs_packed
    return None


def _first_shape(pick: Pick) -> Shape:
    """Draw the first input's shape: mostly short axes, of which one or two come from `LENGTHS`."""
    if one_in(pick, 6):
        return tuple(size or 2 for size in shapes.shape(pick, (1, 2, 2, 3, 4), MOST_ELEMENTS // 2))
    shape = [pick(SIDES) for _ in range(pick((1, 2, 2, 2, 3, 3, 4, 4)))]
    for _ in range(pick((1, 1, 2)) if len(shape) < 4 else 1):
        shape[pick((-1, pick(range(len(shape)))))] = pick(LENGTHS)
    return tuple(shape)


def _returned(b: ProgramBuilder) -> tuple[int, ...]:
    """Choose the steps whose results are returned beside the last: all that nothing reads, and a few others."""
    read = {arg for step in b.steps for arg in step.args}
    earlier = [position for position, step in enumerate(b.steps[:-1]) if not step.in_place]
    return tuple(position for position in earlier if position not in read or one_in(b.pick, 8))
