"""Draw functions, in the same seven families as `operators/` has.

A draw function makes one valid call of an operator, without values: a `Step` whose operands are `Slot`s. A slot's
`domain` maps whatever values it gets later to valid ones. `pick` chooses one of its options: one that is repeated comes
more often, and Hypothesis shrinks toward the first.
"""
