"""An OpInfo call as a corpus keeps it. Format 3 stores it as it stores a pair, with fields that mean nothing here."""

import re
from typing import Any, Literal

import msgspec

from difffuzz.case.model import Case, View
from difffuzz.case.operator import Catalogue
from difffuzz.findings.schema import StoredCase
from difffuzz.findings.stored import without_values
from difffuzz.operators.validate import require
from difffuzz.subjects.opinfo.modules import MODULES, is_a_module
from difffuzz.subjects.opinfo.record import OPINFO, arguments_of, operator_named

UNUSED_PARAMS = {
    "wrt": (), "empty": "nan", "twice": False, "example": False, "overwrite": (), "precision": "",
    "deterministic": False,
}  # fmt: skip


class _Params(msgspec.Struct, forbid_unknown_fields=True):
    cotangent: Literal["packed", "transposed", "stepped", "expanded"]
    variant: str
    arguments: str
    form: Literal["function", "out", "method", "keyword", "no_grad", "inference_mode", "batched", "foreach", "fused"]
    out: Literal["packed", "transposed", "stepped"]
    conjugated: bool
    data: tuple[int, ...]


def _description(name: str, operands: int) -> dict[str, Any]:
    return {
        "file": OPINFO, "problem": "", "kernel": name, "reference": name, "example": "", "framework": "torch",
        "device": "", "names": [f"x{i}" for i in range(operands)], "held": [], "keywords": [], "results": ["result"],
        "written": [], "init": "", "bare": False,
    }  # fmt: skip


def encode(case: Case, stored: StoredCase) -> StoredCase:
    stored.pair = _description(case.op, len(case.inputs))
    stored.model = {"table": MODULES} if is_a_module(case.op) else None  # Formats before this field have no such call.
    stored.calls[0].params = {"wrt": (), "cotangent": "", **UNUSED_PARAMS, **case.call.params}
    return stored


def decode(stored: StoredCase, catalogue: Catalogue) -> Case:
    call = stored.calls[0]
    require(re.fullmatch(r"[\w.]{1,100}", call.op, re.ASCII), "its operator has no plain name")
    is_described = stored.pair == _description(call.op, len(call.args))
    require(is_described and not stored.upstream, "it is no call from torch's OpInfo")
    case = without_values(stored, {call.op: operator_named(call.op)})
    for name, unused in UNUSED_PARAMS.items():
        require(case.call.params.pop(name, unused) == unused, f"a call from torch's OpInfo has no {name}")
    return case


def validate(case: Case) -> None:
    call = case.call
    require(len(case.calls) == 1 and call.form == "function" and not call.out, "it must be one plain call")
    arrays = [arg.buffer if isinstance(arg, View) and not arg.scalar else None for arg in call.args]
    require(arrays and arrays == list(range(len(arrays))), "its operands are not those that it names")
    require(set(msgspec.convert(call.params, _Params).data) <= set(arrays), "it names an array that it lacks")
    arguments_of(case)  # This text becomes source.
