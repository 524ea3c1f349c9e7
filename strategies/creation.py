"""Operands and parameters for arrays that are made from numbers."""
