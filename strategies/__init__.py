"""Hypothesis strategies for dtypes, shapes, layouts, scalars, values and whole calls.

The names in `__all__` are public, and work under a plain `@given`.
"""

from difffuzz.strategies.public import Call, array_shapes, arrays, broadcast_shapes, dtypes, operator_calls, scalars

__all__ = ["Call", "array_shapes", "arrays", "broadcast_shapes", "dtypes", "operator_calls", "scalars"]
