"""Quantiles by each of numpy's methods. All are a place in the sorted row, between whose elements a line is drawn."""

from collections.abc import Callable
from typing import Any

import numpy as np

from difffuzz.case.dtypes import Array
from difffuzz.case.operator import Part
from difffuzz.case.quick import replace
from difffuzz.exact import arrays
from difffuzz.exact.arrays import Axes, axes_of, move
from difffuzz.exact.ball import Ball, link
from difffuzz.operators.reductions.ranking import discrete, kinked, stable_order, tied
from difffuzz.operators.rows import along_axis
from difffuzz.operators.validate import require

ROUNDINGS = 4  # Of q itself, and of the steps from it to a place; and again of the steps along the line.
SHORT_FRACTION = 16  # A multiple of one over this, times a length, needs no rounding.


def _same(place: Array) -> Array:
    return place


def _midpoint(place: Array) -> Array:
    return (np.floor(place) + np.ceil(place)) / 2


# Hyndman and Fan's alpha and beta, which give the place q (n + 1 - alpha - beta) + alpha - 1, and how it is then moved.
METHODS: dict[str, tuple[float, float, Callable[[Array], Array]]] = {
    "linear": (1, 1, _same),
    "lower": (1, 1, np.floor),
    "higher": (1, 1, np.ceil),
    "nearest": (1, 1, np.rint),
    "midpoint": (1, 1, _midpoint),
    "inverted_cdf": (0, 1, np.ceil),
    "averaged_inverted_cdf": (0, 1, lambda place: _midpoint(place) + 0.5),
    "closest_observation": (0, 1, lambda place: np.rint(place + 1) - 1),
    "interpolated_inverted_cdf": (0, 1, _same),
    "hazen": (0.5, 0.5, _same),
    "weibull": (0, 0, _same),
    "median_unbiased": (1 / 3, 1 / 3, _same),
    "normal_unbiased": (3 / 8, 3 / 8, _same),
}


def _places(q: Array, count: Array, method: str, unit: float) -> tuple[Array, Array]:
    """Return the first and the last place that a kernel may arrive at."""
    alpha, beta, settle = METHODS[method]
    place = q * (count + 1 - np.longdouble(alpha) - beta) + alpha - 1
    exact = (q * SHORT_FRACTION % 1 == 0) & (alpha * SHORT_FRACTION % 1 == 0) & (count * unit * SHORT_FRACTION**2 < 1)
    slack = np.where(exact | (q == 0), 0, ROUNDINGS * unit * (np.abs(place) + (0 if alpha == 1 else 2)))
    if method == "nearest":  # The libraries break a tie in different ways.
        slack = slack + unit
    first, last = (np.clip(settle(place + step), 0, np.maximum(count - 1, 0)) for step in (-slack, slack))
    return first, last


def _on_the_line(ranked: Ball, place: Array) -> tuple[Array, Array]:
    """Return the value at a place, and the size of the two elements that it mixes. On an element, that size is 0."""
    a, b = (np.take_along_axis(ranked.mid[None], end(place).astype(np.int64), -1) for end in (np.floor, np.ceil))
    share = place - np.floor(place)
    return np.where(share == 0, a, a * (1 - share) + b * share), np.where(share == 0, 0, np.abs(a) + np.abs(b))


def _between_places(ranked: Ball, first: Array, last: Array) -> Ball:
    """Bound the values between two places in each sorted row of `ranked`."""
    # The places have an axis for q before that of the rows, and one of length 1 after it.
    math = ranked.math
    (low, below), (high, above) = _on_the_line(ranked, first), _on_the_line(ranked, last)
    size = np.maximum(below, above)
    result = arrays.between(low, high, math).widened(ROUNDINGS * (math.unit * size + math.tiny * (size > 0)))
    result = result.undecided(np.isnan(low + high) | (np.isfinite(size) & (size > math.accumulator.largest)))

    def back(g: Ball) -> Ball:
        steps = np.arange(ranked.shape[-1])
        weights = np.maximum(1 - np.abs((first + last) / 2 - steps), 0)
        slack = ((first - 1 < steps) & (steps < last + 1)) * ((last - first) / 2 + 2 * math.unit * (last % 1 > 0))
        return arrays.total(g * math.exactly(weights).widened(slack.astype(math.carrier)), 0)

    return replace(result, rad=result.rad.astype(math.carrier), parents=link((ranked, back)))


def _quantile(whole: int, skips_nan: bool) -> Callable[..., Ball]:
    """Make a reference whose q goes from 0 to `whole`."""

    def reference(x: Ball, q: float | tuple[float, ...], axis: Axes, keepdims: bool, method: str) -> Ball:
        axes, length, shares = axes_of(axis, x.ndim), arrays.count(x, axis), np.asarray(q, np.longdouble) / whole
        require(length, "no elements have no quantile")
        require(np.all((shares >= 0) & (shares <= 1)), f"q must be from 0 to {whole}")
        require(method in METHODS, f"the methods are {', '.join(METHODS)}")
        rows = move(x, lambda a: np.moveaxis(a, axes, range(-len(axes), 0)).reshape(-1, length))
        order, present = stable_order(rows.mid), np.sum(rows.mid == rows.mid, -1, keepdims=True)
        rows = rows if x.parents is None else kinked(rows, tied(rows.mid, -1))
        places = _places(shares.reshape(-1, 1, 1), present, method, x.math.accumulator.unit)
        result = _between_places(move(rows, lambda a: np.take_along_axis(a, order, -1)), *places)
        if method == "midpoint":  # An element may be added to itself.
            result = result.undecided(np.isfinite(result.mid) & (2 * np.abs(result.mid) > x.math.accumulator.largest))
        result = arrays.where(present < (1 if skips_nan else length), x.lift(np.asarray(np.nan)), result)
        kept = [1 if each in axes else size for each, size in enumerate(x.shape) if keepdims or each not in axes]
        return arrays.reshape(result, (*shares.shape, *kept))

    return reference


def _with_one_q(reference: Callable[..., Ball], x: Ball, **params: Any) -> Any:
    """Take all rows at once, unless an axis for q would come before theirs."""
    require(np.ndim(params["q"]) == 0, "q has an axis")
    return along_axis(reference, x, **params)


OPERATORS = [
    discrete(
        prefix + name, "reduction", "quantile", _quantile(whole, bool(prefix)),
        result="float", derivatives=2, weight=2 if whole == 1 else 0.5,
        params={"q": whole / 2, "axis": None, "keepdims": False, "method": "linear"},
        built_on=(Part(name),) if prefix else (), row_rule=_with_one_q,
    )
    for name, whole in (("quantile", 1), ("percentile", 100))
    for prefix in ("", "nan")
]  # fmt: skip
