"""A case as a corpus keeps it. These fields are stored data, so none may change its name or its meaning."""

from typing import Any

import msgspec

from difffuzz.case.model import Form, Scalar, TransformKind
from difffuzz.subject import SUBJECTS


class StoredView(msgspec.Struct):
    buffer: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0
    scalar: Scalar = ""


class StoredCall(msgspec.Struct):
    op: str
    args: tuple[StoredView | int | None, ...]
    params: dict[str, Any] = {}
    form: Form = "function"
    out: StoredView | None = None
    updates: tuple[int, ...] = ()


class StoredBuffer(msgspec.Struct):
    dtype: str
    values: str


class StoredTransform(msgspec.Struct):
    kind: TransformKind
    over: tuple[StoredView, ...]
    seeds: tuple[StoredView, ...] = ()
    axes: tuple[int, ...] = ()


class StoredCase(msgspec.Struct):
    buffers: tuple[StoredBuffer, ...]
    calls: tuple[StoredCall, ...]
    gradient: int = 0
    upstream: StoredView | None = None  # The cotangent of a gradient that is stored without `transforms`.
    earlier: tuple["StoredCase", ...] = ()
    times: int = 1  # How often an earlier call is made.
    # Describes an operator that is not in the catalogue. Its "file" is the user's file, or the name of a subject.
    pair: dict[str, Any] | None = None
    transforms: tuple[StoredTransform, ...] = ()
    returns: tuple[int, ...] = ()
    constants: bool = False
    outside: bool = False
    threads: int = 1
    stage: str = ""
    contexts: tuple[str, ...] = ()
    model: dict[str, Any] | None = None  # What a pair's case says of submodules, their state and where they run.
    kernel: dict[str, Any] | None = None  # And of an autotuner's configuration, huge strides and opcheck.

    @property
    def subject(self) -> str:
        if self.pair is None:
            return "catalogue"
        return str(self.pair["file"]) if self.pair.get("file") in SUBJECTS else "pair"
