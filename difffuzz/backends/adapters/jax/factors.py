"""How JAX spells factorisations."""

from __future__ import annotations

from difffuzz.backends.adapter import Arg, Spelling


def _cholesky(x: Arg, upper: bool, symmetrize: bool) -> str:
    """The one takes the Hermitian part of its operand, and the other reads a triangle."""
    if symmetrize:
        return f"jnp.linalg.cholesky({x}{', upper=True' * upper})"
    return f"jax.scipy.linalg.cholesky({x}, lower={not upper})"


def _by_triangle(name: str) -> Spelling:
    def spelling(x: Arg, upper: bool, symmetrize: bool) -> str:
        return f"jnp.linalg.{name}({x}, UPLO={'LU'[upper]!r}{', symmetrize_input=False' * (not symmetrize)})"

    return spelling


def _lu(x: Arg) -> str:
    """It takes one matrix, and its permutation is real."""
    lu = "jax.scipy.linalg.lu"
    lu = lu if len(x.shape or ()) == 2 else f"jnp.vectorize({lu}, signature='(m,n)->(m,m),(m,k),(k,n)')"
    return f"tuple(each.astype({x}.dtype) for each in {lu}({x}))" if "complex" in str(x.dtype) else f"{lu}({x})"


CALLS: dict[str, Spelling | None] = {
    **{name: f"jnp.linalg.{name}" for name in ("qr", "svd", "svdvals", "eigvals")},
    **{name: _by_triangle(name) for name in ("eigh", "eigvalsh")},
    "lu": _lu,
    "lu_factor": "jax.scipy.linalg.lu_factor",
    "eig": "tuple(jnp.linalg.eig({0}))",
    "cholesky": _cholesky,
    "householder_product": "jax.lax.linalg.householder_product",
}
