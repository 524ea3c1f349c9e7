"""The links of a program that only read. A link adds a call or two, which use the program's latest value.

Some links spell their call out here, which is quick and works at any size. Others ask an operator's draw function,
which gives every parameter, but only for small arrays. `READING` lists them by kind.
"""

from typing import Any

from difffuzz.case.dtypes import FLOATS, FORMATS, STORAGE
from difffuzz.case.operator import Operator
from difffuzz.operators.catalogue import BUILT_IN
from difffuzz.strategies import shapes
from difffuzz.strategies.programs.builder import DeadEnd, Link, ProgramBuilder, Source, constant, number
from difffuzz.strategies.template import Slot, maybe_reversed, one_in

TRIES = 30
FLOAT_UNARY = (
    "square", "negative", "abs", "exp", "tanh", "sin", "sqrt", "log", "relu", "sigmoid", "reciprocal", "floor",
)  # fmt: skip
FLOAT_BINARY = ("multiply", "multiply", "add", "add", "subtract", "divide", "maximum", "minimum", "atan2", "pow")
INTEGER_UNARY = ("negative", "abs", "square", "bitwise_invert")
INTEGER_BINARY = (
    "multiply", "add", "subtract", "maximum", "minimum", "bitwise_and", "bitwise_xor", "floor_divide", "remainder",
)  # fmt: skip
BOOL_UNARY = [op.name for op in BUILT_IN.values() if op.arity == 1 and op.draw == "unary" and "bool" in op.dtypes]
PREDICATES = ("less", "greater_equal", "equal", "not_equal", "logical_and", "logical_or", "logical_xor")
CASTS = ("float32", "float32", "float64", "float16", "bfloat16", "int32", "int64", "int8", "uint8")


def _partner(b: ProgramBuilder) -> Source:
    """Choose an operand to go with the latest value: an earlier value, a new input, or a number."""
    x = b.latest
    kind = b.pick(("new", "earlier", "earlier", "broadcast", "number"))
    if kind == "earlier":
        return b.pick(b.like(x))
    if kind == "number":
        return number(x.dtype)
    return x.fresh() if kind == "new" else Slot(shapes.broadcastable(b.pick, x.shape), x.dtype)


def pointwise(b: ProgramBuilder) -> None:
    """Add an elementwise call of one operand or two."""
    x, is_float = b.latest.source, b.latest.dtype in FORMATS
    if one_in(b.pick, 3):
        b.add(b.pick(FLOAT_UNARY if is_float else INTEGER_UNARY), x)
    else:
        b.add(b.pick(FLOAT_BINARY if is_float else INTEGER_BINARY), *maybe_reversed(b.pick, (x, _partner(b)), 3))


def _with_number(b: ProgramBuilder) -> None:
    x, ops = b.latest, ["multiply", "add", "subtract"]
    if x.dtype in FORMATS:
        ops += ["divide", "pow"]
    b.add(b.pick(ops), *maybe_reversed(b.pick, (x.source, number(x.dtype)), 3))


def _mask(b: ProgramBuilder) -> None:
    """Add a comparison, and a call that uses its result, unless the program ends first."""
    x, ends_here = b.latest, b.next_is_last
    # When a value is compared with itself, a compiler may know the answer, and fold it into the calls that follow.
    b.add(b.pick(PREDICATES), x.source, x.source if one_in(b.pick, 3) else _partner(b), of="bool")
    if ends_here:
        return
    mask = b.latest.source
    if b.next_is_last and not one_in(b.pick, 3):
        b.add(b.pick(("sum", "any")) if one_in(b.pick, 3) else b.pick(BOOL_UNARY), mask)
        return
    use, earlier = b.pick((*["where"] * 4, "multiply", "astype")), b.like(x)
    mostly_x = [x.source] * len(earlier) + earlier
    if use == "where":
        b.add(use, mask, b.pick(mostly_x), b.pick([x.fresh()] * len(earlier) + earlier), of=x.dtype)
    elif use == "multiply":
        b.add(use, b.pick(mostly_x), mask, of=x.dtype)
    else:
        b.add(use, mask, of=x.dtype, dtype=x.dtype)


def _cast(b: ProgramBuilder) -> None:
    if not (others := [each for each in CASTS if each != b.latest.dtype and each in b.support.dtypes]):
        raise DeadEnd
    dtype = b.pick(others)
    b.add("astype", b.latest.source, of=dtype, dtype=dtype)


def reinterpret(b: ProgramBuilder) -> None:
    """Add a view of the same bits in another dtype. A dtype of another width needs a packed operand."""
    x, width = b.latest, STORAGE[b.latest.dtype].itemsize
    if x.dtype not in BUILT_IN["view"].dtypes or not x.shape:
        raise DeadEnd
    packed = all(step.operator.elementwise or step.in_place or step.operator.name == "view" for step in b.steps)
    widths = [each for each in (1, 2, 4, 8) if packed and x.shape[-1] * width % each == 0]
    new = b.pick((width, b.pick(widths or [width])))
    dtype = b.pick([each for each in (f"int{8 * new}", "uint8", "float32", "float64") if STORAGE[each].itemsize == new])
    b.needs_packed |= new != width
    b.add("view", x.source, gives=(*x.shape[:-1], x.shape[-1] * width // new), of=dtype, dtype=dtype)


def _reduce_or_scan(b: ProgramBuilder) -> None:
    x, shape, dtype = b.latest
    if dtype in FORMATS and one_in(b.pick, 3):
        b.add(b.pick(("softmax", "log_softmax", "cumulative_sum")), x, axis=shapes.axis(b.pick, len(shape)))
        return
    if dtype in FORMATS:
        op = b.pick(("sum", "sum", "sum", "max", "min", "mean"))
    else:  # Frameworks widen a sum of integers differently.
        op = b.pick(("max", "min", "sum", "sum") if b.next_is_last else ("max", "min"))
    axis, keepdims = b.pick((len(shape) - 1, *range(len(shape)))), len(shape) == 1 or one_in(b.pick, 2)
    result = shapes.resized(shape, axis, 1) if keepdims else shape[:axis] + shape[axis + 1 :]
    b.add(op, x, gives=result, axis=axis - len(shape), keepdims=keepdims)


def _product(b: ProgramBuilder) -> None:
    """Add a matrix product, in which the latest value is either factor."""
    x, shape, dtype = b.latest
    if not shape or dtype not in FLOATS:
        one_of("matmul outer")(b)
        return
    on_the_right = len(shape) > 1 and one_in(b.pick, 2)
    length = shape[-2] if on_the_right else shape[-1]
    free = b.pick((3, 1, 2, 4, *[length] * 4) if length <= 8 else (3, 1, 2, 4))  # Often the new factor is square.
    if on_the_right:
        b.add("matmul", Slot((free, length), dtype), x, gives=shapes.resized(shape, -2, free))
    else:
        b.add("matmul", x, Slot((length, free), dtype), gives=shapes.resized(shape, -1, free))


def _slice(b: ProgramBuilder) -> None:
    x, shape, _ = b.latest
    size = shape[axis := b.pick(range(len(shape)))]
    start, step = b.pick((0, min(1, size - 1), size // 2)), b.pick((1, 1, 2, 3))
    stop = b.pick((size, max(size - 1, start + 1), max(size // 2, start + 1)))
    result = shapes.resized(shape, axis, len(range(start, stop, step)))
    b.add("slice", x, gives=result, axis=axis, start=start, stop=stop, step=step)


def _concat_or_reshape(b: ProgramBuilder) -> None:
    x, shape, dtype = b.latest
    if one_in(b.pick, 3):
        merged = (shape[0] * shape[1], *shape[2:]) if len(shape) > 1 else (*shape, 1)
        b.add("reshape", x, gives=merged, shape=merged)
        return
    size = shape[axis := b.pick(range(len(shape)))]
    extra = b.pick((size, 1, 3))
    other = x if extra == size and one_in(b.pick, 2) else Slot(shapes.resized(shape, axis, extra), dtype)
    b.add("concat", *maybe_reversed(b.pick, (x, other), 2), gives=shapes.resized(shape, axis, size + extra), axis=axis)


def _move_axis_last(b: ProgramBuilder) -> None:
    x, shape, _ = b.latest
    axis = b.pick(range(len(shape)))
    axes = (*range(axis), *range(axis + 1, len(shape)), axis)
    b.add("permute_dims", x, gives=tuple(shape[each] for each in axes), axes=axes)


def _flip(b: ProgramBuilder) -> None:
    b.add("flip", b.latest.source, axis=b.pick(range(len(b.latest.shape))))


def _made(b: ProgramBuilder) -> None:
    """Make an array inside the program, whose values a compiler knows, and go on with it or with both."""
    x, shape, dtype = latest = b.latest
    op = b.pick([each for each in ("zeros_like", "zeros_like", "full", "arange") if each in b.support.ops] or [""])
    if not op or dtype not in BUILT_IN[op].dtypes or not shape:
        raise DeadEnd
    if op == "arange":
        start, step = b.pick((0, 0, 1, 3)), b.pick((1, 1, 2))
        if start + shape[-1] * step > 127:
            raise DeadEnd
        b.add(op, *map(constant, (start, start + shape[-1] * step, step)), gives=shape[-1:], dtype=dtype)
    elif op == "full":
        b.add(op, constant(b.pick((0, 1, 1, 2, 7))), shape=shape, dtype=dtype)
    else:
        b.add(op, x)
    if op == "arange" or not one_in(b.pick, 3):
        binary = b.pick(FLOAT_BINARY if dtype in FORMATS else INTEGER_BINARY)
        b.add(binary, *maybe_reversed(b.pick, (x, b.latest.source), 2), gives=latest.shape)


def _update(b: ProgramBuilder) -> None:
    """Put a slice back, changed or moved, as `x.at[1:].set(2 * x[:-1])` does. A compiler does that in place."""
    x, shape, _ = b.latest
    if not (axes := [axis for axis, size in enumerate(shape) if size > 1]):
        raise DeadEnd
    size = shape[axis := b.pick(axes)]
    length = b.pick((1, size // 2, size - 1))
    read, written = (b.pick((0, size - length)) for _ in range(2))
    b.add("slice", x, gives=shapes.resized(shape, axis, length), axis=axis, start=read, stop=read + length)
    if read == written or one_in(b.pick, 2):
        pointwise(b)
    b.add("slice_scatter", x, b.latest.source, gives=shape, axis=axis, start=written, stop=written + length)


def _split(b: ProgramBuilder) -> None:
    """Cut the latest value in two, and join the parts again, as a rotary embedding or a gated unit does."""
    x, shape, _ = b.latest
    if not (axes := [axis for axis, size in enumerate(shape) if size > 1]):
        raise DeadEnd
    size, parts = shape[axis := b.pick(axes)], []
    cut = b.pick((1, size // 2, size // 2))
    for start, stop in (0, cut), (cut, size):
        b.add("slice", x, gives=shapes.resized(shape, axis, stop - start), axis=axis, start=start, stop=stop)
        if one_in(b.pick, 2):
            pointwise(b)
        parts.append(b.latest.source)
    b.add("concat", *maybe_reversed(b.pick, tuple(parts), 2), gives=shape, axis=axis)


def _lowered_product(b: ProgramBuilder) -> None:
    """Multiply matrices of float32 in bfloat16, as autocast does."""
    x, shape, dtype = b.latest
    if dtype != "float32" or not shape or "bfloat16" not in b.support.dtypes:
        raise DeadEnd
    free = b.pick((1, 3, 4, 17))
    b.add("astype", x, of="bfloat16", dtype="bfloat16")
    b.add("astype", Slot((shape[-1], free), dtype), gives=(shape[-1], free), dtype="bfloat16")
    b.add("matmul", *(each.source for each in b.values[-2:]), gives=shapes.resized(shape, -1, free))


def one_of(names: str, **fixed: Any) -> Link:
    """Make a link that asks the draw function of one of these operators, and sets the `fixed` parameters."""

    def link(b: ProgramBuilder) -> None:
        dtype, ops = b.latest.dtype, [BUILT_IN[name] for name in names.split() if name in b.support.ops]
        ops = [op for op in ops if dtype in op.dtypes and (dtype in FORMATS or not op.untie)]  # Integers often tie.
        if not (ops and b.can_attach and any(b.attach(b.pick(ops), **fixed) for _ in range(TRIES))):
            raise DeadEnd

    return link


def _reducing(names: str, along_an_axis: str = "") -> Link:
    """Make a link that reduces over all axes half the time, as a compiler is then free to merge and reorder loops."""
    return lambda b: b.pick((one_of(f"{names} {along_an_axis}"), one_of(names, axis=None)))(b)


def _has_one_answer(op: Operator) -> bool:
    return not (op.creates or op.ragged or op.laws or op.untie or op.updates or len(op.results) > 1)


READING: dict[str, Link] = {
    "pointwise": pointwise,
    "number": _with_number,
    "mask": _mask,
    "cast": _cast,
    "transpose": one_of("permute_dims permute_dims moveaxis"),
    "reorder": one_of("flip flip roll rot90"),
    "reshape": one_of("reshape reshape broadcast_to tile repeat diagonal concat concat stack tril"),
    "slice": one_of("slice dynamic_slice"),
    "pad": one_of("pad pad pad pad_interior pad_interior pad_edge pad_reflect pad_wrap"),
    "reduction": _reducing(
        "sum sum mean max min var", "cumulative_sum logsumexp softmax log_softmax layer_norm rms_norm"
    ),
    "choice": _reducing("argmax argmin"),
    "product": lambda b: b.pick((_product, _product, one_of("linear addmm")))(b),
    "window": one_of("""reduce_window_sum reduce_window_max conv1d conv2d avg_pool1d avg_pool2d max_pool1d max_pool2d
        adaptive_avg_pool2d interpolate_nearest interpolate_linear interpolate_bilinear sliding_window_view"""),
    "scatter": one_of("""slice_scatter select_scatter diagonal_scatter dynamic_update_slice scatter_add index_add
        index_put_add index_fill masked_fill"""),
    "gather": one_of("gather take take_along_axis getitem embedding"),
    "reinterpret": reinterpret,
    "made": _made,
    "update": _update,
    "split": _split,
    "lowered product": _lowered_product,
    "any": one_of(" ".join(op.name for op in BUILT_IN.values() if _has_one_answer(op) and op.result != "bool")),
}  # fmt: skip
# What stands in for these kinds where the builder cannot try a drawn call out.
AT_ANY_SIZE: dict[str, Link] = {
    "transpose": _move_axis_last,
    "reorder": _flip,
    "reshape": _concat_or_reshape,
    "slice": _slice,
    "reduction": _reduce_or_scan,
    "product": _product,
}
