"""How numpy spells products, norms, factorisations and solvers."""

from __future__ import annotations

from typing import Any

from difffuzz.backends.adapter import Arg, Spelling
from difffuzz.backends.adapters.shared import linalg as shared

SHARED = shared.calls("np")


def _cholesky(x: Arg, upper: bool, symmetrize: bool) -> str:
    return f"np.linalg.cholesky({shared.symmetrized(x, symmetrize)}{', upper=True' if upper else ''})"


def _float_dtype(x: Arg) -> str:
    """Spell the dtype that statistics of `x` should have: its own, or float64 for integers and bool."""
    return "np.float64" if shared.is_integral(x) else f"{x}.dtype"


def _cov(x: Arg, *weights: Arg | None, **params: Any) -> str:
    return f"{SHARED['cov'](x, *weights, **params)}.astype({_float_dtype(x)})"


CALLS: dict[str, Spelling | None] = {
    **SHARED,
    **{name: f"np.linalg.{name}" for name in ("qr", "svd")},
    **{name: shared.by_triangle(f"np.linalg.{name}") for name in ("eigh", "eigvalsh")},
    "cholesky": _cholesky,
    "svdvals": "np.linalg.svd({0}, compute_uv=False)",
    # numpy gives real arrays where it can.
    "eig": "tuple(each + 0j for each in np.linalg.eig({0}))",
    "eigvals": "np.linalg.eigvals({0}) + 0j",
    **dict.fromkeys(("lu", "lu_factor", "householder_product")),
    # These three give doubles for any operand.
    "cov": _cov,
    "corrcoef": lambda x, rowvar: f"np.corrcoef({x}, rowvar={rowvar}, dtype={_float_dtype(x)})",
    "vander": SHARED["vander"] + ".astype({0}.dtype)",
    **dict.fromkeys(("solve_triangular", "cholesky_solve", "lu_solve", "tridiagonal_solve", "matrix_exp")),
}
COMPOSED = set(shared.affine_calls("np"))
