"""A condition is something that a failure needs, as an experiment has shown. These are the ones that subjects share."""

from typing import NamedTuple


class Condition(NamedTuple):
    name: str  # Entries store it as their `cause`, and ids may depend on it.
    words: str  # For reports.


LAYOUT = Condition("layout", "only in this memory layout")
OUT_ARGUMENT = Condition("out-argument", "only with out=")
IN_PLACE = Condition("in-place", "only in place")
VMAP = Condition("vmap", "only under vmap")
EARLIER_CALLS = Condition("earlier-calls", "only after earlier calls")
COMPILED = Condition("compiled", "only when compiled")
INTERMITTENT = Condition("intermittent", "only now and then")
SEEN_ONCE = Condition("seen-once", "it did not happen again")
UNKNOWN = Condition("unknown", "")

_SHARED = (LAYOUT, OUT_ARGUMENT, IN_PLACE, VMAP, EARLIER_CALLS, COMPILED, INTERMITTENT, SEEN_ONCE, UNKNOWN)


def condition_named(name: str) -> Condition:
    """Look a stored cause up. Any other name, such as a policy's, stands for itself."""
    return next((each for each in _SHARED if each.name == name), Condition(name, name))
