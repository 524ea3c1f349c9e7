"""A work item is what the scheduler gives turns to: one operator in one dtype, as itself or as a derivative.

Each item has a list of coverage goals, and counts how many have run. First come its small cases, then its core goals,
which pair value, size, layout and call form, and then the rest. After the last, the list starts again.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from difffuzz.backends.client import Backend
from difffuzz.campaign.events import Plan
from difffuzz.campaign.ledger import Ledger, key, owner, progress
from difffuzz.case.dtypes import FLOATS, FORMATS, KNOWN, SIGNED
from difffuzz.case.operator import Operator
from difffuzz.strategies.calls import plain_orders
from difffuzz.strategies.goals import BY_GRADIENT, CallKind, Goal, count_goals, goals
from difffuzz.strategies.small_cases import small_goals
from difffuzz.strategies.traits import Trait
from difffuzz.strategies.transforms import nests

CHEAP_COMPILE = 0.02  # Seconds. A backend that compiles no slower than this counts as eager.
LEDGER_CODES = {CallKind.PLAIN: 0, CallKind.GRADIENT: 1, CallKind.SECOND_GRADIENT: 2, CallKind.TRANSFORMED: 3}

# A delay says how many times less time an item gets than an elementwise operator in float32.
LEADING = ("float32", "float16", "int32")  # The other dtypes of their classes mostly run the same source code.
COMMON = (*FLOATS, *SIGNED, "uint8")
DTYPE_DELAYS = {**dict.fromkeys(KNOWN, 10), "complex64": 3, **dict.fromkeys(COMMON, 2), **dict.fromkeys(LEADING, 1)}
CONVERTED_DELAY = 15  # A function that first converts an integer to a float then runs the float's kernel.
EAGER_DELAYS = {CallKind.PLAIN: 1, CallKind.GRADIENT: 1.1, CallKind.SECOND_GRADIENT: 3, CallKind.TRANSFORMED: 3}
COMPILED_DELAYS = {CallKind.PLAIN: 1, CallKind.GRADIENT: 2, CallKind.SECOND_GRADIENT: 4, CallKind.TRANSFORMED: 5}
# For the small cases of a call, and of its derivatives. A formula is mostly written once for all floats, but its limits
# are not. Integers go wrong at their limits, or where a float cannot hold them.
SMALL_CASE_DELAYS = {
    "float32": (1, 1), "float16": (1.5, 2.5), "int8": (1.5, 8), "int64": (2, 4), "float64": (3, 4),
    "bfloat16": (3, 6), "uint8": (4, 10), "int32": (4, 10), "complex64": (4, 6), "bool": (6, 10),
}  # fmt: skip
RARE_DTYPE_DELAYS = (12, 15)
COMPILED_TRANSFORM_DELAY = 2.5  # JAX derives its gradients from its forward mode, so a nest has less that is its own.


@dataclass(eq=False)
class WorkItem:
    """An operator, a dtype and a kind of call, with how far its goals have got."""

    op: Operator
    dtype: str
    kind: CallKind
    views: bool  # Whether any backend of the group has strided arrays.
    backends: list[Backend]  # Those that have it.
    done: int = 0  # The goals that have run, in this run and earlier ones.
    seen: Counter[Trait] = field(default_factory=Counter)  # In this run's small cases.

    def __post_init__(self) -> None:
        arguments = self.op, self.dtype, self.kind, self.views
        self.key = key(self.op.name, self.dtype, LEDGER_CODES[self.kind])
        self.traits = self.backends[0].traits
        self.eager = self.traits.compile_seconds <= CHEAP_COMPILE
        # A compiler has more to get wrong in a larger call, and a small one costs it as much.
        self.small_goals = small_goals(*arguments) if self.eager or not self.traits.wraps else []
        self.core_end, self.total = (len(self.small_goals) + count for count in count_goals(*arguments))

    @property
    def has_grid(self) -> bool:
        """Whether its values come from a value grid."""
        return self.op.elementwise and self.kind is not CallKind.TRANSFORMED

    @property
    def quick(self) -> bool:
        """Whether its goals are cheap: they need no compile, and share their references."""
        return self.eager and (self.has_grid or (self.op.arity > 0 and self.kind is CallKind.PLAIN))

    @property
    def in_small_cases(self) -> bool:
        return self.done < len(self.small_goals)

    @cached_property
    def goals(self) -> list[Goal]:
        listed = goals(self.op, self.dtype, self.kind, self.views)
        if self.op.arity and not self.eager and self.kind is not CallKind.TRANSFORMED:
            return [listed[0], *self.small_goals, *listed[1:]]  # For a compile, one long vector tells the most.
        return [*self.small_goals, *listed]

    @cached_property
    def delay(self) -> float:
        """How many times less time it gets than an elementwise operator in float32."""
        for_dtype = CONVERTED_DELAY if self._converts_integers else DTYPE_DELAYS[self.dtype]
        if self.traits.specializes and self.dtype not in ("float32", "int32"):
            for_dtype *= 2  # Generated kernels widen the half types, and leave complex numbers to the eager ones.
        if self.eager:
            if not (self.quick or self._converts_integers):  # Its references are slow, so other dtypes wait longer.
                for_dtype = min(for_dtype**2, CONVERTED_DELAY)
            return for_dtype * EAGER_DELAYS[self.kind]
        delay = for_dtype * COMPILED_DELAYS[self.kind]
        if self.op.elementwise:
            return delay
        return delay * (1.5 if self.op.arity else 3)  # These need more compiles.

    @cached_property
    def small_case_delay(self) -> float:
        """The same as `delay`, while it is in its small cases."""
        if self._converts_integers and self.dtype != "int8":
            return CONVERTED_DELAY
        for_call, for_derivative = SMALL_CASE_DELAYS.get(self.dtype, RARE_DTYPE_DELAYS)
        delay: float = for_call if self.kind is CallKind.PLAIN else for_derivative
        if self.kind is CallKind.TRANSFORMED:
            delay = math.pow(delay, 1.5)
            return delay if self.eager else delay * COMPILED_TRANSFORM_DELAY
        return min(delay, self.delay) if self.quick else delay  # A quick item's core goals must not wait for them.

    @property
    def _converts_integers(self) -> bool:
        return self.dtype not in FORMATS and self.op.result in ("float", "real")

    def record(self, ledger: Ledger) -> None:
        """Write its progress into the ledger."""
        for backend in self.backends:
            ledger.setdefault(owner(backend.label, backend.traits), {})[self.key] = self.done, self.total


def work_items(backends: Sequence[Backend], plan: Plan) -> list[WorkItem]:
    """Return the plan's items that any of these backends has. Each starts where the one that is least far stopped."""
    found, catalogue, views = [], plan.project.catalogue, any(each.traits.views for each in backends)
    for op, dtype in ((catalogue[name], dtype) for name, dtype in plan.cells if name in catalogue):
        having = [each for each in backends if each.traits.spells(op.name) and dtype in each.traits.dtypes]
        orders = range(1 + plain_orders(op)) if dtype in FLOATS else [0]
        by_kind = {BY_GRADIENT[n]: [each for each in having if each.traits.derivatives >= n] for n in orders}
        if nests(op, dtype):
            by_kind[CallKind.TRANSFORMED] = [each for each in having if each.traits.transforms]
        found += [WorkItem(op, dtype, kind, views, able) for kind, able in by_kind.items() if able]
    for item in found:
        item.done = min(progress(plan.ledger, owner(b.label, b.traits), item.key, item.total) for b in item.backends)
    return found
