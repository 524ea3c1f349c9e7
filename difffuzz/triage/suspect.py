"""A suspect is a failure that has been seen once, and not yet confirmed. It remembers the calls that came before it."""

import math
import time
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from difffuzz.backends.client import HANG_SECONDS, Backend
from difffuzz.backends.rearranger import bits_of
from difffuzz.case.edit import as_function, one_element
from difffuzz.case.model import Case
from difffuzz.findings.stored import MOST_EARLIER
from difffuzz.oracle.discrepancy import FATAL, WRONG_VALUE, Discrepancy, has_own_element
from difffuzz.oracle.elements import Elements, element_of
from difffuzz.triage.answers import machine, wrong_answer
from difffuzz.triage.entries import Unstudied
from difffuzz.triage.lab import Lab
from difffuzz.triage.trial import Trial

# Limits on the earlier calls that an entry keeps, in elements.
MOST_REPEATED_ELEMENTS = 2**22  # Of one call, which is stored once with a count.
MOST_STORED_ELEMENTS = 2**19  # Of different calls, which are each written out.


class Likeness(NamedTuple):
    """Groups suspects that look alike. Ever fewer of a group are investigated, but always some: causes may differ."""

    key: Hashable
    backoff: float = 4  # With 4, the 1st, the 4th, the 16th and so on are investigated.


@dataclass(frozen=True)
class Suspect:
    backend: Backend
    case: Case  # The whole batch.
    failure: Discrepancy
    before: tuple[Case, ...] = ()  # What the worker ran last, in case the failure depends on it.
    calls: int = 0  # How many calls the worker had made in all, at most.

    @property
    def failing_row(self) -> Case:
        return self.case.take([self.failure.row])

    @property
    def element(self) -> Elements:
        return element_of(self.case, self.failure)

    @cached_property
    def rerun_seconds(self) -> float:
        """Run the batch again for as long as its script would wait, and time it. Infinite if it hangs again."""
        start = time.monotonic()
        hangs = any(each.status == "hang" for each in self.backend.run(self.case, HANG_SECONDS))
        return math.inf if hangs else time.monotonic() - start

    def confirm_hang(self) -> bool:
        """Say whether it hangs again. A slow compile would otherwise pass for a hang at every step of shrinking."""
        return self.rerun_seconds == math.inf

    def on_its_wrong_element(self, lab: Lab) -> "Suspect | None":
        """Cut an elementwise call to its wrong element, if one quick call shows that it fails alone."""
        case = self.failing_row
        if not has_own_element(case, self.failure) or self.failure.policy or self.backend.traits.specializes:
            return None
        alone = one_element(case, self.failure.index)
        found = Trial(lab, self.backend, case, self.failure).fails_alike(alone)
        return replace(self, case=alone, failure=found) if found else None

    def upstream(self, lab: Lab) -> "Suspect | None":
        """Return the same failure of a backend that this one builds on, if one call shows it."""
        if self.failure.kind in FATAL or self.failure.policy:
            return None
        trial = Trial(lab, self.backend, self.failing_row, self.failure)
        found = next(filter(None, map(trial.also_on, lab.running(self.backend.upstream))), None)
        return Suspect(found.backend, found.case, found.failure) if found else None

    def is_refused_upstream(self, lab: Lab) -> bool:
        """Say whether it is an exception for a call that a backend under this one does not take either.

        A device may answer an invalid call with an assertion that spoils its process.
        """
        backends = lab.running(self.backend.upstream if self.failure.kind == "error" else ())
        return any(each.run(self.failing_row)[0].status == "raised" for each in backends)

    def is_documented_upstream(self, lab: Lab) -> bool:
        """Say whether a backend under this one gives the very same results, and has a policy that allows them."""
        if self.failure.kind not in WRONG_VALUE or self.failure.policy:
            return False
        for plainer in lab.running(self.backend.upstream):
            theirs, verdict = lab.examine(plainer, self.failing_row)
            is_allowed = verdict.discrepancies and all(each.policy for each in verdict.discrepancies)
            if is_allowed and bits_of(self.backend.run(self.failing_row)[0].outputs) == bits_of(theirs.outputs):
                return True
        return False

    def unstudied(self) -> Unstudied:
        """Return what is saved if the run ends before this suspect has been studied."""
        case = self.failing_row
        if self.failure.kind in FATAL and self.case.rows > 1:  # Any row may be the one that crashed or hung.
            other_rows = self.case.take(range(1, self.case.rows))
            case = replace(case, earlier=(*case.earlier, *_latest([other_rows])))
        return Unstudied(case, self.failure, wrong_answer(self.backend, self.failure.got), machine(self.backend))

    def histories(self, case: Case) -> Iterator[tuple[Case, ...]]:
        """Yield earlier calls that the case may need to fail: itself once, what really ran, and itself many times."""
        plain = replace(case, earlier=())
        yield (plain,)
        before = list(self.before)
        if rows := range(self.case.rows if self.failure.kind in FATAL else self.failure.row):
            before.append(self.case.take(rows))
        if latest := _latest(before):
            yield latest
        too_large = self.calls * _size(plain) > MOST_REPEATED_ELEMENTS
        if too_large and plain.elementwise and all(view.size for view in plain.views):
            plain = one_element(as_function(plain), None)
        if (times := min(self.calls, MOST_REPEATED_ELEMENTS // _size(plain))) > 1:
            yield (plain.take([0] * times),)


def _latest(cases: list[Case]) -> tuple[Case, ...]:
    """Return as many of the last cases as an entry may store."""
    kept, elements, calls = [], 0, 0
    for each in reversed(cases):
        elements, calls = elements + _size(each), calls + each.rows
        if elements > MOST_STORED_ELEMENTS or calls > MOST_EARLIER // 2:
            break
        kept.append(replace(each, earlier=()))
    return tuple(reversed(kept))


def _size(case: Case) -> int:
    return max(sum(values.size for _, values in case.buffers), case.rows)
