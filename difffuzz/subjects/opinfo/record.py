"""A call of one of the operators in torch's OpInfo. Its reference is its baseline: a plainer way to make the call."""

from __future__ import annotations

import ast
import fnmatch
import functools
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from difffuzz.case.dtypes import FORMATS, KNOWN, Array, cast
from difffuzz.case.edit import buffer_for, rebuffer, with_params
from difffuzz.case.model import Call, Case, Data, View
from difffuzz.case.operator import Operator

OPINFO = "opinfo"
PARAMS: dict[str, Any] = {
    "cotangent": "packed",  # The layout of cotangents and tangents.
    "variant": "",  # Of OpInfo's entries that have this name.
    "arguments": "",  # Literals, and the operands `x0`, `x1` and so on.
    "form": "function",  # Or "out", "method" for `x.add_(y)`, "keyword" for `inplace=True`, or one of a module's.
    "out": "packed",  # Its layout.
    "conjugated": False,  # Complex operands are lazily conjugated views.
    "data": (),  # The operands that may hold any values. The others are indices, masks and the like.
}
DOUBLES = ("float64", "complex128")
IN_PLACE_FORMS = ("method", "keyword")
MEMORY_FORMATS = ("contiguous_format", "preserve_format", "channels_last", "channels_last_3d")
CONSTANTS = (*KNOWN, "complex32", "strided", *MEMORY_FORMATS)  # The attributes of torch that arguments may name.
LONGEST_ARGUMENTS = 2000
ASSERTION = "INTERNAL ASSERT FAILED"  # torch asks for a report of this. Any other exception may be a refusal.
OWN_FAULT = "difffuzz failed in the worker:\n"  # Starts the worker's answer, in place of a reason for a refusal.


class OpInfoEntry(NamedTuple):
    """What OpInfo says of one operator, or of one variant of it."""

    name: str
    variant: str
    dtypes: tuple[str, ...]
    differentiable: tuple[str, ...]  # dtypes.
    nests: tuple[tuple[str, ...], ...]  # The derivatives that it claims.
    forms: tuple[str, ...]
    elementwise: bool
    movable: bool  # Its result does not depend on where its operands' elements lie.
    finite: bool  # torch promises nothing for an infinity or a NaN.
    left_out: str  # Why, if it is.


class Sample(NamedTuple):
    """One of OpInfo's sample inputs, as plain data. `data` and `differentiable` hold numbers of operands."""

    arguments: str
    operands: tuple[Data, ...]  # Without rows.
    strides: tuple[tuple[int, ...], ...]
    data: tuple[int, ...]
    differentiable: tuple[int, ...]
    forms: tuple[str, ...] | None = None  # Those of its entry's that suit it, unless all do.


class ResultTypes(NamedTuple):
    """What a call gives, without its transforms."""

    results: list[tuple[str, tuple[int, ...]]]  # The dtype and the shape of each.
    several: bool  # They come as a sequence.


@functools.cache
def operator_named(name: str) -> Operator:
    """Return the record of an OpInfo entry. It says little, as only a worker can read the entry."""
    return Operator(name, OPINFO, "", NotImplementedError, params=PARAMS, subject=OPINFO)


def case_for(op: OpInfoEntry, sample: Sample) -> Case:
    """Make a case of one row from a sample, in the sample's own layout."""
    views = [View(i, each.values.shape, sample.strides[i]) for i, each in enumerate(sample.operands)]
    buffers = tuple(_buffer_for(v, Data(dtype, values[None])) for v, (dtype, values) in zip(views, sample.operands))
    params = {**PARAMS, "variant": op.variant, "arguments": sample.arguments, "data": sample.data}
    return Case(buffers, (Call(operator_named(op.name), tuple(views), params),))


def with_operands(case: Case, operands: Mapping[View, tuple[View, Data]]) -> Case:
    """Replace each of these operands by one with the given layout and values."""
    return rebuffer(case, {old: (new, _buffer_for(new, data)) for old, (new, data) in operands.items()})


def _buffer_for(view: View, data: Data) -> Data:
    """Lay values out, with a tail of canaries, so that a kernel that ignores a stride of 0 fails every time."""
    return buffer_for(view, data, tail=max(view.size - view.span()[1], 0))


def data_of(case: Case) -> list[View]:
    """Return the operands that may hold any values."""
    return [case.inputs[i] for i in case.call.params["data"]]


def in_dtype(case: Case, dtype: str) -> Case:
    """Return the call with another dtype in place of its own, in its data and in its arguments."""
    views = [view for view in data_of(case) if case.dtype_of(view) == case.dtype]
    made = with_operands(case, {view: (view, Data(dtype, cast(case.read(view), dtype))) for view in views})
    return with_params(made, arguments=case.call.params["arguments"].replace(f"torch.{case.dtype}", f"torch.{dtype}"))


def indices_of(case: Case) -> list[View]:
    """Return the operands that are neither data nor masks, and so may be indices."""
    return [view for view in case.inputs if view not in data_of(case) and case.dtype_of(view) != "bool"]


def is_its_own_baseline(case: Case) -> bool:
    """Say whether the baseline would make the very same call, if the case runs eagerly on the CPU."""
    narrow = any(case.dtype_of(view) in FORMATS for view in case.inputs if case.dtype_of(view) not in DOUBLES)
    params = case.call.params
    return not (narrow or case.transforms or case.strided or params["conjugated"] or params["form"] != "function")


def places_of(case: Case, length: int) -> dict[View, list[int]]:
    """Return the axes that have this length. If indices have it, which could become invalid, return none."""
    found = {view: axes for view in case.inputs if (axes := [i for i, n in enumerate(view.shape) if n == length])}
    return found if found.keys().isdisjoint(indices_of(case)) else {}


def taken(values: Array, axes: Sequence[int], places: Array) -> Array:
    """Keep these positions along these axes of each row."""
    for axis in axes:
        values = np.take(values, places, axis + 1)
    return values


def parsed(arguments: str, operands: int) -> ast.Call:
    """Parse arguments as a call of `f`. Raise ValueError for all but literals and operands, as they become source."""
    names = {"device", "inf", "nan", *(f"x{i}" for i in range(operands))}

    def is_plain(node: ast.AST) -> bool:
        if isinstance(node, ast.Constant):
            is_text = isinstance(node.value, (str, bytes))
            return not is_text or bool(re.fullmatch(r"'[\w ,.>+-]{0,80}'", ascii(node.value)))
        if isinstance(node, ast.UnaryOp):
            return isinstance(node.op, ast.USub) and is_plain(node.operand)
        if isinstance(node, (ast.Tuple, ast.List)):
            return all(map(is_plain, node.elts))
        if isinstance(node, ast.Attribute):
            return ast.unparse(node.value) == "torch" and node.attr in CONSTANTS
        if isinstance(node, ast.Call):
            is_literal = ast.unparse(node.func) in ("slice", "complex") and not node.keywords
            return is_literal and all(map(is_plain, node.args))
        return isinstance(node, ast.Name) and node.id in names

    try:
        call = ast.parse(f"f({arguments})", mode="eval").body if len(arguments) <= LONGEST_ARGUMENTS else None
    except (SyntaxError, MemoryError, RecursionError):
        call = None
    if not (
        isinstance(call, ast.Call)
        and isinstance(call.func, ast.Name)
        and all(each.arg and each.arg.isascii() for each in call.keywords)
        and all(map(is_plain, (*call.args, *(each.value for each in call.keywords))))
    ):
        raise ValueError("its arguments are not all literals and operands")
    return call


def arguments_of(case: Case) -> ast.Call:
    return parsed(case.call.params["arguments"], len(case.inputs))


def text_of(call: ast.Call) -> str:
    """Write a call's arguments, which undoes `parsed`."""
    return ", ".join(map(ast.unparse, (*call.args, *call.keywords)))


def written(case: Case) -> View | None:
    """Return the operand that an in-place form would write."""
    first = [ast.unparse(each) for each in arguments_of(case).args[:1]]
    return next((view for i, view in enumerate(case.inputs) if first == [f"x{i}"]), None)


def matching(typed: str, names: Collection[str]) -> list[str]:
    """Return the operators that a name or a glob means, if need be in any letter case, with or without `torch.`."""
    plain = typed.strip().lower().removeprefix("torch.")
    return fnmatch.filter(names, typed.strip()) or [each for each in names if fnmatch.fnmatch(each.lower(), plain)]
