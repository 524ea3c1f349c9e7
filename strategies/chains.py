"""Programs of two to six calls, in which a compiler can fuse, reorder and simplify."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from difffuzz.case.dtypes import FORMATS
from difffuzz.case.model import Shape
from difffuzz.operators.catalogue import BUILT_IN
from difffuzz.strategies import shapes
from difffuzz.strategies.template import Pick, Slot, Step, one_in

FLOAT_UNARY = (
    "square",
    "negative",
    "abs",
    "exp",
    "tanh",
    "sin",
    "sqrt",
    "log",
    "relu",
    "sigmoid",
    "reciprocal",
    "floor",
)
FLOAT_BINARY = ("multiply", "multiply", "add", "add", "subtract", "divide", "maximum", "minimum", "atan2", "pow")
INTEGER_UNARY = ("negative", "abs", "square", "bitwise_invert")
INTEGER_BINARY = (
    "multiply",
    "add",
    "subtract",
    "maximum",
    "minimum",
    "bitwise_and",
    "bitwise_xor",
    "floor_divide",
    "remainder",
)
OF_TRUTHS = [op.name for op in BUILT_IN.values() if op.arity == 1 and op.draw == "unary" and "bool" in op.dtypes]
TESTS = ("less", "greater_equal", "equal", "not_equal", "logical_and", "logical_or", "logical_xor")


class Node(NamedTuple):
    source: Slot | int
    shape: Shape
    dtype: str


@dataclass
class Builder:
    """Each link uses the latest result. Only the last call may leave the frameworks a choice of dtype."""

    pick: Pick
    nodes: list[Node]
    left: int
    steps: list[Step] = field(default_factory=list)

    @property
    def x(self) -> Node:
        return self.nodes[-1]

    def add(self, op: str, *args: Slot | int, gives: Shape | None = None, of: str = "", **params: Any) -> None:
        """Append a call whose result has the shape `gives` and the dtype `of`, by default the latest result's."""
        self.steps.append(Step(BUILT_IN[op], args, params))
        self.nodes.append(Node(len(self.steps) - 1, self.x.shape if gives is None else gives, of or self.x.dtype))
        self.left -= 1

    def partner(self, scalar: bool = True) -> Slot | int:
        """An operand to go with the latest result: an earlier one, a new one, or a number."""
        shape, dtype = self.x.shape, self.x.dtype
        kind = self.pick(("new", "shared", "shared", "broadcast", "scalar")[: 4 + (scalar and dtype != "bool")])
        if kind == "shared":
            return self.pick([node.source for node in self.nodes if node[1:] == (shape, dtype)])
        if kind == "scalar":
            return number(dtype)
        return Slot(shape if kind == "new" else shapes.broadcastable(self.pick, shape), dtype)


def number(beside: str) -> Slot:
    """A Python number that this dtype can take."""
    floating = beside in FORMATS
    return Slot((), "float64" if floating else "int64", "python", None if floating else lambda n: n % 100)


def unary(b: Builder) -> None:
    b.add(b.pick(FLOAT_UNARY if b.x.dtype in FORMATS else INTEGER_UNARY), b.x.source)


def binary(b: Builder) -> None:
    b.add(
        b.pick(FLOAT_BINARY if b.x.dtype in FORMATS else INTEGER_BINARY),
        *(b.x.source, b.partner())[:: b.pick((1, 1, -1))],
    )


def test(b: Builder) -> None:
    """Of a value against itself, a compiler may know the answer, and fold it into the calls that follow."""
    b.add(b.pick(TESTS), b.x.source, b.x.source if one_in(b.pick, 3) else b.partner(), of="bool")


def _use_truth(b: Builder) -> None:
    x, dtype = b.x, b.nodes[0].dtype
    earlier = [node.source for node in b.nodes if node[1:] == (x.shape, dtype)] or [Slot(x.shape, dtype)]
    use = b.pick(("where", "multiply", "astype", *("sum", "any", *[b.pick(OF_TRUTHS)] * 4) * (b.left == 1)))
    if use == "where":
        b.add(use, x.source, b.pick(earlier), Slot(x.shape, dtype), of=dtype)
    elif use == "multiply":
        b.add(use, b.pick(earlier), x.source, of=dtype)
    elif use == "astype":
        b.add(use, x.source, of=dtype, dtype=dtype)
    else:
        b.add(use, x.source)


def _reduce(b: Builder) -> None:
    shape = b.x.shape
    axis, keep = b.pick((len(shape) - 1, *range(len(shape)))), len(shape) == 1 or one_in(b.pick, 2)
    whole = ("max", "min", *("sum",) * 2 * (b.left == 1))
    op = b.pick(("sum", "sum", "sum", "max", "min", "mean") if b.x.dtype in FORMATS else whole)
    b.add(
        op, b.x.source, gives=(*shape[:axis], *(1,) * keep, *shape[axis + 1 :]), axis=axis - len(shape), keepdims=keep
    )


def _scan(b: Builder) -> None:
    b.add(b.pick(("softmax", "log_softmax", "cumulative_sum")), b.x.source, axis=shapes.axis(b.pick, len(b.x.shape)))


def matmul(b: Builder) -> None:
    """The latest result is either factor."""
    shape = b.x.shape
    on_the_right = len(shape) > 1 and one_in(b.pick, 2)
    length = shape[-1 - on_the_right]
    other = b.pick((3, 1, 2, 4, *(length,) * 4 * (length <= 8)))
    if on_the_right:
        b.add("matmul", Slot((other, length), b.x.dtype), b.x.source, gives=(*shape[:-2], other, shape[-1]))
    else:
        b.add("matmul", b.x.source, Slot((length, other), b.x.dtype), gives=(*shape[:-1], other))


def _move(b: Builder) -> None:
    x, shape = b.x.source, b.x.shape
    axis = b.pick(range(len(shape)))
    size = shape[axis]
    op = b.pick(("slice", "slice", "concat", "concat", "permute_dims", "flip", "reshape"))

    def resized(length: int) -> Shape:
        return (*shape[:axis], length, *shape[axis + 1 :])

    if op == "slice":
        start, step = b.pick((0, min(1, size - 1), size // 2)), b.pick((1, 1, 2, 3))
        stop = b.pick((size, max(size - 1, start + 1), max(size // 2, start + 1)))
        b.add(op, x, gives=resized(len(range(start, stop, step))), axis=axis, start=start, stop=stop, step=step)
    elif op == "concat":
        extra = b.pick((size, 1, 3))
        other = x if extra == size and one_in(b.pick, 2) else Slot(resized(extra), b.x.dtype)
        b.add(op, *(x, other)[:: b.pick((1, -1))], gives=resized(size + extra), axis=axis)
    elif op == "permute_dims":
        axes = (*range(axis), *range(axis + 1, len(shape)), axis)
        b.add(op, x, gives=tuple(shape[each] for each in axes), axes=axes)
    elif op == "flip":
        b.add(op, x, axis=axis)
    else:
        merged = (shape[0] * shape[1], *shape[2:]) if len(shape) > 1 else (size, 1)
        b.add(op, x, gives=merged, shape=merged)


Link = Callable[[Builder], None]
ANY_LINKS: tuple[Link, ...] = (binary, *(binary, unary, _move, _reduce, test) * 2)
FLOAT_LINKS: tuple[Link, ...] = (*ANY_LINKS, matmul, _scan)


def chain(pick: Pick, dtype: str) -> tuple[Step, ...]:
    if one_in(pick, 6):  # Compilers tile a long axis, and fuse what they tile.
        shape: Shape = (pick(shapes.HUGE), pick((2, 3, 4)))[:: pick((1, 1, -1))]
    else:
        shape = tuple(size or 2 for size in shapes.shape(pick, (1, 1, 2, 2, 2, 3, 4)))
    builder = Builder(pick, [Node(Slot(shape, dtype), shape, dtype)], pick((2, 2, 3, 3, 3, 4, 5, 6)))
    while builder.left:
        x = builder.x
        pick((_use_truth,) if x.dtype == "bool" else FLOAT_LINKS if x.dtype in FORMATS else ANY_LINKS)(builder)
    return tuple(builder.steps)
