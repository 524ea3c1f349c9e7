"""Normalisation, softmax, attention and activations."""

from difffuzz.operators.record import Operator

OPERATORS: list[Operator] = []
