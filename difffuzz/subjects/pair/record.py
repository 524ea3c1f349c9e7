"""A pair is a user's kernel with their own reference. It is an operator like any other, but outside the catalogue."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any, Literal

from difffuzz.case.model import Case
from difffuzz.case.operator import Operator

PRECISIONS = ("tf32", "float16", "bfloat16")
PARAMS: dict[str, Any] = {
    "cotangent": "packed",  # The layout of each result's cotangent, in which the case's cotangent repeats.
    # What the kernel finds in `torch.empty`: "nan", "zero" or "anything". "unguarded" also puts no guard after inputs.
    "empty": "nan",
    "twice": False,  # The kernel is called again, to see whether it gives the same in other memory.
    "example": False,  # The user's own, which the kernel may not refuse.
    "overwrite": (),  # These three are what the user has allowed or demanded.
    "precision": "",
    "deterministic": False,
}
THE_EXAMPLE = "values", "the example's"  # The topic and the value under which a run counts the example itself.
# What a kernel may do wrong besides its values, each with its words for reports.
SIDE_EFFECTS = {
    "changed-input": "it changes {}",
    "changed-cotangent": "its backward pass overwrites the cotangent",
    "out-of-bounds": "it writes past the end of an array",
    "aliases-input": "its result shares memory with {}",
    "reuses-its-result": "two calls return the same memory",
    "unrepeatable": "two calls on the same input differ",
}
OVERWRITABLE = ("cotangent", "result")  # What `overwrite` may name besides the arguments.


@dataclass(frozen=True)
class Pair:
    """What reports and scripts need to know. Entries store it, and difffuzz never runs what it names."""

    file: str
    problem: str  # KernelBench's first file, or empty.
    kernel: str
    reference: str
    example: str
    framework: Literal["numpy", "torch", "jax"]  # Of the kernel's arrays.
    device: str
    names: tuple[str, ...]  # Of the arrays and numbers that go in.
    held: tuple[str, ...]  # The last so many are a module's parameters and buffers, which the kernel calls this.
    keywords: tuple[str, ...] | None  # The last so many before those. None if the arguments are nested.
    results: tuple[str, ...]
    written: tuple[int, ...]  # The operands that the reference writes.
    init: str = ""  # If the kernel is a class, its arguments in JSON: null for those of `get_init_inputs`.
    bare: bool = False  # The kernel returns one array, in no tuple.
    keys: tuple[tuple[str, ...], ...] = ()  # Of each dict that the reference returns for the example.

    def outputs(self, wrt: tuple[int, ...]) -> list[str]:
        """Name what is judged: the results, the operands that are written, and the gradients of those in `wrt`."""
        written = (f"`{self.names[i]}` after the call" for i in self.written)
        return [*self.results, *written, *(f"the gradient of `{self.names[i]}`" for i in wrt)]


@dataclass(frozen=True, eq=False)
class PairOperator(Operator):
    pair: Pair | None = None


@functools.cache
def operator_of(pair: Pair) -> Operator:
    """Return the record of a pair, which is named after its file."""
    name = PurePath(pair.problem or pair.file).stem
    return PairOperator(name, "pair", "", NotImplementedError, params=PARAMS, derivatives=1, subject="pair", pair=pair)


def pair_of(case: Case) -> Pair:
    operator = case.call.operator
    assert isinstance(operator, PairOperator) and operator.pair
    return operator.pair
