"""Operands and parameters for resampling and rearranging images."""
