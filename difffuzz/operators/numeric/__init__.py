"""Numerical and special functions beyond the standard, and FFTs."""

from difffuzz.operators.numeric import elementary, fourier, gamma, products, special, statistics

OPERATORS = [op for module in (elementary, special, gamma, statistics, products, fourier) for op in module.OPERATORS]
