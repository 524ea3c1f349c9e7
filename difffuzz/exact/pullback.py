"""Reverse mode on the steps that balls record, and formulas whose values and bounds come from different steps."""

import functools
import graphlib
import operator
from collections.abc import Callable, Sequence

import numpy as np

from difffuzz.case.model import Shape
from difffuzz.case.quick import replace
from difffuzz.exact.arrays import broadcast, broadcast_axes, reshape, total
from difffuzz.exact.ball import Ball, link

Formula = Callable[..., Ball]


def pull_back(result: Ball, cotangent: Ball, variables: Sequence[Ball]) -> list[Ball]:
    """Return the vector-Jacobian product for each variable."""
    sources: dict[Ball, list[Ball]] = {}
    pending = [result]
    while pending:
        if (ball := pending.pop()) not in sources:
            sources[ball] = [] if ball in variables else [parent for parent, _ in ball.parents or ()]
            pending += sources[ball]
    steps, leading = [], set(variables)
    for ball in graphlib.TopologicalSorter(sources).static_order():
        if leading.intersection(sources[ball]):
            leading.add(ball)
            steps += [(ball, parent, back) for parent, back in ball.parents or () if parent in leading]
    shares = {result: [cotangent]}
    for ball, parent, back in reversed(steps):
        shares[ball] = [gathered(shares[ball])]
        shares.setdefault(parent, []).append(_sum_to(back(shares[ball][0]), parent.shape))
    return [gathered(shares[x]) if x in shares else x.math.exactly(np.zeros(x.shape)) for x in variables]


def gathered(shares: list[Ball]) -> Ball:
    """Add up the gradient's shares for a value that is used several times, in any order."""
    together = functools.reduce(operator.add, shares)
    if len(shares) < 3:
        return together
    return together.widened((len(shares) - 2) * together.math.unit * sum(np.abs(each.mid) for each in shares))


def _sum_to(gradient: Ball, shape: Shape) -> Ball:
    """Undo broadcasting."""
    if gradient.shape == shape:
        return gradient
    full = np.broadcast_shapes(gradient.shape, shape)
    return reshape(total(broadcast(gradient, full), broadcast_axes(shape, full)), shape)


def stabilised(usual: Formula, stable: Formula) -> Formula:
    """Make one formula from two that are equal in exact arithmetic: the bounds of `usual`, and the values of `stable`.

    Kernels may follow a formula that cancels, as 1 - tanh² does, and the reference would cancel with it. The same goes
    for the derivatives. Only the precise reference, which is the one that is shown, pays for both formulas. The fast
    one is off by the carrier's share of a bound, which changes no verdict.
    """

    def formula(*operands: Ball) -> Ball:
        if not operands[0].math.precise:
            return usual(*operands)
        variables = [*map(_copied, operands)]  # An operand may be given twice.
        copies = [*map(_copied, variables)]
        return _recentred(usual(*copies), stable(*copies), variables)

    return formula


def _copied(x: Ball) -> Ball:
    """Copy a ball in a step of its own. A formula may widen the copy, and the gradient still reaches `x`."""
    return broadcast(x, x.shape)


def _recentred(usual: Ball, stable: Ball, operands: Sequence[Ball]) -> Ball:
    """Give `usual`, and each of its derivatives, the values of `stable`."""

    @functools.cache
    def gradients(cotangent: Ball) -> list[Ball]:
        seed = _copied(cotangent)
        both = zip(pull_back(usual, _copied(seed), operands), pull_back(stable, _copied(seed), operands))
        return [_recentred(first, second, [*operands, seed]) for first, second in both]

    def back(position: int, cotangent: Ball) -> Ball:
        return gradients(cotangent)[position]

    # Infinities, NaNs, the signs of zeros and the conventions at kinks are those of the usual formula.
    distance = np.abs(stable.mid - usual.mid)
    differs = np.isfinite(distance) & (distance > 0) & (distance <= usual.spread)
    edges = link(*((x, functools.partial(back, position)) for position, x in enumerate(operands)))
    return replace(usual, mid=np.where(differs, stable.mid, usual.mid), parents=edges)
