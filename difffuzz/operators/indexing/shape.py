"""Padding, repeating and other changes of shape."""

from difffuzz.case.operator import Operator

OPERATORS: list[Operator] = []
