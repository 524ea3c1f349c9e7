"""Losses over scores for classes, which lie along the second axis, or along the only one."""

import math

import numpy as np

from difffuzz.case.dtypes import Array
from difffuzz.case.operator import Part
from difffuzz.exact.arrays import move, reshape, total, with_rank
from difffuzz.exact.ball import Ball
from difffuzz.operators.elementwise.parts import instead
from difffuzz.operators.nn.criteria import (
    averaged,
    criterion,
    hinge,
    reduced,
    row_total,
    stored,
    undefined_with,
    weighted,
)
from difffuzz.operators.nn.softmax import log_softmax
from difffuzz.operators.nn.windows import require_room
from difffuzz.operators.rows import unchanged
from difffuzz.operators.validate import require


def _classes_last(x: Ball, weight: Ball | None = None) -> Ball:
    scores = move(x, lambda a: np.moveaxis(a, min(x.math.row_axes + 1, a.ndim - 1), -1))
    if not scores.shape[-1] or (weight is not None and weight.row_shape != scores.shape[-1:]):
        raise ValueError("there must be a class, and one weight for each")
    return scores


def _labels(target: Ball, shape: tuple[int, ...]) -> Array:
    require(not target.math.floating and target.shape == shape, f"the target must hold integers, in the shape {shape}")
    return target.mid.astype(np.int64)


def _picked(scores: Ball, labels: Array) -> Ball:
    return move(scores, lambda a: np.take_along_axis(a, labels[..., None], -1)[..., 0])


def _weights_of(labels: Array, weight: Ball | None) -> Ball | None:
    """Look up the weight of each label's class."""
    if weight is None:
        return None
    places = labels.reshape(*weight.rows, math.prod(labels.shape[len(weight.rows) :]))
    return move(weight, lambda a: np.take_along_axis(a, places, -1).reshape(labels.shape))


def _by_class(scores: Ball, weight: Ball | None) -> Ball:
    """Scale the scores of each class by its weight."""
    return stored(weighted(scores, weight and with_rank(weight, scores.ndim)))


def _likelihood(
    logs: Ball, target: Ball, weight: Ball | None, ignore_index: int, reduction: str, smoothing: float = 0
) -> Ball:
    """Return the negative log-likelihood. A mean is over the weights of the targets that count, with smoothing too."""
    classes, labels = logs.shape[-1], _labels(target, logs.shape[:-1])
    ignored, outside = labels == ignore_index, (labels < 0) | (labels >= classes)
    labels = np.where(outside, 0, labels)
    weights = _weights_of(labels, weight)
    losses = weighted(-_picked(logs, labels), weights)
    if smoothing:
        spread = -total(_by_class(logs, weight), -1)
        losses = stored(losses) * (1 - smoothing) + spread * (smoothing / classes)
        losses = losses.widened(2 * logs.math.unit * np.abs(losses.mid))  # Each part may be reduced by itself.
    counted = instead(ignored, 0, weights or logs.lift(np.ones(labels.shape)))
    return undefined_with(reduced(instead(ignored, 0, losses), reduction, counted), outside & ~ignored)


def nll_loss(x: Ball, target: Ball, weight: Ball | None = None, *, ignore_index: int, reduction: str) -> Ball:
    return _likelihood(_classes_last(x, weight), target, weight, ignore_index, reduction)


def _logs(x: Ball, weight: Ball | None, label_smoothing: float) -> Ball:
    """Check the parameters, and return the log-probabilities with the classes last."""
    require(0 <= label_smoothing <= 1, "label_smoothing must be from 0 to 1")
    return stored(log_softmax(_classes_last(x, weight), -1))


def cross_entropy(
    x: Ball, target: Ball, weight: Ball | None = None, *, ignore_index: int, label_smoothing: float, reduction: str
) -> Ball:
    return _likelihood(_logs(x, weight, label_smoothing), target, weight, ignore_index, reduction, label_smoothing)


def soft_cross_entropy(
    x: Ball, target: Ball, weight: Ball | None = None, *, label_smoothing: float, reduction: str
) -> Ball:
    """Take a probability for each class as the target. A mean is over the samples, whatever the weights."""
    require(target.shape == x.shape, "the probabilities must have the shape of the scores")
    logs, chances = _logs(x, weight, label_smoothing), _classes_last(target)
    if label_smoothing:
        chances = stored(chances * (1 - label_smoothing) + label_smoothing / logs.shape[-1])
    terms = (logs * chances).undecided(np.isinf(logs.mid) & (chances.mid == 0))  # NaN, or 0 by convention.
    terms = -_by_class(terms, weight)
    if reduction == "mean":
        return averaged(row_total(terms), math.prod(logs.row_shape[:-1]))
    return total(terms, -1) if reduction == "none" else reduced(terms, reduction)


def _shortfall(margin: float, right: Ball, other: Ball) -> Ball:
    """Return max(margin - right + other, 0). The three terms may be added in any order."""
    gap = (margin - right) + other
    return hinge(stored(gap.widened(gap.math.unit * (np.abs(other.mid) + abs(margin)))))


def _rows(x: Ball, weight: Ball | None = None) -> int:
    """Check that the scores are a vector or a matrix, and return the number of classes."""
    require(len(x.row_shape) in (1, 2), "the scores must be a vector or a matrix")
    return _classes_last(x, weight).shape[-1]


def multi_margin_loss(
    x: Ball, target: Ball, weight: Ball | None = None, *, p: int, margin: float, reduction: str
) -> Ball:
    require(p in (1, 2), "p must be 1 or 2")
    classes, labels = _rows(x, weight), _labels(target, x.shape[:-1])
    outside = (labels < 0) | (labels >= classes)
    labels = np.where(outside, 0, labels)[..., None]
    gaps = _shortfall(margin, move(x, lambda a: np.take_along_axis(a, labels, -1)), x)
    terms = weighted(gaps * gaps if p == 2 else gaps, _weights_of(labels, weight))
    losses = averaged(total(stored(instead(labels == np.arange(classes), 0, terms)), -1), classes)
    return undefined_with(reduced(losses, reduction), outside)


def multilabel_margin_loss(x: Ball, target: Ball, *, reduction: str) -> Ball:
    """Add up the shortfalls of each row's labels, which end at its first -1."""
    classes, labels = _rows(x), _labels(target, x.shape)
    outside = (labels < -1) | (labels >= classes)
    listed = np.logical_and.accumulate((labels >= 0) & ~outside, -1)
    most = int(listed.sum(-1).max(initial=0))
    require_room(x.mid.size * most)
    listed, labels = listed[..., :most, None], np.where(listed, labels, 0)[..., :most, None]
    counted = listed & ~np.any(listed & (labels == np.arange(classes)), -2, keepdims=True)
    scores = reshape(x, (*x.shape[:-1], 1, classes))
    labels = np.broadcast_to(labels, counted.shape)  # All that a repeated label's gradient gathers is then one sum.
    gaps = _shortfall(1, move(scores, lambda a: np.take_along_axis(a, labels, -1)), scores)
    return undefined_with(reduced(averaged(total(instead(~counted, 0, gaps), (-2, -1)), classes), reduction), outside)


LABELLED = {"unpromoted": (1,), "constants": (2,), "row_rule": unchanged}
IGNORING, SMOOTHING = {"ignore_index": -100}, {"label_smoothing": 0.0}
OPERATORS = [
    criterion(nll_loss, "loss", "labelled", IGNORING, **LABELLED, weight=4),
    criterion(
        cross_entropy, "loss", "labelled", IGNORING | SMOOTHING, **LABELLED, weight=8, built_on=(Part("log_softmax"),),
    ),
    criterion(soft_cross_entropy, "loss", "soft_labelled", SMOOTHING, weight=4, row_rule=unchanged),
    criterion(multi_margin_loss, "loss", "labelled", {"p": 1, "margin": 1.0}, **LABELLED),
    criterion(multilabel_margin_loss, "loss", "multilabelled", {}, unpromoted=(1,), row_rule=None),
]  # fmt: skip
