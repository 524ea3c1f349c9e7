"""Draw functions for losses and distances."""

import functools
import math
from dataclasses import replace
from typing import Any

import numpy as np

from difffuzz.case.dtypes import Array
from difffuzz.case.model import Shape
from difffuzz.case.operator import Operator
from difffuzz.case.picks import Pick
from difffuzz.strategies import shapes
from difffuzz.strategies.families.common import settings
from difffuzz.strategies.template import Domain, Slot, Step, maybe_reversed, one_in

MaybeDomain = Domain | None
ORDERS = (2.0, 2.0, 2.0, 1.0, 1.0, "inf", "inf", 0.0, 0.5, 1.5, 2.5, 3.0, 4.0)
FLAG = (False, True)
SETTINGS: dict[str, tuple[Any, ...]] = {
    "reduction": ("mean", "mean", "none", "none", "sum"),
    "beta": (1.0, 1.0, 0.5, 2.0, 0.1, 10.0, 0.0),
    "delta": (1.0, 1.0, 0.5, 2.0, 0.1, 10.0),
    "margin": (1.0, 0.0, 0.5, 0.3, 2.0, -0.5),
    "label_smoothing": (0.0, 0.0, 0.0, 0.1, 0.1, 0.5, 1.0),
    "p": (*ORDERS, -1.0, -2.0, "neg_inf"),
    "use_product": ("if_necessary", "if_necessary", "always", "never"),
    **dict.fromkeys(("log_target", "log_input", "full", "swap", "keepdims"), FLAG),
}
SETTINGS_BY_OPERATOR: dict[str, dict[str, tuple[Any, ...]]] = {
    "kl_div": {"reduction": (*SETTINGS["reduction"], "batchmean", "batchmean")},
    "multi_margin_loss": {"p": (1, 2)},
    "triplet_margin_loss": {"margin": (1.0, 1.0, 0.5, 0.3, 2.0, 10.0)},
    "cdist": {"p": (2.0, 2.0, *ORDERS)},
    "pdist": {"p": ORDERS},
}
CLASSES = (2, 3, 3, 5, 10, 17, 1)
POINTS = (2, 3, 3, 4, 5, 8, 9, 17, 25, 26, 33, 70, 1, 0)
POWER_WORK = 5  # Of one element's power, in the units of `shapes.MOST_WORK`.


def _settings(pick: Pick, op: Operator) -> dict[str, Any]:
    eps = (*(op.params.get("eps"),) * 4, 1e-3, 0.5, 2.0, 0.0)
    return settings(pick, op, {**SETTINGS, "eps": eps, **SETTINGS_BY_OPERATOR.get(op.name, {})})


def _probabilities(values: Array) -> Array:
    """Map values into 0 to 1. Whole numbers give the two ends."""
    size = np.abs(np.nan_to_num(values, posinf=1, neginf=0))
    return np.where(size <= 1, size, np.abs((size + 1) % 2 - 1))


def _inner_probabilities(values: Array) -> Array:
    """Map values into 0.01 to 0.99."""
    return _probabilities(values * 0.3) * 0.98 + 0.01


def _truths(values: Array) -> Array:
    return values > 0


def _signs(values: Array) -> Array:
    return np.where(values > 0, 1, -1)


def _moderate(values: Array) -> Array:
    """Map finite values to where an exponential fits even float16."""
    return np.where(np.isfinite(values), np.fmod(values, 8), values)


def _positive(values: Array) -> Array:
    return np.abs(values) + 0.25


TARGETS: tuple[MaybeDomain, ...] = (_probabilities, _probabilities, _truths, _inner_probabilities)
EXPONENTS: tuple[MaybeDomain, ...] = (_moderate, _moderate, None)
SIZES: tuple[MaybeDomain, ...] = (np.abs, _positive)
WEIGHTS: tuple[MaybeDomain, ...] = (_positive, np.abs, np.abs, _probabilities, None)
# By operator: for each operand the domains to choose among (None allows any value), and how many weights may follow.
OPERANDS: dict[str, tuple[tuple[tuple[MaybeDomain, ...], ...], int]] = {
    **dict.fromkeys(("mse_loss", "l1_loss", "huber_loss"), (((None,), (None,)), 1)),
    "smooth_l1_loss": (((None,), (None,)), 0),
    "binary_cross_entropy": (((_inner_probabilities, _inner_probabilities, _probabilities), TARGETS), 1),
    "binary_cross_entropy_with_logits": (((None,), (*TARGETS, None)), 2),
    "kl_div": (((None,), (*TARGETS, np.abs, np.abs)), 0),
    "poisson_nll_loss": ((EXPONENTS, (np.abs, np.abs, _positive, None)), 0),
    "gaussian_nll_loss": (((None,), (None,), SIZES), 0),
    "soft_margin_loss": (((None,), (_signs, _signs, _moderate)), 0),
    "margin_ranking_loss": (((None,), (None,), (_signs, _signs, None)), 0),
    "hinge_embedding_loss": (((None,), (_signs,)), 0),
    "multilabel_soft_margin_loss": (((None,), TARGETS), 1),
}
BROADCASTING = ("mse_loss", "l1_loss", "smooth_l1_loss", "huber_loss", "kl_div", "hinge_embedding_loss")


def _weight(pick: Pick, shape: Shape, dtype: str) -> Slot | None:
    return Slot(shape, dtype, domain=pick(WEIGHTS)) if one_in(pick, 2) else None


def _with_a_unit_axis(pick: Pick, shape: Shape) -> Shape:
    axis = pick(range(len(shape))) if shape else None
    return tuple(1 if each == axis else size for each, size in enumerate(shape))


def elementwise_loss(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw a prediction, a target and any weights, each in the domain that `OPERANDS` gives it."""
    (options, weights), params = OPERANDS[op.name], _settings(pick, op)
    shape = shapes.shape(pick, shapes.RANKS) if op.name == "multilabel_soft_margin_loss" else shapes.shape(pick)
    domains, sizes = [pick(each) for each in options], [shape] * len(options)
    if params.get("log_target"):
        domains[1] = pick(EXPONENTS)
    if params.get("log_input") is False:
        domains[0] = pick(SIZES)
    if op.name in BROADCASTING and one_in(pick, 8):
        sizes[1], weights = shapes.broadcastable(pick, shape), 0
    elif len(sizes) == 3 and one_in(pick, 3):
        sizes[2] = shape[:-1] if "eps" in params and one_in(pick, 2) else _with_a_unit_axis(pick, shape)
    full_size = op.name in BROADCASTING  # In these the target may broadcast, but a weight may not.
    extras = [
        _weight(pick, shape if full_size else pick((shape, shape[-1:], shapes.broadcastable(pick, shape))), dtype)
        for _ in range(weights)
    ]
    return Step(op, (*(Slot(size, dtype, domain=each) for size, each in zip(sizes, domains)), *extras), params)


def _scores(pick: Pick, ranks: tuple[int, ...], most: int = shapes.MOST_ELEMENTS) -> tuple[Shape, int]:
    """Draw a shape and its axis of classes. Often there are few classes, and the rows or the positions are many."""
    shape = list(shapes.shape(pick, ranks, most))
    axis = min(1, len(shape) - 1)
    if axis and shapes.requested(pick) is None and one_in(pick, 2):
        shape[0] = max(shape[:2])
        shape[1] = pick([n for n in CLASSES if n == 1 or n * math.prod(shape[2:]) * shape[0] <= most])
    shape[axis] = shape[axis] or 1
    return tuple(shape), axis


def _labels(classes: int, ignored: int | None, every: int, values: Array) -> Array:
    """Map integers to classes, and one in `every` to the ignored label."""
    labels = values.astype(np.int64) % classes
    return labels if ignored is None else np.where(values % every == every - 1, ignored, labels)


SCORE_RANKS = (2, 2, 2, 2, 2, 3, 3, 4, 4, 5, 6, 1)


def labelled(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw scores, and one class for each row of them."""
    ignoring, params = "ignore_index" in op.params, _settings(pick, op)
    shape, axis = _scores(pick, SCORE_RANKS if ignoring else (2, 2, 2, 2, 1))
    classes, ignored = shape[axis], None
    if ignoring:
        params["ignore_index"] = pick((-100, -100, -100, -1, 0, 1, classes - 1, classes, 255))
        ignored = pick((params["ignore_index"], params["ignore_index"], None))
    narrow = ignoring and len(shape) < 3 and classes < 256 and (ignored or 0) >= 0 and one_in(pick, 5)
    domain = functools.partial(_labels, classes, ignored, pick((3, 3, 7, 7, 7, 7, 7, 2, 1)))
    target = Slot(shape[:axis] + shape[axis + 1 :], "uint8" if narrow else "int64", domain=domain)
    return Step(op, (Slot(shape, dtype), target, _weight(pick, (classes,), dtype)), params)


def soft_labelled(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw scores, and a probability for each class."""
    shape, axis = _scores(pick, SCORE_RANKS)

    def distribution(values: Array) -> Array:
        shares = _inner_probabilities(values).astype(np.float64)
        return shares / shares.sum(axis - len(shape), keepdims=True)

    target = Slot(shape, dtype, domain=pick((distribution, distribution, distribution, *TARGETS, None)))
    return Step(op, (Slot(shape, dtype), target, _weight(pick, (shape[axis],), dtype)), _settings(pick, op))


def multilabelled(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw scores, and a list of classes for each row of them."""
    shape, axis = _scores(pick, (2, 2, 2, 2, 1), 40_001 if shapes.wants_many(pick) else 10_000)
    classes, most = shape[axis], pick((1, 2, 3, 5, 17))

    def listed(values: Array) -> Array:
        """End the list with -1. What follows that does not count, and is left as it is."""
        return np.where(np.arange(classes) == most, -1, _labels(classes, -1, 7, values))

    return Step(op, (Slot(shape, dtype), Slot(shape, "int64", domain=listed)), _settings(pick, op))


def _partner(pick: Pick, x: Slot, same_rank: bool = False) -> Slot:
    if not one_in(pick, 5):
        return Slot(x.shape, x.dtype)
    return Slot(_with_a_unit_axis(pick, x.shape) if same_rank else shapes.broadcastable(pick, x.shape), x.dtype)


def _vectors(pick: Pick, dtype: str, params: dict[str, Any], ranks: tuple[int, ...] = shapes.RANKS) -> Slot:
    """Draw a stack of vectors. They are not empty if the norm takes the largest or the smallest element."""
    shape, p = shapes.shape(pick, ranks), params.get("p", 2)
    return Slot(tuple(size or 1 for size in shape) if isinstance(p, str) or p < 0 else shape, dtype)


def along_an_axis(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw vectors along an axis: one stack to normalise, or two to compare."""
    params = _settings(pick, op)
    x = _vectors(pick, dtype, params)
    params["axis"] = pick((x.shape.index(max(x.shape)), shapes.axis(pick, len(x.shape))))
    return Step(op, (x,) if "p" in params else maybe_reversed(pick, (x, _partner(pick, x)), 2), params)


def paired_rows(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw two stacks of vectors that are compared row by row, or three for a triplet loss."""
    params = _settings(pick, op)
    x, triplet = _vectors(pick, dtype, params), "swap" in params
    return Step(op, (x, *(_partner(pick, x, triplet) for _ in range(2 if triplet else 1))), params)


def _small(values: Array) -> Array:
    """Map values to where a squared length fits float16."""
    return _moderate(values) / 2


def _some_negated(values: Array) -> Array:
    """Negate every third element. Vectors from one recipe are often parallel, and then 1 - cos is all rounding."""
    return np.where(np.arange(values.shape[-1]) % 3 == 1, -values, values)


def embeddings(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw two stacks of vectors, and a sign that says whether each pair should be alike."""
    shape = shapes.shape(pick, (2, 2, 2, 2, 1))
    shape = shape[::-1] if shape[-1] == 1 else shape  # A vector of one element has hardly a direction.
    x = Slot(shape, dtype, domain=_small if dtype == "float16" and not one_in(pick, 4) else None)
    negated = Slot(shape, dtype, domain=lambda values: _some_negated(x.domain(values) if x.domain else values))
    other = replace(x) if one_in(pick, 4) else negated
    return Step(op, (x, other, Slot(x.shape[:-1], dtype, domain=_signs)), _settings(pick, op))


def all_rows(pick: Pick, op: Operator, dtype: str) -> Step:
    """Draw two sets of points for `cdist`, or one for `pdist`. Each pair of points gets a distance."""
    one_set = "use_product" not in op.params
    rows = pick(POINTS)
    others = rows if one_set else pick(POINTS)
    batch = () if one_set else pick(((), (), (), (), (2,), (3,), (1,), (2, 3), (0,)))
    most_width = pick((10_000, 10_000, 10_000, 100_000)) // max(rows * others * math.prod(batch), 1)
    width = pick([n for n in (*shapes.TINY * 3, 0, *shapes.VECTOR, 257, 1025, 4099) if n <= max(most_width, 2)])

    def size(batch: Shape, width: Shape, rows: Shape, others: Shape) -> int:
        return shapes.volume(batch, width, rows if one_set else max(rows, others))

    def work(batch: Shape, width: Shape, rows: Shape, others: Shape) -> int:
        return POWER_WORK * shapes.volume(batch, width, rows, rows if one_set else others)

    batch, (width,), (rows,), (others,) = shapes.fitted(
        pick, batch, (width,), (rows,), (others,),
        size=size, work=work, growing=2 if one_set else 4, may_be_empty=range(len(batch) + (2 if one_set else 3)),
    )  # fmt: skip
    a = Slot((*batch, rows, width), dtype)
    b = Slot((*pick((batch, shapes.broadcastable(pick, batch))), others, width), dtype)
    return Step(op, (a,) if one_set else maybe_reversed(pick, (a, b), 2), _settings(pick, op))
