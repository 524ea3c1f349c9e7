"""A suspect is a failure that has been seen once, and not yet confirmed. It remembers the calls that came before it."""

import math
import time
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from difffuzz.backends.client import PATIENCE_TO_CONFIRM, Backend
from difffuzz.case.edit import as_function, one_element
from difffuzz.case.model import Case
from difffuzz.findings.stored import MOST_EARLIER
from difffuzz.oracle.discrepancy import FATAL, Discrepancy
from difffuzz.triage.answers import machine, wrong_answer
from difffuzz.triage.entries import Unstudied

# Limits on the earlier calls that an entry keeps, in elements.
ROOM_FOR_REPEATS = 2**22  # Of one call, which is stored once with a count.
ROOM_IN_A_FILE = 2**19  # Of different calls, which are each written out.


class Likeness(NamedTuple):
    """Suspects with one key are investigated ever more rarely, but never not at all: one may have another cause."""

    key: Hashable
    backoff: float = 4  # With 4, the 1st, the 4th, the 16th and so on are investigated.


@dataclass(frozen=True)
class Suspect:
    backend: Backend
    case: Case  # The whole batch.
    failure: Discrepancy
    before: tuple[Case, ...] = ()  # What the worker ran last, in case the failure depends on it.
    calls: int = 0  # How many the worker had made in all.

    @property
    def failing_row(self) -> Case:
        return self.case.take([self.failure.row])

    @cached_property
    def rerun_seconds(self) -> float:
        """Run the batch again with more patience, and time it. Infinite if it hangs again. This blocks for seconds."""
        start = time.monotonic()
        hangs = any(each.status == "hang" for each in self.backend.run(self.case, PATIENCE_TO_CONFIRM))
        return math.inf if hangs else time.monotonic() - start

    def confirm_hang(self) -> bool:
        """Say whether it hangs again. A slow compile would otherwise pass for a hang at every step of shrinking."""
        return self.rerun_seconds == math.inf

    def unstudied(self) -> Unstudied:
        """Return what is saved if the run ends before this suspect has been studied."""
        case = self.failing_row
        if self.failure.kind in FATAL and self.case.rows > 1:  # Any row may be the one that crashed or hung.
            other_rows = self.case.take(range(1, self.case.rows))
            case = replace(case, earlier=(*case.earlier, *_latest([other_rows])))
        return Unstudied(case, self.failure, wrong_answer(self.backend, self.failure.got), machine(self.backend))

    def histories(self, case: Case) -> Iterator[tuple[Case, ...]]:
        """Yield the earlier calls that a case might need to fail: itself, what did come before, or as many calls."""
        plain = replace(case, earlier=())
        yield (plain,)
        before = list(self.before)
        if rows := range(self.case.rows if self.failure.kind in FATAL else self.failure.row):
            before.append(self.case.take(rows))
        if latest := _latest(before):
            yield latest
        too_large = self.calls * _size(plain) > ROOM_FOR_REPEATS
        if too_large and plain.elementwise and all(view.size for view in plain.views):
            plain = one_element(as_function(plain), None)
        if (times := min(self.calls, ROOM_FOR_REPEATS // _size(plain))) > 1:
            yield (plain.take([0] * times),)


def _latest(cases: list[Case]) -> tuple[Case, ...]:
    """Return as many of the last cases as an entry has room for."""
    kept, elements, calls = [], 0, 0
    for each in reversed(cases):
        elements, calls = elements + _size(each), calls + each.rows
        if elements > ROOM_IN_A_FILE or calls > MOST_EARLIER // 2:
            break
        kept.append(replace(each, earlier=()))
    return tuple(reversed(kept))


def _size(case: Case) -> int:
    return max(sum(values.size for _, values in case.buffers), case.rows)
