"""Reverse-mode differentiation of balls. Pullbacks are written on balls, so gradients carry bounds too."""

import graphlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from difffuzz.case.model import Shape
from difffuzz.exact.arrays import broadcast, reshape, total
from difffuzz.exact.ball import Ball


def variable(x: Ball) -> Ball:
    return replace(x, parents=())


def pull_back(result: Ball, upstream: Ball, variables: Sequence[Ball]) -> list[Ball]:
    """The vector-Jacobian product for each variable."""
    sources: dict[Ball, list[Ball]] = {}
    pending = [result]
    while pending:
        if (ball := pending.pop()) not in sources:
            sources[ball] = [parent for parent, _ in ball.parents or ()]
            pending += sources[ball]
    gradients = {result: upstream}
    for ball in reversed(list(graphlib.TopologicalSorter(sources).static_order())):
        for parent, back in ball.parents or ():
            share = _sum_to(back(gradients[ball]), parent.shape)
            gradients[parent] = gradients[parent] + share if parent in gradients else share
    return [gradients[x] if x in gradients else x.math.exactly(np.zeros(x.shape)) for x in variables]


def _sum_to(gradient: Ball, shape: Shape) -> Ball:
    """Undo broadcasting."""
    if gradient.shape == shape:
        return gradient
    full = np.broadcast_shapes(gradient.shape, shape)
    padded = (1,) * (len(full) - len(shape)) + shape
    axes = tuple(axis for axis, size in enumerate(full) if size != padded[axis])
    return reshape(total(broadcast(gradient, full), axes), shape)
