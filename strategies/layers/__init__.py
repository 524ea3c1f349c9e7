"""Operands and parameters for convolution, pooling, linear layers and data movement."""

from difffuzz.strategies.calls import Sketch
from difffuzz.strategies.layers import affine, movement, windows

SKETCHES: dict[str, Sketch] = movement.SKETCHES | affine.SKETCHES | windows.SKETCHES
