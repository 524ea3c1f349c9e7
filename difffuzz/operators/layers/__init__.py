"""Convolution, pooling, linear layers and data movement."""

from difffuzz.operators.layers import affine, convolution, movement, pooling

OPERATORS = [*movement.OPERATORS, *affine.OPERATORS, *convolution.OPERATORS, *pooling.OPERATORS]
