"""What the frameworks do on purpose in indexing."""

from difffuzz.oracle.policies.record import Policy

POLICIES: list[Policy] = []
