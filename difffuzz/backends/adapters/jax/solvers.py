"""How JAX spells solutions, inverses and functions of matrices."""

from __future__ import annotations

from difffuzz.backends.adapter import Arg, Spelling
from difffuzz.backends.adapters import matrices


def _solve_triangular(a: Arg, b: Arg, upper: bool, left: bool, unit: bool, adjoint: bool) -> str:
    options = f"lower={not upper}, unit_diagonal={unit}"
    if left:
        return f"jax.scipy.linalg.solve_triangular({a}, {b}, trans={2 * adjoint}, {options})"
    return f"jax.lax.linalg.triangular_solve({a}, {b}, transpose_a={adjoint}, conjugate_a={adjoint}, {options})"


def _cholesky_solve(c: Arg, b: Arg, upper: bool, masked: bool) -> str:
    return f"jax.scipy.linalg.cho_solve(({matrices.triangle('jnp', c, upper, masked)}, {not upper}), {b})"


CALLS: dict[str, Spelling | None] = {
    **matrices.solvers("jnp"),
    "solve_triangular": _solve_triangular,
    "cholesky_solve": _cholesky_solve,
    "lu_solve": lambda lu, pivots, b, adjoint: f"jax.scipy.linalg.lu_solve(({lu}, {pivots}), {b}, trans={2 * adjoint})",
    "tridiagonal_solve": "jax.lax.linalg.tridiagonal_solve",
    "matrix_exp": "jax.scipy.linalg.expm",
}
