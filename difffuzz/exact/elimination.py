"""Gaussian elimination on stacks of plain arrays. numpy's own takes no long doubles, and raises for a whole stack."""

import math
from typing import NamedTuple

import numpy as np

from difffuzz.case.dtypes import Array


def adjoint(a: Array) -> Array:
    return np.conj(np.swapaxes(a, -1, -2))


def diagonal(a: Array) -> Array:
    return np.diagonal(a, 0, -2, -1)


def identity(a: Array) -> Array:
    """Return identity matrices in the shape of `a`."""
    return np.broadcast_to(np.eye(*a.shape[-2:], dtype=a.dtype), a.shape)


def pivot_size(a: Array) -> Array:
    """Return the size by which LAPACK chooses a pivot."""
    return np.abs(a.real) + np.abs(a.imag)


def substituted(triangle: Array, b: Array, lower: bool) -> Array:
    """Solve a triangular system. The other triangle is not read."""
    n = triangle.shape[-1]
    x = np.array(np.broadcast_to(b, (*np.broadcast_shapes(triangle.shape[:-2], b.shape[:-2]), *b.shape[-2:])))
    for k in range(n) if lower else reversed(range(n)):
        done, row = slice(k) if lower else slice(k + 1, n), slice(k, k + 1)
        x[..., row, :] = (x[..., row, :] - triangle[..., row, done] @ x[..., done, :]) / triangle[..., row, row]
    return x


def row_order(pivots: Array, rows: int) -> Array:
    """Return where each row comes from, once row k has been swapped with row `pivots[k]` for each k in turn."""
    flat = pivots.reshape(math.prod(pivots.shape[:-1]), pivots.shape[-1])
    order, each = np.tile(np.arange(rows), (len(flat), 1)), np.arange(len(flat))
    for k, other in enumerate(flat.T):
        order[each, k], order[each, other] = order[each, other], order[each, k]
    return order.reshape(*pivots.shape[:-1], rows)


def rows_taken(a: Array, order: Array) -> Array:
    """Put the rows of each matrix in this order."""
    batch = np.broadcast_shapes(a.shape[:-2], order.shape[:-1])
    places = np.broadcast_to(order[..., None], (*batch, order.shape[-1], 1))
    return np.take_along_axis(np.broadcast_to(a, (*batch, *a.shape[-2:])), places, -2)


class Eliminated(NamedTuple):
    """The LU factors of a stack of matrices."""

    packed: Array  # U, and below its diagonal L.
    pivots: Array

    @property
    def lower(self) -> Array:
        return (np.tril(self.packed, -1) + identity(self.packed))[..., : self.pivots.shape[-1]]

    @property
    def upper(self) -> Array:
        return np.triu(self.packed)[..., : self.pivots.shape[-1], :]

    @property
    def order(self) -> Array:
        return row_order(self.pivots, self.packed.shape[-2])

    @property
    def parity(self) -> Array:
        return 1 - 2 * (np.sum(self.pivots != np.arange(self.pivots.shape[-1]), -1) % 2)

    def solve(self, b: Array) -> Array:
        return substituted(self.packed, substituted(self.lower, rows_taken(b, self.order), True), False)


def eliminated(a: Array) -> Eliminated:
    """Factorise with partial pivoting."""
    work = np.array(a).reshape(math.prod(a.shape[:-2]), *a.shape[-2:])
    each, pivots = np.arange(len(work)), np.zeros((len(work), min(a.shape[-2:])), np.int64)
    for k in range(pivots.shape[1]):
        pivots[:, k] = best = k + np.argmax(pivot_size(work[:, k:, k]), -1)
        work[each, k], work[each, best] = work[each, best], work[each, k].copy()
        work[:, k + 1 :, k] /= np.where(work[:, k, k] == 0, 1, work[:, k, k])[:, None]
        work[:, k + 1 :, k + 1 :] -= work[:, k + 1 :, k, None] * work[:, None, k, k + 1 :]
    return Eliminated(work.reshape(a.shape), pivots.reshape(*a.shape[:-2], pivots.shape[1]))


def cholesky_factor(a: Array) -> Array:
    """Return the lower factor. It has NaN where the matrix is not positive definite."""
    lower = np.zeros_like(a)
    for k in range(a.shape[-1]):
        column = a[..., k:, k : k + 1] - lower[..., k:, :k] @ adjoint(lower[..., k : k + 1, :k])
        lower[..., k:, k : k + 1] = column / np.sqrt(column[..., :1, :].real)
    return lower
