"""Contexts are other ways to compile or call a program. None of them changes what it should give."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from difffuzz.case.dtypes import HALVES
from difffuzz.case.model import Call, Case, View

CONTROL_FLOW = ("cond", "while_loop", "scan")  # The program is the body of one of these.
# Each with its words in a scope.
CONTEXTS = {
    **{name: f"running inside `{name}`" for name in CONTROL_FLOW},
    "parameters": "passing float parameters as arguments",
    "dynamic": "compiling for dynamic shapes",
    "no_grad": "calling under `no_grad`",
    "inference_mode": "calling under `inference_mode`",
    "autocast": "leaving the casts before products to autocast",
    "donate": "donating the arguments",
}
LOWERED = ("matmul",)  # Autocast runs these in bfloat16.
# On any device it leaves these operators alone, even in a half type,
KEPT = ("add", "subtract", "multiply", "negative", "abs", "relu", "maximum", "minimum", "astype", "max", "min")
# and these families in any wider one.
KEPT_IF_WIDE = ("arithmetic", "function", "comparison", "conversion", "reduction", "movement")


def suits(context: str, case: Case) -> bool:
    """Say whether a case can be put in a context, and would be another program for it."""
    if context == "parameters":
        return bool(float_parameters(case)) and not case.needs_transforms
    if context in CONTROL_FLOW:
        has_an_array = any(not view.scalar for view in case.inputs)
        return has_an_array and not (case.writes or case.call.destination or case.nest or case.call.state)
    if context == "autocast":
        return bool(left_to_autocast(case)) and not case.needs_transforms
    return context == "dynamic" or not case.nest


def with_fields(case: Case, **fields: Any) -> Case:
    """Give a case another stage or other contexts. Its earlier calls are of the same function, and get them too."""
    return replace(case, earlier=tuple(replace(each, **fields) for each in case.earlier), **fields)


def float_parameters(case: Case) -> dict[tuple[int, str], float]:
    """Return the value of each float parameter, such as `eps`, by its call's number and its name."""
    numbered = ((number, *each) for number, call in enumerate(case.calls) for each in call.params.items())
    return {(number, name): value for number, name, value in numbered if type(value) is float}


def left_to_autocast(case: Case) -> set[int]:
    """Return the casts that autocast would make by itself. None at all, if it would change anything else."""
    casts = {arg for call in case.calls if call.op in LOWERED for arg in call.args}
    halves: set[View | int | None] = {view for view in case.inputs if case.dtype_of(view) in HALVES}
    others: set[View | int | None] = {v for v in case.inputs if case.dtype_of(v) != "float32" and not v.scalar}
    for number, call in enumerate(case.calls):
        is_half = not halves.isdisjoint(call.args)
        if number in casts and (not _is_a_lowering(call) or call.first in others):
            return set()
        if call.op not in (*LOWERED, *KEPT) and (is_half or call.operator.family not in KEPT_IF_WIDE):
            return set()
        if call.op not in LOWERED and not casts.isdisjoint(call.args):
            return set()
        halves |= {number} if is_half or call.params.get("dtype") in HALVES else set()
        others |= {number} if call.params.get("dtype") or not others.isdisjoint(call.args) else set()
    numbers = {each for each in casts if isinstance(each, int)}
    return numbers if numbers == casts and numbers.isdisjoint(case.returns) and not case.writes else set()


def _is_a_lowering(call: Call) -> bool:
    return call.op == "astype" and call.params["dtype"] == "bfloat16"
