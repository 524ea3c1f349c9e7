"""Normalisation, softmax, attention and activations."""

from difffuzz.operators.norms import activations, softmax
from difffuzz.operators.norms.gaussian import erf, erfc

__all__ = ["OPERATORS", "erf", "erfc"]

OPERATORS = [*activations.OPERATORS, *softmax.OPERATORS]
