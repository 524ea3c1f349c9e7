"""Each operator's record and its reference.

The references are in seven families: elementwise, reductions, linalg, nn, indexing, creation and fft. The other files
are machinery: `catalogue` and `modes` find an operator, `operands` and `validate` make a call from a user's input,
`evaluate` and `aliasing` run the references of a case, and `formula` lets a user define an operator.
"""
