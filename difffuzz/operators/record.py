"""What difffuzz knows of an operator."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from difffuzz.case.dtypes import FORMATS, REAL, Array
from difffuzz.exact.ball import Ball
from difffuzz.exact.complexes import PARTS

# The result's dtype: the operands'; a float even for integers; bool; an index; a widened integer; the operands',
# or for complex ones that of their parts ("part"); the same, but a float even for integers ("real"); or complex.
Rule = Literal["same", "float", "bool", "index", "sum", "part", "real", "complex"]


@dataclass(frozen=True, eq=False)
class Operator:
    name: str
    family: str
    signature: str  # Names the strategy that draws its operands and parameters.
    reference: Callable[..., Ball | tuple[Ball, ...]]  # Takes balls, then the parameters as keywords.
    dtypes: tuple[str, ...] = REAL
    result: Rule = "same"
    params: Mapping[str, Any] = field(default_factory=dict)  # Each with its default.
    elementwise: bool = False
    multiplies: bool = False  # Along an axis, so that a long one leaves the range.
    derivatives: int = 0  # The highest order that is checked.
    unpromoted: tuple[int, ...] = ()  # Operands that keep their own dtype, such as masks and indices.
    updates: tuple[int, ...] = ()  # Operands that it is meant to write.
    points: tuple[float, ...] = ()  # Poles, kinks and edges, near which values are drawn.
    weight: float = 1  # Its share of a run, by the size of its parameter space.
    aliases: tuple[str, ...] = ()
    # Maps any right answer to the reference's, given the operands and parameters.
    untie: Callable[..., Array] | None = None

    def result_dtype(self, dtype: str, params: Mapping[str, Any]) -> str | None:
        """The dtype on which all frameworks agree, if they do, for operands that all have `dtype`."""
        if params.get("dtype"):
            return str(params["dtype"])
        if self.result in ("bool", "index"):
            return "bool" if self.result == "bool" else "int64"
        if self.result in ("part", "real") and dtype in PARTS:
            return PARTS[dtype]
        if self.result == "complex":
            return next((whole for whole, part in PARTS.items() if dtype in (whole, part)), None)
        if dtype in FORMATS or (self.result in ("same", "part") and (dtype != "bool" or self.family == "movement")):
            return dtype
        return "int64" if self.result == "sum" and dtype == "int64" else None
