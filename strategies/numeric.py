"""Operands and parameters for numerical and special functions beyond the standard, and FFTs."""

from difffuzz.strategies.calls import Sketch

SKETCHES: dict[str, Sketch] = {}
