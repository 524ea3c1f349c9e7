"""Corpus format 2, for failures that do not repeat at once. It is written only where format 1 cannot hold an entry."""

from difffuzz.findings import format1

MOST_EARLIER_IN_FORMAT_1 = 64


class Case(format1.Case):
    earlier: tuple["Case", ...] = ()
    times: int = 1  # How often an earlier call is made.


class Entry(format1.Entry, kw_only=True):
    format: int = 2
    rate: float = 1.0  # The share of calls that fail.
    case: Case


def is_needed(case: Case, rate: float) -> bool:
    return rate < 1 or len(case.earlier) > MOST_EARLIER_IN_FORMAT_1 or any(each.times > 1 for each in case.earlier)
