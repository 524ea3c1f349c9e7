"""Makes the experiments on a failure in turn, and fits its scope to them."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from difffuzz.case.dtypes import CLASSES
from difffuzz.oracle.elements import NO_DIGIT_RIGHT, NUMBER, SYMPTOMS, UNUSUAL, Elements, element_of
from difffuzz.oracle.models import NARROWED
from difffuzz.scopes import candidates
from difffuzz.scopes.facts import LAYOUT_FACTS, Key
from difffuzz.scopes.fit import Sample, fit
from difffuzz.scopes.narrowing import close_fit
from difffuzz.scopes.scope import AFTER_EARLIER_CALLS, Condition, Scope
from difffuzz.subject import subject_of
from difffuzz.triage.budget import time_to_measure
from difffuzz.triage.flaky import tries_for
from difffuzz.triage.scoping.experiments import BY_CHANCE, Experiments, OutOfTime
from difffuzz.triage.scoping.sizes import trusts_larger, vary_sizes
from difffuzz.triage.scoping.values import vary_values
from difffuzz.triage.trial import Trial


def measured_scope(trial: Trial, seen: Sequence[Elements], deadline: float | None, rate: float = 1.0) -> Scope:
    """Measure the scope of a shrunk failure that shows in this share of calls.

    It also holds the failures `seen` before shrinking, if they are of the same call. What there is no time to vary
    before the `deadline` stays as it was seen.
    """
    case = trial.case
    seen = [each for each in seen if (each.case.op, each.case.nest) == (case.op, case.nest)]
    if trial.failure.kind == "precision":  # What it was shrunk from may be far worse, and must not lift its ceiling.
        seen = [each for each in seen if np.max(each.errors) < NO_DIGIT_RIGHT]
    variations = subject_of(case).variations(trial)
    if not variations:
        return candidates.narrow_scope([element_of(case, trial.failure), *seen])
    tries = 1 if rate == 1 else tries_for(rate) // 2
    run = Experiments(trial, variations, time_to_measure(trial, deadline), tries)
    with np.errstate(all="ignore"):
        if not case.earlier and (model := variations.model()):
            return _scope_of_a_model(run, model)
        scope = _scope(run, seen)
    return Scope((*scope.conditions, AFTER_EARLIER_CALLS), scope.error) if case.earlier else scope


def _scope(run: Experiments, seen: Sequence[Elements]) -> Scope:
    control = None
    rounds, untested, of_values, of_the_form = run.variations.sweep(), list[Key](), list[Key](), list[Key]()
    with _or_untested(untested, candidates.OF_VALUES):
        run.check_the_time()
        swept = next(rounds, [])
        run.samples += swept
        of_values = candidates.keys_of_an_element(run.own) if swept else vary_values(run)
    with _or_untested(untested, candidates.OF_SIZE):
        vary_sizes(run)
    with _or_untested(untested, candidates.unusual_in_the_call(run.own)):
        run.try_each(run.variations.dtypes())
        _vary_the_call(run)
        if _try_other_calls(run):
            of_the_form = candidates.keys_of_the_form(run.own)
            untested.append(("multiple of 2", "operand 1"))  # Chance makes too few sizes odd to show that.
        control = _control(run)
    while of_values and run.has_time() and (swept := next(rounds, [])):
        run.samples += swept
    tried = [each.elements for each in run.samples]
    untested += [*candidates.untried_settings(tried), *candidates.sizes_never_judged(run.unjudged, tried)]
    of_sizes = candidates.keys_of_sizes(run.own, run.variations.has_fixed_axes, with_multiples=trusts_larger(run))
    found = [Sample(each, True) for each in (run.own, *seen)]
    of_the_call = candidates.keys_of_the_call(tried) + candidates.keys_of_numbers(run.own, run.variations.data())
    if of_the_form:
        of_the_call = candidates.without_default_floats(of_the_call, run.own)
    scope = close_fit(found, run.samples, [*of_the_call, *of_the_form, *of_sizes, *of_values], untested, control)
    if run.case.rearranged and not run.needs_values:
        scope = with_any_misplaced_value(scope)
    if not run.case.elementwise:
        scope = _with_any_special_result(scope)
    return candidates.with_least_size(scope, [each.elements.case for each in (*found, *run.samples) if each.fails])


def with_any_misplaced_value(scope: Scope) -> Scope:
    """Let a bug that needs a layout, and there leaves no digit right, give any value.

    It reads or writes the wrong elements, so its symptom is only what those happen to hold.
    """
    symptoms, *others = scope.conditions
    needs_a_layout = any(each.fact in LAYOUT_FACTS and each.one_of == (True,) for each in others)
    if not (needs_a_layout and NUMBER in symptoms.one_of and scope.error >= NO_DIGIT_RIGHT):
        return scope
    every = {*symptoms.one_of, *SYMPTOMS, *(name + UNUSUAL for name in SYMPTOMS[2:])}
    return Scope((Condition("symptom", one_of=tuple(sorted(every))), *others), scope.error)


def _with_any_special_result(scope: Scope) -> Scope:
    """Let a wrong formula that has misplaced one NaN or infinity misplace any, as chance decides which."""
    symptoms, *others = scope.conditions
    special = {name + UNUSUAL for name in SYMPTOMS[2:]}
    if NUMBER not in symptoms.one_of or special.isdisjoint(symptoms.one_of):
        return scope
    return Scope((Condition("symptom", one_of=tuple(sorted({*special, *symptoms.one_of}))), *others), scope.error)


@contextlib.contextmanager
def _or_untested(untested: list[Key], facts: Sequence[Key]) -> Iterator[None]:
    """Note these facts as untested if the time runs out."""
    try:
        yield
    except OutOfTime:
        untested += facts


def _scope_of_a_model(run: Experiments, model: str) -> Scope:
    """Return the scope of a bug whose wrong values can be predicted. That says more than any size or value."""
    run.needs_values = True
    with contextlib.suppress(OutOfTime):
        _vary_the_call(run)
    keys = candidates.keys_of_the_call([each.elements for each in run.samples])
    keys = [each for each in keys if each[0] != "kind" or model != NARROWED]
    _symptom, dtypes, *others = fit(run.samples, keys, ()).conditions
    alike = sorted(each for each, kind in CLASSES.items() if kind == CLASSES[str(dtypes.one_of[0])])
    conditions = Condition("dtype", one_of=tuple(alike)), *others, Condition("model", model, one_of=(True,))
    return Scope(conditions, NO_DIGIT_RIGHT)


def _control(run: Experiments) -> Sample | None:
    """Try the call with nothing unusual in it, and return it if it passes or is milder. Else it may be another bug."""
    count = len(run.samples)
    run.attempt(run.variations.control())
    tried, run.samples = run.samples[count:], run.samples[:count]
    return tried[0] if tried and all(each.is_milder or not each.fails for each in tried) else None


def _try_other_calls(run: Experiments) -> bool:
    """Try unrelated calls, and say whether any was judged."""
    count = len(run.samples)
    if not (run.needs_values or run.compiles or run.case.earlier):
        run.try_each(run.variations.other_calls(), BY_CHANCE)
    return len(run.samples) > count


def _vary_the_call(run: Experiments) -> None:
    """Try other layouts, call forms and parameters."""
    run.try_each(itertools.chain(run.variations.other_layouts(), run.variations.plainer_calls()))
    if not (run.needs_values or run.trial.backend.traits.specializes):
        run.try_each(itertools.chain(run.variations.with_strides(), run.variations.other_modes()))
