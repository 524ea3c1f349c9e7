"""How numpy spells convolution, pooling, linear layers and data movement."""

from __future__ import annotations

from typing import Any

import numpy as np

from difffuzz.backends.adapter import Arg, Spelling


def subscript(x: Arg, axis: int, start: int | None, stop: int | None, step: int | None) -> str:
    cut = ":".join("" if each is None else str(each) for each in (start, stop, step)).removesuffix(":")
    return f"{x}[{':, ' * axis}{cut}]" if axis >= 0 else f"{x}[..., {cut}{', :' * (-1 - axis)}]"


def joining(function: str) -> Spelling:
    """For a function that takes its arrays as one list."""
    return lambda *parts, axis: f"{function}([{', '.join(map(str, parts))}], {axis})"


def _times(factor: float, x: Arg | str) -> str:
    return str(x) if factor == 1 else f"{factor} * {x}"


def affine_calls(xp: str) -> dict[str, Spelling]:
    """Scaled products in a namespace like numpy's. The outermost step is a call, which can take `out`."""

    def op_tensor(a: Arg, b: Arg, c: Arg, operation: str, alpha1: float, alpha2: float, beta: float) -> str:
        combined = f"{xp}.{operation}({_times(alpha1, a)}, {_times(alpha2, b)})"
        return f"{xp}.add({combined}, {_times(beta, c)})" if beta else combined

    def linear(x: Arg, weight: Arg, bias: Arg | None = None) -> str:
        return f"{xp}.matmul({x}, {weight}.T)" if bias is None else f"{xp}.add({x} @ {weight}.T, {bias})"

    def added_to(template: str) -> Spelling:
        def spelling(c: Arg, a: Arg, b: Arg, beta: float, alpha: float) -> str:
            product = template.format(a, b)
            if not beta:
                return f"{xp}.multiply({alpha}, {product})"
            return f"{xp}.add({_times(alpha, product)}, {_times(beta, c)})"

        return spelling

    return {
        "op_tensor": op_tensor,
        "linear": linear,
        **dict.fromkeys(("addmm", "addmv", "baddbmm"), added_to(xp + ".matmul({0}, {1})")),
        "addbmm": added_to(xp + ".tensordot({0}, {1}, ((0, 2), (0, 1)))"),
    }


def copied(x: Any, out: Any = None) -> Any:
    return x.copy() if out is None else np.copyto(out, x)


KINDS = ("conv", "conv_transpose", "max_pool", "avg_pool", "adaptive_max_pool", "adaptive_avg_pool")
WINDOWED = {f"{kind}{rank}d": (kind, rank) for kind in KINDS for rank in (1, 2, 3)}

CALLS: dict[str, Spelling | None] = {
    "slice": subscript,
    "concat": joining("np.concatenate"),
    "stack": joining("np.stack"),
    "reshape": "np.reshape({0}, {shape})",
    "permute_dims": "np.transpose",
    "copy": "copied",
    **affine_calls("np"),
    **dict.fromkeys(WINDOWED),
}
COMPOSED: set[str] = set(affine_calls("np"))
