"""Corpus format 3, for the findings of `compare` and of torch's table. It is written for no other entry."""

from typing import Literal

import msgspec

from difffuzz.findings import format2


class Pair(msgspec.Struct):
    file: str
    problem: str
    kernel: str
    reference: str
    example: str
    framework: Literal["numpy", "torch", "jax"]
    device: str
    names: tuple[str, ...]
    held: tuple[str, ...]
    keywords: tuple[str, ...] | None
    results: tuple[str, ...]
    written: tuple[int, ...]
    init: str = ""
    bare: bool = False


class Params(msgspec.Struct, forbid_unknown_fields=True):
    wrt: tuple[int, ...]
    cotangent: Literal["packed", "transposed", "stepped", "expanded"]
    empty: Literal["nan", "zero", "anything", "unguarded"]
    twice: bool
    example: bool
    overwrite: tuple[str, ...]
    precision: Literal["", "tf32", "float16", "bfloat16"]
    deterministic: bool


class TableParams(Params):
    variant: str
    arguments: str
    form: Literal["function", "out", "method", "keyword"]
    out: Literal["packed", "transposed", "stepped"]
    conjugated: bool
    data: tuple[int, ...]


class Case(format2.Case):
    earlier: tuple["Case", ...] = ()
    pair: Pair | None = None


class Entry(format2.Entry, kw_only=True):
    format: int = 3
    why: tuple[str, ...] = ()
    case: Case
