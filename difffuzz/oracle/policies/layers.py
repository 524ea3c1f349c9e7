"""Policies of convolution, pooling, linear layers and data movement."""

from difffuzz.oracle.policies.record import Policy

POLICIES: list[Policy] = []
