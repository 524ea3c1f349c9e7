"""Operands and parameters for padding, repeating and other changes of shape."""
