"""Which kernel comes next: the one that has had the least time, for what its next aims are worth."""

import heapq
import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from difffuzz.backends.client import Backend
from difffuzz.campaign.ledger import Ledger, owner
from difffuzz.case.dtypes import FLOATS, FORMATS, KNOWN, SIGNED
from difffuzz.case.operator import Catalogue, Operator
from difffuzz.strategies.calls import Cell, plain_orders
from difffuzz.strategies.goals import TRANSFORMED, Goal, Trait, count_goals, goals
from difffuzz.strategies.small_cases import small_goals
from difffuzz.strategies.transforms import nests

LEADERS = ("float32", "float16", "int32")  # The others of their classes mostly run the same source code.
COMMON = (*FLOATS, *SIGNED, "uint8")
DELAYS = {**dict.fromkeys(KNOWN, 10), "complex64": 3, **dict.fromkeys(COMMON, 2), **dict.fromkeys(LEADERS, 1)}
CONVERTED = 15  # A function that converts an integer first runs the float's kernel.
NARROWEST = "int8"
# For a call itself, and for its derivatives. Integers go wrong at their limits, or where a float cannot hold them.
GLANCE_DELAYS = {
    "float32": (1, 1), "float16": (1.5, 2.5), NARROWEST: (1.5, 8), "int64": (2, 4), "float64": (3, 4),
    "bfloat16": (3, 6), "uint8": (4, 10), "int32": (4, 10), "complex64": (4, 6), "bool": (6, 10),
}  # fmt: skip
RARE = (12, 15)
COMPILED_NESTS = 2.5  # JAX derives its gradients from its forward mode, so a nest has less that is its own.
CHEAP_COMPILE = 0.02  # Seconds.
FIRST_TABLES = 0.5  # One compile runs all of an elementwise kernel's values, so those come before most glances.
SECOND_TURN = 1.5  # After so many aims' time a quick kernel runs the rest of its first aims.
EARLY_AIMS = 20  # Any other kernel gets so many after its glances, however slow its reference.
THIRD_TURN = 5  # They begin then.
LATER = 3  # So many times later: a kernel that has run its first aims, and again once it has run them all.


@dataclass(eq=False)
class Kernel:
    """An operator in one dtype: itself, a derivative of it, or under transforms."""

    op: Operator
    dtype: str
    gradient: int
    views: bool
    backends: list[Backend]  # Those that have it.
    done: int = 0
    met: Counter[Trait] = field(default_factory=Counter)  # By this run's glances.

    def __post_init__(self) -> None:
        arguments = self.op, self.dtype, self.gradient, self.views
        # A compiler has more to get wrong in a larger call, and a small one costs it as much.
        self.glances = small_goals(*arguments) if self.eager or not self.backends[0].traits.wraps else []
        # The first aims end with those that pair value, place, layout and form.
        self.first, self.total = (len(self.glances) + count for count in count_goals(*arguments))

    @property
    def name(self) -> str:
        return f"{self.op.name} {self.dtype} {self.gradient}"

    @property
    def eager(self) -> bool:
        return self.backends[0].traits.compile_seconds <= CHEAP_COMPILE

    @property
    def quick(self) -> bool:
        """Whether its aims share their references."""
        return self.eager and (self.tabled or (bool(self.op.arity) and not self.gradient))

    @property
    def tabled(self) -> bool:
        return self.op.elementwise and self.gradient != TRANSFORMED

    @cached_property
    def aims(self) -> list[Goal]:
        later = goals(self.op, self.dtype, self.gradient, self.views)
        # Where each call is a compile, one long vector tells more than a short one.
        ahead = self.op.arity > 0 and not self.eager and self.gradient != TRANSFORMED
        return [*later[:ahead], *self.glances, *later[ahead:]]

    @property
    def glancing(self) -> bool:
        return self.done < len(self.glances)

    @cached_property
    def delay(self) -> float:
        """How many times less time it gets than an elementwise operator in float32."""
        op, traits = self.op, self.backends[0].traits
        converted = self.dtype not in FORMATS and op.result in ("float", "real")
        dtype = CONVERTED if converted else DELAYS[self.dtype]
        if traits.specializes and self.dtype not in ("float32", "int32"):
            dtype *= 2  # Generated kernels widen the half types, and leave complex numbers to the eager ones.
        if self.eager:  # Where references are slow, the dtypes that lead go further ahead.
            return (dtype if self.quick or converted else min(dtype**2, CONVERTED)) * (1, 1.1, 3, 3)[self.gradient]
        compiles = 1 if op.elementwise else 1.5 if op.arity else 3
        return dtype * (1, 2, 4, 5)[self.gradient] * compiles

    @cached_property
    def glance_delay(self) -> float:
        """The same for its glances. A formula is mostly written once for all floats, but its limits are not."""
        if self.dtype not in FORMATS and self.op.result in ("float", "real") and self.dtype != NARROWEST:
            return CONVERTED
        plain, derived = GLANCE_DELAYS.get(self.dtype, RARE)
        delay = plain if not self.gradient else derived**1.5 if self.gradient == TRANSFORMED else derived
        if self.quick:  # Its other first aims must not wait for them.
            return min(delay, self.delay)
        return delay * (COMPILED_NESTS if self.gradient == TRANSFORMED and not self.eager else 1)

    def enter(self, ledger: Ledger) -> None:
        for backend in self.backends:
            ledger.setdefault(owner(backend.label, backend.traits), {})[self.name] = self.done, self.total


def kernels(backends: Sequence[Backend], cells: Sequence[Cell], catalogue: Catalogue, ledger: Ledger) -> list[Kernel]:
    """Each starts where the backend that is least far has stopped."""
    found, views = [], any(each.traits.views for each in backends)
    for op, dtype in ((catalogue[name], dtype) for name, dtype in cells if name in catalogue):
        spelling = [b for b in backends if b.traits.spells(op.name) and dtype in b.traits.dtypes]
        for order in (*range(1 + plain_orders(op) * (dtype in FLOATS)), *[TRANSFORMED] * bool(nests(op, dtype))):
            having = [
                b for b in spelling if (b.traits.transforms if order == TRANSFORMED else order <= b.traits.derivatives)
            ]
            if having:
                found.append(kernel := Kernel(op, dtype, order, views, having))
                noted = [ledger.get(owner(each.label, each.traits), {}).get(kernel.name, (0, 0)) for each in having]
                kernel.done = min(done * (total == kernel.total) for done, total in noted)
    return found


class Queue:
    def __init__(self, kernels: Sequence[Kernel], seconds: float, rng: random.Random) -> None:
        """`seconds` is what an aim is taken to cost until it has been measured."""
        self._random, self._seconds = rng, seconds
        self._heap: list[tuple[float, float, Kernel]] = []
        for kernel in kernels:
            self.put(kernel, seconds)

    def __len__(self) -> int:
        return len(self._heap)

    def take(self) -> Kernel:
        return heapq.heappop(self._heap)[-1]

    def put(self, kernel: Kernel, seconds: float) -> None:
        """A first turn costs more than an aim is taken to, so most kernels have one before any has a second."""
        chance = self._random.random()
        since = kernel.done - len(kernel.glances)  # The aims that have followed them.
        if kernel.glancing and kernel.eager:
            due = self._seconds * (1 + chance) * kernel.glance_delay * (1 + kernel.done) ** 0.5
        elif kernel.glancing:  # One operator's compile may take a hundred times as long as another's.
            due = (1 + chance) * kernel.glance_delay * ((1 + kernel.done) * seconds * self._seconds) ** 0.5
        elif not kernel.done:
            # Where each call is a compile, a first call in another dtype tells more than a second in this one.
            soon = not (kernel.eager or kernel.backends[0].traits.wraps)
            due = self._seconds * (1 + chance) * (FIRST_TABLES * kernel.delay**0.5 if soon else kernel.delay)
        elif kernel.done < kernel.first and kernel.quick:  # These cost much alike, and a few aims are no measure.
            due = self._seconds * SECOND_TURN * (1 + chance) * kernel.delay
        elif since < EARLY_AIMS and kernel.eager and not kernel.op.elementwise:
            # Its first aim holds every class of value, and costs far more than those that follow.
            due = self._seconds * (THIRD_TURN + 2 * (since + chance)) * kernel.delay
        else:
            # Past its first aims a derivative gives few values for its time.
            stages = (kernel.done >= kernel.first) * (2 if kernel.gradient else 1) + (kernel.done >= kernel.total)
            worth = kernel.op.weight / 2 if kernel.eager else 1 / LATER
            due = kernel.done * seconds * LATER**stages / worth * kernel.delay
        heapq.heappush(self._heap, (due, chance, kernel))
