"""A case from what a user wrote: numpy arrays and numbers, or their notation on a command line."""

import ast
import contextlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, get_args

import numpy as np

from difffuzz.case import dtypes
from difffuzz.case.dtypes import COMPLEX, FLOATS, FORMATS, HELD, KNOWN, cast, limits
from difffuzz.case.edit import buffer_for, with_call
from difffuzz.case.model import MOST_ELEMENTS, Call, Case, Data, Scalar, Shape, TransformKind, View, packed_strides
from difffuzz.case.native import as_numpy
from difffuzz.case.nesting import differentiated, mapping, with_gradient, with_transforms
from difffuzz.case.operator import Catalogue
from difffuzz.errors import InputError, choose
from difffuzz.operators.catalogue import BUILT_IN, named
from difffuzz.operators.evaluate import result_of
from difffuzz.operators.modes import operator_for
from difffuzz.operators.validate import require, validate_call, validate_transforms

WORDS: dict[str, Any] = {"true": True, "false": False, "none": None, "nan": np.nan, "inf": np.inf, "infinity": np.inf}
WORDS |= {"infj": complex(0, np.inf), "nanj": complex(0, np.nan)}
ARRAYS = ("out", "cotangent")  # Keywords that take an operand.
MOST_CHARACTERS = 100_000
MOST_LISTED = 2**20  # Numbers in a list that is typed. A file may have more.


def literal(text: str) -> Any:
    """Read a number, a word, or nested lists of them. `[1.5] * 17` repeats."""
    try:
        if len(text) > MOST_CHARACTERS:
            raise ValueError
        return _value(ast.parse(text.strip().replace("−", "-"), mode="eval").body)
    except (SyntaxError, ValueError, TypeError, OverflowError, RecursionError, MemoryError):
        raise InputError(
            f"cannot read {text[:100]!r} as a number or a list of at most {MOST_LISTED:,} numbers"
        ) from None


def _value(node: ast.expr) -> Any:
    match node:
        case ast.Name(id=word):
            return WORDS.get(word.lower(), word.lower())
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return -_value(operand)
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return tuple(map(_value, items))
        case ast.BinOp(left=ast.List(elts=items), op=ast.Mult(), right=ast.Constant(value=int(count))):
            if count * len(items) > MOST_LISTED or any(isinstance(item, ast.BinOp | ast.List) for item in items):
                raise ValueError
            return tuple(map(_value, items)) * count
        case ast.BinOp(op=ast.Add() | ast.Sub()) if isinstance(part := _value(node.right), complex):
            # Python's own sum would lose a zero's sign, which picks the side of a branch cut.
            return complex(float(_value(node.left)), part.imag if isinstance(node.op, ast.Add) else -part.imag)
    return ast.literal_eval(node)


def parse_operand(text: str) -> Any:
    """Read `int8:[127, 1]`, `float32:0.5`, `[1.0, 2.0]`, a Python number, `none`, or a `.npy` file."""
    if text.strip().lower().endswith(".npy"):
        try:
            return np.load(text.strip(), mmap_mode="r")
        except (OSError, ValueError, EOFError) as error:
            raise InputError(f"cannot read {text}: {error}") from None
    name, _, written = text.rpartition(":")
    value = literal(written)
    if not name and not isinstance(value, tuple | str):
        return value
    try:
        numbers = np.array(value, object)
        dtype = dtypes.named(name) if name else np.array(value).dtype.name
        if not all(isinstance(each, int | float | complex) for each in numbers.flat) or dtype not in KNOWN:
            raise ValueError("it needs numbers, in lists of equal length")
        if dtype not in FORMATS and not all(
            limits(dtype)[0] <= n <= limits(dtype)[1] and n % 1 == 0 for n in numbers.flat
        ):
            raise ValueError(f"{dtype} holds only whole numbers from {limits(dtype)[0]} to {limits(dtype)[1]}")
        inexact = complex if dtype in COMPLEX else float
        wide = numbers.astype(inexact if dtype in FORMATS else dtype)
    except (ValueError, TypeError, OverflowError) as error:
        raise InputError(f"cannot read the operand {text[:100]!r}: {error}") from None
    return as_numpy(Data(dtype, cast(wide, dtype)))


def parse_arguments(words: tuple[str, ...]) -> tuple[list[Any], dict[str, Any]]:
    """Read operands, and parameters written as `axis=0`."""
    operands: list[Any] = []
    params: dict[str, Any] = {}
    for word in words:
        if keyword := re.fullmatch(r"\s*(\w+)\s*=(.*)", word, re.DOTALL):
            name, text = keyword[1].lower().replace("upstream", "cotangent"), keyword[2]  # Its other name.
            if name in ARRAYS:
                params[name] = parse_operand(text)
            else:
                params[name] = text if name == "dtype" else literal(text)
        else:
            operands.append(operands[-1] if operands and word.strip().lower() == "same" else parse_operand(word))
    return operands, params


def build_case(
    name: str, operands: list[Any], params: dict[str, Any], out: Any = None, gradient: int = 0, cotangent: Any = None,
    catalogue: Catalogue = BUILT_IN, transforms: Sequence[str] = (),
) -> Case:  # fmt: skip
    """Make a valid case from an operator's name and its arguments, or raise InputError with the reason."""
    case = assemble(name, operands, params, out, catalogue)
    with explaining(case):
        if transforms:
            if gradient or cotangent is not None or len(case.calls) > 1 or out is not None:
                raise ValueError("transforms go round one call, with no gradient, cotangent or out")
            return _transformed(case, re.findall(r"\w+", transforms) if isinstance(transforms, str) else transforms)
        shape, dtype, _ = result_of(case, thorough=True)
        if case.call.out and case.call.out.shape != shape:
            raise ValueError(f"out has shape {case.call.out.shape}, and the result {shape}")
        return _derivative(case, gradient, cotangent, shape, dtype) if gradient or cotangent is not None else case


def assemble(name: str, operands: list[Any], params: dict[str, Any], out: Any, catalogue: Catalogue) -> Case:
    """Make a case without running its reference."""
    # In a chain such as `matmul+square+sum` the first call takes the operands, and each other the result before it.
    params = dict(params)
    ops = [named(operator_for(each, operands, params), catalogue) for each in name.split("+")]
    buffers: list[Data] = []
    views: dict[int, View] = {}
    for operand in (*operands, out):
        if isinstance(operand, np.ma.MaskedArray):
            raise InputError("a masked array cannot be judged; pass its `filled()` or `compressed()` values")
        if operand is not None and id(operand) not in views:
            views[id(operand)], buffer = _view(operand, len(buffers), written=operand is out)
            buffers.append(buffer)
    names = [key for op in ops for key in op.params]
    given = {choose(key, names, f"parameter of {name}:"): _parameter(key, value) for key, value in params.items()}
    calls = []
    for number, op in enumerate(ops):
        args = (number - 1,) if number else tuple(views.get(id(operand)) for operand in operands)
        missing = (None,) * (max(op.updates, default=0) + 1 - len(args))
        settings = {key: given.get(key, default) for key, default in op.params.items()}
        calls.append(Call(op, (*args, *missing), settings))
    case = Case(tuple(buffers), tuple(calls))
    case = case if out is None else with_call(case, form="out", out=views[id(out)])
    with explaining(case):
        for number, call in enumerate(case.calls):
            validate_call(call, number)
    return case


@contextlib.contextmanager
def explaining(case: Case) -> Iterator[None]:
    """Say in the user's terms why a call is not valid."""
    try:
        yield
    except InputError:
        raise
    except (ValueError, TypeError) as error:
        count = f"it does not take {len(case.calls[0].args)} operands"
        if len(case.calls) > 1:
            count += ", and then one for each later call"
        reason = count if re.search("argument|expected \\d", str(error)) else error
        raise InputError(f"cannot call {case.op} like that: {reason}") from None


def _derivative(case: Case, order: int, cotangent: Any, shape: Shape, dtype: str) -> Case:
    """Ask for the gradient of this order. The cotangent is all ones unless one is given."""
    highest = min(call.operator.derivatives for call in case.calls)
    if not isinstance(order, int) or not 1 <= order <= highest:
        raise ValueError(f"gradient may be from 1 to {highest}" if highest else "its gradient is not judged")
    if case.call.out or dtype not in FLOATS or {case.dtype_of(view) for view in case.variables} != {dtype}:
        raise ValueError("a gradient needs float arrays of one real dtype, and no out")
    values = cast(np.broadcast_to(np.asarray(1 if cotangent is None else cotangent, float), (1, *shape)), dtype)
    view = View(len(case.buffers), shape, packed_strides(shape))
    return with_gradient(
        replace(case, buffers=(*case.buffers, buffer_for(view, Data(dtype, values)))), view, int(order)
    )


def _transformed(case: Case, typed: Sequence[str]) -> Case:
    """Put transforms round a call. The operands have their batch axes already, so only the seeds get them here."""
    kinds: list[Any] = [choose(each, get_args(TransformKind), "transform") for each in typed]
    arrays, batches = [view for view in case.inputs if not view.scalar], kinds.count("vmap")
    if len(kinds) - batches > case.call.operator.derivatives:
        raise ValueError(f"its derivatives are judged up to order {case.call.operator.derivatives}")
    require(arrays and min(len(view.shape) for view in arrays) >= batches, "each vmap needs an axis of every array")
    mapped = with_transforms(case, [mapping(dict.fromkeys(arrays, 0))] * batches)
    shape, dtype, _ = result_of(mapped, thorough=True)
    if len(kinds) > batches and (dtype not in FLOATS or {case.dtype_of(view) for view in case.variables} != {dtype}):
        raise ValueError("a derivative needs float arrays of one real dtype")
    for kind in (kind for kind in kinds if kind != "vmap"):
        case = differentiated(case, kind, case.variables, shape, lambda wanted: np.ones((1, *wanted)))
    steps, every = iter(case.transforms), mapping({view: 0 for view in case.views if not view.scalar})
    case = with_transforms(case, [every if kind == "vmap" else next(steps) for kind in kinds])
    validate_transforms(case)
    return case


def _parameter(name: str, value: Any) -> Any:
    if name == "dtype" and value is not None:
        return dtypes.named(value.__name__ if isinstance(value, type) else str(value))
    if isinstance(value, list | tuple):
        return tuple(_parameter(name, each) for each in value)
    return value.item() if isinstance(value, np.generic) else value


def _view(operand: Any, number: int, written: bool) -> tuple[View, Data]:
    """Put an operand on a buffer of its own, with its strides and its offset in the array that it came from."""
    scalar: Scalar = ""
    if isinstance(operand, np.generic | int | float | complex):
        scalar = "numpy" if isinstance(operand, np.generic) else "python"
    array = np.asarray(operand)
    dtype = array.dtype.name
    if dtype not in KNOWN:
        raise InputError(
            f"an operand must be a numeric array or a number of at most 64 bits, not {str(operand)[:60]!r}"
        )
    view = View(number, array.shape, tuple(stride // array.itemsize for stride in array.strides))
    if any(stride % array.itemsize for stride in array.strides) or not array.size:
        view = View(number, array.shape, tuple(s // array.itemsize for s in np.empty(array.shape, dtype).strides))
    owner = array.base if isinstance(array.base, np.ndarray) and not isinstance(operand, np.memmap) else array
    skipped = (np.lib.array_utils.byte_bounds(array)[0] - np.lib.array_utils.byte_bounds(owner)[0]) // array.itemsize
    view = View(number, view.shape, view.strides, min(skipped, 4096) - view.span()[0], "" if dtype in HELD else scalar)
    if max(view.size, view.span()[1]) > MOST_ELEMENTS // 4:
        raise InputError(f"an operand may span at most {MOST_ELEMENTS // 4} elements")
    tail = 4 if written and not view.packed else 0
    return view, buffer_for(view, Data(dtype, cast(array[None], dtype)), tail=tail)
