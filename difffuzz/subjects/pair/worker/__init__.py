"""Runs a pair inside a worker: its kernel as it is, and its reference with a measured noise."""
