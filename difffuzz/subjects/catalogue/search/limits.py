"""How much goes into a turn and into a batch, for each kind of backend.

A turn is a few coverage goals of one work item (an operator in a dtype). A batch is one case with many rows of values.
"""

from typing import NamedTuple

from difffuzz.strategies.template import Template
from difffuzz.subjects.catalogue.search.work_item import WorkItem

MOST_IN_A_MESSAGE = 24  # Batches that go to a worker together.
LARGE = 10_000  # Elements. The reference of so large a call costs more than its compile.


class BatchLimits(NamedTuple):
    """The numbers that suit one kind of backend."""

    seconds: float  # What a goal is taken to cost where no clock is read.
    first_goals: int  # In an elementwise item's first turn.
    most_goals: int  # In any turn after the small cases. An item that is not quick gets a tenth of that.
    random_calls: float  # For each goal, until all of an item's goals have run. After that, one.
    programs: float  # For each turn.
    values: int  # In a random elementwise batch.
    rows: int  # Likewise.

    def goals_in_turn(self, item: WorkItem) -> int:
        """Return how many goals the item's next turn has. Turns grow, and end where its core goals do."""
        if item.in_small_cases:
            left = len(item.small_goals) - item.done
            if item.quick:
                return left
            return min(left, max(2, 3 * item.done)) if item.eager else 1
        if not item.done:
            return max(1, int(self.first_goals / item.delay**2)) if item.has_grid else 1
        most = self.most_goals if item.quick else min(self.most_goals // 10, 3 + item.done - len(item.small_goals))
        wanted = item.core_end - item.done if item.done < item.core_end else item.done
        return max(1, min(most, wanted))

    def random_calls_in_turn(self, item: WorkItem) -> float:
        """Return how many random calls follow the goals of the item's next turn, on average."""
        if item.in_small_cases or not item.done:
            return 0
        return self.goals_in_turn(item) * (1 if item.done >= item.total else self.random_calls)

    def random_rows(self, template: Template, past_core: bool) -> int:
        """Return how many rows a random case gets. Past the core goals, new values tell more than new structure."""
        if not template.size:
            return 1
        if template.gradient or template.nest or not all(step.operator.elementwise for step in template.steps):
            rows, values = self.rows // 80, self.values // 20  # Its reference is slow.
        else:
            rows, values = self.rows if past_core else self.rows // 20, self.values
        return max(1, min(rows, values // template.size))


EAGER = BatchLimits(0.002, first_goals=7, most_goals=100, random_calls=0.05, programs=0.02, values=120_000, rows=320)
# A compile should buy many values.
COMPILED = BatchLimits(0.1, first_goals=1, most_goals=2, random_calls=0.3, programs=0.02, values=700_000, rows=500)
WHOLE_PROGRAMS = COMPILED._replace(programs=2)  # A single call compiles to much the same as it does eagerly.
BESIDE_EAGER = COMPILED._replace(programs=9)  # Where the eager backend is in the run too.
FUSED = COMPILED._replace(programs=2, most_goals=1, seconds=0.5)
