"""Shrinks any subject's case against a predicate, in place of a backend."""

from difffuzz.oracle.discrepancy import Discrepancy
from tests.conftest import shrunk

CRASH = Discrepancy("crash")


def smallest(case, fails, details=None):
    """Shrink a case, as if the backend crashed wherever `fails` holds."""
    assert fails(case)
    return shrunk(case, CRASH, lambda each: [CRASH] if fails(each) else [], details)


def first(case):
    """Return the values of the first operand."""
    return case.read(case.inputs[0])[0]
