"""Corpus format 5, for a program that writes, returns several results, or says what is compiled."""

from difffuzz.findings import format4


class Case(format4.Case):
    earlier: tuple["Case", ...] = ()
    returns: tuple[int, ...] = ()
    constants: bool = False
    outside: bool = False


class Entry(format4.Entry, kw_only=True):
    format: int = 5
    case: Case


def is_needed(case: Case) -> bool:
    def is_new(each: Case) -> bool:
        writes = len(each.calls) > 1 and any(call.form == "inplace" for call in each.calls)
        return bool(writes or each.returns or each.constants or each.outside or (each.transforms and each.calls[1:]))

    return any(map(is_new, (case, *case.earlier)))
