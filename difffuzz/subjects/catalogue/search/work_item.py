"""A work item is what the scheduler gives turns to: one operator in one dtype, as itself or as a derivative.

Each item has a list of coverage goals, and runs them in turns. After the last, the list starts again.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from difffuzz.backends.adapter import Traits
from difffuzz.backends.client import Backend
from difffuzz.campaign.events import Plan
from difffuzz.campaign.ledger import Ledger, key, owner, progress
from difffuzz.case.dtypes import FLOATS, FORMATS, SIGNED
from difffuzz.case.operator import Operator, first_choice
from difffuzz.strategies.calls import plain_orders
from difffuzz.strategies.goals import CallKind, Goal, GridGoal, count_first_goals, count_goals, goals
from difffuzz.strategies.transforms import nests
from difffuzz.strategies.tuning import ATTEMPTS, FIRST_TURN, WEIGHTS

CHEAP_COMPILE = 0.02  # Seconds. A backend that compiles no slower than this counts as eager.
COMMON = (*FLOATS, *SIGNED, "uint8", "complex64", "bool")


def compiles(traits: Traits) -> bool:
    return traits.compile_seconds > CHEAP_COMPILE


def weight_of_dtype(op: Operator, dtype: str) -> float:
    """Return a dtype's weight. A function that first converts an integer to a float then runs the float's kernel."""
    if dtype == first_choice(op):
        return 1
    is_converted = dtype not in FORMATS and op.result in ("float", "real", "complex")
    return WEIGHTS["common dtype" if dtype in COMMON and not is_converted else "rare dtype"]


def weight_of_references(op: Operator) -> float:
    """Return the weight by which an operator gets more time, as its cheap references let it use that well."""
    if op.elementwise:
        return WEIGHTS["elementwise"]
    return WEIGHTS["on vectors"] if op.arity else 1


@dataclass(eq=False)
class WorkItem:
    """An operator, a dtype and a kind of call, with how far its goals have got."""

    op: Operator
    dtype: str
    kind: CallKind
    backends: list[Backend]  # Those that have it.
    done: int = 0  # The goals that have run, in this run and earlier ones.
    spent: float = 0.0  # The seconds that it has had.
    met: set[Goal] = field(default_factory=set)  # Later goals that its calls have met by chance.
    refusals: Counter[Backend] = field(default_factory=Counter)
    taken_by: set[Backend] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.key = key(self.op.name, self.dtype, self.kind.value)
        self.total = count_goals(self.op, self.dtype, self.kind, compiles(self.backends[0].traits))

    @cached_property
    def _goals(self) -> list[Goal | GridGoal]:
        return goals(self.op, self.dtype, self.kind, compiles(self.backends[0].traits))

    def next_turn(self) -> Iterator[Goal | GridGoal]:
        """Yield the goals of its next turn. That is one, unless it is the first."""
        yield self._next_goal()
        while self.done < count_first_goals(self.op, self.dtype, self.kind, compiles(self.backends[0].traits)):
            yield self._next_goal()

    def _next_goal(self) -> Goal | GridGoal:
        """Move on to the next goal that no call has met yet."""
        while True:
            if not self.done % self.total:
                self.met.clear()
            goal = self._goals[self.done % self.total]
            self.done += 1
            if goal not in self.met:
                return goal

    @property
    def willing(self) -> frozenset[Backend]:
        """Its backends, without those that keep refusing it and have never taken it."""
        return frozenset(b for b in self.backends if b in self.taken_by or self.refusals[b] < ATTEMPTS**2)

    @property
    def is_the_operator_itself(self) -> bool:
        return self.kind is CallKind.PLAIN and self.dtype == first_choice(self.op)

    @property
    def weight(self) -> float:
        weight = self.op.weight * weight_of_references(self.op) * weight_of_dtype(self.op, self.dtype)
        if self.kind is not CallKind.PLAIN:
            weight *= WEIGHTS["gradient" if self.kind is CallKind.GRADIENT else "other derivative"]
        if self.done >= self.total or not self.willing:
            return weight * WEIGHTS["exhausted"]
        if not self.done and self.kind in (CallKind.PLAIN, CallKind.GRADIENT):
            return max(weight, FIRST_TURN)
        return weight

    def due(self, expected: float) -> float:
        """Return the scheduler's one key, for a next goal that is `expected` to take so long. The least goes first."""
        if self.is_the_operator_itself and not self.done:  # Every operator is tried before anything else.
            return 0
        return (self.spent + expected) / self.weight

    def record(self, ledger: Ledger) -> None:
        """Write its progress into the ledger."""
        for backend in self.backends:
            ledger.setdefault(owner(backend.label, backend.traits), {})[self.key] = self.done, self.total


def work_items(backends: Sequence[Backend], plan: Plan, goal_seconds: float) -> list[WorkItem]:
    """Return the plan's items that any of these backends has. Each starts where the one that is least far stopped."""
    found, catalogue = [], plan.project.catalogue
    for op, dtype in ((catalogue[name], dtype) for name, dtype in plan.cells if name in catalogue):
        having = [each for each in backends if each.traits.spells(op.name) and dtype in each.traits.dtypes]
        orders = range(1 + plain_orders(op)) if dtype in FLOATS else [0]
        by_kind = {CallKind(n): [each for each in having if each.traits.derivatives >= n] for n in orders}
        if nests(op, dtype):
            by_kind[CallKind.TRANSFORMED] = [each for each in having if each.traits.transforms]
        found += [WorkItem(op, dtype, kind, able) for kind, able in by_kind.items() if able]
    for item in found:
        item.done = min(progress(plan.ledger, owner(b.label, b.traits), item.key, item.total) for b in item.backends)
        item.spent = item.done * goal_seconds
    return found
