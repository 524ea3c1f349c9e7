"""Convolution, pooling, linear layers and data movement."""

from difffuzz.operators.layers import movement

OPERATORS = [*movement.OPERATORS]
