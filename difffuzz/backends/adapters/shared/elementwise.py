"""Shared spellings of the elementwise operators."""

from __future__ import annotations

from difffuzz.backends.adapter import Arg, Spelling, Unsupported

SPECIAL = (
    "erf", "erfc", "erfcx", "erfinv", "ndtr", "log_ndtr", "ndtri", "gammaln", "digamma", "i0", "i0e", "i1", "i1e",
    "logit", "xlogy", "xlog1py", "entr", "polygamma", "zeta", "gammainc", "gammaincc",
)  # fmt: skip


def calls(xp: str, complex_sign: bool) -> dict[str, Spelling | None]:
    """Return the spellings that numpy and JAX share."""

    def sign(x: Arg) -> str:
        if "complex" in (x.dtype or "") and not complex_sign:
            raise Unsupported("in this release the sign of a complex number is another function")
        return f"{xp}.sign({x})"

    return {
        **{name: f"{xp}.arc{name[1:]}" for name in ("acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh")},
        **{f"bitwise_{name}": f"{xp}.{name}" for name in ("invert", "left_shift", "right_shift")},
        "pow": f"{xp}.power",
        "round": lambda x, decimals: f"{xp}.round({x}, decimals={decimals})" if decimals else f"{xp}.round({x})",
        "sign": sign,
        "astype": "{0}.astype({dtype})",
    }
