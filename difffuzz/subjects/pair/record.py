"""A pair is a user's kernel with their own reference. It is an operator like any other, but outside the catalogue."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any, Literal, NamedTuple

from difffuzz.case.model import Case
from difffuzz.case.operator import Operator

PRECISIONS = ("tf32", "float16", "bfloat16", "int8", "normwise")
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
MODEL_PARAMS: dict[str, Any] = {
    "perturbed": (),  # State that both sides get anew. Each is its name in the reference and in the kernel, and a seed.
    "trained": (),  # The parameters whose gradients are judged, each by those two names.
    "mended": (),  # The kernel's submodules that run the reference's code, so that they cannot hide another's fault.
}
KERNEL_PARAMS: dict[str, Any] = {
    "configuration": 0,  # Triton's autotuners each take this one of theirs, counted from 1. With none, it is 0.
    # The operands that the kernel gets with these huge strides, each by its number. Their buffers hold only elements.
    "strides": (),
    "opcheck": False,  # The `torch.library` operators that the kernel calls get torch's own checks.
}
UNSTORED_PARAMS: dict[str, Any] = {
    "layers": (),  # The submodules whose results follow the pair's own, flattened,
    "thinned": False,  # and cut down to a sample if they are large.
    "operators": None,  # Only the operators with these numbers are compiled or exported.
    "tried_out": True,  # An autotuner launches its configuration once before the real launch.
    "drawn": None,  # The seed with which it came from the pair's `inputs`, and its number.
}
ALL_PARAMS = PARAMS | MODEL_PARAMS | KERNEL_PARAMS | UNSTORED_PARAMS
THE_EXAMPLE = "values", "the example's"  # The topic and the value under which a run counts the example itself.
CONFIGURATIONS = "configurations"  # A topic.
OPCHECK = "operators", "checked by torch.library.opcheck"
DRAWN = "values", "drawn from `inputs`"
DRAWN_EXAMPLE = 0, 4  # The seed and the number of the draw that stands in for an example. The first is all zeros.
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
    framework: Literal["numpy", "torch", "jax", "mlx"]  # Of the kernel's arrays.
    device: str
    names: tuple[str, ...]  # Of the arrays and numbers that go in.
    held: tuple[str, ...]  # The last so many stand in for a module's state, which the kernel calls this.
    keywords: tuple[str, ...] | None  # The last so many before those. None if the arguments are nested.
    results: tuple[str, ...]
    written: tuple[int, ...]  # The operands that the reference writes.
    init: str = ""  # If the kernel is a class, its arguments in JSON: null for those of `get_init_inputs`.
    bare: bool = False  # The kernel returns one array, in no tuple.
    keys: tuple[tuple[str, ...], ...] = ()  # Of each dict that the reference returns for the example.
    module: bool = False  # The kernel is a torch module.
    seeded: tuple[str, ...] = ()  # The modules whose global generators its weights or constants come from.
    part: str = ""  # The two submodules of this name run alone.
    skeleton: str = ""  # Unless they are like the example's: the arguments and keywords, with 0 for each operand.
    on: str = ""  # The kernel is the reference itself, on this target.
    cast: str = ""  # The kernel's weights have this dtype in place of the reference's, so its inputs get it too.
    moved: bool = False  # The kernel and its example were made elsewhere, and moved to the device.
    full_size: bool = False  # The worker makes the user's example, too large for a case, in place of the operands.

    @property
    def seeds_each_call(self) -> bool:
        """KernelBench's harness does, so that both sides draw the same dropout."""
        return self.example == "get_inputs"

    def outputs(self, wrt: tuple[int, ...], trained: Sequence[Sequence[str]] = ()) -> list[str]:
        """Name what is judged: the results, the operands that are written, and the gradients."""
        written = (f"`{self.names[i]}` after the call" for i in self.written)
        with_gradients = [*(self.names[i] for i in wrt), *(name for name, _ in trained)]
        return [*self.results, *written, *(f"the gradient of `{name}`" for name in with_gradients)]

    @property
    def held_names(self) -> tuple[str, ...]:
        """The reference's names for what is `held`."""
        return self.names[len(self.names) - len(self.held) :]


class Layer(NamedTuple):
    """A submodule of the reference that gives floats."""

    name: str
    shared: bool  # The kernel calls one of that name too, which gives the same shape.
    lined_up: bool  # It has one of that name, among the same siblings.
    users: tuple[str, ...]  # The submodules that are given its result.


class Step(NamedTuple):
    """An operator in a model's traced graph."""

    name: str
    source: str  # Its file, its line and the code there.


@dataclass(frozen=True, eq=False)
class PairOperator(Operator):
    pair: Pair | None = None


@functools.cache
def operator_of(pair: Pair) -> Operator:
    """Return the record of a pair, which is named after its file and its part."""
    name = ".".join(filter(None, (PurePath(pair.problem or pair.file).stem, pair.part)))
    return PairOperator(
        name, "pair", "", NotImplementedError, params=ALL_PARAMS, derivatives=1, subject="pair", pair=pair
    )


def pair_of(case: Case) -> Pair:
    operator = case.call.operator
    assert isinstance(operator, PairOperator) and operator.pair
    return operator.pair
