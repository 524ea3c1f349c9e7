"""How JAX spells products, norms, factorisations and solvers."""

from __future__ import annotations

from difffuzz.backends.adapter import Arg, Spelling, Unsupported
from difffuzz.backends.adapters.shared import linalg as shared

SHARED = shared.calls("jnp")


def _cholesky(x: Arg, upper: bool, symmetrize: bool) -> str:
    """Spell it with `jnp`, which takes its operand's Hermitian part, or with `jax.scipy`, which reads a triangle."""
    if symmetrize:
        return f"jnp.linalg.cholesky({x}{', upper=True' if upper else ''})"
    return f"jax.scipy.linalg.cholesky({x}, lower={not upper})"


def _by_triangle(name: str) -> Spelling:
    def spelling(x: Arg, upper: bool, symmetrize: bool) -> str:
        option = "" if symmetrize else ", symmetrize_input=False"
        return f"jnp.linalg.{name}({x}, UPLO={'U' if upper else 'L'!r}{option})"

    return spelling


def _lu(x: Arg) -> str:
    """Spell `lu` for a stack of any dtype, though JAX's takes one matrix and gives a real permutation."""
    lu = "jax.scipy.linalg.lu"
    lu = lu if len(x.shape or ()) == 2 else f"jnp.vectorize({lu}, signature='(m,n)->(m,m),(m,k),(k,n)')"
    return f"tuple(each.astype({x}.dtype) for each in {lu}({x}))" if "complex" in str(x.dtype) else f"{lu}({x})"


def _solve_triangular(a: Arg, b: Arg, upper: bool, left: bool, unit: bool, adjoint: bool) -> str:
    options = f"lower={not upper}, unit_diagonal={unit}"
    if left:
        return f"jax.scipy.linalg.solve_triangular({a}, {b}, trans={2 if adjoint else 0}, {options})"
    return f"jax.lax.linalg.triangular_solve({a}, {b}, transpose_a={adjoint}, conjugate_a={adjoint}, {options})"


def _lu_solve(lu: Arg, pivots: Arg, b: Arg, adjoint: bool) -> str:
    return f"jax.scipy.linalg.lu_solve(({lu}, {pivots}), {b}, trans={2 if adjoint else 0})"


def _cholesky_solve(c: Arg, b: Arg, upper: bool, masked: bool) -> str:
    return f"jax.scipy.linalg.cho_solve(({shared.triangle('jnp', c, upper, masked)}, {not upper}), {b})"


def _vector_norm(x: Arg, axis: object, keepdims: bool, ord: float | str) -> str:
    if shared.is_integral(x) and ord in (0, 1, "inf", "neg_inf"):
        raise Unsupported("such a norm of integers is an integer")
    return str(SHARED["vector_norm"](x, axis, keepdims, ord))


CALLS: dict[str, Spelling | None] = {
    **SHARED,
    "vector_norm": _vector_norm,
    **{name: f"jnp.linalg.{name}" for name in ("qr", "svd", "svdvals", "eigvals")},
    **{name: _by_triangle(name) for name in ("eigh", "eigvalsh")},
    "lu": _lu,
    "lu_factor": "jax.scipy.linalg.lu_factor",
    "eig": "tuple(jnp.linalg.eig({0}))",
    "cholesky": _cholesky,
    "householder_product": "jax.lax.linalg.householder_product",
    "solve_triangular": _solve_triangular,
    "cholesky_solve": _cholesky_solve,
    "lu_solve": _lu_solve,
    "tridiagonal_solve": "jax.lax.linalg.tridiagonal_solve",
    "matrix_exp": "jax.scipy.linalg.expm",
}
COMPOSED = set(shared.affine_calls("jnp"))
