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


def scans(namespace: str) -> dict[str, Spelling]:
    """Older releases lack the standard's names, which only `include_initial` needs."""

    def scan(name: str) -> Spelling:
        def spelling(x: Arg, axis: int, dtype: str | None, include_initial: bool) -> str:
            if include_initial:
                return f"{namespace}.cumulative_{name}({x}, axis={axis}, dtype={dtype}, include_initial=True)"
            return f"{namespace}.cum{name}({x}, axis={axis}, dtype={dtype})"

        return spelling

    return {f"cumulative_{name}": scan(name) for name in ("sum", "prod")}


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
