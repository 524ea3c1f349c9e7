"""A case from what a user wrote: numpy arrays and numbers, or their notation on a command line."""

import ast
import re
from typing import Any

import numpy as np

from difffuzz import operators
from difffuzz.campaign.cuts import INVALID
from difffuzz.case import dtypes
from difffuzz.case.dtypes import ALL, COMPLEX, FORMATS, cast, limits
from difffuzz.case.edit import lay
from difffuzz.case.model import MOST_ELEMENTS, Call, Case, Data, Scalar, View
from difffuzz.case.native import as_numpy
from difffuzz.errors import InputError, choose
from difffuzz.findings.stored import validate_call
from difffuzz.operators.evaluate import result_of

WORDS = {"true": True, "false": False, "none": None, "nan": np.nan, "inf": np.inf, "infinity": np.inf}
MOST_CHARACTERS = 100_000


def literal(text: str) -> Any:
    """A number, a word, or nested lists of them. `[1.5] * 17` repeats."""
    try:
        if len(text) > MOST_CHARACTERS:
            raise ValueError
        return _value(ast.parse(text.strip().replace("−", "-"), mode="eval").body)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        raise InputError(
            f"cannot read {text[:100]!r} as a number or a list of at most {MOST_ELEMENTS} numbers"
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
            if count * len(items) > MOST_ELEMENTS // 16 or any(
                isinstance(item, ast.BinOp | ast.List) for item in items
            ):
                raise ValueError
            return tuple(map(_value, items)) * count
    return ast.literal_eval(node)


def parse_operand(text: str) -> Any:
    """`int8:[127, 1]`, `float32:0.5`, `[1.0, 2.0]`, a Python number, `none`, or a `.npy` file."""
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
        if not all(isinstance(each, int | float | complex) for each in numbers.flat) or dtype not in ALL:
            raise ValueError("it needs numbers, in lists of equal length")
        if dtype not in FORMATS and not all(
            limits(dtype)[0] <= n <= limits(dtype)[1] and n % 1 == 0 for n in numbers.flat
        ):
            raise ValueError(f"{dtype} holds only whole numbers from {limits(dtype)[0]} to {limits(dtype)[1]}")
        wide = numbers.astype(complex if dtype in COMPLEX else float if dtype in FORMATS else dtype)
    except (ValueError, TypeError, OverflowError) as error:
        raise InputError(f"cannot read the operand {text[:100]!r}: {error}") from None
    return as_numpy(Data(dtype, cast(wide, dtype)))


def parse_arguments(words: tuple[str, ...]) -> tuple[list[Any], dict[str, Any]]:
    """Operands, and parameters written as `axis=0`."""
    operands, params = [], {}
    for word in words:
        if keyword := re.fullmatch(r"\s*(\w+)\s*=(.*)", word, re.DOTALL):
            name = keyword[1].lower()
            params[name] = (
                parse_operand(keyword[2]) if name == "out" else keyword[2] if name == "dtype" else literal(keyword[2])
            )
        else:
            operands.append(parse_operand(word))
    return operands, params


def build_case(name: str, operands: list[Any], params: dict[str, Any], out: Any = None) -> Case:
    op = operators.named(name)
    buffers: list[Data] = []
    views: dict[int, View] = {}
    for operand in (*operands, out):
        if operand is not None and id(operand) not in views:
            views[id(operand)], buffer = _view(operand, len(buffers), written=operand is out)
            buffers.append(buffer)
    given = {
        choose(key, op.params, f"parameter of {op.name}:"): _parameter(key, value) for key, value in params.items()
    }
    args = tuple(views.get(id(operand)) for operand in operands)
    args += (None,) * (max(op.updates, default=0) + 1 - len(args))
    call = Call(
        op.name, args, {**op.params, **given}, "function" if out is None else "out", views.get(id(out)), op.updates
    )
    case = Case(tuple(buffers), (call,))
    try:
        validate_call(call)
        shape = result_of(case, thorough=True)[0]
        if call.out and call.out.shape != shape:
            raise ValueError(f"out has shape {call.out.shape}, and the result {shape}")
    except (*INVALID, AttributeError) as error:
        reason = (
            f"it does not take {len(operands)} operands" if re.search("argument|expected \\d", str(error)) else error
        )
        raise InputError(f"cannot call {op.name} like that: {reason}") from None
    return case


def _parameter(name: str, value: Any) -> Any:
    if name == "dtype" and value is not None:
        return dtypes.named(value.__name__ if isinstance(value, type) else str(value))
    if isinstance(value, list | tuple):
        return tuple(_parameter(name, each) for each in value)
    return value.item() if isinstance(value, np.generic) else value


def _view(operand: Any, number: int, written: bool) -> tuple[View, Data]:
    """The operand on a buffer of its own, with its strides and its offset in the array that it came from."""
    scalar: Scalar = (
        "numpy" if isinstance(operand, np.generic) else "python" if isinstance(operand, int | float | complex) else ""
    )
    array = np.asarray(operand)
    dtype = array.dtype.name
    if dtype not in ALL:
        raise InputError(
            f"an operand must be a numeric array or a number of at most 64 bits, not {str(operand)[:60]!r}"
        )
    view = View(number, array.shape, tuple(stride // array.itemsize for stride in array.strides))
    if any(stride % array.itemsize for stride in array.strides) or not array.size:
        view = View(number, array.shape, tuple(s // array.itemsize for s in np.empty(array.shape, dtype).strides))
    owner = array.base if isinstance(array.base, np.ndarray) and not isinstance(operand, np.memmap) else array
    skipped = (np.lib.array_utils.byte_bounds(array)[0] - np.lib.array_utils.byte_bounds(owner)[0]) // array.itemsize
    view = View(
        number, view.shape, view.strides, min(skipped, 4096) - view.span()[0], "" if dtype == "bfloat16" else scalar
    )
    if max(view.size, view.span()[1]) > MOST_ELEMENTS // 4:
        raise InputError(f"an operand may span at most {MOST_ELEMENTS // 4} elements")
    values = array[None]
    return view, lay(view, Data(dtype, cast(values, dtype)), tail=4 * (written and not view.packed))
