"""Reading an image at given positions: `grid_sample`, `map_coordinates`, and `affine_grid`, which makes positions."""

import functools
import itertools
import math
from collections.abc import Sequence

import numpy as np

from difffuzz.case.dtypes import FLOATS, Array
from difffuzz.case.model import Shape
from difffuzz.case.operator import Operator
from difffuzz.case.quick import replace
from difffuzz.exact import arrays
from difffuzz.exact.arrays import move, reshape, where
from difffuzz.exact.ball import Ball, link
from difffuzz.operators.indexing.padding import FOLDS, Fold
from difffuzz.operators.nn import filters
from difffuzz.operators.nn.filters import MOST_SLACK, Filter
from difffuzz.operators.nn.windows import per_axis, require_room
from difffuzz.operators.rows import in_the_batch

# Which sample a tap outside the image reads. -1 stands for a constant.
EDGES: dict[str, Fold] = {
    "constant": lambda taps, size: np.where((taps >= 0) & (taps < size), taps, -1),
    "nearest": FOLDS["edge"],
    "wrap": FOLDS["wrap"],
    "mirror": FOLDS["reflect"],
    "reflect": FOLDS["symmetric"],
}
FILTERS = {"bilinear": filters.LINEAR, "bicubic": filters.SHARP_CUBIC, "nearest": None}
FAR = 2.5  # From so far outside the image, no filter reaches in.
GRID_ROUNDINGS = 4  # In an evenly spaced number from -1 to 1, as roundings of 1.


def _read(image: Ball, taps: Sequence[Array], edge: str, fill: float) -> Ball:
    """Read taps from a batch of images with channels. Each axis's taps have the batch first, and broadcast together."""
    sizes, flat = image.shape[2:], np.zeros((), np.int64)
    for along, size in zip(taps, sizes):
        inner = EDGES[edge](along, size)
        flat = np.where((flat >= 0) & (inner >= 0), flat * size + inner, -1)
    require_room(flat.size * image.shape[1])
    places = flat.reshape(len(flat), 1, math.prod(flat.shape[1:]))

    def gather(a: Array) -> Array:
        found = np.take_along_axis(a.reshape(*a.shape[:2], math.prod(sizes)), places, -1)
        return found.reshape(*a.shape[:2], *flat.shape[1:])

    return where(flat[:, None] >= 0, move(image, gather), image.lift(fill))


def _settled(position: Ball, size: int, edge: str) -> Ball:
    """Bring in positions far outside an image that does not repeat."""
    # There one is as good as another, for the gradient too.
    if edge not in ("constant", "nearest"):
        return position
    below, above = position.mid + position.spread < -FAR, position.mid - position.spread > size - 1 + FAR
    near = where(below | above, position.math.exactly(np.where(below, -FAR, size - 1 + FAR)), position)
    return replace(near, parents=link((position, lambda g: g)))


def _whole(x: Array) -> Array:
    return np.where(np.abs(x) < 2.0**62, x, 0).astype(np.int64)


def _nearest(image: Ball, positions: list[Ball], edge: str, fill: float) -> Ball:
    """Read the nearest sample. Halfway between two, or within a position's rounding of that, either is right."""
    ends = []
    for each in positions:
        slack = np.minimum(each.spread, MOST_SLACK)
        ends.append((_whole(np.ceil(each.mid - slack - 0.5)), _whole(np.floor(each.mid + slack + 0.5))))
    sure = np.all([low == high for low, high in ends], 0)
    return filters.any_of([_read(image, corner, edge, fill) for corner in itertools.product(*ends)], sure[:, None])


def _weighted(image: Ball, positions: list[Ball], kernel: Filter, edge: str, fill: float) -> Ball:
    """Blend the samples round each position."""
    # A position near a whole number may have its taps on either side, so each axis gets a tap more.
    rank, taps, weights = len(positions), [], []
    for axis, each in enumerate(positions):
        shape = (*each.shape, *[1] * rank)
        around = np.arange(-kernel.support, kernel.support + 1).reshape(-1, *[1] * (rank - 1 - axis))
        taps.append(_whole(np.rint(each.mid)).reshape(shape) + around)
        weights.append(kernel(reshape(each, shape) - taps[-1]))
        # So large a position is whole, and a double would take its neighbours for the position itself.
        if (is_beside_huge := (np.abs(each.mid).reshape(shape) >= 2.0**52) & (around != 0)).any():
            weights[-1] = arrays.where(is_beside_huge, each.math.exactly(0), weights[-1])
    samples, product = _read(image, taps, edge, fill), functools.reduce(Ball.__mul__, weights)
    count = (2 * kernel.support + 1) ** rank
    product = reshape(product, (len(image.mid), 1, positions[0].shape[1], count))
    result = filters.blended(reshape(samples, (*samples.shape[:3], count)), product)
    if edge == "constant" or np.isfinite(image.mid).all():
        return result
    # A position may be brought into the image first. Then the sample beside it is read, with no weight.
    centres = [_whole(np.rint(each.mid)).reshape(*each.shape, *[1] * rank) for each in positions]
    beside = [EDGES[edge](centre, size) + along - centre for centre, along, size in zip(centres, taps, image.shape[2:])]
    nonfinite = ~np.isfinite(_read(image, beside, "nearest", 0).mid).reshape(*result.shape, count)
    return result.undecided(nonfinite.any(-1) & np.isfinite(result.mid))


def _sampled(image: Ball, positions: list[Ball], kernel: Filter | None, edge: str, fill: float = 0.0) -> Ball:
    """Read images at positions. Each axis's positions are a matrix, with a row for each image."""
    if 0 in image.shape[2:]:
        raise ValueError("the image is empty")
    nonfinite = np.any([~np.isfinite(each.mid) for each in positions], 0)
    positions = [_settled(each, size, edge) for each, size in zip(positions, image.shape[2:])]
    lost = np.any([~(each.radii < MOST_SLACK) | (np.abs(each.mid) >= 2.0**62) for each in positions], 0)
    result = _weighted(image, positions, kernel, edge, fill) if kernel else _nearest(image, positions, edge, fill)
    return result.either_zero().undecided((nonfinite | lost)[:, None])


def grid_sample(rank: int, x: Ball, grid: Ball, mode: str, padding_mode: str, align_corners: bool) -> Ball:
    """Read images at a grid, whose last axis names the image's axes from the last to the first, each from -1 to 1."""
    edges = {"zeros": "constant", "border": "nearest", "reflection": "mirror" if align_corners else "reflect"}
    if mode not in FILTERS or padding_mode not in edges or (mode == "bicubic" and rank != 2):
        raise ValueError("there is no such mode or padding")
    if not x.ndim == grid.ndim == rank + 2 or grid.shape[-1] != rank or grid.shape[0] != x.shape[0]:
        raise ValueError(f"the input and the grid must have one batch, and {rank} spatial axes")
    points, positions = reshape(grid, (x.shape[0], math.prod(grid.shape[1:-1]), rank)), []
    for axis, size in enumerate(x.shape[2:]):
        shifted = arrays.take(points, rank - 1 - axis, -1) + 1
        position = shifted * ((size - 1) / 2) if align_corners else arrays.stored(shifted * size, x.math) * 0.5 - 0.5
        if padding_mode == "reflection":  # It is shifted, reduced by a period of twice the size, and shifted back.
            position = position.widened(x.math.unit * (2 * np.abs(position.mid) + 2 * size))
        positions.append(position)
    result = _sampled(x, positions, FILTERS[mode], edges[padding_mode])
    return reshape(result, (*x.shape[:2], *grid.shape[1:-1]))


def map_coordinates(x: Ball, coordinates: Ball, order: int, mode: str, cval: float) -> Ball:
    """Read an array at coordinates, with JAX's edges, at which a filter blends the image with what lies outside."""
    if order not in (0, 1) or mode not in EDGES or not x.ndim or coordinates.shape[:1] != (x.ndim,):
        raise ValueError("it takes an order of 0 or 1, a known mode, and coordinates for each axis")
    points = reshape(coordinates, (x.ndim, 1, math.prod(coordinates.shape[1:])))
    positions = [arrays.take(points, axis, 0) for axis in range(x.ndim)]
    result = _sampled(reshape(x, (1, 1, *x.shape)), positions, filters.LINEAR if order else None, mode, cval)
    return reshape(result, coordinates.shape[1:])


def affine_grid(theta: Ball, size: Shape, align_corners: bool) -> Ball:
    """Make a grid of positions. `size` has the spatial axes alone, and one of length 1 is sampled at its centre."""
    rank = len(size)
    if rank not in (2, 3) or theta.shape[1:] != (rank, rank + 1) or not theta.shape[0]:
        raise ValueError("it takes a batch of 2×3 or 3×4 matrices, and a size for two or three axes")
    require_room(math.prod(per_axis(size, rank)) * theta.mid.size)
    lines = [(2 * np.arange(n, dtype=np.longdouble) + 1 - n) / max(n - 1 if align_corners else n, 1) for n in size]
    columns = [*np.meshgrid(*lines, indexing="ij")[::-1], np.ones(size)]
    base = theta.math.exactly(np.stack(columns, -1).reshape(-1, rank + 1))
    base = base.widened(GRID_ROUNDINGS * theta.math.unit * (np.array([*size[::-1], 1]) > 1))
    return reshape(arrays.matmul(base, arrays.transposed(theta)), (theta.shape[0], *size, rank))


GRID = {"mode": "bilinear", "padding_mode": "zeros", "align_corners": False}
OPERATORS = [
    *(
        Operator(
            f"grid_sample{rank}d", "sampling", "grid_sample", functools.partial(grid_sample, rank), FLOATS,
            params=GRID, rank=rank, derivatives=2, points=(-1, 0, 1), weight=weight, row_rule=in_the_batch,
        )
        for rank, weight in ((2, 6), (3, 4))
    ),
    Operator(
        "map_coordinates", "sampling", "map_coordinates", map_coordinates, FLOATS,
        params={"order": 1, "mode": "constant", "cval": 0.0}, derivatives=2, weight=3,
    ),
    Operator(
        "affine_grid", "sampling", "affine_grid", affine_grid, FLOATS,
        params={"size": (2, 2), "align_corners": False}, derivatives=2, row_rule=in_the_batch,
    ),
]  # fmt: skip
