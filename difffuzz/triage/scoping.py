"""Measures a failure's scope. It runs variations of the shrunk case, and notes which fail alike and which pass."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from difffuzz.case.dtypes import CLASSES, FORMATS, Array
from difffuzz.case.edit import with_values
from difffuzz.case.model import Case, View
from difffuzz.operators.evaluate import InvalidCall
from difffuzz.oracle.discrepancy import FATAL, TRIGGERS, WRONG_VALUE, Discrepancy
from difffuzz.oracle.elements import Elements, element_of
from difffuzz.scopes import candidates
from difffuzz.scopes.facts import BLOCKS, Key
from difffuzz.scopes.fit import Sample, fit
from difffuzz.scopes.narrowing import close_fit
from difffuzz.scopes.scope import NO_DIGIT_RIGHT, Condition, Scope
from difffuzz.subject import subject_of
from difffuzz.triage.budget import repeat_briefly, time_to_measure
from difffuzz.triage.flaky import tries_for
from difffuzz.triage.trial import Trial
from difffuzz.triage.variations import (
    MODEST,
    Variations,
    ordinary_values,
    plainer_values,
    scaled,
    unusual_values,
)

LONGER = (16, 256, 4096)  # Added to a length. Each is a multiple of most block sizes, so a remainder stays.
EXPONENTS = (3, 12, 40, 140, 1100)  # Values are scaled up and down by these powers of two.
MOST_VARIED = 4  # Operands or axes that get experiments of their own.
RANDOM_TRIES = 6
BY_CHANCE = 1 / 3  # The weight of a random variation that passes. It differs in many ways, so one alone shows little.
AFTER_EARLIER_CALLS = Condition("earlier calls", one_of=(True,))

Outcome = bool | None  # Whether a variation fails alike. None if it is invalid, not judged, or fails in another way.


class OutOfTime(Exception):
    """The experiments have had their time."""


def measured_scope(trial: Trial, seen: Sequence[Elements], deadline: float | None, rate: float = 1.0) -> Scope:
    """Measure the scope of a shrunk failure that shows in this share of calls.

    It also holds the failures `seen` before shrinking, if they are of the same call. What there is no time to vary
    before the `deadline` stays as it was seen.
    """
    case = trial.case
    seen = [each for each in seen if (each.case.op, each.case.nest) == (case.op, case.nest)]
    variations = subject_of(case).variations(trial)
    if not variations:
        return candidates.narrow_scope([element_of(case, trial.failure), *seen])
    tries = 1 if rate == 1 else tries_for(rate) // 2
    experiments = _Experiments(trial, variations, time_to_measure(trial, deadline), tries)
    with np.errstate(all="ignore"):
        if not case.earlier and (model := variations.model()):
            return experiments.scope_of_a_model(model)
        scope = experiments.scope(seen)
    return Scope((*scope.conditions, AFTER_EARLIER_CALLS), scope.error) if case.earlier else scope


def is_alike(own: Discrepancy, other: Discrepancy) -> bool:
    """Say whether a variation's failure is taken for the same bug.

    Lost digits, wrong numbers and NaNs are kept apart. But a wrong formula may give anything for unusual inputs.
    """
    if other.policy or other.inconsistent != own.inconsistent:
        return False
    if own.kind not in WRONG_VALUE or other.kind not in WRONG_VALUE:
        return own.kind == other.kind and (own.side_effect, own.poisons) == (other.side_effect, other.poisons)
    if "signed-zero" in (own.trigger, other.trigger):
        return own.trigger == other.trigger
    more_unusual = TRIGGERS.index(other.trigger) - TRIGGERS.index(own.trigger)
    if own.is_lost and other.is_lost:
        return more_unusual >= 0 or own.trigger != "ordinary"
    if own.kind == "value":
        return other.kind == "value" or (own.trigger == "ordinary" != other.trigger and other.kind != "precision")
    return own.kind == other.kind and (own.kind == "precision" or more_unusual >= 0)


def _is_milder(own: Discrepancy, other: Discrepancy) -> bool:
    """Say whether a wrong number has become lost digits, as it does when one wrong term is among many."""
    return (own.kind, other.kind) == ("value", "precision") and not (other.policy or own.inconsistent or own.is_lost)


def find_edge(attempt: Callable[[int], Outcome], start: int, steps: Iterable[int], closely: bool) -> None:
    """Take a number from `start`, where the case fails, through these steps. Then bisect after the last that fails."""
    failing, passing = start, None
    for step in steps:
        outcome = attempt(step)
        if outcome:
            failing, passing = step, None
        elif outcome is False and passing is None:
            passing = step
    while closely and passing is not None and abs(passing - failing) > 1:
        outcome = attempt(middle := (passing + failing) // 2)
        if outcome is None:
            return
        failing, passing = (middle, passing) if outcome else (failing, middle)


class _Experiments:
    """Collects samples. What a variation that passes shows depends on the kind of bug.

    One that fails on ordinary values would fail on the variation's too, so each pass shows a condition. One that needs
    particular values may pass only because a larger call, or another mode, needs other ones. There a condition must
    come from taking something away.
    """

    def __init__(self, trial: Trial, variations: Variations, has_time: Callable[[], bool], tries: int) -> None:
        self.trial, self.case, self.variations = trial, trial.case, variations
        self.has_time, self.tries = has_time, tries
        self.own = element_of(trial.case, trial.failure)
        self.samples = [Sample(self.own, True)]
        self.is_slow = variations.is_slow or trial.failure.kind == "hang" or tries > 1 or bool(trial.case.earlier)
        self.compiles = bool(trial.backend.traits.compile_seconds)  # So one of another shape is slow.
        self.needs_values = False
        self._numbers = [view for view in variations.data() if view.size and self.case.dtype_of(view) != "bool"]
        floats = [view for view in self._numbers if self.case.dtype_of(view) in FORMATS]
        self._main = floats or variations.without_indices(self._numbers)  # Those that may hold any values.
        self._rounds = variations.sweep()
        self.value_keys: list[Key] = []
        self._unjudged: list[Elements] = []  # Variations in size that neither failed nor passed.
        self.rng = np.random.default_rng(0)

    @property
    def weight_of_more(self) -> float:
        """The weight of a variation that passes once something is added to the case."""
        return 0 if self.needs_values else 1

    @property
    def is_frugal(self) -> bool:
        """Whether to try only a few sizes."""
        return self.is_slow or self.compiles

    def scope(self, seen: Sequence[Elements]) -> Scope:
        unusual, untested = candidates.unusual_in_the_call(self.own), list[Key]()
        steps = (self._values, candidates.OF_VALUES), (self._sizes, candidates.OF_SIZE), (self._calls, unusual)
        for experiment, facts in steps:
            try:
                experiment()
            except OutOfTime:
                untested += facts
        while self.value_keys and self.has_time() and (swept := next(self._rounds, None)):
            self.samples += swept
        tried = [each.elements for each in self.samples]
        untested += candidates.untried_settings(tried)
        untested += candidates.sizes_never_judged(self._unjudged, tried)
        of_sizes = candidates.keys_of_sizes(self.own, self.variations.has_fixed_axes, not self.needs_values)
        found = [Sample(each, True) for each in (self.own, *seen)]
        scope = close_fit(found, self.samples, [*self._keys_of_the_call(), *of_sizes, *self.value_keys], untested)
        return candidates.with_least_size(scope, [each.elements.case for each in (*found, *self.samples) if each.fails])

    def scope_of_a_model(self, model: str) -> Scope:
        """Return the scope of a bug whose wrong values can be predicted. That says more than any size or value."""
        self.needs_values = True
        with contextlib.suppress(OutOfTime):
            self._layouts_and_settings()
        _, dtypes, *others = fit(self.samples, self._keys_of_the_call(), ()).conditions
        alike = sorted(each for each, kind in CLASSES.items() if kind == CLASSES[str(dtypes.one_of[0])])
        conditions = Condition("dtype", one_of=tuple(alike)), *others, Condition("model", model, one_of=(True,))
        return Scope(conditions, NO_DIGIT_RIGHT)

    def _keys_of_the_call(self) -> list[Key]:
        return candidates.keys_of_the_call(self.own, [each.elements for each in self.samples])

    def _try(self, case: Case | None, weight: float = 1) -> Outcome:
        """Run a variation, and keep it as a sample."""
        if case is None:
            return None
        if not self.has_time():
            raise OutOfTime
        return self._run(case, weight)

    def _try_resized(self, case: Case | None, weight: float) -> Outcome:
        """Try another size. Repeated values may hide an error or make a matrix singular, so try new ones too."""
        place, repeated = len(self.samples), self._try(case, weight)
        if not case or repeated or self.needs_values:
            return repeated
        outcome = self._try(self._with_new_values(case), weight if repeated is None else 0)
        if outcome and repeated is False:
            del self.samples[place]
        if outcome is None and repeated is None:
            self._unjudged.append(replace(self.own, case=case, facts={}))
        return repeated if outcome is None else outcome

    def _with_new_values(self, case: Case) -> Case | None:
        """Give a variation random values, and indices that count up, as those are the likeliest to be valid."""
        draw = functools.partial(ordinary_values, self.rng, like_probabilities=False)
        for own, view in zip(self.case.views, case.views):
            if own in self._numbers and view.size:
                values = case.read(view)
                new = draw(values, case.dtype_of(view)) if own in self._main else np.indices(values.shape)[-1]
                case = with_values(case, view, new)
        return self.variations.checked(case)

    def _run(self, case: Case, weight: float) -> Outcome:
        trial, failure = self.trial, self.trial.failure
        if case.earlier:  # What an earlier call leaves behind may be kept by shape, so one of this shape goes first.
            like_it = self._with_new_values(replace(case, earlier=()))
            case = replace(case, earlier=(*case.earlier, *filter(None, [like_it])))
            trial.prepare_worker(case)
        try:
            if self.tries > 1:
                outcome, verdict = repeat_briefly(replace(trial, case=case), self.tries).examined
            else:
                outcome, verdict = trial.lab.examine(trial.backend, case, patience=trial.patience)
        except InvalidCall:
            return None
        found = (each for each in verdict.discrepancies if is_alike(failure, each) or _is_milder(failure, each))
        alike = [element_of(case, each) for each in found]
        if failure.kind not in WRONG_VALUE:
            alike = [each for each in alike if each.symptom == self.own.symptom]
        self.samples += [Sample(each, True) for each in alike]
        is_judged = verdict.values if failure.kind in WRONG_VALUE else outcome.status in ("returned", "raised")
        if alike or verdict.discrepancies or not is_judged:
            return True if alike else None
        dtype = outcome.outputs[min(failure.output, len(outcome.outputs) - 1)].dtype if self.own.index else case.dtype
        if weight:
            self.samples.append(Sample(replace(self.own, case=case, dtype=dtype, facts={}), False, weight))
        return False

    def _try_each(self, cases: Iterable[Case | None], weight: float = 1) -> None:
        for case in cases:
            self._try(case, weight)

    def _calls(self) -> None:
        self._try_each(self.variations.dtypes())
        self._layouts_and_settings()

    def _layouts_and_settings(self) -> None:
        self._try_each(itertools.chain(self.variations.other_layouts(), self.variations.plainer_calls()))
        if not (self.needs_values or self.trial.backend.traits.specializes):
            self._try_each(itertools.chain(self.variations.with_strides(), self.variations.other_modes()))

    def _sizes(self) -> None:
        lengths = self.variations.lengths()
        axes = sorted(range(len(lengths)), key=lambda axis: (lengths[axis] > 0, -lengths[axis], -axis))
        for number, axis in enumerate(axes[: 1 if self.is_frugal else 2 * MOST_VARIED]):
            steps = LONGER if number == 0 or self.variations.has_fixed_axes else LONGER[: 1 + (number < MOST_VARIED)]
            self._one_axis(lengths, axis, LONGER[1:2] if self.is_frugal else steps)
        if self.variations.has_fixed_axes and len(lengths) > 1:  # Is it that axis that must be long, or the array?
            others = [4 * length + 1 for length in lengths]
            others[axes[0]] = max(lengths[axes[0]] // 2, 1)
            self._try_resized(self.variations.resized(others), self.weight_of_more)
        for turn in range(0 if len(lengths) < 2 else 1 if self.is_frugal else 2 * RANDOM_TRIES):
            wanted = [max(length + int(self.rng.integers(-2, 4)), 1) for length in lengths]
            if turn % 2:  # Changing one axis leaves the size even, if another is.
                wanted = [length | 1 for length in wanted]
            self._try_resized(self.variations.resized(wanted), self.weight_of_more)

    def _one_axis(self, lengths: Sequence[int], axis: int, steps: Sequence[int]) -> None:
        own = lengths[axis]

        def attempt(length: int) -> Outcome:
            if length <= 0 or length == own:
                return None
            weight = 1 if length < own else self.weight_of_more or BY_CHANCE
            return self._try_resized(self.variations.resized([*lengths[:axis], length, *lengths[axis + 1 :]]), weight)

        longer = [own + more for more in steps]
        has_exceptions = attempt(own + 1) is False
        find_edge(attempt, own, longer, closely=not self.needs_values)
        if not self.needs_values and (has_exceptions or (len(steps) > 1 and not self.is_frugal)):
            multiples = {-(-own // block) * block for block in (*BLOCKS, 24, 96)}
            others = sorted({own + 2, own + 3, own + 5, *multiples} - {own + 1, *longer})
            for length in others[:RANDOM_TRIES] if self.is_frugal else others:
                attempt(length)
        shorter = {own - 1, 1} if self.is_frugal else {own - 1, own - 2, own // 2, 1}
        find_edge(attempt, own, sorted(shorter, reverse=True), closely=True)

    def _values(self) -> None:
        if not self.has_time():
            raise OutOfTime
        if swept := next(self._rounds, None):
            self.samples += swept
            self.value_keys = candidates.keys_of_an_element(self.own)
            return
        numbers, main = self._numbers, self._main
        is_costly = self.is_slow or (self.compiles and self.trial.failure.kind in FATAL)
        drawn = [self._try(each, BY_CHANCE) for each in self._random_values(main, 2 if is_costly else RANDOM_TRIES)]
        self.samples[1:] = [each._replace(is_ordinary=True) for each in self.samples[1:]]
        self.needs_values = 2 * drawn.count(True) < drawn.count(False)
        by_operand = self.variations.has_fixed_axes or not self.needs_values
        self.value_keys = candidates.keys_of_values(self.own, by_operand, only_its_own=self.needs_values)
        for view in numbers[: 2 * MOST_VARIED]:
            self._try_each(self._changed([view], plainer_values))
        alone = [[view] for view in numbers[:MOST_VARIED] if [view] != main and not is_costly]
        for views in [main, *alone] if main else []:
            self._scale(views, (*EXPONENTS[:2], EXPONENTS[3]) if is_costly else EXPONENTS)
        if not is_costly:  # These can only add to what fails.
            self._try_each(self._random_values(main, RANDOM_TRIES // 2, only_ones=True), weight=0)
            for view in main[:MOST_VARIED]:
                self._try_each(self._changed([view], lambda x, _: [np.zeros_like(x), -x]), weight=0)
                self._try_each(self._changed([view], unusual_values), weight=0)

    def _scale(self, views: Sequence[View], exponents: Sequence[int]) -> None:
        """Scale operands up and down. Where that moves them further from 1, it adds something to the case."""

        def attempt(sign: int, weight: float, exponent: int) -> Outcome:
            changed = self._changed(views, lambda x, dtype: [scaled(x, dtype, sign * exponent)])
            return self._try(next(changed, None), weight)

        sizes = np.abs(np.concatenate([self.case.read(view).ravel() for view in views]).astype(complex))
        sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
        for sign, is_nearer in (1, sizes.min(initial=1) < MODEST[0]), (-1, sizes.max(initial=1) > MODEST[1]):
            if is_nearer:
                find_edge(functools.partial(attempt, sign, 1), 0, exponents, closely=True)
                continue
            find_edge(functools.partial(attempt, sign, self.weight_of_more), 0, exponents[:2], not self.needs_values)
            for each in exponents[2:]:  # So large an operand hides most errors, and its passing shows nothing.
                attempt(sign, 0, each)

    def _changed(self, views: Sequence[View], change: Callable[[Array, str], Iterable[Array]]) -> Iterator[Case | None]:
        """Yield the case with each of the values that `change` offers for these operands, if they are new."""
        case = self.case
        for values in zip(*(change(case.read(view), case.dtype_of(view)) for view in views)):
            if not all(np.array_equal(new, case.read(view), equal_nan=True) for view, new in zip(views, values)):
                yield self.variations.with_values(dict(zip(views, values)))

    def _random_values(self, views: Sequence[View], count: int, only_ones: bool = False) -> Iterator[Case | None]:
        """Yield the case with random values in place of all, or of the ones that shrinking has put in."""

        def change(values: Array, dtype: str) -> Iterator[Array]:
            for turn in range(count):
                drawn = ordinary_values(self.rng, values, dtype, like_probabilities=turn % 3 == 1)
                yield np.where(values == 1, drawn, values) if only_ones else drawn

        return self._changed(views, change)
