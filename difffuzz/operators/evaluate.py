"""The reference for a whole case: operands converted, calls chained, and gradients pulled back."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from difffuzz.case.batching import unbatched
from difffuzz.case.dtypes import COMPLEX, FORMATS, NARROW, UNFLUSHED, Array, cast, holds, limits
from difffuzz.case.model import MOST_ELEMENTS, Call, Case, Shape, View
from difffuzz.case.operator import Law
from difffuzz.case.quick import replace
from difffuzz.errors import InputError
from difffuzz.exact import arrays
from difffuzz.exact.ball import LONG_UNIT, ZERO, Arithmetic, Ball, integer_radius, link
from difffuzz.exact.gradient import DerivativeStep, gradients, nested, pointwise, through, variable
from difffuzz.operators.aliasing import without_writes

FALLBACK_DTYPES = {"float": "float64", "real": "float64", "complex": "complex128"}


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
            return evaluate(pure, replace(reading, dtype=call_dtypes(pure)[-1][0], via=(), choices=False))[1:]
        operands = [case.read(view) for view in case.views]
        if case.elementwise:
            # All rows at once: give each operand the same rank, so that the row axes line up.
            rank = max(len(view.shape) for view in case.inputs)
            operands = [each.reshape(case.rows, *(1,) * (rank + 1 - each.ndim), *each.shape[1:]) for each in operands]
            shape = (case.rows, *_broadcast_shape(case))
            return [_expected(ball, shape) for ball in _program(case, operands, reading)]
        rows = [_program(case, [each[row, ...] for each in operands], reading) for row in range(case.rows)]
        return [_stack([_expected(ball, ball.shape) for ball in balls]) for balls in zip(*rows)]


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
    def full(array: Array) -> Array:
        return array if np.shape(array) == shape else np.broadcast_to(array, shape)

    undefined = None if ball.undefined is None else full(ball.undefined)
    return Expected(full(ball.mid), ZERO if ball.rad is ZERO else full(ball.rad), ball.signed, undefined)


def _regrouped(rows: Expected, leading: Shape) -> Expected:
    """Split the axis of rows into these leading axes."""

    def split(array: Array) -> Array:
        return array if array is ZERO or array is None else array.reshape(*leading, *array.shape[1:])

    return Expected(split(rows.mid), split(rows.rad), rows.signed, split(rows.undefined))


def _stack(rows: list[Expected]) -> Expected:
    def column(part: Callable[[Expected], Array]) -> Array:
        return np.stack([np.broadcast_to(part(row), row.mid.shape) for row in rows])

    undefined = any(row.undefined is not None for row in rows)
    return Expected(
        column(lambda row: row.mid),
        ZERO if all(row.rad is ZERO for row in rows) else column(lambda row: row.rad),
        all(row.signed for row in rows),
        column(lambda row: row.undefined is not None and row.undefined) if undefined else None,
    )


def _program(case: Case, operands: Sequence[Array], reading: Reading) -> list[Ball]:
    """Run the references of a case's calls on these operands, and return its outputs or derivatives."""
    views = case.views
    chained = len(case.calls) > 1
    dtypes = call_dtypes(case) if chained else []
    variables: dict[View, Ball] = {}
    results: list[Ball] = []

    def operand(call: Call, position: int, math: Arithmetic) -> Ball | None:
        """Return one operand of a call, converted, flushed and marked for gradients as the reading says."""
        arg = call.args[position]
        unpromoted = position in call.operator.unpromoted
        if arg is None:
            return None
        if not isinstance(arg, View):
            return results[arg] if unpromoted else _convert(results[arg], math)
        if arg in variables and not unpromoted:
            return _convert(variables[arg], math) if variables[arg].math != math else variables[arg]
        number, dtype = views.index(arg), case.dtype_of(arg)
        values = flushed(operands[number], dtype) if reading.flush and reading.flush[number] else operands[number]
        if unpromoted:
            return _admit(values, dtype, replace(math, dtype=dtype), dtype, False)
        via = reading.via[number] if reading.via else math.dtype
        ball = _admit(values, dtype, math, None if chained else via, reading.wrap or bool(call.params.get("dtype")))
        if chained and math.floating and not holds(math.dtype, dtype):  # Rounded or not, without a reading for each.
            ball = replace(ball, unrounded=True).undecided(np.isinf(cast(ball.mid, math.dtype)) & np.isfinite(ball.mid))
        if reading.flush and reading.flush[number] and math.floating:
            ball = replace(ball, mid=flushed(ball.mid, math.dtype))
        elif sum(arg in each.args for each in case.calls) > 1:
            ball = _maybe_flushed(ball)
        if case.gradient and arg in case.variables:
            ball = variables[arg] = variable(ball)
        return ball

    for number, call in enumerate(case.calls):
        last = number == len(case.calls) - 1
        math = _arithmetic(call, reading.dtype if last else dtypes[number][0], reading)
        args = _alike([operand(call, position, math) for position in range(len(call.args))])
        op = call.operator
        reference = functools.partial(op.reference, choices=True) if last and reading.choices else op.reference
        answer = (pointwise(reference) if case.gradient and op.elementwise else reference)(*args, **call.params)
        outputs = list(answer) if isinstance(answer, tuple) else [answer]
        if not last:
            result = _unless_past_the_carrier(outputs[0], args) if op.elementwise and math.floating else outputs[0]
            results.append(_stored(result, replace(math, dtype=dtypes[number][1])))
    if case.returns:
        return [outputs[0], *(results[number] for number in case.returns)]
    if not case.gradient:
        return outputs[: len(op.results)] if op.laws and chained else outputs

    def seed(view: View) -> Ball:
        values = operands[views.index(view)]
        return math.exactly(values if reading.flush is None else flushed(values, case.dtype_of(view)))

    wrt = {view: variables.get(view) or math.exactly(operands[views.index(view)]) for view in case.variables}
    return _differentiated(case, outputs[0], seed, wrt)


def _arithmetic(call: Call, dtype: str, reading: Reading) -> Arithmetic:
    shapes = {arg.shape if isinstance(arg, View) else None for arg in call.args}
    broadcast = len(shapes) > 1 or any(isinstance(a, View) and (not a.shape or 0 in a.strides) for a in call.args)
    narrow = reading.narrow or call.params.get("dtype") in NARROW  # It asks for that accumulator.
    return Arithmetic(
        dtype, precise=reading.precise, flush=reading.flush is not None, narrow=narrow, reciprocal=broadcast,
        no_overflow=reading.no_overflow, approximate=reading.approximate, summation_order=reading.summation_order,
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


def _admit(values: Array, dtype: str, math: Arithmetic, via: str | None, wrap: bool) -> Ball:
    """Convert an operand to the dtype that the call works in. It is rounded to `via` first, if that is given."""
    if math.floating:
        rounded = values if via is None or holds(via, dtype) else cast(values, via)
        rounded = rounded if math.dtype in COMPLEX else np.real(rounded)  # A backend may give a real result for it.
        ball = Ball(np.asarray(rounded, math.carrier), ZERO, math, untouched=dtype == math.dtype)
        return _unless_near_the_carriers_limits(ball) if math.dtype == "complex128" and LONG_UNIT > 2**-60 else ball
    if math.dtype == "bool":
        return math.exactly((values != 0).astype(np.int64))
    if dtype in FORMATS:
        low, high = limits(math.dtype)
        whole = np.trunc(np.real(values).astype(np.float64))
        outside = ~((whole >= low) & (whole < float(high + 1)))
        return math.exactly(np.where(outside, 0, whole).astype(math.dtype)).undefined_at(outside)
    if wrap or holds(math.dtype, dtype):
        return math.exactly(cast(values, math.dtype))
    # Neither of numpy's 64-bit types holds every operand here, so they stay Python integers.
    return Ball(values.astype(object if math.precise or "uint64" in (dtype, math.dtype) else np.int64), ZERO, math)


def _unless_near_the_carriers_limits(z: Ball) -> Ball:
    """Leave huge and tiny parts undecided."""
    # Where a long double is only a double, as on Apple silicon, the reference's own squares would leave its range.
    sizes = np.abs([z.mid.real, z.mid.imag])
    return z.undecided(np.any((sizes > 0) & (sizes < np.inf) & ((sizes < 2.0**-500) | (sizes > 2.0**500)), 0))


def _alike(args: list[Any]) -> list[Any]:
    """Put integer operands in one carrier, as numpy would take int64 with uint64 to float64."""
    if not any(ball is not None and ball.mid.dtype == object for ball in args):
        return args
    return [b if b is None or b.math.floating else replace(b, mid=b.mid.astype(object)) for b in args]


def _unless_past_the_carrier(result: Ball, operands: list[Any]) -> Ball:
    """Leave undecided what overflows even the carrier."""
    # Such an infinity stands for a finite number, which a compiler that simplifies the chain may never round.
    beyond = np.isinf(result.mid) if result.math.floating else np.False_
    for each in (x for x in operands if x and x.math.floating):
        beyond = beyond & np.isfinite(each.mid) & (each.mid != 0)
    return result.undecided(beyond) if beyond.any() else result


def _stored(ball: Ball, math: Arithmetic) -> Ball:
    """Return a call's result as a later call finds it in memory."""
    if math.floating:
        kept = _maybe_flushed(arrays.stored(replace(ball, mid=np.asarray(ball.mid, math.carrier)), math))
        # The cotangent that comes back to this call is in memory too.
        return replace(kept, parents=link((kept, lambda g: arrays.stored(g))))
    return replace(math.exactly(cast(ball.mid, math.dtype)), rad=integer_radius(ball))


def _maybe_flushed(x: Ball) -> Ball:
    """Widen subnormals to zero, as one call of a chain may keep what another flushes."""
    if not (x.math.flush and x.math.floating):
        return x
    size = np.abs(x.mid)
    return x.widened(np.where(size < x.math.tiny, size, 0))


def _convert(ball: Ball, math: Arithmetic) -> Ball:
    """Convert an earlier call's result to the dtype that the next call works in."""
    source = ball.math
    if math.floating and source.floating:
        lossy = not holds(math.dtype, source.dtype)
        mid = np.asarray(ball.mid, math.carrier)
        return Ball(mid, ball.spread, math, lossy, ball.signed, parents=link((ball, lambda g: _convert(g, source))))
    converted = _admit(ball.mid if source.floating else cast(ball.mid, source.dtype), source.dtype, math, None, True)
    converted = replace(converted, unrounded=math.floating and not holds(math.dtype, source.dtype))
    return converted if ball.exact else converted.undecided(ball.spread > 0)
