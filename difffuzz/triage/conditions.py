"""A condition says when a failure shows. It is found by running the call again with one thing changed.

These are the ones that apply to whatever is tested: a built-in operator, a user's kernel or a call from torch's OpInfo.
"""

from typing import NamedTuple


class Condition(NamedTuple):
    name: str  # A saved finding keeps its first condition's as `cause`, and its id may hash it. So never rename one.
    words: str  # What reports say.


LAYOUT = Condition("layout", "only in this memory layout")
OUT_ARGUMENT = Condition("out-argument", "only with out=")
IN_PLACE = Condition("in-place", "only in place")
VMAP = Condition("vmap", "only under vmap")
EARLIER_CALLS = Condition("earlier-calls", "only after earlier calls")
COMPILED = Condition("compiled", "only when compiled")
INTERMITTENT = Condition("intermittent", "only now and then")
SEEN_ONCE = Condition("seen-once", "it did not happen again")
UNKNOWN = Condition("unknown", "")  # No experiment made a difference, so reports say nothing.

_SHARED = (LAYOUT, OUT_ARGUMENT, IN_PLACE, VMAP, EARLIER_CALLS, COMPILED, INTERMITTENT, SEEN_ONCE, UNKNOWN)


def condition_named(name: str) -> Condition:
    """Return the condition that a saved `cause` names. A name that is not listed here is its own description."""
    return next((each for each in _SHARED if each.name == name), Condition(name, name))
