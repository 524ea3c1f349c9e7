"""The reference for a whole case: operands converted, calls chained, and gradients pulled back."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from difffuzz.case.batching import unbatched
from difffuzz.case.dtypes import COMPLEX, FORMATS, NARROW, UNFLUSHED, Array, cast, holds
from difffuzz.case.model import MOST_ELEMENTS, Call, Case, Shape, View
from difffuzz.case.operator import Law, Operator
from difffuzz.case.quick import broadcast_to, replace
from difffuzz.errors import InputError
from difffuzz.exact.ball import ZERO, Arithmetic, Ball
from difffuzz.exact.gradient import DerivativeStep, gradients, nested, pointwise, through, variable
from difffuzz.operators import conversions
from difffuzz.operators.aliasing import without_writes

FALLBACK_DTYPES = {"float": "float64", "real": "float64", "complex": "complex128"}
FEWEST_AT_ONCE = 3  # Rows. The first is evaluated alone as well, so fewer would gain nothing.
MOST_AT_ONCE = 2**16  # Elements of an operand or a result, in all rows. Beyond that, the loop over rows costs little.


@dataclass(frozen=True)
class Reading:
    """One way to take a case. A result is right if any standard reading gives it; the others model policies."""

    dtype: str  # What the last call works in.
    via: tuple[str | None, ...] = ()  # For each input, what it is rounded to first, or None. The default is `dtype`.
    wrap: bool = False  # Integer operands wrap into `dtype`.
    flush: tuple[bool, ...] | None = None  # Subnormal results become zero, and so do these inputs.
    narrow: bool = False  # Sums accumulate in the dtype itself.
    no_overflow: bool = False  # No sum overflows.
    approximate: bool = False  # Divisions are not correctly rounded.
    summation_order: int = 0  # Unless 0, sums have the errors of real orders: see `Arithmetic`.
    precise: bool = False
    choices: bool = False  # In place of the index that the last call chooses, all that would be right.


@dataclass(frozen=True)
class Expected:
    """One output of a case, for all its rows. `mid` is not rounded or wrapped yet."""

    mid: Array
    rad: Array
    signed: bool
    undefined: Array | None
    noise: Array | None = None  # The worst summation order's error, where such orders have narrowed `rad`.


class InvalidCall(ValueError):
    """The reference makes no sense of a call. Any other error is a fault of difffuzz."""


@contextlib.contextmanager
def refusing() -> Iterator[None]:
    """Turn errors into `InvalidCall`, as references leave much of their checking to numpy and to Python."""
    try:
        yield
    except InputError:
        raise
    except (ValueError, IndexError, TypeError, AttributeError, ArithmeticError) as error:
        raise InvalidCall(error) from error


def evaluate(case: Case, reading: Reading) -> list[Expected]:
    """Return what is expected of each output of a case, under one reading."""
    with np.errstate(all="ignore"), refusing():
        if "vmap" in case.nest:
            inner, lengths = unbatched(case)
            return [_regrouped(each, (case.rows, *lengths)) for each in evaluate(inner, reading)]
        if case.writes:
            pure = without_writes(case, [result for _, result in call_dtypes(case)])
            outputs = evaluate(pure, replace(reading, dtype=call_dtypes(pure)[-1][0], via=(), choices=False))
            return outputs if case.gradient else outputs[1:]
        operands = [case.read(view) for view in case.views]
        if case.elementwise:
            # All rows at once: give each operand the same rank, so that the row axes line up.
            rank = max(len(view.shape) for view in case.inputs)
            operands = [each.reshape(case.rows, *(1,) * (rank + 1 - each.ndim), *each.shape[1:]) for each in operands]
            shape = (case.rows, *_broadcast_shape(case))
            return [_expected(ball, shape) for ball in _Program(case, reading).run(operands)]
        program = _Program(case, reading)
        rows = (program.run([each[row, ...] for each in operands]) for row in range(case.rows))
        first = next(rows)  # This checks the call, which with an axis more might pass for a valid one.
        return _at_once(case, operands, reading, first) or [*map(_stack, zip(first, *rows))]


def _at_once(case: Case, operands: Sequence[Array], reading: Reading, first: Sequence[Ball]) -> list[Expected] | None:
    """Evaluate all rows in one call of the reference, or return None if that cannot be done or would gain nothing."""
    if len(case.calls) > 1 or not case.call.operator.row_rule or reading.precise or reading.choices:
        return None
    shapes = [(case.rows, *ball.shape) for ball in first]
    if case.rows < FEWEST_AT_ONCE or max(case.rows * case.elements, *map(prod, shapes)) > MOST_AT_ONCE:
        return None
    try:
        with refusing():
            balls = _Program(case, reading, row_axes=1).run(operands)
    except InvalidCall:
        return None
    return [*map(_expected, balls, shapes)] if [ball.shape for ball in balls] == shapes else None


def laws_of(case: Case) -> tuple[Law, ...]:
    """Return the laws whose balls follow the results in what `evaluate` gives."""
    return () if case.gradient or len(case.calls) > 1 else case.call.operator.laws


def result_of(case: Case, thorough: bool = False) -> tuple[Shape, str, int]:
    """Return the first result's shape and usual dtype, and the number of results. Raises if the call is not valid."""
    dtype = call_dtypes(case)[-1]
    thorough = thorough or case.needs_transforms or bool(case.outputs[1:])
    if not thorough and all(call.operator.elementwise for call in case.calls):
        with refusing():
            return _broadcast_shape(case), dtype[1], 1
    plain = replace(case.take([0]), transforms=()) if case.cotangent else case.take([0])
    outputs = evaluate(plain, Reading(dtype[0]))
    return outputs[0].mid.shape[1:], dtype[1], len(outputs) - len(laws_of(plain))


def _broadcast_shape(case: Case) -> Shape:
    shapes = {view.shape for view in case.inputs}
    shape = np.broadcast_shapes(*shapes) if len(shapes) > 1 else shapes.pop()
    if prod(shape) > MOST_ELEMENTS:
        raise ValueError(f"its result would have more than {MOST_ELEMENTS} elements")
    return shape


def call_dtypes(case: Case) -> list[tuple[str, str]]:
    """Return for each call the dtype that it works in and that of its result, if its first array operand sets them."""
    found: list[tuple[str, str]] = []
    for call in case.calls:
        op = call.operator
        dtypes = [
            found[arg][1] if isinstance(arg, int) else case.dtype_of(arg)
            for position, arg in enumerate(call.args)
            if arg is not None and (isinstance(arg, int) or not arg.scalar) and position not in op.unpromoted
        ]
        operand = dtypes[0] if dtypes else case.dtype
        result = op.result_dtype(operand, call.params) or FALLBACK_DTYPES.get(op.result, "int64")
        in_its_own = op.result in ("bool", "index") or (operand in COMPLEX and not call.params.get("dtype"))
        found.append((operand if in_its_own else result, result))
    return found


def _expected(ball: Ball, shape: Shape) -> Expected:
    rad = ZERO if ball.rad is ZERO else broadcast_to(ball.rad, shape)
    undefined = None if ball.undefined is None else broadcast_to(ball.undefined, shape)
    return Expected(broadcast_to(ball.mid, shape), rad, ball.signed, undefined)


def _regrouped(rows: Expected, leading: Shape) -> Expected:
    """Split the axis of rows into these leading axes."""

    def split(array: Array) -> Array:
        return array if array is ZERO or array is None else array.reshape(*leading, *array.shape[1:])

    return Expected(split(rows.mid), split(rows.rad), rows.signed, split(rows.undefined))


def _stack(rows: Sequence[Ball]) -> Expected:
    """Join the balls of one output, a row each."""

    def column(part: Callable[[Ball], Array]) -> Array:
        parts = [broadcast_to(part(row), row.shape)[None] for row in rows]
        if {each.dtype.kind for each in parts} == {"i", "u"}:  # numpy would join those as floats.
            parts = [each.astype(object) for each in parts]
        return np.concatenate(parts) if len(parts) > 1 else parts[0]

    undefined = any(row.undefined is not None for row in rows)
    return Expected(
        column(lambda row: row.mid),
        ZERO if all(row.rad is ZERO for row in rows) else column(lambda row: row.rad),
        all(row.signed for row in rows),
        column(lambda row: row.undefined is not None and row.undefined) if undefined else None,
    )


class _Program:
    """The references of a case's calls under one reading. What no value changes is worked out once, for all rows."""

    def __init__(self, case: Case, reading: Reading, row_axes: int = 0) -> None:
        self.case, self.reading = case, reading
        self.chained = len(case.calls) > 1
        self.dtypes = call_dtypes(case) if self.chained else []
        working = [*(dtype for dtype, _ in self.dtypes[:-1]), reading.dtype]
        self.maths = [_arithmetic(call, dtype, reading, row_axes) for call, dtype in zip(case.calls, working)]
        self.numbers = {view: number for number, view in enumerate(case.views)}
        self.varied = case.variables if case.gradient else []

    def run(self, operands: Sequence[Array]) -> list[Ball]:
        """Return the outputs or the derivatives, given the values of each of the case's views."""
        case = self.case
        variables: dict[View, Ball] = {}
        results: list[Ball] = []

        def operand(call: Call, position: int, math: Arithmetic) -> Ball | None:
            arg = call.args[position]
            unpromoted = position in call.operator.unpromoted
            if arg is None:
                return None
            if not isinstance(arg, View):
                return results[arg] if unpromoted else conversions.converted(results[arg], math)
            if variables and arg in variables and not unpromoted:
                return conversions.converted(variables[arg], math) if variables[arg].math != math else variables[arg]
            ball = self._input(call, arg, operands, math, unpromoted)
            if not unpromoted and arg in self.varied:
                ball = variables[arg] = variable(ball)
            return ball

        for number, (call, math) in enumerate(zip(case.calls, self.maths)):
            op, last = call.operator, number == len(case.calls) - 1
            args = conversions.in_one_carrier([operand(call, position, math) for position in range(len(call.args))])
            if call.params.get("axis") == -(2**31):
                raise ValueError("there is no such axis, though numpy takes this number for None")
            answer = self._reference(op, math, last)(*args, **call.params)
            outputs = list(answer) if isinstance(answer, tuple) else [answer]
            if not last:
                result = outputs[0]
                if op.elementwise and math.floating:
                    result = conversions.unless_past_the_carrier(result, args)
                results.append(conversions.as_stored(result, _in_dtype(math, self.dtypes[number][1])))
        if case.returns:
            return [outputs[0], *(results[number] for number in case.returns)]
        if not case.gradient:
            return outputs[: len(op.results)] if op.laws and self.chained else outputs

        def seed(view: View) -> Ball:
            values = operands[self.numbers[view]]
            return math.exactly(values if self.reading.flush is None else flushed(values, case.dtype_of(view)))

        wrt = {view: variables.get(view) or math.exactly(operands[self.numbers[view]]) for view in self.varied}
        return _differentiated(case, outputs[0], seed, wrt)

    def _input(self, call: Call, view: View, operands: Sequence[Array], math: Arithmetic, unpromoted: bool) -> Ball:
        """Return an input of a call, converted and flushed as the reading says."""
        reading, number, dtype = self.reading, self.numbers[view], self.case.dtype_of(view)
        flush = reading.flush and reading.flush[number]
        values = flushed(operands[number], dtype) if flush else operands[number]
        if unpromoted:
            return conversions.admitted(values, dtype, _in_dtype(math, dtype), dtype, False)
        via = reading.via[number] if reading.via else math.dtype
        wrap = reading.wrap or bool(call.params.get("dtype"))
        ball = conversions.admitted(values, dtype, math, None if self.chained else via, wrap)
        if self.chained and math.floating and not holds(math.dtype, dtype):  # Rounded or not, with no reading for each.
            ball = replace(ball, unrounded=True).undecided(np.isinf(cast(ball.mid, math.dtype)) & np.isfinite(ball.mid))
        if flush and math.floating:
            return replace(ball, mid=flushed(ball.mid, math.dtype))
        is_shared = self.chained and sum(view in each.args for each in self.case.calls) > 1
        return conversions.maybe_flushed(ball) if is_shared else ball

    def _reference(self, op: Operator, math: Arithmetic, last: bool) -> Callable[..., Any]:
        """Return an operator's reference, wrapped for what this program asks of it."""
        reference = functools.partial(op.reference, choices=True) if last and self.reading.choices else op.reference
        if math.row_axes and op.row_rule:
            return functools.partial(op.row_rule, reference)
        return pointwise(reference) if self.case.gradient and op.elementwise else reference


_shared_arithmetic = functools.cache(Arithmetic)  # Each caches its properties.


@functools.cache
def _in_dtype(math: Arithmetic, dtype: str) -> Arithmetic:
    return replace(math, dtype=dtype)


def _arithmetic(call: Call, dtype: str, reading: Reading, row_axes: int) -> Arithmetic:
    shapes = {arg.shape if isinstance(arg, View) else None for arg in call.args}
    broadcast = len(shapes) > 1 or any(isinstance(a, View) and (not a.shape or 0 in a.strides) for a in call.args)
    narrow = reading.narrow or call.params.get("dtype") in NARROW  # It asks for that accumulator.
    return _shared_arithmetic(
        dtype, precise=reading.precise, flush=reading.flush is not None, narrow=narrow, reciprocal=broadcast,
        no_overflow=reading.no_overflow, approximate=reading.approximate, summation_order=reading.summation_order,
        row_axes=row_axes,
    )  # fmt: skip


def _differentiated(case: Case, result: Ball, seed: Callable[[View], Ball], variables: dict[View, Ball]) -> list[Ball]:
    """Return the derivatives that the case asks for. `seed` reads a tangent or a cotangent."""
    local = all(call.operator.elementwise for call in case.calls)
    if not case.cotangent:
        steps = [
            DerivativeStep(t.kind == "jvp", [variables[v] for v in t.over], [*map(seed, t.seeds)])
            for t in case.transforms
        ]
        return nested(result, steps, [*variables.values()], local)
    cotangent = seed(case.cotangent)
    if case.call.params.get("dtype") and not local:
        cotangent = through(cotangent, case.dtype_of(case.variables[0]))
    return gradients(result, cotangent, [*variables.values()], case.gradient, local)


def flushed(values: Array, dtype: str) -> Array:
    """Replace subnormals by zeros of the same sign, in a dtype that hardware flushes."""
    if dtype not in FORMATS or dtype in UNFLUSHED:
        return values
    if values.dtype.kind == "c":
        parts = np.array(values)
        parts.real, parts.imag = flushed(values.real, dtype), flushed(values.imag, dtype)
        return parts
    return np.where(np.abs(values) < FORMATS[dtype].normal, values * 0, values)
