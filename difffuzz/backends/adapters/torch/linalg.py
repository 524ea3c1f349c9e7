"""How torch spells products, norms, factorisations and solvers."""

from __future__ import annotations

from difffuzz.backends.adapter import Arg, Spelling, Unsupported
from difffuzz.backends.adapters.shared import linalg as shared


def _vector_norm(x: Arg, axis: int | tuple[int, ...] | None, keepdims: bool, ord: float | str) -> str:
    if axis == ():
        raise Unsupported("an empty tuple of axes means all of them")
    return f"torch.linalg.vector_norm({x}, {shared.norm_order(ord)}, dim={axis}, keepdim={keepdims})"


def _matrix_norm(x: Arg, ord: float | str, keepdims: bool) -> str:
    return f"torch.linalg.matrix_norm({x}, {shared.norm_order(ord)}, keepdim={keepdims})"


def _dot(a: Arg, b: Arg) -> str:
    if any(x.shape is not None and len(x.shape) != 1 for x in (a, b)):
        raise Unsupported("dot takes only vectors")
    return f"torch.dot({a}, {b})"


def _trace(x: Arg, offset: int) -> str:
    if offset or (x.shape is not None and len(x.shape) != 2):
        raise Unsupported("trace takes one matrix and no offset")
    return f"torch.trace({x})"


def _solve(a: Arg, b: Arg) -> str:
    if a.shape and b.shape in (None, a.shape[:-1]) and len(a.shape) > 2:
        raise Unsupported("a right-hand side of this shape is taken for a batch of vectors")
    return f"torch.linalg.solve({a}, {b})"


def _solve_triangular(a: Arg, b: Arg, upper: bool, left: bool, unit: bool, adjoint: bool) -> str:
    options = f"upper={upper != adjoint}, left={left}, unitriangular={unit}"
    return f"torch.linalg.solve_triangular({a}{'.mH' if adjoint else ''}, {b}, {options})"


def _vander(x: Arg, columns: int | None, increasing: bool) -> str:
    """Spell it with the newer function where that takes the call."""
    if increasing and (columns or 0) > 1:
        return f"torch.linalg.vander({x}, N={columns})"
    return f"torch.vander({x}, {columns}, {increasing})"


def _cov(x: Arg, counts: Arg | None = None, weights: Arg | None = None, *, correction: int, rowvar: bool) -> str:
    rows = x if rowvar else f"{x}.t()"
    return f"torch.cov({rows}, correction={correction}{shared.keywords(fweights=counts, aweights=weights)})"


CALLS: dict[str, Spelling | None] = {
    **{name: f"torch.linalg.{name}({{0}}, {{1}}, dim={{axis}})" for name in ("vecdot", "cross")},
    "vector_norm": _vector_norm,
    "dot": _dot,
    "tensordot": "torch.tensordot({0}, {1}, dims={axes})",
    "trace": _trace,
    "op_tensor": shared.affine_calls("torch")["op_tensor"],
    "linear": "F.linear",
    **{name: f"torch.linalg.{name}" for name in ("qr", "svd", "svdvals", "eig", "eigvals", "householder_product")},
    **{name: shared.by_triangle(f"torch.linalg.{name}") for name in ("eigh", "eigvalsh")},
    "cholesky": lambda x, upper, symmetrize: (
        f"torch.linalg.cholesky({shared.symmetrized(x, symmetrize)}, upper={upper})"
    ),
    "lu": shared.of_floats("torch.linalg.lu({0})"),
    # It counts rows from 1.
    "lu_factor": shared.of_floats("(lambda lu, pivots: (lu, pivots - 1))(*torch.linalg.lu_factor({0}))"),
    **shared.common("torch"),
    **{name: f"torch.linalg.{name}" for name in ("pinv", "matrix_exp")},
    "solve": _solve,
    "solve_triangular": _solve_triangular,
    "cholesky_solve": lambda c, b, upper, masked: (
        f"torch.cholesky_solve({b}, {shared.triangle('torch', c, upper, masked)}, {upper})"
    ),
    "cholesky_inverse": lambda c, upper, masked: (
        f"torch.cholesky_inverse({shared.triangle('torch', c, upper, masked)}, {upper})"
    ),
    "lu_solve": "torch.linalg.lu_solve({0}, {1} + 1, {2}, adjoint={adjoint})",
    "tridiagonal_solve": None,
    "lstsq": "torch.linalg.lstsq({0}, {1}, {rtol}, driver={driver}).solution",
    "matrix_norm": _matrix_norm,
    "vander": _vander,
    "cov": _cov,
    "corrcoef": lambda x, rowvar: f"torch.corrcoef({x})" if rowvar else f"torch.corrcoef({x}.t())",
}
COMPOSED = {"op_tensor"}
