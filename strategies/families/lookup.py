"""Finds the function that an operator's `draw` field names."""

import functools

from difffuzz.strategies.families import common, creation, elementwise, fft, reductions
from difffuzz.strategies.families.indexing import gather, movement, padding, scatter, shape
from difffuzz.strategies.families.linalg import factors, products, solvers
from difffuzz.strategies.families.nn import layers, losses, spatial, windows
from difffuzz.strategies.template import Draw

MODULES = (
    common, elementwise, reductions, products, factors, solvers, layers, windows, losses, spatial, movement, gather,
    scatter, shape, padding, creation, fft,
)  # fmt: skip


@functools.cache
def draw_function(name: str) -> Draw:
    """Return the draw function of this name, which must be unique among all families."""
    found: set[Draw] = {getattr(module, name) for module in MODULES if callable(getattr(module, name, None))}
    if len(found) != 1:
        raise LookupError(f"strategies.families.lookup.MODULES have {len(found)} functions called {name!r}")
    return found.pop()
