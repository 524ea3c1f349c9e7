"""A case in one line for people, such as `add(array([127], int8), 1)`."""

import numpy as np

from difffuzz.case.model import Call, Case, View
from difffuzz.case.nesting import later_seeds
from difffuzz.case.text import number, runs

MOST_SHOWN = 6


def operand(case: Case, view: View) -> str:
    dtype, values = case.dtype_of(view), np.ascontiguousarray(case.read(view)[0]).ravel()
    if not view.shape:
        shown = number(values[0], dtype)
        return {"python": shown, "numpy": f"np.{dtype}({shown})", "": f"array({shown}, {dtype})"}[view.scalar]
    stretches = runs(values, MOST_SHOWN + 1)
    words = [
        ", ".join([number(value, dtype)] * count) if count < 3 else f"{number(value, dtype)} ×{count}"
        for value, count in stretches[:MOST_SHOWN]
    ]
    layout = [f"shape={view.shape}"] * (len(view.shape) > 1 or len(stretches) > MOST_SHOWN)
    if not view.packed:
        layout += [f"strides={view.strides}", *[f"offset={view.offset}"] * bool(view.offset)]
    listed = ", ".join(words + ["…"] * (len(stretches) > MOST_SHOWN))
    return f"array([{listed}], {', '.join([dtype, *layout])})"


def notation(case: Case) -> str:
    """Default parameters are left out."""

    operands = case.call.args if len(case.calls) == 1 else tuple(case.inputs)
    # In a program that writes, it matters that an input is the same one each time.
    names: dict[object, str] = {view: f"x{i}" for i, view in enumerate(case.inputs) if case.writes and not view.scalar}

    def call_text(call: Call) -> str:
        args = [
            names.get(a) or (operand(case, a) if isinstance(a, View) else "None" if a is None else f"t{a}")
            for a in call.args
        ]
        if call.form == "operator" and len(args) == 2:
            return f"{args[0]} {call.operator.symbol} {args[1]}"
        args += [f"{name}={value}" for name, value in call.params.items() if value != call.operator.params[name]]
        if call.out:
            args.append(
                f"out=operand {call.args.index(call.out) + 1}"
                if call.out in call.args
                else f"out={operand(case, call.out)}"
            )
        return f"{call.op}({', '.join(args)})" + " in place" * (call.form == "inplace")

    text = "; ".join([*(f"t{i} = {call_text(call)}" for i, call in enumerate(case.calls[:-1])), call_text(case.call)])
    text = "".join(f"{names[view]} = {operand(case, view)}; " for view in case.inputs if view in names) + text
    text += f"; also returning {', '.join(f't{each}' for each in case.returns)}" * bool(case.returns)
    if case.cotangent:
        return f"{'second ' * (case.gradient == 2)}gradient of {text}, cotangent {operand(case, case.cotangent)}"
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
