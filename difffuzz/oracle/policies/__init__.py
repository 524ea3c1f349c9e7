"""The table of documented, intended behaviours, one file for each family of operators."""

from difffuzz.oracle.policies import core, layers, modes, norms, numeric

POLICIES = [policy for family in (core, layers, modes, norms, numeric) for policy in family.POLICIES]
