"""How numpy spells factorisations."""

from __future__ import annotations

from difffuzz.backends.adapter import Arg, Spelling
from difffuzz.backends.adapters.matrices import by_triangle, symmetrized


def _cholesky(x: Arg, upper: bool, symmetrize: bool) -> str:
    return f"np.linalg.cholesky({symmetrized(x, symmetrize)}{', upper=True' * upper})"


CALLS: dict[str, Spelling | None] = {
    **{name: f"np.linalg.{name}" for name in ("qr", "svd")},
    **{name: by_triangle(f"np.linalg.{name}") for name in ("eigh", "eigvalsh")},
    "cholesky": _cholesky,
    "svdvals": "np.linalg.svd({0}, compute_uv=False)",
    # numpy gives real arrays where it can.
    "eig": "tuple(each + 0j for each in np.linalg.eig({0}))",
    "eigvals": "np.linalg.eigvals({0}) + 0j",
    **dict.fromkeys(("lu", "lu_factor", "householder_product")),
}
