"""A cause says when a failure shows. It is found by running the call again with one thing changed.

These are the ones that apply to whatever is tested: a built-in operator, a user's kernel or a call from torch's OpInfo.
"""

from typing import NamedTuple


class Cause(NamedTuple):
    name: str  # A saved finding keeps its first cause's as `cause`, and its id may hash it. So never rename one.
    words: str  # What reports say.


LAYOUT = Cause("layout", "only in this memory layout")
OUT_ARGUMENT = Cause("out-argument", "only with out=")
IN_PLACE = Cause("in-place", "only in place")
VMAP = Cause("vmap", "only under vmap")
EARLIER_CALLS = Cause("earlier-calls", "only after earlier calls")
COMPILED = Cause("compiled", "only when compiled")
INTERMITTENT = Cause("intermittent", "only now and then")
SEEN_ONCE = Cause("seen-once", "it did not happen again")
UNKNOWN = Cause("unknown", "")  # No experiment made a difference, so reports say nothing.

_SHARED = (LAYOUT, OUT_ARGUMENT, IN_PLACE, VMAP, EARLIER_CALLS, COMPILED, INTERMITTENT, SEEN_ONCE, UNKNOWN)


def cause_named(name: str) -> Cause:
    """Return the cause that a saved `cause` names. A name that is not listed here is its own description."""
    return next((each for each in _SHARED if each.name == name), Cause(name, name))
