"""Operators that put elements into bins."""

from typing import Any

import numpy as np

from difffuzz.case.dtypes import BOOL, FLOATS, INTEGERS, NUMBERS, Array, cast
from difffuzz.exact import arrays
from difffuzz.exact import functions as f
from difffuzz.exact.arrays import move
from difffuzz.exact.ball import Arithmetic, Ball
from difffuzz.operators.creation import LINE_ROUNDINGS, MOST_CREATED, evenly, floats_for
from difffuzz.operators.reductions.ranking import discrete, whole
from difffuzz.operators.validate import require

Range = tuple[float, float] | None


def as_floats(x: Ball) -> Ball:
    """Convert integers as a kernel may: rounded, or not."""
    if x.math.floating:
        return x
    math, values = floats_for(x.math), x.mid.astype(np.longdouble)
    return math.exactly(values).widened(np.abs(cast(values, math.dtype) - values).astype(math.carrier) + x.spread)


def even_edges(x: Ball, bins: int, range: Range) -> Ball:
    """Space edges over the values' own range, unless one is given. A range of one point grows by a half each way."""
    require(0 < bins <= MOST_CREATED, "it needs a positive number of bins")
    require(range is None or range[0] <= range[1], "the range runs backwards")
    low, high = range or ((x.mid.min(), x.mid.max()) if x.mid.size else (0, 1))
    margin = 0.5 if low == high else 0.0
    edges = evenly(x.math, low - margin, high + margin, bins + 1)
    edges = edges.widened(np.abs(cast(edges.mid, x.math.dtype) - edges.mid))
    return edges.undefined_at(np.full(bins + 1, not np.isfinite(high - low)))


def _summed_into(bins: Array, count: int, weights: Ball | None, math: Arithmetic) -> Ball:
    """Add up the counts or weights of each bin. Bins count from 1, with one more at each end for what falls outside."""
    if weights is None:
        return math.exactly(np.bincount(bins, minlength=count + 2)[1:-1])
    require(weights.math.floating, "the weights must be floats")
    return move(arrays.scattered(arrays.reshape(weights, (-1,)), bins, count + 2), lambda a: a[1:-1])


def _bins_in_reach(x: Ball, edges: Ball) -> tuple[Array, Array]:
    """Return the first and the last bin that each element may fall into."""
    # The last bin has its upper edge, and NaN is beyond it.

    def search(values: Array, ends: Array) -> Array:
        return np.where(values <= ends[-1], np.searchsorted(ends[:-1], values, "right"), len(ends))

    low, high = np.minimum.accumulate((edges.mid - edges.radii)[::-1])[::-1], edges.mid + edges.radii
    return search(x.mid - x.radii, np.maximum.accumulate(high)), search(x.mid + x.radii, low)


def histogram(
    x: Ball, edges: Ball | None = None, weights: Ball | None = None, *, bins: int, range: Range, density: bool
) -> Ball:
    """Count elements into bins. A bin is undecided if rounding could move an element across one of its edges."""
    require(weights is None or weights.shape == x.shape, "it needs a weight for each element")
    x = arrays.reshape(as_floats(x), (-1,))
    even, edges = edges is None, even_edges(x, bins, range) if edges is None else as_floats(edges)
    require(edges.ndim == 1 and edges.mid.size > 1, "it needs two edges or more")
    count, (first, last) = edges.mid.size - 1, _bins_in_reach(x, edges)
    if even:  # A bin may be worked out from the distance to the first edge. That is exact only on an exact edge.
        size = np.abs(edges.mid[[0, -1]]).sum()
        blurred = _bins_in_reach(x, edges.widened(np.pad(np.full(count - 1, LINE_ROUNDINGS * x.math.unit * size), 1)))
        first, last = np.where(np.isin(x.mid, edges.mid[edges.radii == 0]), (first, last), blurred)
        edges = edges.undecided(size * count > x.math.accumulator.largest)
    opened, closed = (np.bincount(each[first < last], minlength=count + 3) for each in (first, last + 1))
    unsure = np.cumsum(opened - closed)[1 : count + 1] > 0
    result = _summed_into(first, count, weights, x.math).undecided(unsure | np.isinf(edges.radii).any())
    if density:
        widths = move(edges, lambda a: a[1:]) - move(edges, lambda a: a[:-1])
        mass = arrays.total(result)
        result = f.within(result / widths / mass, 2).widened(x.math.tiny / np.abs(mass.mid))
        result = result.undecided(~np.isfinite(result.mid) | np.isinf((widths * mass).spread))
    return result.either_zero().undefined_at(np.full(count, not np.all(edges.mid[:-1] <= edges.mid[1:])))


def histc(x: Ball, bins: int, range: Range) -> Ball:
    require(range is None or range[0] < range[1], "the range is empty")
    return histogram(x, bins=bins, range=range, density=False)


def bincount(x: Ball, weights: Ball | None = None, *, minlength: int) -> Ball:
    require(x.ndim == 1 and not x.math.floating and np.all(x.mid >= 0), "it counts a vector of natural numbers")
    require(weights is None or weights.shape == x.shape, "it needs a weight for each element")
    count = max(minlength, int(x.mid.max()) + 1 if x.mid.size else 0)
    require(minlength >= 0 and count <= MOST_CREATED, f"it may have from 0 to {MOST_CREATED} bins")
    return _summed_into(x.mid.astype(np.int64) + 1, count, weights, floats_for(x.math))


def _bucket(x: Ball, edges: Ball, closed_above: bool, may_fall: bool) -> Ball:
    """Find each element's place among the edges, which must rise unless they `may_fall`."""
    require(edges.ndim == 1, "the edges must be a vector")
    falls = may_fall and edges.mid.size > 0 and bool(edges.mid[0] > edges.mid[-1])
    rising = edges.mid[::-1] if falls else edges.mid
    places = np.searchsorted(rising, x.mid, "left" if closed_above else "right")
    in_order = np.all(rising[:-1] <= rising[1:]) and np.all(rising == rising)
    return whole(len(rising) - places if falls else places).undefined_at(np.asarray((x.mid != x.mid) | (not in_order)))


def digitize(x: Ball, edges: Ball, right: bool) -> Ball:
    return _bucket(x, edges, right, may_fall=True)


def bucketize(x: Ball, edges: Ball, right: bool) -> Ball:
    """Find each element's bucket. `right` is the side that a search takes, which is the opposite of `digitize`'s."""
    return _bucket(x, edges, not right, may_fall=False)


EVEN = {"bins": 10, "range": None}
BUCKETS: dict[str, Any] = {"result": "index", "params": {"right": False}}

# Counts are integers in one library and floats in another, so the operands keep their own dtypes.
OPERATORS = [
    discrete(
        "histogram", "histogram", "histogram", histogram,
        result="sum", params={**EVEN, "density": False}, unpromoted=(0, 1, 2), weight=3,
    ),
    discrete("histc", "histogram", "binned", histc, dtypes=FLOATS, params=EVEN),
    discrete(
        "histogram_bin_edges", "histogram", "binned", even_edges,
        result="float", params=EVEN, weight=0.5,
    ),
    discrete(
        "bincount", "histogram", "bincount", bincount,
        dtypes=INTEGERS + BOOL, result="sum", params={"minlength": 0}, unpromoted=(0, 1), ragged=True, weight=2,
    ),
    discrete("digitize", "histogram", "buckets", digitize, **BUCKETS),
    discrete("bucketize", "histogram", "buckets", bucketize, dtypes=NUMBERS, **BUCKETS),
]  # fmt: skip
