"""Decides which program of several calls comes next.

A program is built round a pair of neighbours: two kinds of call, such as "pad" and then "window". In each dtype the
pairs are coverage goals, which run in turn, and which the ledger counts as those of one work item.
"""

import contextlib
import itertools
import random
from collections.abc import Sequence
from dataclasses import replace

from difffuzz.backends.client import Backend
from difffuzz.campaign.ledger import Ledger, key, owner, progress
from difffuzz.case.dtypes import FLOATS
from difffuzz.case.layouts import FORWARD, IMAGE_LAYOUTS
from difffuzz.operators.catalogue import BUILT_IN, CHAIN
from difffuzz.operators.evaluate import InvalidCall, result_of
from difffuzz.strategies.expand import Expander
from difffuzz.strategies.programs.builder import ProgramSupport
from difffuzz.strategies.programs.generate import neighbours, program
from difffuzz.strategies.programs.writing import on_copies
from difffuzz.strategies.template import Template, one_in
from difffuzz.strategies.transforms import LONE, NESTED, derivative_order
from difffuzz.strategies.tuning import ATTEMPTS

LIKELY = ("float32",) * 40 + ("int32", "int64", "float64", "float16", "bfloat16") * 4

# They have no derivative of their own to check, and do not keep a program from having one.
PASS_GRADIENTS_BY = ("setitem", "zeros_like", "full", "arange")


class ProgramQueue:
    """Hands out programs for some backends."""

    def __init__(self, backends: Sequence[Backend], dtypes: Sequence[str], ledger: Ledger, seed: int) -> None:
        # A compiler widens the half types, and leaves the rare ones to its eager kernels.
        self.likely_dtypes = [*dtypes, *(each for each in LIKELY if each in dtypes)]
        self._backends = [each for each in backends if each.traits.chains]
        self._random, self._expander = random.Random(seed), Expander(seed)
        self._writes = any(each.traits.views for each in self._backends)
        self._total = len(neighbours(self._writes, ""))
        self._owners = [owner(each.label, each.traits) for each in self._backends]
        self._done = {
            dtype: min(progress(ledger, each, key(CHAIN, dtype), self._total) for each in self._owners)
            for dtype in dtypes
        }

    def record(self, ledger: Ledger) -> None:
        """Write its progress into the ledger."""
        for each, (dtype, done) in itertools.product(self._owners, self._done.items()):
            ledger.setdefault(each, {})[key(CHAIN, dtype)] = done, self._total

    def take(self) -> Template | None:
        """Draw a program for the next pair in a random dtype. Return None if that pair has no valid one."""
        dtype = self._random.choice(self.likely_dtypes)
        pair = neighbours(self._writes, dtype)[self._done[dtype] % self._total]
        self._done[dtype] += 1
        for _ in range(ATTEMPTS):
            traits = self._random.choice(self._backends).traits
            support = ProgramSupport({name for name in BUILT_IN if traits.spells(name)}, traits.dtypes, traits.views)
            if drawn := program(self._expander, support, pair, dtype):
                with contextlib.suppress(InvalidCall):  # It may use a result that a write has left undefined.
                    result_of(self._expander.expand(drawn[0], 1), thorough=True)
                    return self._maybe_differentiated(self._with_layouts(*drawn))
        return None

    def _with_layouts(self, template: Template, packed: bool) -> Template:
        """Choose the inputs' layouts, unless they must be `packed`, and whether numbers are constants."""
        pick, traits = self._expander.pick, self._backends[0].traits
        if traits.views and not packed:
            options = FORWARD + IMAGE_LAYOUTS if any(len(slot.shape) == 4 for slot in template.slots) else FORWARD
            template = replace(template, layouts=tuple(pick(options) for _ in template.slots))
        template = replace(template, constants=template.constants or (traits.wraps and one_in(pick, 3)))
        return replace(template, overlapping=template.writes and not packed and one_in(pick, 8))

    def _maybe_differentiated(self, template: Template) -> Template:
        """Put a third of the programs that have one result under a gradient or transforms, and some that write."""
        pick, traits = self._expander.pick, self._backends[0].traits
        if (template.returns and not template.writes) or not one_in(pick, 3):
            return template
        highest, steps = 0, [step for step in template.steps if step.operator.name not in PASS_GRADIENTS_BY]
        if template.slots[0].dtype in FLOATS and not any(step.params.get("dtype") for step in steps):
            highest = min([traits.derivatives, *(step.operator.derivatives for step in steps)])
        if template.writes:
            return replace(on_copies(template), gradient=1) if highest else template
        if highest and (one_in(pick, 3) or not traits.transforms):
            return replace(template, gradient=1)
        nests = [each for each in LONE * 6 + NESTED if derivative_order(each) <= highest]
        return replace(template, nest=pick(nests)) if traits.transforms else template
