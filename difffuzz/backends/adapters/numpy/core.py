"""How numpy spells the core operators."""

from __future__ import annotations

import numpy as np

from difffuzz.backends.adapter import Arg, Spelling, Unsupported
from difffuzz.backends.adapters.numeric import scans


def _sort(name: str) -> Spelling:
    def spelling(x: Arg, axis: int, descending: bool, stable: bool) -> str:
        if descending:
            raise Unsupported("no descending sort")
        return f"np.{name}({x}, axis={axis}, kind={'stable' if stable else None!r})"

    return spelling


def _sign(x: Arg) -> str:
    if "complex" in (x.dtype or "") and np.__version__.startswith("1."):
        raise Unsupported("the sign of a complex number was another function before 2.0")
    return f"np.sign({x})"


CALLS: dict[str, Spelling | None] = {
    **{name: f"np.arc{name[1:]}" for name in ("acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh")},
    **{name: f"np.{name}({{0}}, axis={{axis}}, keepdims={{keepdims}}, ddof={{correction}})" for name in ("var", "std")},
    "pow": "np.power",
    "trunc_divide": None,
    "bitwise_invert": "np.invert",
    "bitwise_left_shift": "np.left_shift",
    "bitwise_right_shift": "np.right_shift",
    "round": lambda x, decimals: f"np.round({x}, decimals={decimals})" if decimals else f"np.round({x})",
    "sign": _sign,
    "astype": "{0}.astype({dtype})",
    **scans("np"),
    "sort": _sort("sort"),
    "argsort": _sort("argsort"),
}


COMPOSED: set[str] = set()
