"""Smaller cases that fail in the same way. Nothing here runs a backend."""
