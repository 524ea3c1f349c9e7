"""Operands and parameters for normalisation, softmax, attention and activations."""

from difffuzz.strategies.calls import Sketch

SKETCHES: dict[str, Sketch] = {}
