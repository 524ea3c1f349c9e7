"""Numerical and special functions beyond the standard, and FFTs."""

from difffuzz.operators.record import Operator

OPERATORS: list[Operator] = []
