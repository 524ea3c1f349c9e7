"""Makes a scope from variations of a case: it holds all that failed, and has the conditions that shut out the rest."""

import math
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from difffuzz.case.dtypes import Array
from difffuzz.oracle.discrepancy import ORDINARY
from difffuzz.oracle.elements import NO_DIGIT_RIGHT, Elements
from difffuzz.scopes.facts import Key, read
from difffuzz.scopes.scope import Condition, Scope, Span, is_within, text_of

SYMPTOM: Key = "symptom", ""
OUTPUT: Key = "output", ""
ALWAYS: tuple[Key, ...] = (SYMPTOM, ("dtype", ""), ("transforms", ""), OUTPUT)
COUNTS = ("size", "axes", "longest axis", "class")  # Facts that are whole numbers.
_HUGE, _TINY = float(np.finfo(float).max), math.ulp(0.0)
_SIZES = [(_TINY, math.nextafter(ORDINARY[0], 0)), ORDINARY, (math.nextafter(ORDINARY[1], _HUGE), _HUGE)]
_OF_A_VALUE = [
    (-math.inf, -math.inf), *((-high, -low) for low, high in reversed(_SIZES)), (0.0, 0.0), *_SIZES,
    (math.inf, math.inf), (math.nan, math.nan),
]  # fmt: skip
# Overflow and underflow spare what is between, and what tiny or huge values show says nothing of ordinary ones.
_OF_A_MAGNITUDE = [
    (-math.inf, _SIZES[0][1]), (ORDINARY[0], math.nextafter(1, 0)), (1.0, ORDINARY[1]), (_SIZES[2][0], math.inf),
]  # fmt: skip
# These facts get a range of their own in each class of number.
CLASSES_OF = {
    "value": _OF_A_VALUE,
    "imaginary part": _OF_A_VALUE,
    "largest": _OF_A_MAGNITUDE,
    "smallest": _OF_A_MAGNITUDE,
}
FOR_A_MULTIPLE = 3  # So many sizes must pass before it is put down to a block size, and not to chance.
MARGIN = 2  # Where some inputs pass even between those that fail, an edge is only known to within this factor.


class Sample(NamedTuple):
    """Elements of a variation, which all failed as the entry's case does, or all passed."""

    elements: Elements
    fails: bool
    weight: Array = 1.0  # Of each that passed. A condition must shut out a weight of 1 to be kept.
    is_ordinary: Array = False  # Of each: its values are random, and of ordinary size.
    is_milder: bool = False  # They lost only digits, where the entry's case gives a wrong number.


def fit(samples: Sequence[Sample], candidates: Sequence[Key], untested: Collection[Key]) -> Scope:
    """Choose conditions among the `candidates`, the earlier in a tie. `untested` facts stay much as they were seen."""
    failing = [each.elements for each in samples if each.fails]
    passing = _Passing([each for each in samples if not each.fails])
    chosen = {key: _one_of(key, failing) for key in ALWAYS}
    if "" in chosen[OUTPUT].one_of:
        del chosen[OUTPUT]
    chosen |= {key: each for key in untested if (each := _hull(key, failing, margin=True))}
    left = passing.inside([each for key, each in chosen.items() if key not in (SYMPTOM, OUTPUT)])
    hulls = {key: each for key in candidates if key not in chosen and (each := _hull(key, failing))}
    needed = _most_telling(hulls, failing, passing, left)
    for key in needed:  # Each edge moves out as far as the samples allow that only it shuts out.
        own = left & passing.inside([hulls[other] for other in needed if other != key])
        chosen[key] = _widened(hulls[key], _column(key, failing), passing.column(key)[own])
        if passing.weight(own & ~passing.inside([chosen[key]])) < _least_weight(key):
            return fit(samples, [each for each in candidates if each != key], untested)
    order = list(dict.fromkeys((*ALWAYS, *candidates, *untested)))
    error = max(float(np.max(each.errors)) for each in failing)
    return Scope(tuple(chosen[key] for key in order if key in chosen), min(float(f"{error:.2g}"), NO_DIGIT_RIGHT))


def _most_telling(
    hulls: dict[Key, Condition], failing: Sequence[Elements], passing: "_Passing", left: Array
) -> list[Key]:
    """Take the fact that shuts out the most of what is `left` to shut out, again and again.

    A range of values is judged with its margins, or a few failing samples would make any fact look telling.
    """
    marks, taken = {}, []
    for key, hull in hulls.items():
        is_a_range = hull.within and hull.fact not in COUNTS
        loose = _widened(hull, _column(key, failing), passing.column(key)[left]) if is_a_range else hull
        marks[key] = passing.inside([loose])
    while gains := {key: w for key, mark in marks.items() if (w := passing.weight(left & ~mark)) >= _least_weight(key)}:
        taken.append(best := max(gains, key=lambda key: gains[key]))
        left = left & passing.inside([hulls[best]])
        del marks[best]
    return taken


def _least_weight(key: Key) -> float:
    return FOR_A_MULTIPLE if key[0].startswith("multiple") else 1


class _Passing:
    """The elements that passed, as one table with a column for each fact."""

    def __init__(self, samples: Sequence[Sample]) -> None:
        self._elements = [each.elements for each in samples]
        self._weights = _joined([each.weight for each in samples], self._elements)

    def column(self, key: Key) -> Array:
        return _column(key, self._elements)

    def inside(self, conditions: Sequence[Condition]) -> Array:
        marks = np.ones(len(self._weights), bool)
        for each in conditions:
            marks &= _joined([each.allows(read(one, each.key)) for one in self._elements], self._elements).astype(bool)
        return marks

    def weight(self, marks: Array) -> float:
        return round(float(self._weights[marks].sum()), 6)


def _joined(values: Sequence[Any], elements: Sequence[Elements]) -> Array:
    return np.concatenate([np.broadcast_to(v, e.rows.shape) for v, e in zip(values, elements)] or [np.zeros(0)])


def _column(key: Key, elements: Sequence[Elements]) -> Array:
    return _joined([read(each, key) for each in elements], elements)


def _one_of(key: Key, failing: Sequence[Elements]) -> Condition:
    seen = {value for each in failing for value in np.unique(read(each, key)).tolist()}
    return Condition(*key, one_of=tuple(sorted(seen)))


def _hull(key: Key, failing: Sequence[Elements], margin: bool = False) -> Condition | None:
    """Return the tightest condition on a fact that all failing elements meet, unless anything would meet it."""
    if any(read(each, key) is None for each in failing):
        return None
    values = _column(key, failing)
    if values.dtype.kind in "bU":
        condition = _one_of(key, failing)
        return None if condition.one_of == (False, True) else condition
    spans = [
        _with_margin(key, hull, whole) if margin else hull for hull, whole in _hulls(key, values.astype(np.float64))
    ]
    return Condition(*key, within=text_of(spans))


def _hulls(key: Key, values: Array) -> list[tuple[Span, Span]]:
    """Return the range of the values in each class that has any, with that class's own range."""
    if key[0] == "axes":  # Few calls have many, and one that passes mostly does so for another reason.
        return [((float(values.min()), math.inf), (-math.inf, math.inf))]
    classes = CLASSES_OF.get(key[0], [(-math.inf, math.inf), (math.nan, math.nan)])
    members = ((values[is_within(values, [whole])], whole) for whole in classes)
    return [((float(own.min()) + 0.0, float(own.max()) + 0.0), whole) for own, whole in members if own.size]


def _widened(hull: Condition, failing: Array, passing: Array) -> Condition:
    """Widen a hull up to the values that passed."""
    passing = np.array([each for each in passing.tolist() if each is not None])
    if not hull.within:  # Several values that fail alike suggest that any would, but for those that were seen to pass.
        others = tuple(sorted(set(passing.tolist()) - set(hull.one_of)))
        return Condition(*hull.key, none_of=others) if len(hull.one_of) > 1 and others else hull
    spans: list[Span] = []
    hulls = _hulls(hull.key, failing.astype(np.float64))
    for (low, high), whole in hulls:
        near = passing[is_within(passing, [whole])].astype(np.float64)
        below, above = near[near < low], near[near > high]
        first = _short_of(hull.key, below.max(), low) if below.size else whole[0]
        last = _short_of(hull.key, above.min(), high) if above.size else whole[1]
        if below.size + above.size < near.size and hull.fact not in COUNTS:
            least, most = _with_margin(hull.key, (low, high), whole)
            first, last = min(first, least), max(last, most)
        if spans and first <= math.nextafter(spans[-1][1], math.inf):
            first = spans.pop()[0]
        spans.append((first, last))
    return Condition(*hull.key, within=text_of(spans))


def _short_of(key: Key, passed: float, failed: float) -> float:
    """Return a round number between a value that passed and one that failed, mostly close to the first."""
    direction = math.copysign(1, failed - passed)
    if key[0] in COUNTS:  # No size between the two was tried, so a small pass says little of those far above it.
        return max(passed + 1, math.ceil(failed / MARGIN)) if failed > passed else passed - 1
    if not (passed and math.isfinite(passed)):
        return math.nextafter(passed, failed)
    close = passed + direction * min(abs(failed - passed), abs(passed)) / 100
    rounded = (float(f"{close:.{digits}g}") for digits in range(3, 18))
    return next((edge for edge in rounded if 0 < direction * (edge - passed) <= 2 * abs(close - passed)), failed)


def _with_margin(key: Key, hull: Span, whole: Span) -> Span:
    """Move both ends of a range outwards, by more the further they are from 1, but not beyond `whole`."""
    low, high = hull
    if math.isnan(low):
        return hull
    if high < 0:
        least, most = _with_margin(key, (-high, -low), (-whole[1], -whole[0]))
        return -most, -least
    if key[0] in COUNTS:
        return math.ceil(low / MARGIN), high * MARGIN
    with np.errstate(all="ignore"):
        least, most = min(low, low**0.9, np.float64(low) ** 1.1), max(high, high**0.9, np.float64(high) ** 1.1)
    return max(min(float(f"{least / MARGIN:.2g}"), _HUGE), whole[0]), min(float(f"{most * MARGIN:.2g}"), whole[1])
