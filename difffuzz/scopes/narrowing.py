"""Keeps a scope from taking in ordinary inputs that pass, as it may if the failing samples lie far apart."""

from collections.abc import Collection, Sequence

import numpy as np

from difffuzz.case.dtypes import Array
from difffuzz.oracle.elements import NO_DIGIT_RIGHT, Elements
from difffuzz.scopes.candidates import OF_VALUES, narrow_scope
from difffuzz.scopes.facts import Key, operands, read
from difffuzz.scopes.fit import SYMPTOM, Sample, fit
from difffuzz.scopes.scope import Condition, Scope

MOST_PASSING = 0.15  # Of the ordinary samples, the share that may pass and yet lie in the scope.
HALVINGS = 5
UNUSUAL_VALUE = Condition("class", within="1..inf")


def close_fit(
    found: Sequence[Sample],
    samples: Sequence[Sample],
    candidates: Sequence[Key],
    untested: Collection[Key],
    plain_call: Sample | None,
) -> Scope:
    """Fit a scope to all samples, or if that is too wide, to those near the first that the search `found`.

    The `plain_call` passed, or was milder. It differs in many ways, so it counts only if nothing else shuts it out.
    """
    control = plain_call.elements if plain_call else None
    has_no_ceiling = any(np.max(each.elements.errors) >= NO_DIGIT_RIGHT for each in (*found, *samples) if each.fails)
    # Where ordinary inputs are plainly wrong, a milder sample only has one wrong term among many, and is the same bug.
    if has_no_ceiling and ((plain_call and plain_call.is_milder) or _spares_most_ordinary_inputs(samples)):
        samples = [each._replace(fails=False) if each.is_milder else each for each in samples]
    for _ in range(HALVINGS):
        scope = fit([*found, *samples], candidates, untested)
        if control and _would_excuse(scope, control).any():
            scope = fit([*found, *samples, Sample(control, False)], candidates, untested)
        if not (_is_too_wide(scope, samples) or (control and _would_excuse(scope, control).any())):
            return _without_passing_layouts(_without_ordinary_inputs(scope, [*found, *samples]), [*found, *samples])
        samples = _nearer_half(found[0].elements, samples)
    scope = fit([*found, *samples], candidates, [*untested, *OF_VALUES])
    is_still_too_wide = control and _would_excuse(scope, control).any()
    return narrow_scope([each.elements for each in found]) if is_still_too_wide else scope


def _without_ordinary_inputs(scope: Scope, samples: Sequence[Sample]) -> Scope:
    """Add that a wrong number needs an unusual value, if only those failed and the scope would excuse others too."""
    only_unusual = all(np.all(read(each.elements, UNUSUAL_VALUE.key)) for each in samples if each.fails)
    if scope.ceiling < np.inf or not only_unusual:
        return scope
    passed = (each.elements for each in samples if not each.fails)
    if any((_would_excuse(scope, each) & (read(each, UNUSUAL_VALUE.key) == 0)).any() for each in passed):
        return Scope((*scope.conditions, UNUSUAL_VALUE), scope.error)
    return scope


def _without_passing_layouts(scope: Scope, samples: Sequence[Sample]) -> Scope:
    """Shut out by name each layout that only passed. The layouts that fail may have no one fact in common."""
    for name in (name for name, view in operands(samples[0].elements.case).items() if not view.packed):
        key = "layout", name
        excused = (each for each in samples if not each.fails and _would_excuse(scope, each.elements).any())
        failed = {read(each.elements, key) for each in samples if each.fails}
        if passed := {read(each.elements, key) for each in excused} - {*failed, None}:
            scope = Scope((*scope.conditions, Condition(*key, none_of=tuple(sorted(passed)))), scope.error)
    return scope


def _spares_most_ordinary_inputs(samples: Sequence[Sample]) -> bool:
    """Say whether most ordinary inputs are right, or lose only digits."""
    ordinary = plainly_wrong = 0
    for each in samples:
        count = np.broadcast_to(each.is_ordinary, each.elements.rows.shape).sum()
        ordinary += count
        if each.fails and not each.is_milder:
            plainly_wrong += count
    return 2 * plainly_wrong < ordinary


def _would_excuse(scope: Scope, elements: Elements) -> Array:
    """Mark the elements on which a scope would excuse any error at all. One that has a ceiling does so on none."""
    if 0 < scope.error < NO_DIGIT_RIGHT:
        return np.zeros(len(elements.rows), bool)
    return Scope(tuple(each for each in scope.conditions if each.key != SYMPTOM), NO_DIGIT_RIGHT).covers(elements)


def _is_too_wide(scope: Scope, samples: Sequence[Sample]) -> bool:
    """Say whether a scope would excuse any error on many ordinary inputs that are right."""
    total = failing = passing_inside = 0
    for elements, fails, _, is_ordinary, _ in samples:
        ordinary = np.broadcast_to(is_ordinary, elements.rows.shape)
        total += ordinary.sum()
        if fails:
            failing += ordinary.sum()
        elif ordinary.any():
            passing_inside += (ordinary & _would_excuse(scope, elements)).sum()
    return bool(passing_inside > max(MOST_PASSING * total, 2 * failing))


def _nearer_half(own: Elements, samples: Sequence[Sample]) -> list[Sample]:
    """Drop the half of the failing elements whose values are furthest from the case's own."""
    distances = {place: _distances(own, each.elements) for place, each in enumerate(samples) if each.fails}
    middle = np.median(np.concatenate([[0], *distances.values()]))
    kept = [each for each in samples if not each.fails]
    for place, each in distances.items():
        if (near := each <= middle).any():
            elements, is_ordinary = samples[place].elements, samples[place].is_ordinary
            kept.append(Sample(elements.where(near), True, is_ordinary=np.broadcast_to(is_ordinary, near.shape)[near]))
    return kept


def _distances(own: Elements, others: Elements) -> Array:
    """Return by how many powers of two the operands' magnitudes differ, in all."""
    total = np.zeros(len(others.rows))
    for key in ((fact, name) for name in operands(own.case) for fact in ("largest", "smallest")):
        if (theirs := read(others, key)) is not None:
            with np.errstate(all="ignore"):
                total += np.nan_to_num(np.abs(np.log2(theirs) - np.log2(read(own, key))), nan=0, posinf=64)
    return total
