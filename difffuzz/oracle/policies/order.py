"""What the frameworks do on purpose in order."""

from difffuzz.oracle.policies.record import Policy

POLICIES: list[Policy] = []
