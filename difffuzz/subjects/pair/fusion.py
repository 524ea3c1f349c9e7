"""Finds the fewest operators of a model that fail when they are compiled or exported together."""

import bisect
import contextlib
from collections.abc import Sequence

from difffuzz.backends.process import START_PATIENCE, Lost
from difffuzz.case.edit import with_params
from difffuzz.subjects.measured.subject import is_alike
from difffuzz.subjects.pair.record import Step, pair_of
from difffuzz.triage.trial import Trial

MOST_SINGLY = 12  # Among so many operators, each is tried left out.


def failing_together(trial: Trial) -> list[Step]:
    """Return those operators in their order. Empty if the failure needs the model as a whole."""
    if not pair_of(trial.case).on or trial.case.earlier or trial.failure.kind == "hang":
        return []
    with contextlib.suppress(Lost):
        steps: list[Step] = trial.backend.ask(("operators", trial.case), START_PATIENCE)
        return [steps[number] for number in _fewest(trial, len(steps))] if steps else []
    return []


def _fewest(trial: Trial, count: int) -> Sequence[int]:
    def fails(numbers: Sequence[int]) -> bool:
        found = trial.probe(with_params(trial.case, operators=tuple(numbers)))
        return any(is_alike(trial.failure, each) for each in found)

    if fails(()) or not fails(range(count)):
        return []
    stop = bisect.bisect(range(count), False, 1, key=lambda stop: fails(range(stop)))
    start = bisect.bisect(range(stop), False, 1, key=lambda start: not fails(range(start, stop))) - 1
    chosen = list(range(start, stop))
    for number in chosen[1:-1] if len(chosen) <= MOST_SINGLY else ():
        if fails(fewer := [each for each in chosen if each != number]):
            chosen = fewer
    return chosen
