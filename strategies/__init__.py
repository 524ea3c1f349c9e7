"""Generates test cases. The names in `__all__` are public Hypothesis strategies, which work under a plain `@given`.

The rest is internal. A draw function in `families/`, or `programs/`, makes a template: a case without its values
(`template.py`). `goals.py` lists the calls that cover an operator, and `expand.py` fills a template with values.
"""

from difffuzz.strategies.public import Call, array_shapes, arrays, broadcast_shapes, dtypes, operator_calls, scalars

__all__ = ["Call", "array_shapes", "arrays", "broadcast_shapes", "dtypes", "operator_calls", "scalars"]
