"""Makes matrices with a structure: a condition number, a rank, a scale, or a triangle that is not read.

A `Structure` is a function that gives random matrices such a property. `slot` makes an operand whose values pass
through several. Each row of a case gets its own random choices, since a new shape may cost a compile and new values
cost nothing.
"""

import math
import zlib
from collections.abc import Callable

import numpy as np

from difffuzz.case.dtypes import FORMATS, Array
from difffuzz.case.model import Shape
from difffuzz.case.picks import Pick
from difffuzz.exact.elimination import adjoint, diagonal, eliminated, identity
from difffuzz.strategies import shapes
from difffuzz.strategies.template import Slot, maybe_reversed, one_in

SIDES = (*(2, 3, 4) * 6, 1, 1, 1, 5, 5, 6, 7, 8, 8, 9, 15, 16, 17, 25, 26, 32, 33, 65, 0)
BATCHES = (*((),) * 10, (2,), (2,), (3,), (3,), (1,), (4,), (2, 3), (3, 1), (17,), (2, 1, 2), (1, 2, 4, 2), (0,))
MOST_STEPS = 40_000  # Of Gaussian elimination, counted as side**3 for each matrix in a batch.
LARGEST_SIDE = 80  # Of one matrix that meets a large request.
Rng = np.random.Generator
Structure = Callable[[Rng, Array, str], Array]  # Takes finite matrices in double precision, and the target dtype.


def _batch_and_side(pick: Pick) -> tuple[Shape, int]:
    """Draw the batch axes and a matrix's side. A large request gets small matrices, whose batch is yet to grow."""
    if shapes.wants_many(pick):
        return pick(((1,), (1,), (1,), (2, 1))), pick((2, 3, 4, 5, 8))
    batch, side = shapes.leading(pick, pick(BATCHES), 2), pick((129, 70)) if one_in(pick, 150) else pick(SIDES)
    return batch if math.prod(batch) * side**3 <= MOST_STEPS else (1,) * len(batch), side


def square_batch(pick: Pick) -> tuple[Shape, int]:
    """Draw the batch axes and the side of square matrices. A request for a few thousand elements may get one matrix."""
    wanted = shapes.requested(pick) or 0
    if shapes.MANY < wanted <= LARGEST_SIDE**2 and one_in(pick, 8):
        return (), math.isqrt(wanted - 1) + 1
    batch, side = _batch_and_side(pick)
    batch, (side,) = shapes.fitted(
        pick, batch, (side,), size=lambda batch, side: shapes.volume(batch, side, side), growing=1,
        may_be_empty=range(len(batch) + 1),
    )  # fmt: skip
    return batch, side


def matrix_shape(pick: Pick, square: bool = True) -> Shape:
    """Draw the shape of a batch of matrices."""
    if square:
        batch, side = square_batch(pick)
        return *batch, side, side
    batch, side = _batch_and_side(pick)
    # LAPACK has other paths for a matrix that is far from square.
    other = pick((side, side, side + 1, max(side - 1, 1), 1, 2, 3, min(2 * side + 3, 70)))
    sides = maybe_reversed(pick, (side, other), 2)
    batch, sides = shapes.fitted(pick, batch, sides, growing=1, may_be_empty=range(len(batch) + 2))
    return *batch, *sides


def slot(pick: Pick, shape: Shape, dtype: str, *structures: Structure) -> Slot:
    """Return an operand that gets these structures in turn. Only some rows keep their infinities and NaNs.

    A single infinity or NaN makes the whole result undefined, so about two rows in three have them replaced.
    """
    salt = pick(range(64))

    def structured_row(values: Array) -> Array:
        rng = np.random.default_rng([salt, zlib.crc32(values.tobytes())])
        finite = np.isfinite(values)
        a = np.where(finite, values, 1).astype(complex if np.iscomplexobj(values) else float)
        for structure in structures:
            a = structure(rng, a, dtype)
        return np.where(finite | (rng.integers(3) > 0), a + 0, values)  # Else triage might blame a stray -0.0.

    def domain(rows: Array) -> Array:
        return np.stack([*map(structured_row, rows)]) if rows.size and dtype in FORMATS else rows

    return Slot(shape, dtype, domain=domain)


def _noise(rng: Rng, like: Array) -> Array:
    noise = rng.standard_normal(like.shape)
    return noise + 1j * rng.standard_normal(like.shape) if np.iscomplexobj(like) else noise


def _orthonormal(rng: Rng, like: Array) -> Array:
    """Return random orthonormal columns of this shape."""
    return np.linalg.qr(_noise(rng, like))[0]


def normalized(rng: Rng, a: Array, dtype: str) -> Array:
    """Scale by a power of two, which keeps exact numbers exact, so that no real or imaginary part is above 1."""
    peak = max(np.abs(a.real).max(), np.abs(a.imag).max())
    return a * 0.5 ** max(math.frexp(peak)[1], -1000)


def _singular_values(rng: Rng, count: int, dtype: str) -> Array:
    """Draw singular values from 1 down to the reciprocal of a condition number: evenly, or in one step."""
    condition = rng.choice((1, 2, 2, 5, 5, 10, 10, 30, 100, FORMATS[dtype].unit ** -0.4))
    steps = np.linspace(0, 1, count)
    if count > 16:
        return (1 + (condition - 1) / count) ** -steps
    return condition ** -rng.choice([steps] * 4 + [steps // 1])


def _with_singular_values(rng: Rng, a: Array, values: Array) -> Array:
    k = min(a.shape[-2:])
    return _orthonormal(rng, a[..., :k]) * values @ adjoint(_orthonormal(rng, adjoint(a)[..., :k]))


def full_rank(rng: Rng, a: Array, dtype: str) -> Array:
    """Return matrices that nearly always have full rank."""
    m, n = a.shape[-2:]
    kind = rng.integers(-1, 10)  # Up to 0: as they came. Up to 5: chosen singular values. Else a strong diagonal.
    if kind <= 0 and np.ptp(np.abs(a)) > 0:
        return a
    if kind < 6:
        return _with_singular_values(rng, a, _singular_values(rng, min(m, n), dtype))
    # The values as they came, on a strong diagonal. With the rows shuffled, elimination must pivot.
    rest = normalized(rng, a, dtype) * rng.choice((1, 1, 1, 2.0**-20, 0))
    strong = rest + identity(a) * (max(m, n) + rng.integers(1, 4, n)) * rng.choice((-1, 1), n)
    return strong[..., rng.permutation(m), :] if kind < 9 else strong


def deficient(rng: Rng, a: Array, dtype: str) -> Array:
    """Lower the rank now and then: up to rounding, or by a row or column of zeros."""
    kind, k = rng.integers(6), min(a.shape[-2:])
    if kind == 0:
        return _with_singular_values(rng, a, np.linspace(1, 0.5, k) * (np.arange(k) < rng.integers(k + 1)))
    axis = rng.choice((-1, -2))
    kept = np.expand_dims(np.arange(a.shape[axis]) != rng.integers(a.shape[axis]), -3 - axis)
    return a * kept if kind == 1 else a


def seldom(structure: Structure) -> Structure:
    """Return a structure that applies this one a quarter of the time."""
    return lambda rng, a, dtype: structure(rng, a, dtype) if rng.integers(4) == 0 else a


def any_kind(rng: Rng, a: Array, dtype: str) -> Array:
    """Return matrices for an operator that takes any: as they came, of full rank, or of a lower one."""
    return a if rng.integers(3) == 0 and np.abs(a).max() < 2.0**40 else deficient(rng, full_rank(rng, a, dtype), dtype)


def self_adjoint(rng: Rng, a: Array, dtype: str) -> Array:
    """Return Hermitian matrices, with the singular values that they had, or from their lower triangles."""
    if rng.integers(2):
        frame, values = _orthonormal(rng, a), np.linalg.svd(normalized(rng, a, dtype), compute_uv=False)[..., None, :]
        a = frame * (values * rng.choice((-1, 1), a.shape[-1])) @ adjoint(frame)
    return np.tril(a, -1) + adjoint(np.tril(a, -1)) + identity(a) * a.real


def definite(rng: Rng, a: Array, dtype: str) -> Array:
    """Return Hermitian matrices that are nearly always positive definite."""
    if rng.integers(2):
        frame = _orthonormal(rng, a)
        a = frame * _singular_values(rng, a.shape[-1], dtype) @ adjoint(frame)
    else:
        a = normalized(rng, a, dtype)
        a = a @ adjoint(a) + identity(a) * a.shape[-1] * rng.choice((*(1,) * 15, -1))
    return (a + adjoint(a)) / 2


def triangular(upper: bool, unit: bool = False, positive: bool = False) -> Structure:
    """Make a triangular structure. Its diagonal dominates, else the condition number would grow exponentially."""

    def structure(rng: Rng, a: Array, dtype: str) -> Array:
        n = a.shape[-1]
        rest = normalized(rng, a, dtype) * 0.5 ** max(n.bit_length() - 2, 0)
        phases: Array | int = 1
        if not positive:
            phases = np.exp(1j * rng.uniform(0, 7, n)) if np.iscomplexobj(a) else rng.choice((-1, 1), n)
        main = rng.choice((1, 0, 3, np.nan)) if unit else rng.choice((1, 2, 0.75, 3), a.shape[:-1]) * phases
        return np.where(identity(a) == 1, np.asarray(main)[..., None], np.triu(rest) if upper else np.tril(rest))

    return structure


def lu_packed(rng: Rng, a: Array, dtype: str) -> Array:
    """Return both LU factors in one matrix, as LAPACK stores them."""
    return eliminated(a).packed


def scaled(power: float = 1) -> Structure:
    """Make a structure that now and then scales a matrix, by up to the scale in LAPACK's tests raised to `power`."""

    def structure(rng: Rng, a: Array, dtype: str) -> Array:
        powers = power * (math.log2(FORMATS[dtype].unit / FORMATS[dtype].normal) - 12)
        shares = rng.choice((-1, -0.6, -0.2, 0.2, 0.6, 1), (*a.shape[:-2], 1, 1))
        return a if rng.integers(4) or powers < 0 else normalized(rng, a, dtype) * 2.0 ** np.rint(shares * powers)

    return structure


def with_garbage(upper: bool) -> Structure:
    """Make a structure that puts garbage outside the triangle that is read."""

    def structure(rng: Rng, a: Array, dtype: str) -> Array:
        read = np.tri(a.shape[-1], dtype=bool)
        noise = _noise(rng, a) * np.abs(np.nan_to_num(diagonal(a))).max()
        garbage = (a, a, a, 0, noise, noise, noise, np.nan, FORMATS[dtype].largest)[rng.integers(9)]
        return np.where(read.T if upper else read, a, garbage)

    return structure


def moderate(rng: Rng, a: Array, dtype: str) -> Array:
    """Leave the matrices as they are, but mostly scale them down if a product of eight entries could overflow."""
    return a if np.abs(a).max() < FORMATS[dtype].largest ** 0.125 or rng.integers(8) == 0 else normalized(rng, a, dtype)
