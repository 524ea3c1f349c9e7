"""How torch spells solutions, inverses and functions of matrices."""

from __future__ import annotations

from difffuzz.backends.adapter import Arg, Spelling, Unsupported
from difffuzz.backends.adapters.matrices import common, keywords, matrix_order, triangle


def _solve(a: Arg, b: Arg) -> str:
    if a.shape and b.shape in (None, a.shape[:-1]) and len(a.shape) > 2:
        raise Unsupported("a right-hand side of this shape is taken for a batch of vectors")
    return f"torch.linalg.solve({a}, {b})"


def _solve_triangular(a: Arg, b: Arg, upper: bool, left: bool, unit: bool, adjoint: bool) -> str:
    options = f"upper={upper != adjoint}, left={left}, unitriangular={unit}"
    return f"torch.linalg.solve_triangular({a}{'.mH' * adjoint}, {b}, {options})"


def _vander(x: Arg, columns: int | None, increasing: bool) -> str:
    """The newer function takes only some calls."""
    if increasing and (columns or 0) > 1:
        return f"torch.linalg.vander({x}, N={columns})"
    return f"torch.vander({x}, {columns}, {increasing})"


def _cov(x: Arg, counts: Arg | None = None, weights: Arg | None = None, *, correction: int, rowvar: bool) -> str:
    return (
        f"torch.cov({x}{'.t()' * (not rowvar)}, correction={correction}{keywords(fweights=counts, aweights=weights)})"
    )


CALLS: dict[str, Spelling | None] = {
    **common("torch"),
    **{name: f"torch.linalg.{name}" for name in ("pinv", "matrix_exp")},
    "solve": _solve,
    "solve_triangular": _solve_triangular,
    "cholesky_solve": lambda c, b, upper, masked: (
        f"torch.cholesky_solve({b}, {triangle('torch', c, upper, masked)}, {upper})"
    ),
    "cholesky_inverse": lambda c, upper, masked: (
        f"torch.cholesky_inverse({triangle('torch', c, upper, masked)}, {upper})"
    ),
    "lu_solve": "torch.linalg.lu_solve({0}, {1} + 1, {2}, adjoint={adjoint})",
    "tridiagonal_solve": None,
    "lstsq": "torch.linalg.lstsq({0}, {1}, {rtol}, driver={driver}).solution",
    "matrix_norm": lambda x, ord, keepdims: f"torch.linalg.matrix_norm({x}, {matrix_order(ord)}, keepdim={keepdims})",
    "vander": _vander,
    "cov": _cov,
    "corrcoef": lambda x, rowvar: f"torch.corrcoef({x}{'.t()' * (not rowvar)})",
}
