"""Spellings that several frameworks share. `xp` is a namespace that follows numpy's."""

from __future__ import annotations

from difffuzz.backends.adapter import Arg, Spelling, Unsupported

SPECIAL = (
    "erf", "erfc", "erfcx", "erfinv", "ndtr", "log_ndtr", "ndtri", "gammaln", "digamma", "i0", "i0e", "i1", "i1e",
    "logit", "xlogy", "xlog1py", "entr", "polygamma", "zeta", "gammainc", "gammaincc",
)  # fmt: skip
# For torch on a GPU. Scripts print it too, so it is kept where torch need not be imported.
FULL_PRECISION = """
torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
"""
FOREACH = ("add", "sub", "mul")
FFTS = ("fft", "ifft", "rfft", "irfft")
KINDS = ("conv", "conv_transpose", "max_pool", "avg_pool", "adaptive_max_pool", "adaptive_avg_pool")
WINDOWED = {f"{kind}{rank}d": (kind, rank) for kind in KINDS for rank in (1, 2, 3)}


def norm_order(ord: float | str) -> str:
    return {"inf": "np.inf", "neg_inf": "-np.inf"}[ord] if isinstance(ord, str) else repr(ord)


def einsum(xp: str) -> Spelling:
    def spelling(*operands: Arg, equation: str) -> str:
        given, _, wanted = equation.partition("_to")
        subscripts = f"{given.replace('_', ',')}->{wanted.lstrip('_')}"
        return f"{xp}.einsum({subscripts!r}, {', '.join(map(str, operands))})"

    return spelling


def softplus(template: str) -> Spelling:
    def spelling(x: Arg, beta: float) -> str:
        if beta != 1:
            raise Unsupported("softplus has no beta")
        return template.format(x)

    return spelling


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


def elementwise(xp: str, complex_sign: bool) -> dict[str, Spelling | None]:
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


def reductions(xp: str) -> dict[str, Spelling | None]:
    def scan(name: str) -> Spelling:
        def spelling(x: Arg, axis: int, dtype: str | None, include_initial: bool) -> str:
            if include_initial:  # Older releases lack the standard's names, which only this needs.
                return f"{xp}.cumulative_{name}({x}, axis={axis}, dtype={dtype}, include_initial=True)"
            return f"{xp}.cum{name}({x}, axis={axis}, dtype={dtype})"

        return spelling

    spread = "({0}, axis={axis}, keepdims={keepdims}, ddof={correction})"
    return {
        **{name: f"{xp}.{name}{spread}" for name in ("var", "std", "nanvar")},
        **{f"cumulative_{name}": scan(name) for name in ("sum", "prod")},
    }


def linalg(xp: str) -> dict[str, Spelling | None]:
    def vector_norm(x: Arg, axis: object, keepdims: bool, ord: float | str) -> str:
        return f"{xp}.linalg.vector_norm({x}, axis={axis}, keepdims={keepdims}, ord={norm_order(ord)})"

    trace = xp + ".trace({0}, {offset}, -2, -1)"
    return {**affine_calls(xp), "trace": trace, "einsum": einsum(xp), "vector_norm": vector_norm}


def indexing(xp: str) -> dict[str, Spelling | None]:
    return {
        "slice": subscript,
        "concat": joining(f"{xp}.concatenate"),
        "stack": joining(f"{xp}.stack"),
        "reshape": xp + ".reshape({0}, {shape})",
        "permute_dims": f"{xp}.transpose",
        "setitem": xp + ".full_like({0}, {1})",
        "view": "{0}.view({dtype})",
        **dict.fromkeys(f"foreach_{name}" for name in FOREACH),
    }
