"""How torch spells the elementwise operators."""

from __future__ import annotations

from difffuzz.backends.adapter import Spelling
from difffuzz.backends.adapters.shared import elementwise as shared

RENAMED = {
    "subtract": "sub", "multiply": "mul", "divide": "div", "negative": "neg", "clip": "clamp",
    "equal": "eq", "not_equal": "ne", "less": "lt", "less_equal": "le", "greater": "gt", "greater_equal": "ge",
    "bitwise_invert": "bitwise_not",
}  # fmt: skip
# Under these names they have in-place forms too.
AT_TOP = {"gammaln": "lgamma", **{name: name for name in ("erf", "erfc", "erfinv", "digamma", "i0", "logit", "xlogy")}}
CALLS: dict[str, Spelling | None] = {
    **{ours: f"torch.{theirs}" for ours, theirs in RENAMED.items()},
    **{name: f"torch.{AT_TOP.get(name, f'special.{name}')}" for name in shared.SPECIAL},
    "cbrt": None,
    "polygamma": "torch.polygamma({n}, {0})",
    "trunc_divide": "torch.div({0}, {1}, rounding_mode='trunc')",
    "sign": lambda x: f"torch.sgn({x})" if "complex" in (x.dtype or "") else f"torch.sign({x})",
    "round": lambda x, decimals: f"torch.round({x}, decimals={decimals})" if decimals else f"torch.round({x})",
    "astype": "{0}.to({dtype})",
}
