"""Convolution, pooling, linear layers and data movement."""

from difffuzz.operators.record import Operator

OPERATORS: list[Operator] = []
