"""A case in one line for people, such as `add(int8[127], 1)`."""

import numpy as np

from difffuzz.case.model import SYMBOLS, Call, Case, View
from difffuzz.case.text import number, runs

MOST_SHOWN = 6


def operand(case: Case, view: View) -> str:
    dtype, values = case.dtype_of(view), np.ascontiguousarray(case.read(view)[0]).ravel()
    if not view.shape:
        shown = number(values[0], dtype)
        return shown if view.scalar == "python" else f"{'np.' if view.scalar else ''}{dtype}({shown})"
    stretches = runs(values)
    words = [
        ", ".join([number(value, dtype)] * count) if count < 3 else f"{number(value, dtype)} ×{count}"
        for value, count in stretches[:MOST_SHOWN]
    ]
    layout = [f"shape {view.shape}"] * (len(view.shape) > 1 or len(stretches) > MOST_SHOWN)
    if not view.packed:
        layout += [f"strides {view.strides}", *[f"offset {view.offset}"] * bool(view.offset)]
    return f"{dtype}[{', '.join(words + ['…'] * (len(stretches) > MOST_SHOWN))}]" + (
        f"{{{', '.join(layout)}}}" if layout else ""
    )


def notation(case: Case, defaults: dict[str, dict[str, object]]) -> str:
    """`defaults` has each operator's default parameters, which are left out."""

    def call_text(call: Call) -> str:
        args = [operand(case, a) if isinstance(a, View) else "None" if a is None else f"t{a}" for a in call.args]
        if call.form == "operator" and len(args) == 2:
            return f"{args[0]} {SYMBOLS[call.op]} {args[1]}"
        args += [f"{name}={value}" for name, value in call.params.items() if value != defaults[call.op][name]]
        if call.out:
            args.append(
                f"out=operand {call.args.index(call.out) + 1}"
                if call.out in call.args
                else f"out={operand(case, call.out)}"
            )
        return f"{call.op}({', '.join(args)})" + " in place" * (call.form == "inplace")

    text = "; ".join([*(f"t{i} = {call_text(call)}" for i, call in enumerate(case.calls[:-1])), call_text(case.call)])
    if case.upstream:
        return f"{'second ' * (case.gradient == 2)}gradient of {text}, upstream {operand(case, case.upstream)}"
    return text
