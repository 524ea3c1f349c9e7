"""Operands and parameters for gathers and scatters."""
