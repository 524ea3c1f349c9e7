"""Spellings of matrix functions that several frameworks share. `xp` is a namespace that follows numpy's."""

from __future__ import annotations

from difffuzz.backends.adapter import Arg, Spelling, Unsupported


def symmetrized(x: Arg, symmetrize: bool) -> str:
    return f"({x} + {x}.conj().swapaxes(-1, -2)) / 2" if symmetrize else str(x)


def triangle(xp: str, x: Arg, upper: bool, masked: bool) -> str:
    return f"{xp}.tri{'lu'[upper]}({x})" if masked else str(x)


def by_triangle(function: str) -> Spelling:
    return lambda x, upper, symmetrize: f"{function}({symmetrized(x, symmetrize)}, UPLO={'LU'[upper]!r})"


def matrix_order(ord: float | str) -> str:
    return {"inf": "np.inf", "neg_inf": "-np.inf"}.get(str(ord), repr(ord))


def keywords(**given: object) -> str:
    """Those that are not None, each after a comma."""
    return "".join(f", {name}={value}" for name, value in given.items() if value is not None)


def common(xp: str) -> dict[str, Spelling | None]:
    """torch has these too."""
    return {
        **{name: f"{xp}.linalg.{name}" for name in ("inv", "det", "tensorinv", "matrix_rank")},
        "slogdet": xp + ".linalg.slogdet({0})[::-1]",
        "matrix_power": xp + ".linalg.matrix_power({0}, {n})",
        "tensorsolve": xp + ".linalg.tensorsolve({0}, {1}, {axes})",
        "multi_dot": lambda *factors: f"{xp}.linalg.multi_dot([{', '.join(map(str, factors))}])",
        "cond": lambda x, ord: f"{xp}.linalg.cond({x}, {matrix_order(ord)})",
    }


def solvers(xp: str) -> dict[str, Spelling | None]:
    def lstsq(a: Arg, b: Arg, rtol: float | None, driver: str | None) -> str:
        if driver not in (None, "gelsd") or len(a.shape or ()) > 2:
            raise Unsupported("lstsq has no drivers and no batches")
        return f"{xp}.linalg.lstsq({a}, {b}, rcond={rtol})[0]"

    def matrix_norm(x: Arg, ord: float | str, keepdims: bool) -> str:
        return f"{xp}.linalg.matrix_norm({x}, ord={matrix_order(ord)}, keepdims={keepdims})"

    def cov(x: Arg, counts: Arg | None = None, weights: Arg | None = None, *, correction: int, rowvar: bool) -> str:
        return f"{xp}.cov({x}, rowvar={rowvar}, ddof={correction}{keywords(fweights=counts, aweights=weights)})"

    def cut_off(name: str) -> Spelling:
        return lambda x, rtol, hermitian: f"{xp}.linalg.{name}({x}{keywords(rtol=rtol, hermitian=hermitian or None)})"

    return {
        **common(xp),
        **{name: cut_off(name) for name in ("pinv", "matrix_rank")},
        "solve": f"{xp}.linalg.solve",
        "lstsq": lstsq,
        "matrix_norm": matrix_norm,
        "vander": xp + ".vander({0}, {columns}, {increasing})",
        "cov": cov,
        "corrcoef": f"{xp}.corrcoef",
        **dict.fromkeys(("logdet", "cholesky_inverse")),
    }
