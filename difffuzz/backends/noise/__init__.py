"""Measures how far rounding moves a reference's results, by running it with noise. Only workers import this."""
