"""Runs variations of a failing case, and keeps them as the samples that its scope is fitted to."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from difffuzz.case.dtypes import FORMATS
from difffuzz.case.edit import with_values
from difffuzz.case.model import Case
from difffuzz.operators.evaluate import InvalidCall
from difffuzz.oracle.discrepancy import TRIGGERS, WRONG_VALUE, Discrepancy
from difffuzz.oracle.elements import Elements, element_of
from difffuzz.scopes.fit import Sample
from difffuzz.triage.budget import repeat_briefly
from difffuzz.triage.foresight import Foresight
from difffuzz.triage.scoping.variations import Variations, ordinary_values
from difffuzz.triage.trial import Trial

RANDOM_TRIES = 6
MOST_VARIED = 4  # Operands or axes that get experiments of their own.
BY_CHANCE = 1 / 3  # The weight of a random variation that passes. It differs in many ways, so one alone shows little.

Fails = bool | None  # Whether a variation fails alike. None if it is invalid, not judged, or fails in another way.


class OutOfTime(Exception):
    """The experiments have had their time."""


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


def is_milder(own: Discrepancy, other: Discrepancy) -> bool:
    """Say whether a wrong number has become lost digits, as it does when one wrong term is among many."""
    return (own.kind, other.kind) == ("value", "precision") and not (other.policy or own.inconsistent or own.is_lost)


def find_edge(attempt: Callable[[int], Fails], start: int, steps: Iterable[int], closely: bool) -> None:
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


class Experiments:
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
        self.needs_values = False  # It passes on most ordinary values.
        # A compiler that raises has seen only the Python numbers, and each experiment would compile again.
        seen = (view for view in variations.data() if view.scalar or not (trial.outcome and trial.outcome.uncompiled))
        self.numbers = [view for view in seen if view.size and self.case.dtype_of(view) != "bool"]
        floats = [view for view in self.numbers if self.case.dtype_of(view) in FORMATS]
        self.main = floats or variations.without_indices(self.numbers)  # Those that may hold any values.
        self.unjudged: list[Elements] = []  # Variations in size that neither failed nor passed.
        self.rng = np.random.default_rng(0)

    @property
    def weight_of_more(self) -> float:
        """The weight of a variation that passes once something is added to the case."""
        return 0 if self.needs_values else 1

    def check_the_time(self) -> None:
        if not self.has_time():
            raise OutOfTime

    def attempt(self, case: Case | None, weight: float = 1) -> Fails:
        """Run a variation, and keep it as a sample. If it passes, it counts with this `weight`."""
        if case is None:
            return None
        self.check_the_time()
        trial, failure = self.trial, self.trial.failure
        if case.earlier:  # What an earlier call leaves behind may be kept by shape, so one of this shape goes first.
            like_it = self.with_new_values(replace(case, earlier=()))
            case = replace(case, earlier=(*case.earlier, *filter(None, [like_it])))
            trial.backend.prepare_for(case)
        try:
            if self.tries > 1:
                outcome, verdict = repeat_briefly(replace(trial, case=case), self.tries).examined
            else:
                outcome, verdict = trial.lab.examine(trial.backend, case, patience=trial.patience)
        except InvalidCall:
            return None
        own = (each for each in verdict.discrepancies if each.known in ("", failure.known))  # Not another bug.
        found = (each for each in own if is_alike(failure, each) or is_milder(failure, each))
        alike = [Sample(element_of(case, each), True, weight, is_milder=is_milder(failure, each)) for each in found]
        if failure.kind not in (*WRONG_VALUE, "dtype"):
            alike = [each for each in alike if each.elements.symptom == self.own.symptom]
        self.samples += alike
        is_judged = verdict.values if failure.kind in WRONG_VALUE else outcome.status in ("returned", "raised")
        # A known bug that loses only digits does not hide a wrong number.
        if alike or not is_judged or not all(is_milder(failure, each) for each in verdict.discrepancies):
            return True if alike else None
        dtype = outcome.outputs[min(failure.output, len(outcome.outputs) - 1)].dtype if self.own.index else case.dtype
        if weight:
            self.samples.append(Sample(replace(self.own, case=case, dtype=dtype, facts={}), False, weight))
        return False

    def try_each(self, cases: Iterable[Case | None], weight: float = 1) -> list[Fails]:
        return [self.attempt(case, weight) for case in self.built(cases)]

    def built(self, cases: Iterable[Case | None]) -> Iterable[Case | None]:
        """Return cases that are about to be tried. A compiler builds them together, as they are asked for."""
        return Foresight(self.trial).built_together(cases) if self.has_time() else cases

    def with_new_values(self, case: Case) -> Case | None:
        """Give a variation random values, and indices that count up, as those are the likeliest to be valid."""
        draw = functools.partial(ordinary_values, self.rng, like_probabilities=False)
        for own, view in zip(self.case.views, case.views):
            if own in self.numbers and view.size:
                values = case.read(view)
                new = draw(values, case.dtype_of(view)) if own in self.main else np.indices(values.shape)[-1]
                case = with_values(case, view, new)
        return self.variations.checked(case)
