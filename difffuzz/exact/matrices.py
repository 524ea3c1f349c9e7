"""Steps on whole matrices of balls. A correct kernel gives the exact answer for a nearby matrix.

How near is what LAPACK's own tests allow. Perturbation theory carries that distance to the answer. Whatever belongs to
a whole matrix, such as a norm or a mask, keeps two axes of length 1.
"""

import functools
from typing import NamedTuple

import numpy as np

from difffuzz.case.dtypes import COMPLEX, FORMATS, PARTS, Array
from difffuzz.case.quick import replace
from difffuzz.exact import arrays, complexes
from difffuzz.exact.ball import ZERO, Arithmetic, Ball, depending, link, with_pullback
from difffuzz.exact.elimination import Eliminated, adjoint, eliminated, identity

# The backward errors that LAPACK's tests pass, in n·u·‖A‖. Their thresholds are in TESTING/dtest.in, sep.in and svd.in.
LINEAR = 30
SPECTRAL = 100  # 50 ULP.
MATRIX = (-2, -1)
MOST_STEPS = 2**26  # Of an elimination.


def size(a: Array) -> Array:
    """Return the larger of the 1-norm and the ∞-norm, which is no less than the 2-norm."""
    sizes = np.abs(a.T, order="C")  # numpy reduces first axes much faster than short last ones.
    return np.maximum(sizes.sum(0).max(0, initial=0), sizes.sum(1).max(0, initial=0)).T[..., None, None]


def anywhere(mask: Array) -> Array:
    """Say for each matrix whether any element of the mask is set."""
    return np.any(mask, MATRIX, keepdims=True)


def is_differentiated(*operands: Ball) -> bool:
    """Say whether a gradient flows to any of these."""
    return any(each.parents is not None for each in operands)


class Stack(NamedTuple):
    """Matrices that are safe to compute with."""

    mid: Array  # The identity in place of those that are `unjudged`.
    norm: Array
    blur: Array  # The norm of what is uncertain in them.
    unjudged: Array  # Nothing is promised for these.
    math: Arithmetic

    def rounding(self, threshold: int = LINEAR) -> float:
        """Return the relative backward error that LAPACK's tests allow."""
        return threshold * int(max(self.mid.shape[-2:])) * self.math.unit

    def distance(self, threshold: int = LINEAR) -> Array:
        """Return the distance to the farthest matrix whose answer a kernel may give."""
        return self.rounding(threshold) * self.norm + self.blur

    def underflow(self) -> Array:
        """Return what a solution's residual may gain by underflow."""
        return LINEAR * self.mid.shape[-1] * FORMATS[self.math.dtype].normal * (1 + self.norm)

    def eliminated(self) -> tuple[Eliminated, Array]:
        """Return the LU factors and the `distance`, which grows as their elements do."""
        factors = eliminated(self.mid)
        return factors, self.rounding() * np.maximum(self.norm, size(factors.upper)) + self.blur

    def ball(self, mid: Array, rad: Array, unjudged: Array = False) -> Ball:
        """Make a ball of results, a matrix for each of these. Each is decided as a whole or not at all."""
        real_dtype = PARTS.get(self.math.dtype, self.math.dtype)
        math = self.math if np.iscomplexobj(mid) else replace(self.math, dtype=real_dtype)
        out_of_range = np.isnan(mid + rad) | (np.abs(mid) > FORMATS[math.dtype].largest / 4)
        unjudged = self.unjudged | unjudged | anywhere(out_of_range)
        rad = np.broadcast_to(np.where(unjudged, np.inf, rad), mid.shape)
        return Ball(np.asarray(np.where(unjudged, 0, mid), math.carrier), rad, math, signed=False)


def stack(a: Ball, square: bool = False) -> Stack:
    """Check matrices, and set aside those too large or small to judge.

    LAPACK's tests scale a matrix to within a factor u of the ends of the range, and so far is judged here. A derivative
    multiplies up to four matrices or inverses in any order, and gets the fourth root of that.
    """
    if a.ndim < 2 or (square and a.shape[-1] != a.shape[-2]) or not a.math.floating:
        raise ValueError("it takes square matrices of floats" if square else "it takes matrices of floats")
    if a.mid.size * min(a.shape[-2:]) > MOST_STEPS:
        raise ValueError("the matrices are too large")
    form, norm, blur = FORMATS[a.math.dtype], size(a.mid), ZERO if a.exact else size(a.radii)
    least = (form.normal / form.unit) ** (0.25 if is_differentiated(a) else 1)
    unjudged = ~((norm + blur <= 1 / least) & ((norm >= least) | (norm == 0)))
    mid = np.where(unjudged, identity(a.mid), a.mid)
    return Stack(mid, np.where(unjudged, 1, norm), np.where(unjudged, 0, blur), unjudged, a.math)


def starred(a: Ball) -> Ball:
    """Return the conjugate transpose."""
    return complexes.conj(arrays.transposed(a))


def eye(a: Ball) -> Ball:
    return a.math.exactly(identity(a.mid))


def triangle(a: Ball, upper: bool, unit: bool = False) -> Ball:
    """Return one triangle, with ones on its diagonal if `unit`. The rest of the matrix is not read."""
    if a.ndim < 2:
        raise ValueError("it takes matrices")
    m, n = a.shape[-2:]
    first = 1 if unit else 0  # The nearest diagonal that is read.
    read = ~np.tri(m, n, first - 1, bool) if upper else np.tri(m, n, -first, bool)
    return arrays.where(read, a, a.math.exactly(identity(a.mid) if unit else np.zeros(a.shape)))


def hermitian(a: Ball, upper: bool, symmetrize: bool) -> Ball:
    """Make a Hermitian matrix from the mean of a matrix and its adjoint, or from one triangle.

    A derivative along one triangle leaves the Hermitian matrices, and each framework has its own convention for it.
    """
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise ValueError("it takes square matrices")
    if symmetrize:
        return (a + starred(a)) * 0.5
    read = np.tri(a.shape[-1], dtype=bool)
    whole = arrays.where(read.T if upper else read, a, starred(a))
    return whole.undecided((whole.mid != adjoint(whole.mid)) | is_differentiated(a))


class _Inverted(NamedTuple):
    """What all solutions with one matrix share, and those of its derivatives too."""

    matrices: Stack
    inverse: Array
    distance: Array
    shift: Array  # The distance, as a share of that to a singular matrix.

    def transposed(self) -> "_Inverted":
        turned = self.matrices._replace(mid=np.swapaxes(self.matrices.mid, -1, -2))
        return self._replace(matrices=turned, inverse=np.swapaxes(self.inverse, -1, -2))


def _inverted(a: Ball) -> _Inverted:
    matrices = stack(a, square=True)
    factors, distance = matrices.eliminated()
    mid = factors.solve(identity(a.mid))
    return _Inverted(matrices, mid, distance, size(mid) * distance)


def solution(a: Ball, b: Ball) -> Ball:
    """Solve `a @ x = b`."""
    if min(a.ndim, b.ndim) < 2 or b.shape[-2] != a.shape[-1]:
        raise ValueError(f"a matrix of shape {a.shape} has no right-hand side of shape {b.shape}")
    return _solution(a, b, _inverted(a))


def _solution(a: Ball, b: Ball, inverted: _Inverted) -> Ball:
    """Solve with a known inverse."""
    # Each column solves (A + E)x = b, for an E of its own. So it is off by A⁻¹Ex, with that very x.
    (matrices, reciprocal, distance, shift), form = inverted, FORMATS[a.math.dtype]
    x, weights = reciprocal @ b.mid, np.abs(reciprocal)
    x = x + reciprocal @ (b.mid - matrices.mid @ x)  # An inverse alone would square the condition number.
    inherited = weights @ (b.radii + matrices.underflow())
    reach = (np.abs(x) + inherited).max(-2, keepdims=True, initial=0) / (1 - shift)
    rad = inherited + weights.sum(-1, keepdims=True) * distance * reach
    overflows = anywhere(~(reach * (1 + matrices.norm) < form.largest * form.unit))

    @functools.lru_cache(1)
    def to_b(g: Ball) -> Ball:
        return _solution(arrays.transposed(a), g, inverted.transposed())

    def to_a(g: Ball) -> Ball:
        # An element of the solution that is small may be rebuilt from large ones, as between two triangles.
        pulled = to_b(g)
        lost = (pulled.radii * np.abs(result.mid).max(-2, keepdims=True, initial=0)).sum(-1, keepdims=True)
        return -product(pulled, arrays.transposed(result)).widened(np.nan_to_num(lost, nan=np.inf, posinf=np.inf))

    result = replace(matrices.ball(x, rad, ~(shift < 0.5) | overflows), parents=link((a, to_a), (b, to_b)))
    return result


def inverse(a: Ball) -> Ball:
    """Invert matrices. A kernel may solve by columns or by rows, so only the inverse's norm bounds its error."""
    matrices, mid, _, shift = _inverted(a)
    value = matrices.ball(mid, size(mid) * shift / (1 - shift), ~(shift < 0.5) | _nearly_overflows(mid, a.math))

    def back(g: Ball, result: Ball) -> Ball:
        turned = arrays.transposed(result)
        return -product(turned, g, turned)

    return with_pullback(value, a, back)


def _nearly_overflows(a: Array, math: Arithmetic) -> Array:
    return ~(size(a) < FORMATS[math.dtype].largest * FORMATS[math.dtype].unit)


def product(*factors: Ball) -> Ball:
    """Multiply matrices, with the brackets anywhere. Each way errs by a share of the product of their sizes."""
    first, math = factors[0], factors[0].math
    if len(factors) == 1:
        return first
    mid = _chained([x.mid for x in factors])
    if not math.floating:
        return math.exactly(mid)
    form = FORMATS[math.dtype]
    roundings = sum(x.shape[-1] + 1 for x in factors[:-1]) * (4 if math.dtype in COMPLEX else 1)
    sizes = [x.outer_size() for x in factors]
    outer = _chained(sizes)
    inherited = 0 if all(x.exact for x in factors) else np.abs(outer - _chained([np.abs(x.mid) for x in factors]))
    gain = _chained([np.maximum(size(each), 1) for each in sizes])  # No part of the product is larger.
    rad = inherited + np.expm1(roundings * math.unit) * outer + roundings * math.tiny * gain
    result = Ball(mid, np.where((gain < form.largest / 4) & ~np.isnan(rad), rad, np.inf), math, signed=False)

    def back(g: Ball, place: int) -> Ball:
        return product(*map(turned, factors[:place][::-1]), g, *map(turned, factors[place + 1 :][::-1]))

    turned = functools.cache(arrays.transposed)
    return replace(result, parents=link(*((x, functools.partial(back, place=i)) for i, x in enumerate(factors))))


def mixed(x: Ball, share: Array) -> Ball:
    """Allow this share of each element to leak into every other. Derivatives, in either mode, err in the same way."""
    rows, columns = (x.math.exactly(np.eye(n) + np.zeros(share.shape)).widened(share) for n in x.shape[-2:])
    return product(rows, x, columns)


def _chained(factors: list[Array]) -> Array:
    return functools.reduce(np.matmul, factors)


class Spectrum(NamedTuple):
    """The decomposition `left * values @ adjoint(right)`, with the values in a row."""

    left: Array
    values: Array
    right: Array
    distance: Array  # No value of a correct kernel is farther from these.


def spectrum(matrices: Stack, signed: bool = False) -> Spectrum:
    """Find the singular values, or the `signed` eigenvalues of Hermitian matrices.

    numpy finds them in double precision. No verdict rests on that: by Weyl's inequality they are within the residual of
    the true ones, and the residual is measured here and added to the distance.
    """
    scale = np.where(matrices.norm > 0, matrices.norm, 1)
    unit = matrices.mid / scale
    double = unit.astype(complex if np.iscomplexobj(unit) else float)
    if signed:
        values, left = np.linalg.eigh(double)
        right = left
    else:
        left, values, turned = np.linalg.svd(double, full_matrices=False)
        right = adjoint(turned)
    left, right, values = left.astype(unit.dtype), right.astype(unit.dtype), values[..., None, :]
    skew = sum(size(adjoint(each) @ each - np.eye(values.shape[-1])) for each in (left, right))
    residual = size(left * values @ adjoint(right) - unit) + 2 * skew
    return Spectrum(left, values * scale, right, matrices.distance(SPECTRAL) + residual * matrices.norm)


def spectral_values(a: Ball, signed: bool = False) -> Ball:
    """Return singular values from the largest down, or eigenvalues from the least up.

    Their slopes are free of scale, and a second derivative divides by one gap. So they are judged at any scale.
    """
    matrices = stack(a.constant(), square=signed)
    left, values, right, distance = spectrum(matrices, signed)
    own = np.eye(values.shape[-1], dtype=bool)
    apart = np.where(own, np.inf, np.abs(values - adjoint(values)))
    gaps = np.minimum(apart.min(-2, keepdims=True, initial=np.inf), np.inf if signed else values)

    def over(divisor: Array, where: Array = True) -> Ball:
        blurred = a.math.exactly(np.where(where, divisor, 1)).widened(2 * distance * where)
        return arrays.where(where, 1 / blurred, a.lift(0))

    def turning(h: Ball, u: Ball, v: Ball) -> Ball:
        """Return the pullback of the vectors `u`, whose partners are `v` (Townsend, 2016)."""
        shares, near = product(arrays.transposed(u), h), over(values - adjoint(values), ~own)
        near = near.undecided(anywhere(~(gaps > 4 * distance)))
        if signed:
            return product(u, shares * near, arrays.transposed(v))
        inside = (shares - arrays.transposed(shares)) * (near + over(values + adjoint(values), ~own)) * 0.5
        outside = (h - product(u, shares)) * over(values) if u.shape[-2] > len(own) else a.lift(0)
        return product(product(u, inside) + outside, arrays.transposed(v))

    def back(g: Ball) -> Ball:
        # Davis and Kahan: a vector turns by the distance over its value's gap. At a tie it may be any unit vector.
        turn = np.where(gaps > 4 * distance, 4 * distance / gaps, 2) + matrices.rounding(SPECTRAL)
        u, v = (matrices.ball(each, turn) for each in (left, right))
        return product(
            depending(u, a, lambda h: turning(h, u, v)),
            arrays.where(own, g, g.lift(0)),
            arrays.transposed(depending(v, a, lambda h: arrays.transposed(turning(h, v, u)))),
        )

    return arrays.move(depending(matrices.ball(values, distance), a, back), lambda each: each[..., 0, :])
