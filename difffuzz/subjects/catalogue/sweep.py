"""Finds which values an elementwise call is wrong for, by giving it thousands in a few calls."""

import math
import random
from collections.abc import Iterator, Sequence

import numpy as np

from difffuzz.case.dtypes import COMPLEX, PARTS, Array, cast
from difffuzz.case.edit import one_element, substitute
from difffuzz.case.model import Case, Data, Outcome, Shape
from difffuzz.oracle.comparison import References
from difffuzz.oracle.discrepancy import FATAL, has_own_element
from difffuzz.oracle.elements import NO_DIGIT_RIGHT, Elements, element_of
from difffuzz.oracle.judge import judge
from difffuzz.scopes.facts import read, values_in
from difffuzz.scopes.fit import Sample
from difffuzz.strategies import values as recipes
from difffuzz.subjects.catalogue.shrink.values import up_to_trigger
from difffuzz.triage.scoping.experiments import is_alike, is_milder
from difffuzz.triage.trial import Trial

ELEMENTS = 2**14  # In all rows together.
ROUNDS = 3
PATIENCE = 1.0  # Seconds for a round.
MOST_ROWS = 512  # Where the failure shows only in a short array. A backend that compiles gets a quarter.
WITH_SCALARS = 64  # Rows, as a scalar has one value in each.
# What all elements of a class would weigh together. A condition must shut out a weight of 1.
ORDINARY_WEIGHT, UNUSUAL_WEIGHT = 25, 6
CLASS = "class", ""


def sweep(trial: Trial) -> Iterator[list[Sample]]:
    """Yield rounds of elements that fail alike and that pass, or none if the call cannot be swept.

    Each round draws around all that has failed so far, which finds the ends of a rare failure.
    """
    case, failure = trial.case, trial.failure
    if not has_own_element(case, failure) or failure.inconsistent or len(case.calls) > 1:
        return
    template, rows, place = _template(trial)
    rng, failing, only_ordinary = np.random.default_rng(0), [element_of(case, failure)], False
    for _ in range(ROUNDS):
        swept = _drawn(rng, trial, template.take([0] * rows), place, _far_apart(failing))
        if only_ordinary:
            swept = up_to_trigger(swept, 0)
        outcomes = trial.backend.run(swept, None if trial.backend.traits.specializes else PATIENCE)
        only_ordinary = only_ordinary or outcomes[0].status in FATAL  # Some unusual value has another bug.
        samples = list(_samples(trial, swept, outcomes, place))
        failing += [each.elements for each in samples if each.fails]
        if len(failing) > 1:
            yield samples


def _far_apart(failing: Sequence[Elements]) -> list[Array]:
    """Return each operand's values at some failing elements: one for each combination of signs and magnitudes."""
    tables = [[values_in(each, view)[0][:, 0] for view in each.case.views] for each in failing]
    columns = [np.concatenate(parts) for parts in zip(*tables)]
    parts = [part.astype(np.float64) for each in columns for part in (each.real, each.imag)]
    cells = np.nan_to_num([[np.sign(part), np.rint(2 * np.arcsinh(np.log2(np.abs(part))))] for part in parts], nan=-9)
    _, kept = np.unique(cells.reshape(-1, cells.shape[-1]), axis=1, return_index=True)
    return [each[kept] for each in columns]


def _drawn(rng: np.random.Generator, trial: Trial, case: Case, place: Shape | None, centres: Sequence[Array]) -> Case:
    """Give a case values around these, at one place or at all."""
    drawn: list[Data] = []
    shape = np.broadcast_shapes(*(view.shape for view in case.views))
    picks = rng.integers(len(centres[0]), size=(case.rows, math.prod(shape)))
    for view, centre in zip(case.views, centres):
        dtype, values = case.dtype_of(view), case.read(view).copy()
        varied = (slice(None), *_within(place, view.shape))
        if not (view.scalar and trial.backend.traits.specializes):  # There each scalar would be compiled in.
            own = centre[picks[:, : values[varied][0].size]].reshape(values[varied].shape)
            values[varied] = _around(rng, own, dtype, case.call.operator.points)
        if drawn and (dtype, values.shape) == (drawn[0].dtype, drawn[0].values.shape):  # Chance makes few equal.
            values[varied] = np.where(rng.random(values.shape) < 0.03, drawn[0].values, values)[varied]
        drawn.append(Data(dtype, values))
    return substitute(case, dict(zip(case.views, drawn)))


def _template(trial: Trial) -> tuple[Case, int, Shape | None]:
    """Return the case to sweep, a number of rows, and the one place in the result to vary, unless all are varied.

    That is the wrong element in a long array if it fails there too, and otherwise the case itself.
    """
    case, failure = trial.case, trial.failure
    rows = WITH_SCALARS if any(not view.shape for view in case.views) else 1
    long = one_element(case, failure.index, ELEMENTS // rows)
    if long.elements > 1 and any(is_alike(failure, each) and 2 * each.wrong > each.total for each in trial.probe(long)):
        return long, rows, None
    most = MOST_ROWS // 4 if trial.backend.traits.compile_seconds else MOST_ROWS
    return case, max(min(4 * ELEMENTS // case.elements, most), 1), failure.index


def _within(place: Shape | None, shape: Shape) -> Shape:
    """Return the index in an operand that goes into this place of the result."""
    return () if place is None else tuple(map(min, place[len(place) - len(shape) :], (n - 1 for n in shape)))


def _around(rng: np.random.Generator, own: Array, dtype: str, points: tuple[float, ...]) -> Array:
    """Return a mixture of these values themselves, of values near them, and of all that the search draws."""
    shape = own.shape
    if dtype in COMPLEX:
        parts = [_around(rng, part, PARTS[dtype], points) for part in (own.real, own.imag)]
        return np.stack(parts, -1).view(dtype)[..., 0]
    if dtype == "bool":
        return rng.random(shape) < 0.5
    request = recipes.ValueRequest(rng, random.Random(0).choice, dtype, 1, 256, points)
    usual = np.concatenate([recipes.make(each, request)[0] for each in recipes.FOR_ELEMENTWISE])
    near = cast(own * 2.0 ** (rng.standard_normal(shape) * 2.0 ** rng.uniform(-8, 3, shape)), dtype)
    options = [own, near, rng.choice(recipes.notable(dtype, points), shape), rng.choice(usual, shape)]
    options.append(rng.choice(recipes.remaining(request), shape))
    return np.choose(rng.choice(len(options), shape, p=[0.2, 0.3, 0.12, 0.18, 0.2]), options)


def _samples(trial: Trial, swept: Case, outcomes: Sequence[Outcome], place: Shape | None) -> Iterator[Sample]:
    backend, failure, references = trial.backend, trial.failure, References(swept)
    for outcome in (each for each in outcomes if each.status == "returned"):
        groups: list[Elements] = []

        def numbered(elements: Elements, groups: list[Elements] = groups) -> Array:
            groups.append(elements)
            return np.full(len(elements.rows), str(len(groups) - 1), object)

        verdict = judge(
            references, outcome, backend.name, trial.lab.policies_for(backend, references.case), None, numbered
        )
        if not verdict.excused:
            continue
        found = [(each, groups[int(each.known)]) for each in verdict.discrepancies if each.known]
        alike = [elements for each, elements in found if is_alike(failure, each)]
        # A scope without a ceiling must end where only digits are lost, so those elements count as right.
        has_no_ceiling = any(np.max(each.errors) >= NO_DIGIT_RIGHT for each in alike)
        milder = [elements for each, elements in found if has_no_ceiling and is_milder(failure, each)]
        for elements in alike:
            is_ordinary = read(elements, CLASS) == 0
            # Where ordinary values fail too, that is a matter for an entry of its own.
            kept = ~is_ordinary | (read(element_of(trial.case, failure), CLASS) == 0)
            if kept.any():
                yield Sample(elements.where(kept), True, is_ordinary=is_ordinary[kept])
        dtype, got = outcome.outputs[failure.output]
        passed: Array = np.zeros(got.shape, bool)
        rows = np.array(outcome.rows)
        passed[:, *(place or ())] = True
        count = swept.rows * passed[0].sum()
        passed &= ~verdict.excused[failure.output]
        for each in (group for group in groups if group not in milder):
            passed[np.searchsorted(rows, each.rows), *(each.index or ())] = False
        row, *index = np.nonzero(passed)
        right = Elements(swept, "", dtype, failure.output, rows[row], tuple(index), got[passed])
        is_ordinary = read(right, CLASS) == 0
        weights = np.where(is_ordinary, ORDINARY_WEIGHT, UNUSUAL_WEIGHT) / (ROUNDS * count)
        yield Sample(right, False, weights, is_ordinary)
