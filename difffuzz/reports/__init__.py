"""Findings and runs as people and programs read them."""
