"""Draw functions, in the same seven families as `operators/` has.

A draw function makes one valid call of an operator, without values: a `Step` whose operands are `Slot`s. A slot's
`domain` maps whatever values it gets later to valid ones. `pick` chooses one of its options: one that is repeated comes
more often, and Hypothesis shrinks toward the first.

`pick` may ask for a size. A draw function meets that through `shapes.shape`, or else draws its lengths freely and
passes them through `shapes.fitted`. It draws its parameters alike at every size, as far as the reference stays cheap.
"""
