"""Measures a failure's scope. It runs variations of the shrunk case, and notes which fail alike and which pass."""
