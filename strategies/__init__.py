"""Hypothesis strategies for dtypes, shapes, layouts, scalars, values and whole calls."""
