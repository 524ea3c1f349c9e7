"""How torch spells factorisations."""

from __future__ import annotations

from difffuzz.backends.adapter import Spelling
from difffuzz.backends.adapters.matrices import by_triangle, symmetrized

CALLS: dict[str, Spelling | None] = {
    **{
        name: f"torch.linalg.{name}" for name in ("qr", "svd", "svdvals", "eig", "eigvals", "lu", "householder_product")
    },
    **{name: by_triangle(f"torch.linalg.{name}") for name in ("eigh", "eigvalsh")},
    "cholesky": lambda x, upper, symmetrize: f"torch.linalg.cholesky({symmetrized(x, symmetrize)}, upper={upper})",
    "lu_factor": "(lambda lu, pivots: (lu, pivots - 1))(*torch.linalg.lu_factor({0}))",  # It counts rows from 1.
}
