"""Operands and parameters for sets, counts and histograms."""
