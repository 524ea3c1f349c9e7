"""A rearrangement is a case on the same values, in other layouts, in another call form or on several threads.

It must give the case's own result, up to rounding, so it needs no reference. A worker runs all that `listed` gives, and
its client can make the same ones from the same seed.
"""

from __future__ import annotations

import functools
import itertools
import random
from collections.abc import Sequence
from typing import NamedTuple

from difffuzz.case.dtypes import COMPLEX, Array
from difffuzz.case.edit import buffer_for, guard_for, rebuffer, stale_value, with_call, with_out
from difffuzz.case.layouts import lay_out
from difffuzz.case.model import Case, Data, Outcome, Shape, View
from difffuzz.case.picks import Pick
from difffuzz.case.quick import cached_property, replace

# "step 2" and the like are along the fastest axis, and vector units have loads for those three. "stepped" is any other.
LAYOUTS = (
    "packed", "transposed", "channels-last", "padded", "offset", "step 2", "step 4", "step 8", "stepped", "mixed",
    "reversed", "expanded",
)  # fmt: skip
OUT_IS_AN_INPUT = "out is an input"
THREADS = 3  # An odd number splits most arrays unevenly.
VARIANTS = 16  # Of each layout, which differ in their steps, gaps and offsets.


class Rearrangement(NamedTuple):
    layouts: tuple[str, ...]  # For each of the case's views. An empty name leaves it as it is.
    form: str = ""  # A call form or `OUT_IS_AN_INPUT`, if it is to change.
    out: str = ""  # The layout of the new array that the form "out" writes to.
    threads: int = 1

    @property
    def repeats_elements(self) -> bool:
        """Whether it has a stride of 0. Only the case's last row is then sure to keep its values."""
        return "expanded" in self.layouts


class RearrangeRequest(NamedTuple):
    """Asks a worker to rearrange a case. Three cases with consecutive seeds pair each layout with each call form."""

    seed: int
    seconds: float  # They all run on the `first_rows`, and on further rows for so long.
    every: int = 1  # Only one in so many is run.
    first_rows: tuple[int, ...] = (0,)  # A case's first has the most ordinary values, in which an error shows best.
    rows: int | None = None  # At most.
    with_duplicates: bool = False  # A result comes back even if another rearrangement has given the same.

    @property
    def taken(self) -> slice:
        return slice(self.seed % self.every, None, self.every)


class Rearranged(NamedTuple):
    """What came of an outcome's rearrangements."""

    request: RearrangeRequest  # One that runs the same again, whatever the clock says.
    repeats: list[int]  # For each of the outcome's rows, how many gave a result that is sent back already.
    # Each that gave another result, with the case's rows on which it did, and an outcome that numbers those from 0.
    different: list[tuple[Rearrangement, tuple[int, ...], Outcome]]

    @property
    def calls(self) -> int:
        return sum(self.repeats) + sum(len(rows) for _, rows, _ in self.different)


def can_be_rearranged(case: Case) -> bool:
    """Say whether a case is a lone call whose arrays each have a buffer of their own."""
    return len(case.calls) == 1 and not (case.writes or case.earlier) and len(case.views) == len(case.buffers)


class Rearrangements:
    """The rearrangements of a case, which gave the `outputs` when it ran as it is."""

    def __init__(self, case: Case, outputs: Sequence[Data], seed: int) -> None:
        self.case, self._seed = case, seed
        self._result = outputs[0] if len(outputs) == 1 and not case.transforms else None
        self._own = ("",) * len(case.views)
        self._variant, self._repeating = seed % VARIANTS, dict[int, View]()
        self._arrays = [(place, view) for place, view in enumerate(case.views) if view.size and not view.scalar]
        meant = case.call.destination, *case.call.state
        self._written = [place for place, view in enumerate(case.views) if view in meant]

    def listed(self, views: bool, negative_strides: bool, threads: bool) -> list[Rearrangement]:
        """Return the rearrangements for a backend that has these things, without any that change nothing."""
        found = [Rearrangement(self._own, threads=THREADS)] if threads else []
        found += [Rearrangement(self._own, form, "packed" if form == "out" else "") for form in self._forms]
        tried: list[object] = []
        for number, layout in enumerate(LAYOUTS if views else ()):
            if negative_strides or layout != "reversed":
                moved = self._moved(layout)
                out = self.out(layout) if "out" in self._forms and layout != "expanded" else None
                if (moved, out) not in tried:  # Several layouts are the same on a vector.
                    tried.append((moved, out))
                    found += self._in_layout(layout, list(moved), out, self._seed + number)
        return found

    def _moved(self, layout: str) -> dict[int, View]:
        """Return the views that a layout changes, by their places."""
        moved = {}
        for place, own in self._arrays:
            if layout != "expanded" or place not in self._written:
                new = self.view(place, layout)
                if new.strides != own.strides or new.offset != own.offset:
                    moved[place] = new
        return moved

    def _in_layout(self, layout: str, places: list[int], out: View | None, turn: int) -> list[Rearrangement]:
        """Return a layout on all arrays, on each alone, and in the two ways of writing whose `turn` it is."""
        own = self._own
        together = tuple([layout if place in places else "" for place in range(len(own))])
        found = [Rearrangement(together)] if places else []
        if len(places) > 1:
            found += [Rearrangement((*own[:place], layout, *own[place + 1 :])) for place in places]
        writing = [(own, "out", layout), (together, "out", layout)] if out and out.size and not out.packed else []
        if places and "out" in self._forms:
            writing.append((together, "out", "step 2"))
        if places and together[0] != "expanded":
            writing += [(together, form, "") for form in ("inplace", OUT_IS_AN_INPUT) if form in self._forms]
        chosen = dict.fromkeys(writing[(2 * turn + each) % len(writing)] for each in (0, 1) if writing)
        return found + [Rearrangement(*each) for each in chosen]

    @cached_property
    def _forms(self) -> list[str]:
        """The other forms that the call can take."""
        case, first = self.case, self.case.call.args[0]
        if case.call.form != "function" or not self._result:
            return []
        forms = ["out"]
        # Beside a numpy scalar, a Python operator would be numpy's own.
        if case.call.operator.symbol and not (isinstance(first, View) and first.scalar == "numpy"):
            forms.append("operator")
        if isinstance(first, View) and not case.call.operator.paired and self._fits_the_result(first, self._result):
            forms += ["inplace", OUT_IS_AN_INPUT] if case.elementwise else ["inplace"]
        return forms

    def _fits_the_result(self, view: View, result: Data) -> bool:
        """Say whether the result can go into an operand. Comparisons write theirs into any real dtype."""
        case, dtype = self.case, self.case.dtype_of(view)
        if view.scalar or 0 in view.strides or view.shape != result.values.shape[1:] or view in case.call.unpromoted:
            return False
        if case.elementwise:
            return dtype == result.dtype or (result.dtype == "bool" and dtype not in COMPLEX)
        return dtype == result.dtype and case.call.args.count(view) == 1

    def view(self, place: int, layout: str) -> View:
        """Return one of the case's views in a layout."""
        if layout != "expanded":
            return _laid_out(layout, self.case.views[place].shape, self._variant)
        if place not in self._repeating:
            self._repeating[place] = self._expanded(self.case.views[place])
        return self._repeating[place]

    def _expanded(self, view: View) -> View:
        """Give a stride of 0 to an axis along which the last row repeats itself, if there is one."""
        values = self.case.read(view)[-1]
        for axis, length in enumerate(view.shape):
            if length > 1 and _repeats_along(values, axis):
                return replace(view, strides=(*view.strides[:axis], 0, *view.strides[axis + 1 :]))
        return view

    def out(self, layout: str) -> View:
        """Return the view that the form "out" writes to."""
        assert self._result
        return _laid_out(layout, self._result.values.shape[1:], self._variant)

    @cached_property
    def stale(self) -> Data:
        """What `out` holds before the call."""
        assert self._result
        return stale_value(self._result.dtype, bool(self._seed % 2))

    def written(self, rearrangement: Rearrangement) -> list[int]:
        """Return the places of the views that the call may write. A new `out` comes after the case's own."""
        if rearrangement.form == "out":
            return [*self._written, len(self._own)]
        return [*self._written, 0] if rearrangement.form in ("inplace", OUT_IS_AN_INPUT) else self._written

    def apply(self, rearrangement: Rearrangement, rows: Sequence[int]) -> Case:
        """Make the case that is this rearrangement of these rows."""
        case, moved = self.case.take(rows), {}
        for place, (old, layout) in enumerate(zip(case.views, rearrangement.layouts)):
            if layout:
                view, data = self.view(place, layout), Data(case.dtype_of(old), case.read(old))
                moved[old] = view, buffer_for(view, data, guard_for(view))
        case = replace(rebuffer(case, moved) if moved else case, threads=rearrangement.threads)
        if rearrangement.form == "out":
            return with_out(case, self.out(rearrangement.out), self.stale)
        if rearrangement.form == OUT_IS_AN_INPUT:
            return with_call(case, form="out", out=case.views[0])
        return with_call(case, form=rearrangement.form) if rearrangement.form else case


def _repeats_along(values: Array, axis: int) -> bool:
    first = values.take([0], axis)
    if first.tobytes() != values.take([1], axis).tobytes():  # That settles it for most.
        return False
    return bool(first.repeat(values.shape[axis], axis).tobytes() == values.tobytes())


@functools.lru_cache(2**14)
def _laid_out(layout: str, shape: Shape, variant: int) -> View:
    return lay_out(_picker(variant), layout, shape)


def _picker(variant: int) -> Pick:
    """Return a `Pick` that always makes the same choices. Seeding a generator would cost more than the layout."""
    numbers = itertools.cycle(_NUMBERS[7 * variant :])
    return lambda options: options[next(numbers) % len(options)]


_NUMBERS = random.Random(0).sample(range(2**16), 8 * VARIANTS)
