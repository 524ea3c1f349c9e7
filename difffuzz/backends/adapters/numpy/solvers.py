"""How numpy spells solutions, inverses and functions of matrices."""

from __future__ import annotations

from typing import Any

from difffuzz.backends.adapter import Arg, Spelling
from difffuzz.backends.adapters import matrices

SHARED: dict[str, Any] = matrices.solvers("np")


def _cov(x: Arg, *weights: Arg | None, **params: Any) -> str:
    return f"{SHARED['cov'](x, *weights, **params)}.astype({x}.dtype)"


CALLS: dict[str, Spelling | None] = {
    **SHARED,
    # These three give doubles for any operand.
    "cov": _cov,
    "corrcoef": "np.corrcoef({0}, rowvar={rowvar}, dtype={0}.dtype)",
    "vander": SHARED["vander"] + ".astype({0}.dtype)",
    **dict.fromkeys(("solve_triangular", "cholesky_solve", "lu_solve", "tridiagonal_solve", "matrix_exp")),
}
