"""The kinds of call that a program is made of. Each adds a link to one that is growing."""

import contextlib
import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from difffuzz.case.dtypes import FLOATS, FORMATS, INTEGERS, STORAGE
from difffuzz.case.model import Shape
from difffuzz.case.operator import Operator
from difffuzz.operators.catalogue import BUILT_IN
from difffuzz.operators.evaluate import InvalidCall, result_of
from difffuzz.strategies import chains
from difffuzz.strategies.calls import common_dtype, plain_call
from difffuzz.strategies.chains import Builder, Node
from difffuzz.strategies.expand import Expander
from difffuzz.strategies.template import PickWithShape, Slot, Step, Template, one_in

MOST_ELEMENTS = 6000
TRIES = 30
LENGTHS = (2, 3, 4, 8, 16, 17, 18, 21, 32, 33, 35, 64, 70)  # Either side of a vector's, as compilers tile by those.
CASTS = ("float32", "float32", "float64", "float16", "bfloat16", "int32", "int64", "int8", "uint8")


class Stuck(Exception):
    """No call of this kind takes the latest result."""


class ProgramSupport(NamedTuple):
    """What the backends that will get the programs can express."""

    ops: Collection[str]
    dtypes: Collection[str]
    writes: bool


@dataclass
class Grower(Builder):
    expander: Expander = field(kw_only=True)
    reach: ProgramSupport = field(kw_only=True)
    packed: bool = False  # It has a call that only packed inputs allow.

    def attach(self, op: Operator, **fixed: Any) -> bool:
        """A call as the operator's own strategy draws it, with the latest result for one of its operands."""
        x = self.x
        (step,) = plain_call(PickWithShape(self.pick, x.shape), op, x.dtype).steps
        step = replace(step, params={**step.params, **fixed})
        free = [
            s for s in Template((step,)).slots if (s.dtype, len(s.shape), s.domain) == (x.dtype, len(x.shape), None)
        ]
        free = [slot for slot in free if not slot.scalar]
        if not free or step.into or not (op.result == "index" or common_dtype(step)):
            return False
        slot = self.pick([each for each in free if each.shape == x.shape] or free[:1])
        step, slot = _stretched(step, slot, x.shape)
        if slot.shape != x.shape or not (result := self._result_of(step)):
            return False
        args = (x.source if arg is slot else self._shared(arg) for arg in step.args)
        self.steps.append(replace(step, args=tuple(args)))
        self.nodes.append(Node(len(self.steps) - 1, *result))
        return True

    def _result_of(self, step: Step) -> tuple[Shape, str] | None:
        with contextlib.suppress(InvalidCall):
            if (template := Template((step,))).size <= MOST_ELEMENTS and all(
                math.prod(s.shape) for s in template.slots
            ):
                shape, dtype, count = result_of(self.expander.expand(template, 1), thorough=True)
                fits = count == 1 and 0 < math.prod(shape) <= MOST_ELEMENTS and dtype in self.reach.dtypes
                return (shape, dtype) if fits else None
        return None

    def _shared(self, arg: Slot | int | None) -> Slot | int | None:
        """An earlier value in place of a new input, now and then."""
        if isinstance(arg, Slot) and arg.scalar and arg.dtype in INTEGERS and not arg.domain:
            return chains.number(arg.dtype)  # Libraries differ on one that the array's dtype cannot hold.
        if not isinstance(arg, Slot) or arg.domain or arg.scalar:
            return arg
        return self.pick([arg, *[node.source for node in self.nodes if node[1:] == (arg.shape, arg.dtype)][-2:]])

    def write(self, op: str, target: Node, *operands: Slot | int) -> None:
        self.steps.append(Step(BUILT_IN[op], (target.source, *operands), in_place=True))
        self.nodes.append(target._replace(source=len(self.steps) - 1))

    def root(self, source: Slot | int | None) -> Slot | int | None:
        step = self.steps[source] if isinstance(source, int) else None
        return self.root(step.args[0]) if step and (step.in_place or step.operator.aliases_input) else source

    def apart_from(self, target: Node) -> Slot | int:
        """The latest result, copied if it may share memory with what is about to be written."""
        if self.root(self.x.source) == self.root(target.source):
            self.add("copy", self.x.source)
        return self.x.source

    def target(self, among: list[Node]) -> Node:
        """Mostly an input. A compiler turns a write to anything else into code that does not write."""
        inputs = [node for node in among if isinstance(node.source, Slot)]
        return self.pick(inputs if inputs and not one_in(self.pick, 4) else among)

    def writable(self) -> list[Node]:
        def sure(source: Slot | int | None) -> bool:
            if not isinstance(source, int):
                return True
            step = self.steps[source]
            shares = step.in_place or step.operator.aliases_input
            return not shares or (step.operator.aliases_input != "maybe" and sure(step.args[0]))

        return [node for node in self.nodes if node.shape and node.dtype != "bool" and sure(node.source)]


def _stretched(step: Step, slot: Slot, shape: Shape) -> tuple[Step, Slot]:
    """With each of the slot's lengths changed to this shape's, wherever it occurs. Indices fit only their own."""
    slots = Template((step,)).slots
    if slot.shape == shape or any(each.domain for each in slots):
        return step, slot
    lengths = {old: new for old, new in zip(slot.shape, shape) if old > 1}
    swaps: dict[Any, Slot] = {each: replace(each, shape=tuple(lengths.get(n, n) for n in each.shape)) for each in slots}
    swaps[slot] = replace(slot, shape=shape)
    return replace(step, args=tuple(swaps.get(arg, arg) for arg in step.args)), swaps[slot]


Link = Callable[[Grower], None]


def _one_of(names: str, **fixed: Any) -> Link:
    def link(g: Grower) -> None:
        ops = [op for op in map(BUILT_IN.__getitem__, names.split()) if op.name in g.reach.ops]
        ops = [op for op in ops if g.x.dtype in op.dtypes and (g.x.dtype in FORMATS or not op.untie)]
        if not (ops and any(g.attach(g.pick(ops), **fixed) for _ in range(TRIES))):
            raise Stuck

    return link


def _reducing(names: str, along_an_axis: str = "") -> Link:
    """Over all axes, a compiler is free to merge and reorder its loops."""
    return lambda g: g.pick((_one_of(f"{names} {along_an_axis}"), _one_of(names, axis=None)))(g)


def _pointwise(g: Grower) -> None:
    g.pick((chains.binary, chains.binary, chains.unary))(g)


def _number(g: Grower) -> None:
    ops = ("multiply", "add", "subtract", *("divide", "pow") * (g.x.dtype in FORMATS))
    g.add(g.pick(ops), *(g.x.source, chains.number(g.x.dtype))[:: g.pick((1, 1, -1))])


def _mask(g: Grower) -> None:
    x = g.x
    chains.test(g)
    other = g.pick([Slot(*x[1:]), *(node.source for node in g.nodes if node[1:] == x[1:])])
    g.add("where", g.x.source, x.source, other, of=x.dtype)


def _cast(g: Grower) -> None:
    if not (others := [each for each in CASTS if each != g.x.dtype and each in g.reach.dtypes]):
        raise Stuck
    dtype = g.pick(others)
    g.add("astype", g.x.source, of=dtype, dtype=dtype)


def _reinterpret(g: Grower) -> None:
    """The same bits in another dtype. Another width needs a packed operand."""
    x, width = g.x, STORAGE[g.x.dtype].itemsize
    if x.dtype not in BUILT_IN["view"].dtypes or not x.shape:
        raise Stuck
    packed = all(step.operator.elementwise or step.in_place or step.operator.name == "view" for step in g.steps)
    widths = [each for each in (1, 2, 4, 8) if packed and x.shape[-1] * width % each == 0]
    new = g.pick((width, g.pick(widths or [width])))
    dtype = g.pick([each for each in (f"int{8 * new}", "uint8", "float32", "float64") if STORAGE[each].itemsize == new])
    g.packed |= new != width
    g.add("view", x.source, gives=(*x.shape[:-1], x.shape[-1] * width // new), of=dtype, dtype=dtype)


def _view(g: Grower) -> None:
    """Of the latest result, or of the input."""
    g.nodes.append(g.pick((g.x, g.nodes[0])))
    g.pick((_one_of("slice"), _one_of("slice"), _one_of("permute_dims"), _reinterpret))(g)


def _update(g: Grower, target: Node, value: Slot | int) -> None:
    op = g.pick(("setitem", "setitem", "add", "multiply", "subtract"))
    g.write(op, target, value)


def _overwrite(g: Grower) -> None:
    """An earlier value, with the latest result if that fits. What was read from it before must not change."""
    x, earlier = g.x, g.writable()
    if not earlier:
        raise Stuck
    target = g.target(earlier)
    if target[1:] == x[1:] and not one_in(g.pick, 3):
        _update(g, target, g.apart_from(target))
    else:
        _update(g, target, g.pick((chains.number(target.dtype), Slot(*target[1:]))))
    g.nodes.append(g.pick((g.x, x)) if g.root(x.source) != g.root(target.source) else g.x)


def _in_place(g: Grower) -> None:
    if g.x not in g.writable():
        raise Stuck
    if one_in(g.pick, 3):
        g.write(g.pick(("negative", "abs", "square")), g.x)
    else:
        _update(g, g.x, g.pick((chains.number(g.x.dtype), Slot(*g.x[1:]))))


def _through_a_view(g: Grower) -> None:
    base = g.x
    _view(g)
    _in_place(g)
    g.nodes.append(g.pick((base, g.x)))


def _shift(g: Grower) -> None:
    """A slice is written from one that overlaps it."""
    x = g.target([g.nodes[0], *[g.x] * (g.x in g.writable())])
    if not (axes := [axis for axis, size in enumerate(x.shape) if size > 1]):
        raise Stuck
    axis = g.pick(axes)
    by = g.pick((1, 1, x.shape[axis] // 2))
    shape = (*x.shape[:axis], x.shape[axis] - by, *x.shape[axis + 1 :])
    for start, stop in ((by, None), (None, -by))[:: g.pick((1, -1))]:
        g.add("slice", x.source, gives=shape, of=x.dtype, axis=axis, start=start, stop=stop)
    target = g.nodes[-2]
    if one_in(g.pick, 2):
        _pointwise(g)
    _update(g, target, g.apart_from(target))
    g.nodes.append(x)


def _foreach(g: Grower) -> None:
    x, op = g.x, g.pick(("foreach_add", "foreach_sub", "foreach_mul"))
    targets = [node for node in g.writable() if node[1:] == x[1:]]
    if op not in g.reach.ops or x.dtype == "bool":
        raise Stuck
    if not targets or one_in(g.pick, 6):
        g.add(op, x.source, g.pick([node.source for node in g.nodes if node[1:] == x[1:]]))
        return
    target, other = g.target(targets), g.pick((x.shape, (g.pick(LENGTHS),)))
    g.write(op, target, g.apart_from(target), *(Slot(other, x.dtype) for _ in range(g.pick((0, 2)))))


def _is_plain(op: Operator) -> bool:
    return not (op.creates or op.ragged or op.laws or op.untie or op.updates or len(op.results) > 1)


READING: dict[str, Link] = {
    "pointwise": _pointwise,
    "number": _number,
    "mask": _mask,
    "cast": _cast,
    "transpose": _one_of("permute_dims permute_dims moveaxis"),
    "reorder": _one_of("flip flip roll rot90"),
    "reshape": _one_of("reshape reshape broadcast_to tile repeat diagonal concat concat stack tril"),
    "slice": _one_of("slice dynamic_slice"),
    "pad": _one_of("pad pad pad pad_interior pad_interior pad_edge pad_reflect pad_wrap"),
    "reduction": _reducing(
        "sum sum mean max min var", "cumulative_sum logsumexp softmax log_softmax layer_norm rms_norm"
    ),
    "choice": _reducing("argmax argmin"),
    "product": lambda g: chains.matmul(g) if g.x.shape and g.x.dtype in FLOATS else _one_of("matmul outer")(g),
    "window": _one_of("""reduce_window_sum reduce_window_max conv1d conv2d avg_pool1d avg_pool2d max_pool1d max_pool2d
        adaptive_avg_pool2d interpolate_nearest interpolate_linear interpolate_bilinear sliding_window_view"""),
    "scatter": _one_of("""slice_scatter select_scatter diagonal_scatter dynamic_update_slice scatter_add index_add
        index_put_add index_fill masked_fill"""),
    "gather": _one_of("gather take take_along_axis getitem embedding"),
    "reinterpret": _reinterpret,
    "any": _one_of(" ".join(name for name, op in BUILT_IN.items() if _is_plain(op) and op.result != "bool")),
}  # fmt: skip
WRITING: dict[str, Link] = {
    "overwrite": _overwrite,
    "in place": _in_place,
    "through a view": _through_a_view,
    "shift": _shift,
    "foreach": _foreach,
}
KINDS = READING | WRITING
