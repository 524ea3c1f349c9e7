"""A project's settings, and what the flags select."""
