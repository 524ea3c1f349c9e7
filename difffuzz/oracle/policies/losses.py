"""What the frameworks do on purpose in losses."""

from difffuzz.oracle.policies.record import Policy

POLICIES: list[Policy] = []
