"""Corpus format 1 as the first release reads and writes it. That release ignores a field that it does not know."""

from typing import Any, Literal

import msgspec

Kind = Literal["crash", "hang", "memory", "value", "shape", "dtype", "error", "overflow", "special-value", "precision"]


class Whole(msgspec.Struct, forbid_unknown_fields=True):
    pass


class View(Whole):
    buffer: int
    shape: list[int]
    strides: list[int]
    offset: int
    scalar: Literal["", "python", "numpy"]


class Call(Whole):
    op: str
    args: list[View | int | None]
    params: dict[str, Any]
    form: Literal["function", "operator", "inplace", "out"]
    out: View | None
    updates: list[int]


class Buffer(Whole):
    dtype: str
    values: str


class Case(Whole):
    buffers: list[Buffer]
    calls: list[Call]
    gradient: Literal[0, 1, 2]
    upstream: View | None
    earlier: list["Case"]


class Discrepancy(Whole):
    kind: Kind
    trigger: Literal["ordinary", "extreme", "special", "signed-zero"]
    policy: str
    row: int
    output: int
    index: list[int]
    dtype: str
    got: str
    want: str
    exact: str
    low: str
    high: str
    ulps: float
    bound: float
    rms: float
    wrong: int
    total: int
    of_complex: bool


class Answer(Whole):
    backend: str
    version: str
    gave: str
    verdict: Literal["right", "wrong", "policy", "undefined", "skipped"]
    remark: str


class Entry(Whole):
    format: Literal[1]
    id: str
    group: str
    status: Literal["open", "accepted", "policy"]
    note: str
    fixed_in: str
    op: str
    backend: str
    dtype: str
    gradient: int
    kind: Kind
    cause: str
    severity: Literal["high", "medium", "low"]
    elements: int
    repeats: Literal["always", "after-earlier-calls", "flaky"]
    call: str
    discrepancy: Discrepancy
    answers: list[Answer]
    machine: dict[str, str]
    case: Case
    also_in: list[str] = []
