"""Shared spellings of products, norms, factorisations and solvers."""

from __future__ import annotations

from typing import Any

from difffuzz.backends.adapter import Arg, Spelling, Unsupported
from difffuzz.case.dtypes import BOOL, INTEGERS


def is_integral(x: Arg) -> bool:
    """Say whether an operand is known to hold integers or bool."""
    return x.dtype in INTEGERS + BOOL


def of_floats(template: str) -> Spelling:
    """Spell a function of one operand that is meant only for floats, but does not always refuse others."""

    def spelling(x: Arg) -> str:
        if is_integral(x):
            raise Unsupported("it is only for floats")
        return template.format(x)

    return spelling


def symmetrized(x: Arg, symmetrize: bool) -> str:
    """Spell the Hermitian part of `x` if the call asks for it, and otherwise `x` itself."""
    return f"({x} + {x}.conj().swapaxes(-1, -2)) / 2" if symmetrize else str(x)


def triangle(xp: str, x: Arg, upper: bool, masked: bool) -> str:
    """Spell one triangle of `x` if the call is `masked`, and otherwise `x` itself."""
    function = "triu" if upper else "tril"
    return f"{xp}.{function}({x})" if masked else str(x)


def by_triangle(function: str) -> Spelling:
    """Spell a function that reads the triangle which its keyword `UPLO` names."""
    return lambda x, upper, symmetrize: f"{function}({symmetrized(x, symmetrize)}, UPLO={'U' if upper else 'L'!r})"


def norm_order(ord: float | str) -> str:
    return {"inf": "np.inf", "neg_inf": "-np.inf"}.get(str(ord), repr(ord))


def keywords(**given: object) -> str:
    """Spell the keywords that are not None, each after a comma."""
    return "".join(f", {name}={value}" for name, value in given.items() if value is not None)


def _times(factor: float, x: Arg | str) -> str:
    return str(x) if factor == 1 else f"{factor} * {x}"


def affine_calls(xp: str) -> dict[str, Spelling]:
    """Return the spellings of the scaled products. The outermost step is a call, which can take `out`."""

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


def common(xp: str) -> dict[str, Spelling | None]:
    """Return the spellings that torch shares too."""

    def einsum(*operands: Arg, equation: str) -> str:
        given, _, wanted = equation.partition("_to")
        subscripts = f"{given.replace('_', ',')}->{wanted.lstrip('_')}"
        return f"{xp}.einsum({subscripts!r}, {', '.join(map(str, operands))})"

    return {
        **{name: f"{xp}.linalg.{name}" for name in ("inv", "det", "tensorinv", "matrix_rank")},
        "einsum": einsum,
        "slogdet": xp + ".linalg.slogdet({0})[::-1]",
        "matrix_power": xp + ".linalg.matrix_power({0}, {n})",
        "tensorsolve": xp + ".linalg.tensorsolve({0}, {1}, {axes})",
        "multi_dot": lambda *factors: f"{xp}.linalg.multi_dot([{', '.join(map(str, factors))}])",
        "cond": lambda x, ord: f"{xp}.linalg.cond({x}, {norm_order(ord)})",
    }


def calls(xp: str) -> dict[str, Any]:
    """Return the spellings that numpy and JAX share."""

    def vector_norm(x: Arg, axis: object, keepdims: bool, ord: float | str) -> str:
        return f"{xp}.linalg.vector_norm({x}, axis={axis}, keepdims={keepdims}, ord={norm_order(ord)})"

    def lstsq(a: Arg, b: Arg, rtol: float | None, driver: str | None) -> str:
        if driver not in (None, "gelsd") or len(a.shape or ()) > 2:
            raise Unsupported("lstsq has no drivers and no batches")
        return f"{xp}.linalg.lstsq({a}, {b}, rcond={rtol})[0]"

    def matrix_norm(x: Arg, ord: float | str, keepdims: bool) -> str:
        return f"{xp}.linalg.matrix_norm({x}, ord={norm_order(ord)}, keepdims={keepdims})"

    def cov(x: Arg, counts: Arg | None = None, weights: Arg | None = None, *, correction: int, rowvar: bool) -> str:
        return f"{xp}.cov({x}, rowvar={rowvar}, ddof={correction}{keywords(fweights=counts, aweights=weights)})"

    def cut_off(name: str) -> Spelling:
        return lambda x, rtol, hermitian: f"{xp}.linalg.{name}({x}{keywords(rtol=rtol, hermitian=hermitian or None)})"

    return {
        **affine_calls(xp),
        **common(xp),
        "trace": xp + ".trace({0}, {offset}, -2, -1)",
        "vector_norm": vector_norm,
        **{name: cut_off(name) for name in ("pinv", "matrix_rank")},
        "solve": f"{xp}.linalg.solve",
        "lstsq": lstsq,
        "matrix_norm": matrix_norm,
        "vander": xp + ".vander({0}, {columns}, {increasing})",
        "cov": cov,
        "corrcoef": f"{xp}.corrcoef",
        **dict.fromkeys(("logdet", "cholesky_inverse")),
    }
