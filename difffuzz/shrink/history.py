"""Passes that shorten the earlier calls of a failure that needs some. They serve every subject."""

from collections.abc import Iterator
from dataclasses import replace

from difffuzz.case.edit import as_function, equal_rows, one_element
from difffuzz.case.model import Case
from difffuzz.oracle.discrepancy import FATAL, Discrepancy
from difffuzz.shrink.shrinker import Pass

FEW = 2  # Earlier calls, as in a compiler's sequence. Each that is tried may cost a fresh worker.


def _one_call_alone(case: Case, failure: Discrepancy) -> Iterator[Case]:
    """Leave out the earlier calls. A hang or a crash may also be that of an earlier call, so try those too."""
    yield replace(case, earlier=())
    if failure.kind in FATAL and len(case.earlier) <= FEW:
        yield from (each for each in case.earlier if each.rows == 1)


def _fewer_earlier_calls(case: Case, _: object) -> Iterator[Case]:
    """Leave out ever smaller stretches of the earlier cases, and then ever fewer of each one's rows."""
    earlier = case.earlier
    for length in _halvings(len(earlier)):
        for start in range(0, len(earlier), length):
            yield replace(case, earlier=earlier[:start] + earlier[start + length :])
    for number, each in enumerate(earlier):
        for kept in _fewer_rows(each):
            yield replace(case, earlier=(*earlier[:number], kept, *earlier[number + 1 :]))


def _fewer_rows(case: Case) -> Iterator[Case]:
    if len(equal_rows(case)) > 1:
        yield case.take([0] * case.rows)
        yield case.take(range(case.rows // 2, case.rows))
    if case.rows > 1 and case.elementwise and case.elements > 1:
        yield one_element(as_function(case.take([0])), None).take([0] * case.rows)
    yield from (case.take(range(case.rows - fewer)) for fewer in _halvings(case.rows) if fewer < case.rows)


def _halvings(count: int) -> list[int]:
    return [count >> shift for shift in range(count.bit_length())]


NO_EARLIER_CALLS = Pass(_one_call_alone)
FEWER_EARLIER_CALLS = Pass(_fewer_earlier_calls, repeat=True)
