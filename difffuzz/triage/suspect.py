"""A failure that has been seen, with what came before it."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from difffuzz.backends.client import PATIENCE_TO_CONFIRM, Backend
from difffuzz.case.edit import as_function
from difffuzz.case.model import Case
from difffuzz.findings.stored import MOST_EARLIER
from difffuzz.oracle.discrepancy import FATAL, Discrepancy
from difffuzz.subjects.catalogue.answers import machine
from difffuzz.subjects.catalogue.shrink.cuts import one_element
from difffuzz.triage.describe import Seen

ROOM_FOR_EARLIER = 2**22  # Elements of one call that is repeated,
ROOM_IN_A_FILE = 2**19  # and of calls that are each written out.


@dataclass(frozen=True)
class Suspect:
    backend: Backend
    case: Case
    failure: Discrepancy
    before: tuple[Case, ...] = ()  # What the worker ran last, in case the failure depends on it.
    calls: int = 0  # How many the worker had made in all.

    @property
    def alone(self) -> Case:
        return self.case.take([self.failure.row])

    @cached_property
    def seconds_again(self) -> float:
        """Asked of a hang first, since a slow compile would pass for one at every step of shrinking."""
        start = time.monotonic()
        ends = all(each.status != "hang" for each in self.backend.run(self.case, PATIENCE_TO_CONFIRM))
        return time.monotonic() - start if ends else math.inf

    @property
    def hangs_again(self) -> bool:
        return self.seconds_again == math.inf

    def seen(self) -> Seen:
        """Any row of a batch may be the one that crashed or hung."""
        case, backend = self.alone, self.backend
        if self.failure.kind in FATAL and self.case.rows > 1:
            case = replace(case, earlier=(*case.earlier, *_latest([self.case.take(range(1, self.case.rows))])))
        return Seen(case, self.failure, backend.name, backend.traits.version, machine(backend))

    def histories(self, case: Case) -> Iterator[tuple[Case, ...]]:
        """What might have to come before this case: itself, what did, or as many calls as did."""
        plain = replace(case, earlier=())
        yield (plain,)
        rows = range(self.case.rows if self.failure.kind in FATAL else self.failure.row)
        yield from filter(None, [_latest([*self.before, *[self.case.take(rows)] * bool(rows)])])
        if (
            plain.elementwise
            and all(view.size for view in plain.views)
            and self.calls * _size(plain) > ROOM_FOR_EARLIER
        ):
            plain = one_element(as_function(plain), None)
        if (times := min(self.calls, ROOM_FOR_EARLIER // _size(plain))) > 1:
            yield (plain.take([0] * times),)


def _latest(cases: list[Case]) -> tuple[Case, ...]:
    """As many as an entry has room for."""
    kept, elements, calls = [], 0, 0
    for each in reversed(cases):
        elements, calls = elements + _size(each), calls + each.rows
        kept += [replace(each, earlier=())] * (elements <= ROOM_IN_A_FILE and calls <= MOST_EARLIER // 2)
    return tuple(kept[::-1])


def _size(case: Case) -> int:
    return max(sum(values.size for _, values in case.buffers), case.rows)
