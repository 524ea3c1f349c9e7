"""Corpus format 1. These fields never change: a released reader would ignore a new one, and misjudge the case."""

from typing import Any, Literal

import msgspec

Kind = Literal["crash", "hang", "memory", "value", "shape", "dtype", "error", "overflow", "special-value", "precision"]


class View(msgspec.Struct):
    buffer: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0
    scalar: Literal["", "python", "numpy"] = ""


class Call(msgspec.Struct):
    op: str
    args: tuple[View | int | None, ...]
    params: dict[str, Any] = {}
    form: Literal["function", "operator", "inplace", "out"] = "function"
    out: View | None = None
    updates: tuple[int, ...] = ()


class Buffer(msgspec.Struct):
    dtype: str
    values: str


class Case(msgspec.Struct):
    buffers: tuple[Buffer, ...]
    calls: tuple[Call, ...]
    gradient: int = 0
    upstream: View | None = None  # The cotangent.
    earlier: tuple["Case", ...] = ()


class Discrepancy(msgspec.Struct):
    kind: Kind
    trigger: Literal["ordinary", "extreme", "special", "signed-zero"] = "ordinary"
    policy: str = ""
    row: int = 0
    output: int = 0
    index: tuple[int, ...] = ()
    dtype: str = ""
    got: str = ""
    want: str = ""
    exact: str = ""
    low: str = ""
    high: str = ""
    ulps: float = 0.0
    bound: float = 0.0
    rms: float = 0.0
    wrong: int = 0
    total: int = 0
    of_complex: bool = False


class Answer(msgspec.Struct):
    backend: str
    version: str
    gave: str
    verdict: Literal["right", "wrong", "policy", "undefined", "skipped"]
    remark: str = ""


class Entry(msgspec.Struct, kw_only=True):
    format: int = 1
    id: str
    group: str
    status: Literal["open", "accepted", "policy"]
    note: str = ""
    fixed_in: str = ""
    also_in: tuple[str, ...] = ()
    op: str
    backend: str
    dtype: str
    gradient: int
    kind: Kind
    cause: str
    severity: Literal["high", "medium", "low"]
    elements: int
    repeats: Literal["always", "after-earlier-calls", "flaky"] = "always"
    extent: tuple[str, ...] = ()  # Only words for people, so a reader that lacks it loses nothing by ignoring it.
    call: str
    discrepancy: Discrepancy
    answers: tuple[Answer, ...]
    machine: dict[str, str] = {}
    case: Case
