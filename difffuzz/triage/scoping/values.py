"""The experiments on the values of whole arrays."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from difffuzz.case.dtypes import Array
from difffuzz.case.model import Case, View
from difffuzz.oracle.discrepancy import FATAL
from difffuzz.scopes import candidates
from difffuzz.scopes.facts import Key
from difffuzz.triage.scoping.experiments import BY_CHANCE, MOST_VARIED, RANDOM_TRIES, Experiments, Fails, find_edge
from difffuzz.triage.scoping.variations import (
    MODEST,
    ordinary_values,
    plainer_values,
    scaled,
    unusual_values,
)

Change = Callable[[Array, str], Iterable[Array]]  # From an operand's values and its dtype to other values.
EXPONENTS = (3, 12, 40, 140, 1100)  # Values are scaled up and down by these powers of two.


def vary_values(run: Experiments) -> list[Key]:
    """Find out whether the failure needs particular values, and which. Returns the facts that may say so."""
    numbers, main = run.numbers, run.main
    is_costly = run.is_slow or (run.compiles and run.trial.failure.kind in (*FATAL, "error"))
    drawn = run.try_each(_random_values(run, main, 2 if is_costly else RANDOM_TRIES), BY_CHANCE)
    run.samples[1:] = [each._replace(is_ordinary=True) for each in run.samples[1:]]
    run.needs_values = 2 * drawn.count(True) < drawn.count(False)
    run.try_each(case for view in numbers[: 2 * MOST_VARIED] for case in _changed(run, [view], plainer_values))
    alone = [[view] for view in numbers[:MOST_VARIED] if [view] != main and not is_costly]
    for views in [main, *alone] if main else []:
        _scale(run, views, (*EXPONENTS[:2], EXPONENTS[3]) if is_costly else EXPONENTS)
    if not is_costly:  # These can only add to what fails.
        run.try_each(_random_values(run, main, RANDOM_TRIES // 2, only_ones=True), weight=0)
        for view in main[:MOST_VARIED]:
            run.try_each(_changed(run, [view], lambda x, _: [np.zeros_like(x), -x]), weight=0)
            run.try_each(_changed(run, [view], unusual_values), weight=0)
    by_operand = run.variations.has_fixed_axes or not run.needs_values
    return candidates.keys_of_values(run.own, by_operand, only_its_own=run.needs_values)


def _scale(run: Experiments, views: Sequence[View], exponents: Sequence[int]) -> None:
    """Scale operands up and down. Where that moves them further from 1, it adds something to the case."""

    @functools.cache
    def scaled_by(exponent: int) -> Case | None:
        return next(_changed(run, views, lambda x, dtype: [scaled(x, dtype, exponent)]), None)

    def attempt(sign: int, weight: float, exponent: int) -> Fails:
        return run.attempt(scaled_by(sign * exponent), weight)

    list(run.built(scaled_by(sign * each) for sign in (1, -1) for each in exponents))
    sizes = np.abs(np.concatenate([run.case.read(view).ravel() for view in views]).astype(complex))
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    for sign, is_nearer in (1, sizes.min(initial=1) < MODEST[0]), (-1, sizes.max(initial=1) > MODEST[1]):
        if is_nearer:
            find_edge(functools.partial(attempt, sign, 1), 0, exponents, closely=True)
            continue
        find_edge(functools.partial(attempt, sign, run.weight_of_more), 0, exponents[:2], not run.needs_values)
        for each in exponents[2:]:  # So large an operand hides most errors, and its passing shows nothing.
            attempt(sign, 0, each)


def _changed(run: Experiments, views: Sequence[View], change: Change) -> Iterator[Case | None]:
    """Yield the case with each of the values that `change` offers for these operands, if they are new."""
    case = run.case
    for values in zip(*(change(case.read(view), case.dtype_of(view)) for view in views)):
        if not all(np.array_equal(new, case.read(view), equal_nan=True) for view, new in zip(views, values)):
            yield run.variations.with_values(dict(zip(views, values)))


def _random_values(
    run: Experiments, views: Sequence[View], count: int, only_ones: bool = False
) -> Iterator[Case | None]:
    """Yield the case with random values in place of all, or of the ones that shrinking has put in."""

    def change(values: Array, dtype: str) -> Iterator[Array]:
        for turn in range(count):
            drawn = ordinary_values(run.rng, values, dtype, like_probabilities=turn % 3 == 1)
            yield np.where(values == 1, drawn, values) if only_ones else drawn

    return _changed(run, views, change)
