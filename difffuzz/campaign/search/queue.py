"""Which kernel comes next: the one that has had the least time, for what its next aims are worth."""

import heapq
import random
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from difffuzz.backends.client import Backend
from difffuzz.campaign.ledger import Ledger, owner
from difffuzz.case.dtypes import FLOATS, FORMATS, KNOWN, SIGNED
from difffuzz.case.operator import Catalogue, Operator
from difffuzz.strategies.axes import TRANSFORMED, Aim, aims, count_aims
from difffuzz.strategies.calls import Cell, plain_orders
from difffuzz.strategies.transforms import nests

LEADERS = ("float32", "float16", "int32")  # The others of their classes mostly run the same source code.
COMMON = (*FLOATS, *SIGNED, "uint8")
DELAYS = {**dict.fromkeys(KNOWN, 10), "complex64": 3, **dict.fromkeys(COMMON, 2), **dict.fromkeys(LEADERS, 1)}
CONVERTED = 15  # A function that converts an integer first runs the float's kernel.
CHEAP_COMPILE = 0.02  # Seconds.
SECOND_TURN = 3  # After so many aims' time a quick kernel runs the rest of its first aims.
EARLY_AIMS = 20  # Any other kernel gets so many, however slow its reference.
LATER = 3  # So many times later: a kernel that has run its first aims, and again once it has run them all.


@dataclass(eq=False)
class Kernel:
    """An operator in one dtype: itself, a derivative of it, or under transforms."""

    op: Operator
    dtype: str
    gradient: int
    views: bool
    backends: list[Backend]  # Those that have it.
    first: int  # The aims that pair value, place, layout and form.
    total: int
    done: int = 0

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
    def aims(self) -> list[Aim]:
        return aims(self.op, self.dtype, self.gradient, self.views)

    @cached_property
    def delay(self) -> float:
        """How many times less time it gets than an elementwise operator in float32."""
        op, traits = self.op, self.backends[0].traits
        converted = self.dtype not in FORMATS and op.result in ("float", "real")
        dtype = CONVERTED if converted else DELAYS[self.dtype]
        if traits.specializes and self.dtype not in ("float32", "int32"):
            dtype *= 2  # Generated kernels widen the half types, and leave complex numbers to the eager ones.
        if self.eager:  # Where references are slow, the dtypes that lead go further ahead.
            return (dtype if self.quick or converted else min(dtype**2, CONVERTED)) * (1, 1.1, 5, 1.5)[self.gradient]
        compiles = 1 if op.elementwise else 1.5 if op.arity else 3
        return dtype * (1, 2, 4, 5)[self.gradient] * compiles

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
                found.append(kernel := Kernel(op, dtype, order, views, having, *count_aims(op, dtype, order, views)))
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
        if not kernel.done:
            # Where each call is a compile, a first call in another dtype tells more than a second in this one.
            soon = not (kernel.eager or kernel.backends[0].traits.wraps)
            due = self._seconds * (1 + chance) * kernel.delay ** (0.5 if soon else 1)
        elif kernel.done < kernel.first and kernel.quick:  # These cost much alike, and a few aims are no measure.
            due = self._seconds * SECOND_TURN * (1 + chance) * kernel.delay
        elif kernel.done < EARLY_AIMS and kernel.eager and not kernel.op.elementwise:
            # Its first aim holds every class of value, and costs far more than those that follow.
            due = self._seconds * (SECOND_TURN + kernel.done + chance) * kernel.delay
        else:
            # Past its first aims a derivative gives few values for its time.
            stages = (kernel.done >= kernel.first) * (2 if kernel.gradient else 1) + (kernel.done >= kernel.total)
            worth = kernel.op.weight / 2 if kernel.eager else 1 / LATER
            due = kernel.done * seconds * LATER**stages / worth * kernel.delay
        heapq.heappush(self._heap, (due, chance, kernel))
