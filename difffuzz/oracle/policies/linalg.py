"""What the frameworks do on purpose in linalg."""

from difffuzz.oracle.policies.record import Policy

POLICIES: list[Policy] = []
