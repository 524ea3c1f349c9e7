"""The search's tuned numbers. They say where its time goes.

When a bug is missed, make cases cheaper, or give some way of varying calls one more value. Add no number here.
"""

from typing import NamedTuple

# A work item's share of the time is the product of its operator's `weight` and of those of these that apply to it.
WEIGHTS = {
    "elementwise": 8.0,  # Its references are cheap, and it has a kernel for each dtype.
    "on vectors": 2.5,  # The same, in part, for a reduction or the like.
    "common dtype": 0.25,  # Other than the operator's first choice, which is mostly float32.
    "rare dtype": 0.04,
    "gradient": 0.75,
    "other derivative": 0.2,  # A second gradient, or transforms.
    "exhausted": 0.1,  # All its goals have run, or no backend takes it.
}
FIRST_TURN = 0.6  # The least weight of an operator or its gradient in a dtype that has had no turn.
FREE = 0.25  # Of the cases that are sent, the share that Hypothesis draws.
STUDYING = 0.15  # Of the time, the most that suspects get while some work item has had no turn.

SURVEYED = 120  # Calls that are drawn to find an operator's traits.
TRIES = 2 * SURVEYED  # Calls that are drawn to find one with such a trait again.
CANDIDATES = 6  # A goal's call is the one among so many that meets the most other goals.
ATTEMPTS = 3  # At a goal whose call is refused. A backend that refuses thrice as many, and takes none, lacks the item.
FEW_ROWS = 3
SLOW_REFERENCE = 30  # A call that is not elementwise, or a derivative, gets so many times fewer random values.
LARGE = 10_000  # Elements. The reference of so large a call costs more than its compile.

# For how many seconds a case's rearrangements go on to further rows: usually, and for a goal with many rows.
REARRANGING, REARRANGING_AT_LENGTH = 0.003, 0.05
FEWER_REARRANGEMENTS = 4  # One in so many runs under transforms, which are slow, or if the case has strides of its own.

CALLS_IN_A_BUILD = 32  # Where each start of a C++ compiler takes a second.
BATCHES_SHARE = 2.5  # Of the clock, beside other backends. A run reaches the least of such a backend.
STAGE_SHARE = BATCHES_SHARE / 10  # For each of its earlier stages.
ODDS = 5  # One compiled function in so many gets a context, and one is called again on other arguments.


class Costs(NamedTuple):
    """What suits one kind of backend."""

    seconds: float  # What a goal is expected to take, before it has been timed and where no clock is read.
    values: int  # In a random elementwise batch,
    rows: int  # and its rows.
    programs: float  # The share of the time that goes to programs of several calls.


EAGER = Costs(seconds=0.008, values=20_000, rows=400, programs=0.02)
COMPILED = EAGER._replace(seconds=0.1, values=400_000)
WHOLE_PROGRAMS = COMPILED._replace(programs=0.6)  # A single call compiles to much the same as it does eagerly.
BESIDE_EAGER = COMPILED._replace(programs=0.85)  # Where the eager backend is in the run too.
