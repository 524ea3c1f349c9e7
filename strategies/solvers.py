"""Operands and parameters for solutions, inverses and functions of matrices."""
