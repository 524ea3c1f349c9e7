"""Operands and parameters for order statistics."""
