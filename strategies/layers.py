"""Operands and parameters for convolution, pooling, linear layers and data movement."""

from difffuzz.strategies.calls import Sketch

SKETCHES: dict[str, Sketch] = {}
