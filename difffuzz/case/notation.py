"""A case in one line for people, such as `add(array([127], int8), 1)`."""

import numpy as np

from difffuzz.case.contexts import CONTEXTS
from difffuzz.case.model import Call, Case, View
from difffuzz.case.nesting import later_seeds
from difffuzz.case.text import number, runs

MOST_SHOWN = 6
# Libraries require these parameters, so no reader would guess the defaults that they have here.
REQUIRED = {
    "classes", "equation", "factor", "gaps", "k", "kernel_size", "output_size", "pattern", "q", "repeats",
    "repetitions", "scale_factor", "segments", "shape", "shift", "size", "sizes", "widths", "window_dimensions",
}  # fmt: skip


def operand(case: Case, view: View) -> str:
    """Write an operand's first values, with its shape and layout where those are not plain to see."""
    dtype, values = case.dtype_of(view), np.ascontiguousarray(case.read(view)[0]).ravel()
    if not view.shape:
        shown = number(values[0], dtype)
        return {"python": shown, "numpy": f"np.{dtype}({shown})", "": f"array({shown}, {dtype})"}[view.scalar]
    stretches, details = runs(values, MOST_SHOWN + 1), [dtype]
    words = [
        ", ".join([number(value, dtype)] * count) if count < 3 else f"{number(value, dtype)} ×{count}"
        for value, count in stretches[:MOST_SHOWN]
    ]
    if is_cut_short := len(stretches) > MOST_SHOWN:
        words.append("…")
    if is_cut_short or len(view.shape) > 1:
        details.append(f"shape={view.shape}")
    if not view.packed:
        details.append(f"strides={view.strides}")
    if view.offset:
        details.append(f"offset={view.offset}")
    return f"array([{', '.join(words)}], {', '.join(details)})"


def notation(case: Case) -> str:
    """Write a case in one line. Parameters that have their usual default are left out."""
    # In a program that writes, it matters that an input is the same one each time.
    names = {view: f"x{i}" for i, view in enumerate(case.inputs) if case.writes and not view.scalar}
    steps = [f"{name} = {operand(case, view)}" for view, name in names.items()]
    steps += [f"t{i} = {_call(case, call, names)}" for i, call in enumerate(case.calls[:-1])]
    steps.append(_call(case, case.call, names))
    if case.returns:
        steps.append(f"also returning {', '.join(f't{each}' for each in case.returns)}")
    text = _under_its_transforms(case, "; ".join(steps))
    text = ", ".join([text, *map(CONTEXTS.__getitem__, case.contexts)])
    return f"{text} on {case.threads} threads" if case.threads > 1 else text


def _call(case: Case, call: Call, names: dict[View, str]) -> str:
    args = [
        (names.get(arg) or operand(case, arg)) if isinstance(arg, View) else "None" if arg is None else f"t{arg}"
        for arg in call.args
    ]
    if call.form == "operator" and len(args) == 2:
        return f"{args[0]} {call.operator.symbol} {args[1]}"
    args += [f"{name}={value}" for name, value in call.params.items() if _is_shown(call, name)]
    if call.out:
        out = f"operand {call.args.index(call.out) + 1}" if call.out in call.args else operand(case, call.out)
        args.append(f"out={out}")
    text = f"{call.op}({', '.join(args)})"
    return f"{text} in place" if call.form == "inplace" else text


def _is_shown(call: Call, name: str) -> bool:
    value, is_overridden = call.params[name], name == "scale_factor" and call.params.get("size")
    return value != call.operator.params[name] or bool(name in REQUIRED and value and not is_overridden)


def _under_its_transforms(case: Case, text: str) -> str:
    if case.cotangent:
        gradient = "second gradient" if case.gradient == 2 else "gradient"
        return f"{gradient} of {text}, cotangent {operand(case, case.cotangent)}"
    operands = case.call.args if len(case.calls) == 1 else tuple(case.inputs)
    for at, (kind, over, seeds, axes) in enumerate(case.transforms):
        shown = [f"operand {operands.index(v) + 1}" if v in case.inputs else "a seed" for v in over]
        if kind == "vmap":
            later = later_seeds(case.transforms, at)
            details = [f"axis {axis} of {name}" for view, name, axis in zip(over, shown, axes) if view not in later]
        elif kind == "jvp":
            details = [f"{name} along {operand(case, seed)}" for name, seed in zip(shown, seeds)]
        else:
            details = [*shown, f"cotangent {operand(case, seeds[0])}"]
        text = f"{kind}({text}; {', '.join(details)})"
    return text
