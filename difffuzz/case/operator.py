"""What difffuzz knows of an operator. Each call carries its record, so nothing has to look one up."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from difffuzz.case.dtypes import FLOAT8, FORMATS, PARTS, REAL, Array

# The result's dtype: the operands', but open for bool ("same") or not ("kept"); a float even for integers; bool; an
# index; a widened integer ("sum"); "same" or "float", but that of complex numbers' parts ("part", "real"); complex;
# or the operands' for floats, and otherwise each library's own choice ("open").
Rule = Literal["same", "kept", "float", "bool", "index", "sum", "part", "real", "complex", "open"]
EVERYDAY_DTYPES = ("float32", "complex64", "int32", "bool")  # An operator's is the first that it takes.
FREE_TEXT = ("equation", "pattern")  # Parameters that describe shapes, and do not pick one of a few modes.


class Law(NamedTuple):
    """What defines a result that is not unique, such as a factorisation."""

    words: str
    # A numpy expression in the results' names, the operands `x`, `y` and `z`, and parameters written as `{axis}`.
    # Floats are long doubles in it. The oracle evaluates it, and a script prints it.
    source: str


class Part(NamedTuple):
    """A simpler operator that a composite is built on, as `linear` is on `matmul`."""

    op: str
    operands: tuple[int, ...] = (0,)  # The positions of the composite's operands that it takes.
    transposes_last: bool = False  # The last of those goes in with its axes reversed.


@dataclass(frozen=True, eq=False)
class Operator:
    name: str
    family: str
    draw: str  # Names the function in `strategies/` that draws its operands and parameters.
    reference: Callable[..., Any]  # From balls, then the parameters as keywords, to a ball or a tuple of them.
    dtypes: tuple[str, ...] = REAL
    result: Rule = "same"
    params: Mapping[str, Any] = field(default_factory=dict)  # Each with its default.
    elementwise: bool = False
    arity: int = 0  # So many vectors of one length make a valid call; 0 if it needs more than that.
    symbol: str = ""  # Its Python operator.
    rank: int = 0  # The number of spatial axes of a convolution or a pooling.
    selects: bool = False  # Its first operand is a condition, so the second gives the call its dtype.
    prefers_ordinary: bool = False  # Extreme and special values say little about it.
    mixed_precision: bool = False  # Operands after the first may be float32 beside a half type.
    multiplies: bool = False  # Along an axis, so that a long one leaves the range.
    derivatives: int = 0  # The highest order that is checked, of its first result.
    results: tuple[str, ...] = ("result",)  # Their names. With several, a spelling gives a tuple.
    laws: tuple[Law, ...] = ()  # After the results, the reference gives a ball for each of these.
    ragged: bool = False  # The result's shape depends on the operands' values.
    creates: bool = False  # Its operands are Python numbers, and its `dtype` parameter gives the call its dtype.
    unpromoted: tuple[int, ...] = ()  # Operands that keep their own dtype, such as masks and indices.
    constants: tuple[int, ...] = ()  # Float operands that have no gradient, such as the weights of classes.
    updates: tuple[int, ...] = ()  # Operands that it is meant to write.
    points: tuple[float, ...] = ()  # Poles, kinks and edges, near which values are drawn.
    weight: float = 1  # The size of its parameter space, beside an elementwise operator's.
    aliases: tuple[str, ...] = ()
    # Maps any right answer to the reference's, given the operands and parameters.
    untie: Callable[..., Array] | None = None
    # It takes those dtypes too, though never as a partner of another. Only for an operator that is one step: in a
    # formula of several, three or four digits leave nothing to judge.
    float8: bool = False
    # From the first operand's shape and the parameters, the shortcuts that a kernel may take for the call.
    shortcuts: Callable[..., set[str]] | None = None
    # Whether its result shares memory with its first operand. "maybe" where that depends on the library or the layout.
    aliases_input: Literal["", "always", "maybe"] = ""
    statement: str = ""  # Its in-place form, where Python's own syntax has one that is no symbol.
    paired: bool = False  # Its operands are pairs. It gives the result of the first, and in place it writes each.
    chooses: bool = False  # Given `choices=True`, its reference has one more axis, with 1 for each right index.
    built_on: tuple[Part, ...] = ()  # If one of these fails on the same operands, the two findings are one group.
    has_start_and_stop: bool = False  # Those are its first two operands, so a nearer stop gives a shorter result.
    # How one call of the reference can take all rows of a case: see `operators/rows.py`. None for one at a time.
    row_rule: Callable[..., Any] | None = None
    subject: str = "catalogue"  # Any other subject has its own reference, which only a worker can run.

    def __repr__(self) -> str:
        return self.name

    @property
    def takes(self) -> tuple[str, ...]:
        return self.dtypes + FLOAT8 if self.float8 else self.dtypes

    def result_dtype(self, dtype: str, params: Mapping[str, Any]) -> str | None:
        """Return the dtype on which all frameworks agree, if they do, for operands that all have `dtype`."""
        if params.get("dtype"):
            return str(params["dtype"])
        if self.result in ("bool", "index"):
            return "bool" if self.result == "bool" else "int64"
        if self.result in ("part", "real") and dtype in PARTS:
            return PARTS[dtype]
        if self.result == "complex":
            return next((whole for whole, part in PARTS.items() if dtype in (whole, part)), None)
        if dtype in FORMATS or self.result == "kept" or (self.result in ("same", "part") and dtype != "bool"):
            return dtype
        return "int64" if self.result == "sum" and dtype == "int64" else None


Catalogue = Mapping[str, Operator]  # By name.


def first_choice(op: Operator) -> str:
    """Return the dtype in which an operator is mostly used."""
    return next((each for each in EVERYDAY_DTYPES if each in op.dtypes), op.dtypes[0])
