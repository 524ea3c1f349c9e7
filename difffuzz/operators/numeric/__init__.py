"""Numerical and special functions beyond the standard, and FFTs."""

from difffuzz.operators.numeric import elementary, products, special, statistics

OPERATORS = [op for module in (elementary, special, statistics, products) for op in module.OPERATORS]
