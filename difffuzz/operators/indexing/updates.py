"""What an array holds after values have been written to places in it, or combined with what is there."""

from collections.abc import Callable

import numpy as np

from difffuzz.case.dtypes import Array, bits, limits
from difffuzz.case.quick import replace
from difffuzz.exact import arrays
from difffuzz.exact.arrays import move, reshape, where
from difffuzz.exact.ball import ZERO, Ball, depending, link
from difffuzz.operators.indexing.places import NOWHERE, numbered, picked, unsure_at
from difffuzz.operators.reductions.standard import share
from difffuzz.operators.validate import require

Reduce = Callable[[Ball, Array, int], Ball]  # From flat terms, the group of each, and the count of groups.


def written(x: Ball, places: Array, source: Ball) -> Ball:
    """Write `source` to these places, so that the last write to each wins."""
    # Any other may win in a kernel, so `untied` maps it to this one, and its gradient is open.
    require(places.shape == source.shape, f"the source has shape {source.shape}, and its places {places.shape}")
    writers = _last_writers(places, x.mid.size).reshape(x.shape)
    contested = np.append(_counts(places, x.mid.size) > 1, False)[places]
    edges = link((source, lambda g: unsure_at(picked(g, places), contested)))
    return where(writers == NOWHERE, x, replace(picked(source.constant(), writers), parents=edges))


def untied(got: Array, places: Array, source: Array) -> Array:
    """Put the last write in each place of `got` that holds any of the values written to it."""
    if not (places.size and got.size) or got.dtype != source.dtype:
        return got
    held, source = got.take(places.ravel()), source.ravel()
    same = (bits(held) == bits(source)) | ((held != held) & (source != source))
    allowed = _counts(places.ravel()[same], got.size) > 0
    return np.where(allowed, source[_last_writers(places, got.size)], got.ravel()).reshape(got.shape)


def _last_writers(places: Array, size: int) -> Array:
    """Return for each place the number of the last write to it, or `NOWHERE`."""
    writers = np.full(size + 1, NOWHERE)
    np.maximum.at(writers, places.ravel(), np.arange(places.size))
    return writers[:-1]


def _counts(places: Array, size: int) -> Array:
    """Count how often each place occurs."""
    return np.bincount(np.ravel(places) + 1, minlength=size + 1)[1:]


def combined(x: Ball, places: Array, source: Ball, reduction: str, include_self: bool = True) -> Ball:
    """Reduce each element with all the values that are sent to it, in any order. One that gets none stays as it is."""
    require(places.shape == source.shape, f"the source has shape {source.shape}, and its places {places.shape}")
    if reduction not in REDUCTIONS or (reduction == "mean" and not x.math.floating):
        raise ValueError(f"there is no reduction {reduction} in {x.math.dtype}")
    touched = _counts(places, x.mid.size).reshape(x.shape) > 0
    own, sent = touched & include_self, places != NOWHERE
    if reduction in ("prod", "mean"):  # One that gets none may also be worked out as a product or a mean of one term.
        own, touched = own | ~touched, np.ones_like(touched)
    terms = arrays.concatenate([move(x, lambda a: a[own]), move(source, lambda a: a[sent])], 0)
    ranks = np.where(touched, np.cumsum(touched).reshape(x.shape) - 1, NOWHERE)
    groups = ranks.ravel()[np.concatenate([numbered(x.shape)[own], places[sent]])]
    return where(touched, picked(REDUCTIONS[reduction](terms, groups, int(touched.sum())), ranks), x)


def identity(x: Ball, reduction: str) -> Ball:
    """Return what a reduction of nothing gives."""
    low, high = (-np.inf, np.inf) if x.math.floating else limits(x.math.dtype)
    return x.math.exactly({"sum": 0, "prod": 1, "max": low, "min": high}[reduction])


def _by_group(function: np.ufunc, groups: Array, count: int) -> Callable[[Array], Array]:
    """Make a function that reduces each group of values. No group may be empty."""
    order = np.argsort(groups, kind="stable")
    starts = np.searchsorted(groups[order], np.arange(count))
    return lambda values: function.reduceat(values[order], starts)


def _in_place(x: Ball) -> Ball:
    """Take away the wider accumulator: a scatter is defined as one update after another, each stored in the array."""
    return replace(x, math=replace(x.math, narrow=True), parents=None)


def _sums(terms: Ball, groups: Array, count: int) -> Ball:
    sums = arrays.scattered(_in_place(terms), groups, count)
    return replace(sums, math=terms.math, parents=link((terms, lambda g: _handed_out(g, groups))))


def _handed_out(x: Ball, groups: Array) -> Ball:
    """Give each term its group's value: the transpose of `_sums`, whose own transpose keeps to that accumulator."""
    return replace(picked(x.constant(), groups), parents=link((x, lambda g: _sums(g, groups, x.mid.size))))


def _means(terms: Ball, groups: Array, count: int) -> Ball:
    return share(_sums(terms, groups, count), _counts(groups, count))


def _products(terms: Ball, groups: Array, count: int) -> Ball:
    def back(g: Ball) -> Ball:
        zeros = terms.mid == 0
        rest = where(zeros, terms.lift(1), terms)
        # The cotangent meets the whole product first, and that is stored in the dtype.
        scaled = arrays.stored(_products(rest, groups, count) * g, g.math)
        in_group = _counts(groups[zeros], count)[groups]
        # This factor stands for the other zeros, and how it changes with them is not followed.
        others = depending(terms.lift(in_group == zeros), terms, lambda h: unsure_at(h * 0, in_group > 0))
        return _handed_out(scaled, groups) / rest * others

    products = arrays.multiplied(_by_group(np.multiply, groups, count), _in_place(terms))
    return replace(products, math=terms.math, parents=link((terms, back)))


def _extremes(function: np.ufunc) -> Reduce:
    def reduce(terms: Ball, groups: Array, count: int) -> Ball:
        mid = _by_group(function, groups, count)(terms.mid)

        def back(g: Ball) -> Ball:
            # Terms that tie may share the gradient in any way.
            best = terms.mid == mid[groups]
            alone = _counts(groups[best], count)[groups] == 1
            unsure = ~np.isfinite(mid[groups]) | (not terms.exact)
            # JAX keeps the old element's share and then takes it back, in one part for each update.
            updates = _counts(groups, count)[groups] - 1
            part = arrays.zero_to_one(best & alone, best, terms.math).widened(4 * updates * terms.math.unit)
            return _handed_out(g, groups) * part.undecided(unsure)

        rad = ZERO if terms.exact else _by_group(np.maximum, groups, count)(terms.radii)
        return Ball(mid, rad, terms.math, signed=False, parents=link((terms, back)))

    return reduce


def fitted(source: Ball, places: Array) -> Ball:
    """Broadcast a source to the shape of its places."""
    return source if source.shape == places.shape else arrays.broadcast(source, places.shape)


def flat(x: Ball) -> Ball:
    return reshape(x, (x.mid.size,))


REDUCTIONS: dict[str, Reduce] = {
    "sum": _sums,
    "mean": _means,
    "prod": _products,
    "max": _extremes(np.maximum),
    "min": _extremes(np.minimum),
}
