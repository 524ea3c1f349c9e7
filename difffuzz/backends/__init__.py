"""Adapters, the worker process that runs them, and its client."""
