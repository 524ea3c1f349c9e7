"""Arithmetic on values that carry an error bound."""
