"""A pair's case as a corpus keeps it: with the pair's description, and its gradient in the parameter `wrt`."""

import ast
import json
import re
from dataclasses import replace
from typing import Annotated, Any, Literal

import msgspec

from difffuzz.backends.loader import GENERATORS
from difffuzz.case.model import Case, View
from difffuzz.case.nesting import with_gradient
from difffuzz.case.operator import Catalogue
from difffuzz.findings.schema import StoredCase
from difffuzz.findings.stored import upstream_of, with_upstream, without_values
from difffuzz.operators.validate import require
from difffuzz.subjects.pair.domain import WRAPS_AT, varied, with_varied
from difffuzz.subjects.pair.record import ALL_PARAMS, KERNEL_PARAMS, MODEL_PARAMS, PARAMS, Pair, operator_of, pair_of
from difffuzz.subjects.pair.worker.trees import leaves

MOST_BRACKETS = 200  # In the arguments of a kernel that is a class, and in a skeleton.
# A stored case has these in `model`, if they are set.
MODEL_FIELDS = ("module", "seeded", "part", "skeleton", "on", "cast", "moved", "full_size")


class StoredParams(msgspec.Struct, forbid_unknown_fields=True):
    wrt: tuple[int, ...]
    cotangent: Literal["packed", "transposed", "stepped", "expanded"]
    empty: Literal["nan", "zero", "anything", "unguarded"]
    twice: bool
    example: bool
    overwrite: tuple[str, ...]
    precision: Literal["", "tf32", "float16", "bfloat16", "int8", "normwise"]
    deterministic: bool


class StoredModelParams(msgspec.Struct):
    perturbed: tuple[tuple[str, str, int], ...] = ()
    trained: tuple[tuple[str, str], ...] = ()
    mended: tuple[str, ...] = ()


class StoredKernelParams(msgspec.Struct, forbid_unknown_fields=True):
    configuration: Annotated[int, msgspec.Meta(ge=0)] = 0
    strides: tuple[tuple[int, tuple[int, ...]], ...] = ()
    opcheck: bool = False


def encode(case: Case, stored: StoredCase) -> StoredCase:
    stored.pair, params = msgspec.to_builtins(pair_of(case)), case.call.params
    model = {name: stored.pair.pop(name, None) for name in MODEL_FIELDS} | {name: params[name] for name in MODEL_PARAMS}
    stored.model = {name: value for name, value in model.items() if value} or None
    stored.kernel = {name: params[name] for name in KERNEL_PARAMS if params[name]} or None
    stored.calls[0].params = {"wrt": varied(case), **{name: params[name] for name in PARAMS}}
    return with_upstream(stored) if case.gradient else stored


def stored_pair(stored: StoredCase) -> Pair:
    return msgspec.convert({**(stored.pair or {}), **(stored.model or {})}, Pair)


def model_params(stored: StoredCase) -> dict[str, Any]:
    return msgspec.structs.asdict(msgspec.convert(stored.model or {}, StoredModelParams))


def decode(stored: StoredCase, catalogue: Catalogue) -> Case:
    operator, of_model = operator_of(stored_pair(stored)), model_params(stored)
    wrt, cotangent = msgspec.convert(stored.calls[0].params, StoredParams).wrt, upstream_of(stored)
    require(
        bool(wrt or of_model["trained"]) == bool(cotangent) and not stored.transforms, "its gradient is of no array"
    )
    require(min(wrt, default=0) >= 0, "it names an array that it lacks")
    case = without_values(stored, {operator.name: operator})
    params = case.calls[0].params
    del params["wrt"]
    params.update(ALL_PARAMS | params | of_model)
    params.update(msgspec.structs.asdict(msgspec.convert(stored.kernel or {}, StoredKernelParams)))
    return with_varied(with_gradient(case, cotangent), wrt) if cotangent else case


def validate(case: Case) -> None:
    call, pair = case.call, pair_of(case)
    require(len(case.calls) == 1 and call.form == "function" and not call.out, "a pair has one plain call")
    require(_is_a_list_or_null(pair.init or "null"), "its `init` is no plain list of arguments")
    numbers = [arg.buffer if isinstance(arg, View) else None for arg in call.args]
    require(numbers and numbers == list(range(len(pair.names))), "its operands are not those that it names")
    require(not pair.skeleton or _has_room_for(pair.skeleton, len(numbers) - len(pair.held)), "its skeleton is wrong")
    require({*pair.seeded} <= GENERATORS.keys(), "it seeds an unknown generator")
    require(pair.cast in ("", "float16", "bfloat16"), "it casts to an unknown dtype")
    arrays = {view.buffer for view in case.inputs if not view.scalar}
    require({*varied(case), *pair.written} <= arrays, "it names an array that it lacks")
    require(re.fullmatch(r"[a-z]\w*(:\d+)?", pair.device), "it names no device")
    for number, strides in call.params["strides"]:
        require(number in arrays and len(strides) == len(case.inputs[number].shape), "its strides are of no array")
        far = replace(case.inputs[number], strides=strides)
        require(min(strides, default=0) > 0 and far.span()[1] <= 2 * WRAPS_AT, "its strides reach too far")


def _is_a_list_or_null(text: str) -> bool:
    """Say whether JSON is a list or null, with so few brackets that walking it cannot exhaust the stack."""
    return text.count("[") + text.count("{") <= MOST_BRACKETS and isinstance(json.loads(text), list | None)


def _has_room_for(skeleton: str, operands: int) -> bool:
    """Say whether a text is a literal of arguments and keywords, with a place for each operand."""
    try:
        require(sum(map(skeleton.count, "[{(")) <= MOST_BRACKETS, "it is nested too deeply")
        args, kwargs = ast.literal_eval(skeleton)
    except (SyntaxError, TypeError, ValueError, MemoryError):
        return False
    return isinstance(args, list) and isinstance(kwargs, dict) and len(leaves((args, kwargs))) == operands
