"""Operands and parameters for losses and distances."""
