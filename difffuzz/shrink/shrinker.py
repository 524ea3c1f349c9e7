"""The loop that shrinks a failing case. It needs only passes that offer simpler cases, and a way to try one."""

from collections.abc import Callable, Iterable, Iterator, Sequence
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
    """Holds the simplest failing case so far.

    `has_budget` is told whether a candidate differs only in its values. Before each is tried, `foresee` is given it
    and those that would follow it, in case they cost less together.
    """

    def __init__(
        self,
        case: Case,
        failure: Discrepancy,
        still_fails: Callable[[Attempt], Discrepancy | None],
        has_budget: Callable[[bool], bool],
        foresee: Callable[[Case, Iterator[Case]], None] = lambda candidate, following: None,
    ) -> None:
        self.case, self.failure = case, failure
        self._goal, self._known = failure, failure.known
        self._still_fails, self._has_budget, self._foresee = still_fails, has_budget, foresee
        self._left: Sequence[Pass] = ()
        self._tried = {(fingerprint(case), False)}

    def shrink(self, passes: Sequence[Pass]) -> None:
        """Run each pass in turn."""
        for at, step in enumerate(passes):
            self._left = passes[at:]
            if self.failure.known != self._known:  # A part of the case has a known bug, and that explains it.
                return
            for arguments in self._turns(step):
                self._run(step, arguments)

    def _turns(self, step: Pass) -> list[tuple[Any, ...]]:
        if step.when and not step.when(self.case, self.failure):
            return []
        return [(item,) for item in step.for_each(self.case)] if step.for_each else [()]

    def _following(self) -> Iterator[Case]:
        """Yield the candidates that are left to try, if none of them is adopted."""
        for step in self._left:
            for arguments in self._turns(step):
                candidates = filter(None, step.candidates(self.case, self.failure, *arguments))
                yield from (each for each in candidates if self._is_new(each, step))

    def _is_new(self, candidate: Case, step: Pass) -> bool:
        is_tried = (fingerprint(candidate), step.match == "policy") in self._tried
        return not is_tried and complexity(candidate) <= complexity(self.case)

    def _run(self, step: Pass, arguments: tuple[Any, ...]) -> None:
        while not step.repeat or step.always or self._has_budget(False):
            candidates = filter(None, step.candidates(self.case, self.failure, *arguments))
            adopted = any(self._adopts(each, step) for each in candidates)
            if not (adopted and step.repeat and self.failure.known == self._known):
                return

    def _adopts(self, candidate: Case, step: Pass) -> bool:
        """Try a candidate, and make it the case if it still fails."""
        if not (
            self._is_new(candidate, step) and (step.always or self._has_budget(candidate.calls is self.case.calls))
        ):
            return False
        self._tried.add((fingerprint(candidate), step.match == "policy"))
        self._foresee(candidate, self._following())
        failure = self._still_fails(Attempt(self.case, candidate, self._goal, step.match))
        if not failure:
            return False
        self.case, self.failure = candidate, failure
        # The goal keeps its size of error, or many small steps could wear the error away.
        keeps_size = step.match == "same"
        self._goal = replace(failure, ulps=self._goal.ulps, bound=self._goal.bound) if keeps_size else failure
        return True


def fingerprint(case: Case) -> int:
    buffers = tuple((dtype, values.shape, values.tobytes()) for dtype, values in case.buffers)
    structure = repr(case.calls), case.transforms, case.returns, case.constants, case.outside, case.threads
    return hash((structure, case.stage, case.contexts, tuple(map(fingerprint, case.earlier)), buffers))
