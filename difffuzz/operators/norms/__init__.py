"""Normalisation, softmax, attention and activations."""

from difffuzz.operators.norms import activations, attention, normalization, softmax

OPERATORS = [op for family in (activations, softmax, normalization, attention) for op in family.OPERATORS]
