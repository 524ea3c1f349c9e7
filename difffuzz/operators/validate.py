"""The checks that make a call from outside safe to spell as source text."""

import math
import re
from typing import Any

from difffuzz.case.dtypes import KNOWN
from difffuzz.case.model import Call, Case

MOST_AXES = 16
MOST_TRANSFORMS = 4


def validate_call(call: Call, number: int = 0) -> None:
    """Raise ValueError unless this is a well-formed call, as the one with this number in its program."""
    op = call.operator
    require(call.params.keys() == op.params.keys(), f"{op.name} has the parameters {', '.join(op.params) or '(none)'}")
    for name, value in call.params.items():
        require(_is_plain(value), f"the parameter {name} must be a number, a word, or a list of numbers")
    require(call.params.get("dtype") in (None, *KNOWN), "its dtype parameter is unknown")
    require(any(arg is not None for arg in call.args), "a call has no operand")
    require(all(0 <= arg < number for arg in call.args if isinstance(arg, int)), "a call uses a later call's result")
    require(len(call.args) > max(op.updates, default=0), "a call lacks an operand that it updates")
    require((call.form == "out") == (call.out is not None), "a call's form and its `out` disagree")
    require(call.form != "operator" or (bool(op.symbol) and len(call.args) <= 2), f"{op.name} has no Python operator")
    require(call.form != "inplace" or call.args[0] is not None, "a call has nowhere to write")


def validate_program(case: Case) -> None:
    """Raise ValueError unless a program's outputs and writes fit together."""
    require(not any(call.out for call in case.calls[:-1]), "only the last call may have an `out`")
    require(all(0 <= each < len(case.calls) - 1 for each in case.returns), "it returns the result of no earlier call")
    require(not (case.call.out and (case.writes or case.returns)), "a program with an `out` has no other result")
    require(not ((case.written or case.returns) and case.nest), "only a program with one output has transforms")
    require(not (case.writes and case.needs_transforms), "a program that writes has no transform but its gradient")


def validate_transforms(case: Case) -> None:
    """Raise ValueError unless each transform has the arrays, seeds and axes that it needs."""
    if not case.needs_transforms:
        return
    plain = not (case.call.destination)
    require(plain and len(case.nest) <= MOST_TRANSFORMS, f"up to {MOST_TRANSFORMS} transforms may go round it")
    require(len({*case.inputs, *case.seeds}) == len(case.inputs) + len(case.seeds), "a seed is used twice")
    for kind, over, seeds, axes in case.transforms:
        arrays = [view for view in (case.views if kind == "vmap" else case.inputs) if not view.scalar]
        is_over_arrays = len(over) == len(set(over).intersection(arrays)) and (over or case.call.params.get("trained"))
        require(is_over_arrays, f"a {kind} must be over some of its arrays")
        counts = {"vjp": (1, 0), "jvp": (len(over), 0), "vmap": (0, len(over))}
        require((len(seeds), len(axes)) == counts[kind], f"a {kind} has the wrong number of seeds or axes")
        require(all(0 <= axis < len(view.shape) for view, axis in zip(over, axes)), "a mapped axis does not exist")


def _is_plain(value: Any) -> bool:
    """Say whether a parameter is a number, a word or a list of them. Nothing else may be written into source text."""
    if isinstance(value, list | tuple):
        return len(value) <= MOST_AXES and all(map(_is_plain, value))
    if isinstance(value, str):
        return re.fullmatch(r"[a-z0-9_]{1,32}", value) is not None
    return value is None or (type(value) in (bool, int, float) and abs(value) < math.inf)


def require(condition: object, complaint: str) -> None:
    """Raise ValueError with the complaint unless the condition holds."""
    if not condition:
        raise ValueError(complaint)
