"""Operators that move, select and scatter elements."""
