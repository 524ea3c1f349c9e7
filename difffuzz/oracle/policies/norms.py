"""Policies of normalisation, softmax, attention and activations."""

from difffuzz.oracle.policies.record import Policy

POLICIES: list[Policy] = []
