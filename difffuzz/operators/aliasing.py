"""A program that writes, as one that does not. A view is read from its base, and a write makes a new base."""

from collections.abc import Callable
from typing import Any

import numpy as np

from difffuzz.case.dtypes import Array
from difffuzz.case.model import Call, Case, Ref, View
from difffuzz.case.operator import Operator
from difffuzz.exact import arrays
from difffuzz.exact.ball import Arithmetic, Ball
from difffuzz.operators.catalogue import BUILT_IN
from difffuzz.operators.validate import require

Sources = Callable[[Array], Array]  # From the numbers of a base's elements to where each now comes from.


def _overlaid(base: Ball, new: Ball, sources: Sources) -> Ball:
    """Return `base` with new elements written over it. They are numbered after the base's own."""
    both = arrays.concatenate([arrays.reshape(each, (-1,)) for each in (base, new)], 0)
    return arrays.move(both, lambda a: a[sources(np.arange(base.mid.size).reshape(base.shape))])


def _in_place(old: Ball, new: Ball) -> Ball:
    """Return what an in-place call stores, which must have the shape of what it replaces."""
    require(old.shape == new.shape and old.ndim, "a call writes another shape than it finds, or a bare number")
    return new


IN_PLACE = Operator("in place", "movement", "", _in_place, result="kept")
OVERLAY = Operator("overlay", "movement", "", _overlaid, result="kept")


def without_writes(case: Case, dtypes: list[str]) -> Case:
    """Rewrite a program so that it writes nothing, and returns what the case outputs."""
    # `dtypes` are those of the calls' results. Raises ValueError for a program that the frameworks do not define alike.
    memory = _Memory(case, dtypes)
    for number, call in enumerate(case.calls):
        memory.run(number, call)
    outputs = [memory.add(BUILT_IN["copy"], memory.read(each)) for each in case.outputs]
    memory.add(BUILT_IN["copy"], outputs[0])
    if case.transforms:
        require(case.cotangent and not case.written, "a program that writes has a gradient only if its inputs stay")
    return Case(case.buffers, tuple(memory.calls), (), case.transforms, () if case.transforms else tuple(outputs))


class _Memory:
    """The calls of the new program, and which of them holds the present value of each array."""

    def __init__(self, case: Case, dtypes: list[str]) -> None:
        self.calls: list[Call] = []
        self._case, self._dtypes = case, dtypes
        self._now: dict[Ref, Ref] = {view: view for view in case.inputs}  # For all that owns its memory, or may.

    def add(self, op: Operator, *args: Ref | None, **params: Any) -> int:
        self.calls.append(Call(op, args, params))
        return len(self.calls) - 1

    def run(self, number: int, call: Call) -> None:
        """Add the calls that stand for one call of the old program."""
        args = [None if each is None else self.read(each) for each in call.args]
        if not call.targets:
            self._now[number] = self.add(call.operator, *args, **call.params)
            return
        for target in call.targets:
            others = [each for each in call.args if each is not None and each != target]
            require(self._owner(target) not in map(self._owner, others), "a call reads the memory that it writes")
        require(len(set(call.targets)) == len(call.targets), "a call writes an array twice")
        require(self._dtypes[number] == self._dtype(call.targets[0]), "a call writes another dtype than it finds")
        step = len(args) // len(call.targets)
        for at, target in enumerate(call.targets):
            result = self.add(call.operator, *args[at * step : (at + 1) * step], **call.params)
            self._write(target, self.add(IN_PLACE, args[at * step], result))
            self._forget_what_may_share(target, number)

    def read(self, ref: Ref) -> Ref:
        """Return the call or input that holds an array's present value."""
        call = None if isinstance(ref, View) else self._case.calls[ref]
        if call and call.targets:
            return self.read(call.targets[0])
        if call and call.operator.aliases_input == "always":
            return self.add(call.operator, self.read(call.first), **call.params)
        require(ref in self._now, "a result is used after a write to what it may be a view of")
        return self._now[ref]

    def _write(self, ref: Ref, new: int) -> None:
        if isinstance(ref, View):
            self._write_input(ref, new)
        elif (call := self._case.calls[ref]).targets:
            self._write(call.first, new)
        elif not call.operator.aliases_input:
            self._now[ref] = new
        elif "dtype" in call.params and call.operator.aliases_input == "always":
            self._write(call.first, self.add(call.operator, new, dtype=self._dtype(call.first)))
        else:
            require(call.operator.aliases_input == "always", "a call writes to what may or may not be a view")
            self._write(call.first, self.add(OVERLAY, self.read(call.first), new, sources=_through(call)))

    def _write_input(self, view: View, new: int) -> None:
        places = _places(view)
        require(not view.scalar and len(np.unique(places)) == view.size, "an element is written twice")
        for other in (each for each in self._case.inputs if each.buffer == view.buffer):
            shared = _shared(places, _places(other))
            self._now[other] = new if other == view else self.add(OVERLAY, self._now[other], new, sources=shared)

    def _forget_what_may_share(self, target: Ref, before: int) -> None:
        for number, call in enumerate(self._case.calls[:before]):
            if call.operator.aliases_input == "maybe" and self._owner(number) == self._owner(target):
                self._now.pop(number, None)

    def _owner(self, ref: Ref) -> tuple[str, int]:
        root = self._case.root(ref, surely=False)
        return ("buffer", root.buffer) if isinstance(root, View) else ("result", root)

    def _dtype(self, ref: Ref) -> str:
        return self._case.dtype_of(ref) if isinstance(ref, View) else self._dtypes[ref]


def _places(view: View) -> Array:
    """Return where each element of a view lies in its buffer."""
    return view.over(np.arange(view.span()[1])[None])[0]


def _shared(written: Array, read: Array) -> Sources:
    """Return what a write to one input does to another, given where their elements lie in one buffer."""
    writer = np.full(max(written.max(initial=0), read.max(initial=0)) + 1, -1)
    writer[written.ravel()] = np.arange(written.size)
    return lambda own: np.where(writer[read] < 0, own, own.size + writer[read])


def _through(view: Call) -> Sources:
    """Return what a write to a view does to its base."""

    def sources(own: Array) -> Array:
        places = view.operator.reference(Arithmetic("int64").exactly(own), **view.params).mid
        found = own.flatten()
        found[places.ravel()] = own.size + np.arange(places.size)
        return found.reshape(own.shape)

    return sources
