"""Calls from torch's tables of modules and of optimisers, and their source. It uses `worker/calls.py`.

Such a call's keywords are its constructor's, but for those that are named below.
"""

from __future__ import annotations

import ast
import re

from difffuzz.case.model import Case
from difffuzz.subjects.opinfo.record import arguments_of

MODULES = "modules"
GLOBS = ("nn.[A-Z]*", "optim.*")
WEIGHTS = "weights"  # A short operand, which is repeated to fill all parameters and buffers.
TRAINING = "training"
FORWARD = "forward_"  # Starts the name of a keyword that goes to the module's call.
STATE = "state_layout"  # Of an optimiser's state after its first step, as if that had been loaded from a checkpoint.
GRAD_MODES = ("no_grad", "inference_mode")
IMPLEMENTATIONS = ("foreach", "fused")  # The baseline is the loop over single tensors.
BATCHED = "batched"
# The other forms of these calls, in words.
FORMS = {
    **{each: f"under {each}" for each in GRAD_MODES},
    **{each: f"with {each}=True" for each in IMPLEMENTATIONS},
    BATCHED: "as one sample of a batch",
}


def is_a_module(name: str) -> bool:
    """Say whether a name is that of a module or an optimiser, and not of one of OpInfo's operators."""
    return bool(re.match(r"(nn|optim)\.[A-Z]", name))


def is_an_optimiser(name: str) -> bool:
    return name.startswith("optim.")


def source(case: Case, constructor: str) -> tuple[list[str], list[str]]:
    """Return the lines that go before a case's function, and its body."""
    args, keywords = _arguments(case)
    if is_an_optimiser(case.op):
        return [], _steps(case, constructor, args, keywords)
    weights, (mode, passed) = keywords.pop(WEIGHTS, "None"), _take_out_the_call(keywords)
    buffers = {name: keywords.pop(name) for name, value in list(keywords.items()) if re.fullmatch(r"x\d+", value)}
    form, given = case.call.params["form"], f"({', '.join(args)},)"
    given = f"in_a_batch(module, {given})" if form == BATCHED else given
    call = f"torch.func.functional_call(module, state, {given}{f', dict({_listed(passed)})' if passed else ''})"
    lines = [f"return from_a_batch(tensors({call}))" if form == BATCHED else f"return tensors({call})"]
    if mode == "train":
        lines[0] += " + running_statistics(state)"
    if form in GRAD_MODES:
        lines = [f"with torch.{form}():", f"    {lines[0]}"]
    state = f"state = state_of({', '.join(filter(None, ['module', weights, _listed(buffers)]))})"
    return [f"module = {constructor}({_listed(keywords)}).{mode}()"], [state, *lines]


def _steps(case: Case, constructor: str, args: list[str], keywords: dict[str, str]) -> list[str]:
    layout, form = keywords.pop(STATE, "'packed'"), case.call.params["form"]
    keywords |= {form: "True"} if form in IMPLEMENTATIONS else {"foreach": "False"}
    return [
        f"params = [each.detach().clone() for each in ({', '.join(args[::2])},)]",
        f"return optimised({constructor}(params, {_listed(keywords)}), [{', '.join(args[1::2])}], {layout})",
    ]


def notation(case: Case) -> str:
    """Write the call as people would make it."""
    args, keywords = _arguments(case)
    form = FORMS.get(case.call.params["form"], "")
    if is_an_optimiser(case.op):
        state = f", with its state {keywords.pop(STATE)}".replace("'", "") if STATE in keywords else ""
        steps = f"3 steps of {case.op}([{', '.join(args[::2])}], {_listed(keywords)})".replace(", )", ")")
        return f"{steps} {form}".rstrip() + f"{state}, for the gradients [{', '.join(args[1::2])}],"
    mode, passed = _take_out_the_call(keywords)
    given = ", ".join(filter(None, [*args, _listed(passed)]))
    return f"{case.op}({_listed(keywords)}).{mode}()({given}) {form}".rstrip()


def _take_out_the_call(keywords: dict[str, str]) -> tuple[str, dict[str, str]]:
    """Remove from a module's keywords its mode and those of its call, and return them."""
    passed = {name.removeprefix(FORWARD): keywords.pop(name) for name in list(keywords) if name.startswith(FORWARD)}
    return "train" if keywords.pop(TRAINING, "") == "True" else "eval", passed


def _arguments(case: Case) -> tuple[list[str], dict[str, str]]:
    call = arguments_of(case)
    return [*map(ast.unparse, call.args)], {str(each.arg): ast.unparse(each.value) for each in call.keywords}


def _listed(keywords: dict[str, str]) -> str:
    return ", ".join(f"{name}={value}" for name, value in keywords.items())
