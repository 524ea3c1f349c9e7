"""What the adapters share in spelling numerical and special functions."""

from __future__ import annotations

from difffuzz.backends.adapter import Arg, Spelling

SPECIAL = (
    "erf", "erfc", "erfcx", "erfinv", "ndtr", "log_ndtr", "ndtri", "gammaln", "digamma", "i0", "i0e", "i1", "i1e",
    "logit", "xlogy", "xlog1py", "entr", "polygamma", "zeta", "gammainc", "gammaincc",
)  # fmt: skip
FFTS = ("fft", "ifft", "rfft", "irfft")


def norm_order(ord: float | str) -> str:
    return {"inf": "np.inf", "neg_inf": "-np.inf"}[ord] if isinstance(ord, str) else repr(ord)


def einsum(namespace: str) -> Spelling:
    def spelling(*operands: Arg, equation: str) -> str:
        given, _, wanted = equation.partition("_to")
        subscripts = f"{given.replace('_', ',')}->{wanted.lstrip('_')}"
        return f"{namespace}.einsum({subscripts!r}, {', '.join(map(str, operands))})"

    return spelling


def like_numpy(namespace: str) -> dict[str, Spelling]:
    def vector_norm(x: Arg, axis: object, keepdims: bool, ord: float | str) -> str:
        return f"{namespace}.linalg.vector_norm({x}, axis={axis}, keepdims={keepdims}, ord={norm_order(ord)})"

    return {
        **{name: f"{namespace}.fft.{name}" for name in FFTS},
        "nanvar": f"{namespace}.nanvar({{0}}, axis={{axis}}, keepdims={{keepdims}}, ddof={{correction}})",
        "trace": f"{namespace}.trace({{0}}, {{offset}}, -2, -1)",
        "einsum": einsum(namespace),
        "vector_norm": vector_norm,
    }
