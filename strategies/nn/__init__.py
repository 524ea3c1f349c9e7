"""Operands and parameters for the layers of neural networks."""
