"""A pair's case as a corpus keeps it: with the pair's description, and its gradient in the parameter `wrt`."""

import json
from typing import Literal

import msgspec

from difffuzz.case.model import Case, View
from difffuzz.case.nesting import with_gradient
from difffuzz.case.operator import Catalogue
from difffuzz.findings.schema import StoredCase
from difffuzz.findings.stored import upstream_of, with_upstream, without_values
from difffuzz.operators.validate import require
from difffuzz.subjects.pair.domain import varied, with_varied
from difffuzz.subjects.pair.record import Pair, operator_of, pair_of

MOST_BRACKETS = 200  # In the arguments of a kernel that is a class.


class StoredParams(msgspec.Struct, forbid_unknown_fields=True):
    wrt: tuple[int, ...]
    cotangent: Literal["packed", "transposed", "stepped", "expanded"]
    empty: Literal["nan", "zero", "anything", "unguarded"]
    twice: bool
    example: bool
    overwrite: tuple[str, ...]
    precision: Literal["", "tf32", "float16", "bfloat16"]
    deterministic: bool


def encode(case: Case, stored: StoredCase) -> StoredCase:
    stored.pair = msgspec.to_builtins(pair_of(case))
    stored.calls[0].params = {"wrt": varied(case), **case.call.params}
    return with_upstream(stored) if case.gradient else stored


def decode(stored: StoredCase, catalogue: Catalogue) -> Case:
    operator = operator_of(msgspec.convert(stored.pair, Pair))
    wrt, cotangent = msgspec.convert(stored.calls[0].params, StoredParams).wrt, upstream_of(stored)
    require(bool(wrt) == bool(cotangent) and not stored.transforms, "its gradient is of no array")
    require(min(wrt, default=0) >= 0, "it names an array that it lacks")
    case = without_values(stored, {operator.name: operator})
    del case.calls[0].params["wrt"]
    return with_varied(with_gradient(case, cotangent), wrt) if cotangent else case


def validate(case: Case) -> None:
    call, pair = case.call, pair_of(case)
    require(len(case.calls) == 1 and call.form == "function" and not call.out, "a pair has one plain call")
    require(_is_a_list_or_null(pair.init or "null"), "its `init` is no plain list of arguments")
    numbers = [arg.buffer if isinstance(arg, View) else None for arg in call.args]
    require(numbers and numbers == list(range(len(pair.names))), "its operands are not those that it names")
    arrays = {view.buffer for view in case.inputs if not view.scalar}
    require({*varied(case), *pair.written} <= arrays, "it names an array that it lacks")


def _is_a_list_or_null(text: str) -> bool:
    """Say whether JSON is a list or null, with so few brackets that walking it cannot exhaust the stack."""
    return text.count("[") + text.count("{") <= MOST_BRACKETS and isinstance(json.loads(text), list | None)
