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


def copied(x: Any, out: Any = None) -> Any:
    return x.copy() if out is None else np.copyto(out, x)


CALLS: dict[str, Spelling | None] = {
    "slice": subscript,
    "concat": joining("np.concatenate"),
    "stack": joining("np.stack"),
    "reshape": "np.reshape({0}, {shape})",
    "permute_dims": "np.transpose",
    "copy": "copied",
}
COMPOSED: set[str] = set()
