"""Corpus format 4, for a case under transforms. It is written for no other entry."""

from typing import Literal

import msgspec

from difffuzz.findings import format1, format3


class Transform(msgspec.Struct):
    kind: Literal["vjp", "jvp", "vmap"]
    over: tuple[format1.View, ...]
    seeds: tuple[format1.View, ...] = ()
    axes: tuple[int, ...] = ()


class Case(format3.Case):
    earlier: tuple["Case", ...] = ()
    transforms: tuple[Transform, ...] = ()


class Entry(format3.Entry, kw_only=True):
    format: int = 4
    case: Case


def is_needed(case: Case) -> bool:
    return any(each.transforms for each in (case, *case.earlier))
