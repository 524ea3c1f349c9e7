"""Rules by which one call of a reference takes all rows of a case, which is many times as fast as a call for each.

A rule gets the reference, its operands with a first axis that counts the rows, and its parameters. It returns what the
reference does, with that axis first, and each row must get the ball that it would get alone. The call is known to be
valid. If the rule or the reference raises, or the shapes come out wrong, the rows are evaluated one at a time.
"""

from collections.abc import Callable
from typing import Any

from difffuzz.exact import arrays
from difffuzz.exact.ball import Ball
from difffuzz.operators.validate import require

Reference = Callable[..., Any]


def unchanged(reference: Reference, *operands: Ball | None, **params: Any) -> Any:
    """Call a reference that counts axes from the last, and whose operands need no more axes to line up."""
    return reference(*operands, **params)


def stacked(*core_ranks: int) -> Reference:
    """Make the rule for an operator that works on so many last axes of each operand, and broadcasts the others.

    The last of the numbers holds for all further operands.
    """

    def rule(reference: Reference, *operands: Ball | None, **params: Any) -> Any:
        cores = [*core_ranks, *core_ranks[-1:] * len(operands)]
        outer = {x: x.ndim - core for x, core in zip(operands, cores) if x}
        require(min(outer.values()) >= 1, "an operand has too few axes")
        return reference(*(x and _with_axes(x, max(outer.values()) - outer[x]) for x in operands), **params)

    return rule


def _with_axes(x: Ball, count: int) -> Ball:
    """Insert axes of length 1 after the rows."""
    if count and x.parents is not None:  # Alone, its gradient is a rounded sum over them, even if they have length 1.
        x.math.require_one_row()
    return arrays.with_rank(x, x.ndim + count)


broadcasting, on_matrices = stacked(0), stacked(2)


def along_axis(reference: Reference, *operands: Ball | None, axis: arrays.Axes, **params: Any) -> Any:
    """Move the `axis` parameter past the rows. None stands for each of the other axes."""
    rank = max(x.ndim for x in operands if x) - 1
    axes = tuple(each + 1 for each in arrays.axes_of(axis, rank))
    return broadcasting(reference, *operands, axis=axes[0] if isinstance(axis, int) else axes, **params)


def in_the_batch(reference: Callable[..., Ball], *operands: Ball, **params: Any) -> Ball:
    """Join the rows with the first axis, which the operands share, and along which nothing is combined."""
    rows = operands[0].shape[0]
    result = reference(*(arrays.reshape(x, (rows * x.shape[1], *x.shape[2:])) for x in operands), **params)
    return arrays.reshape(result, (rows, result.shape[0] // rows, *result.shape[1:]))
