"""The loop that shrinks a failing case. It needs only passes that offer simpler cases, and a way to try one."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from difffuzz.case.model import Case
from difffuzz.oracle.discrepancy import Discrepancy
from difffuzz.shrink.simplicity import complexity

# What a simpler case must show: the same failure, any wrong value in place of a wrong value, or a documented policy.
Match = Literal["same", "wrong-value", "policy"]
Candidates = Iterable[Case | None]  # None stands for a change that gave no valid case.
Probe = Callable[[Case], list[Discrepancy]]  # Runs a case, and returns the ways in which it fails.


class Pass(NamedTuple):
    """One way to simplify a case. The first of its candidates that still fails is adopted."""

    candidates: Callable[..., Candidates]  # From the case and its failure, and the item if there is a `for_each`.
    repeat: bool = False  # Until no candidate is adopted.
    for_each: Callable[[Case], Iterable[Any]] | None = None  # The pass runs for each of these, such as each operand.
    when: Callable[[Case, Discrepancy], bool] | None = None
    match: Match = "same"
    always: bool = False  # It runs even when the budget is spent.


class Attempt(NamedTuple):
    case: Case  # The simplest that fails so far.
    candidate: Case
    goal: Discrepancy  # The failure to keep.
    match: Match


class Passes(NamedTuple):
    essential: Sequence[Pass]  # The few that settle which failure it is. A known one needs no others.
    others: Sequence[Pass]
    still_fails: Callable[[Attempt, Probe], Discrepancy | None]  # The candidate's failure, if it is the one to keep.
    to_a_part: Sequence[Pass] = ()  # Those essential ones that try parts of a case, if others do not.


class Shrinker:
    """Holds the simplest failing case so far. `has_budget` is told whether a candidate differs only in its values."""

    def __init__(
        self,
        case: Case,
        failure: Discrepancy,
        still_fails: Callable[[Attempt], Discrepancy | None],
        has_budget: Callable[[bool], bool],
    ) -> None:
        self.case, self.failure = case, failure
        self._goal, self._known = failure, failure.known
        self._still_fails, self._has_budget = still_fails, has_budget
        self._tried = {(_fingerprint(case), False)}

    def shrink(self, passes: Iterable[Pass]) -> None:
        """Run each pass in turn."""
        for step in passes:
            if self.failure.known != self._known:  # A part of the case has a known bug, and that explains it.
                return
            if step.when and not step.when(self.case, self.failure):
                continue
            for arguments in [(item,) for item in step.for_each(self.case)] if step.for_each else [()]:
                self._run(step, arguments)

    def _run(self, step: Pass, arguments: tuple[Any, ...]) -> None:
        while not step.repeat or step.always or self._has_budget(False):
            candidates = filter(None, step.candidates(self.case, self.failure, *arguments))
            adopted = any(self._adopts(each, step) for each in candidates)
            if not (adopted and step.repeat and self.failure.known == self._known):
                return

    def _adopts(self, candidate: Case, step: Pass) -> bool:
        """Try a candidate, and make it the case if it still fails."""
        key = _fingerprint(candidate), step.match == "policy"
        if key in self._tried or complexity(candidate) > complexity(self.case):
            return False
        if not (step.always or self._has_budget(candidate.calls is self.case.calls)):
            return False
        self._tried.add(key)
        failure = self._still_fails(Attempt(self.case, candidate, self._goal, step.match))
        if not failure:
            return False
        self.case, self.failure = candidate, failure
        # The goal keeps its size of error, or many small steps could wear the error away.
        keeps_size = step.match == "same"
        self._goal = replace(failure, ulps=self._goal.ulps, bound=self._goal.bound) if keeps_size else failure
        return True


def _fingerprint(case: Case) -> int:
    buffers = tuple((dtype, values.shape, values.tobytes()) for dtype, values in case.buffers)
    structure = repr(case.calls), case.transforms, case.returns, case.constants, case.outside, case.threads
    return hash((structure, tuple(map(_fingerprint, case.earlier)), buffers))
