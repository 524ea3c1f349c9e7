"""Operands and parameters for factorisations."""
