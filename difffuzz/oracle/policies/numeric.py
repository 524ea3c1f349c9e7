"""Policies of numerical and special functions beyond the standard, and FFTs."""

from difffuzz.oracle.policies.record import Policy

POLICIES: list[Policy] = []
