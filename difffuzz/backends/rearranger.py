"""Runs a case's rearrangements inside the worker, and keeps only the results that differ in some bit.

A call takes microseconds, so this loop builds no case for one, and loads an operand only once for each layout.
"""

from __future__ import annotations

import functools
import itertools
import time
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from difffuzz.backends.adapter import Unsupported
from difffuzz.backends.program import spell, transport
from difffuzz.backends.recorder import feed, stray_writes
from difffuzz.backends.runner import Runner
from difffuzz.case.dtypes import STORAGE, Array, cast
from difffuzz.case.edit import CANARY, GUARD
from difffuzz.case.model import Case, Data, Outcome, View
from difffuzz.case.quick import replace
from difffuzz.case.rearrangements import Rearranged, Rearrangement, Rearrangements, RearrangeRequest
from difffuzz.errors import described

MOST_SECONDS = 0.5  # For all of a case's rearrangements, so that a slow call is not taken for a hang.
MOST_REFUSALS = 6  # Then a form that has never worked for an operator and dtype is not tried again.

Bits = list[tuple[str, tuple[int, ...], bytes]]  # The dtype, shape and bytes of each output.


class Operand(NamedTuple):
    """One row of an array, as the framework holds it."""

    array: Any
    view: View
    dtype: str
    raw: bytearray  # The whole buffer.
    before: bytes
    copy: Any  # The framework's own buffer, if that is not `raw`.


class Rearranger:
    """What lasts from one case to the next."""

    def __init__(self, runner: Runner) -> None:
        self.runner, self.adapter = runner, runner.adapter
        self.refusals: Counter[tuple[str, str, str]] = Counter()
        self.taken: set[tuple[str, str, str]] = set()
        self.loader = functools.cache(self._loader)
        view = str(self.adapter.view).format(base="base", shape="shape", strides="strides", offset="offset")
        self.viewer = runner.function(f"f = lambda base, shape, strides, offset: {view}")

    def run(self, case: Case, request: RearrangeRequest) -> list[Outcome]:
        """Run a case. If some rows give a result, their outcome also says what their rearrangements gave."""
        outcomes = self.runner.run(case)
        plain = outcomes[0]
        if plain.status != "returned" or any(each.corrupts_the_process for each in outcomes):
            return outcomes
        trials = _Trials(self, case, plain, request)
        rearranged = trials.run_all()
        return [replace(plain, rearranged=rearranged, seconds=plain.seconds + trials.seconds), *outcomes[1:]]

    def _loader(self, dtype: str) -> tuple[Callable[[Array], Any], bool]:
        """Return the function that loads an array, and whether the framework then works on that very memory."""
        source = transport(self.adapter, dtype)[0].format(data="data", dtype=self.adapter.spell_dtype(dtype))
        load, data = self.runner.function(f"f = lambda data: {source}"), np.ones(2, STORAGE[dtype])
        return load, np.may_share_memory(self.runner.unload(load(data))[1], data)


class _Trials:
    """The rearrangements of one case."""

    def __init__(self, owner: Rearranger, case: Case, plain: Outcome, request: RearrangeRequest) -> None:
        self.seconds = 0.0  # In the framework's calls.
        self._owner, self._case, self._plain, self._request = owner, case, plain, request
        self._ways = Rearrangements(case, plain.outputs, request.seed)
        self._inputs = [Data(case.dtype_of(view), case.read(view)) for view in case.views]
        self._loaded: dict[tuple[int, str, bool, int], Operand] = {}
        self._functions: dict[tuple[str, int], Callable[..., Any] | None] = {}
        self._worked: set[str] = set()  # The forms that have given a result.
        self._seen: dict[int, list[Bits]] = {}
        self._errors: set[str] = set()
        self._result = Rearranged(request, [0] * len(plain.rows), [])

    def run_all(self) -> Rearranged:
        adapter = self._owner.adapter
        listed = self._ways.listed(bool(adapter.view), adapter.negative_strides, bool(adapter.threads))
        end = time.perf_counter() + MOST_SECONDS
        for each in listed[self._request.taken]:
            if function := self._function(each):
                self._run(each, function)
            different = self._result.different
            if time.perf_counter() > end or (different and different[-1][-1].corrupts_the_process):
                break
        self._owner.taken.update(map(self._kind, self._worked))
        return self._result

    def _function(self, rearrangement: Rearrangement) -> Callable[..., Any] | None:
        """Return the call as a function of its operands, or None if the backend lacks this form."""
        owner, key = self._owner, (rearrangement.form, rearrangement.threads)
        if key not in self._functions:
            self._functions[key] = None
            kind = self._kind(rearrangement.form)
            if kind in owner.taken or owner.refusals[kind] < MOST_REFUSALS:
                try:
                    program = spell(owner.adapter, self._ways.apply(rearrangement, [0]), literal=False)
                except Unsupported:
                    owner.refusals[kind] += 1
                else:
                    self._functions[key] = owner.runner.of_operands(program)
        return self._functions[key]

    def _kind(self, form: str) -> tuple[str, str, str]:
        return self._case.op, self._case.dtype, form

    def _positions(self, rearrangement: Rearrangement) -> Iterable[int]:
        """Return the outcome's rows in the order in which to run them. Each layout starts at another."""
        rows = self._plain.rows
        if rearrangement.repeats_elements:
            return [len(rows) - 1] if rows[-1] == self._case.rows - 1 else []
        start = (self._request.seed + sum(max(rearrangement.layouts).encode())) % len(rows)
        return itertools.chain(range(start, len(rows)), range(start))

    def _run(self, rearrangement: Rearrangement, function: Callable[..., Any]) -> None:
        """Run a rearrangement on as many rows as its time allows."""
        unload, loaded, clock = self._owner.runner.unload, self._loaded, time.perf_counter
        written = self._ways.written(rearrangement)
        layouts = [*rearrangement.layouts, rearrangement.out] if rearrangement.out else rearrangement.layouts
        arrays = [(place, layout, place in written) for place, layout in enumerate(layouts)]
        different: dict[int, Bits] = {}
        end = clock() + self._request.seconds
        for position in self._positions(rearrangement):
            row = self._plain.rows[position]
            try:
                operands = [loaded.get((*each, row)) or self._operand(*each, row) for each in arrays]
                start = clock()
                result = function(*[each.array for each in operands])
                now = clock()
                outputs = map(unload, result) if isinstance(result, (tuple, list)) else [unload(result)]
                bits = [(dtype, values.shape, values.tobytes()) for dtype, values in outputs]
            except (Exception, SystemExit) as error:
                self._raised(rearrangement, row, error)
                break
            self.seconds += now - start
            intact = [self._is_intact(each, place in written) for place, each in enumerate(operands)]
            if not all(intact) and (stray := self._with_stray_writes(rearrangement, row, bits, operands)):
                self._result.different.append((rearrangement, (row,), stray))
                return
            if bits in (seen := self._seen.get(position) or self._first_seen(position)):
                self._result.repeats[position] += 1
            elif different and [each[:2] for each in bits] != [each[:2] for each in next(iter(different.values()))]:
                self._result.different.append((rearrangement, (row,), self._outcome([bits])))
            else:
                seen.append(bits)
                different[row] = bits
            self._worked.add(rearrangement.form)
            if now > end:
                break
        if different:
            self._result.different.append((rearrangement, tuple(different), self._outcome([*different.values()])))

    def _first_seen(self, position: int) -> list[Bits]:
        own = [(dtype, values.shape[1:], values[position].tobytes()) for dtype, values in self._plain.outputs]
        return self._seen.setdefault(position, [own])

    def _operand(self, place: int, layout: str, is_written: bool, row: int) -> Operand:
        """Load an operand in a layout. One that the call only reads is kept for the next."""
        if not layout:
            view = self._case.views[place]
            dtype, values = self._case.buffers[view.buffer]
            raw = bytearray(values[row].tobytes())
        else:
            if place < len(self._inputs):
                view, (dtype, values) = self._ways.view(place, layout), self._inputs[place]
            else:
                view, (dtype, values), row = self._ways.out(layout), self._ways.stale, 0
            raw = bytearray(_canaries(dtype)) * (view.span()[1] + (GUARD if is_written and not view.packed else 0))
            _elements(view, dtype, raw)[...] = values[row]
        operand = self._load(view, dtype, raw)
        if not is_written:
            self._loaded[place, layout, False, row] = operand
        return operand

    def _load(self, view: View, dtype: str, raw: bytearray) -> Operand:
        memory = np.frombuffer(raw, STORAGE[dtype])
        if view.scalar:
            return Operand(feed(memory[None], view)[0], view, dtype, raw, bytes(raw), None)
        load, shares_memory = self._owner.loader(dtype)
        if view.packed and view.size == len(memory):
            array = base = load(memory.reshape(view.shape))
        else:
            array = self._owner.viewer(base := load(memory), view.shape, view.strides, view.offset)
        return Operand(array, view, dtype, raw, bytes(raw), None if shares_memory else base)

    def _is_intact(self, operand: Operand, is_written: bool) -> bool:
        """Say whether a buffer has the bits that it had, apart from the elements that the call was to write."""
        _, view, dtype, raw, before, copy = operand
        if is_written and view.size * STORAGE[dtype].itemsize == len(raw):
            return True
        if copy is not None:
            np.frombuffer(raw, STORAGE[dtype])[:] = self._owner.runner.unload(copy)[1].ravel()
        if is_written:
            _elements(view, dtype, raw)[...] = _elements(view, dtype, before)
        return raw == before

    def _with_stray_writes(
        self, rearrangement: Rearrangement, row: int, bits: Bits, operands: list[Operand]
    ) -> Outcome | None:
        """Return the outcome of a call that changed its buffers, unless it was only the payload of a NaN."""
        memory = [np.frombuffer(each.raw, STORAGE[each.dtype])[None] for each in operands]
        strays = stray_writes(self._ways.apply(rearrangement, [row]), memory)
        return replace(self._outcome([bits]), side_effects=tuple(strays)) if strays else None

    def _outcome(self, rows: list[Bits]) -> Outcome:
        outputs = []
        for parts in zip(*rows):
            (dtype, shape, _), raw = parts[0], bytearray().join(each[2] for each in parts)
            outputs.append(Data(dtype, np.ndarray((len(rows), *shape), STORAGE[dtype], raw)))
        return Outcome(tuple(range(len(rows))), "returned", "", tuple(outputs), self._plain.promoted)

    def _raised(self, rearrangement: Rearrangement, row: int, error: BaseException) -> None:
        """Note an exception, unless another rearrangement has raised it. The usual way of running tells its kind."""
        if rearrangement.form and not any(rearrangement.layouts) and rearrangement.out in ("", "packed"):
            self._functions[rearrangement.form, rearrangement.threads] = None
            self._owner.refusals[self._kind(rearrangement.form)] += 1
        if (message := described(error)) not in self._errors:
            self._errors.add(message)
            (outcome,) = self._owner.runner.run(self._ways.apply(rearrangement, [row]))
            if outcome.status == "returned":
                outcome = Outcome((0,), "raised", message, refusal=False)
            self._result.different.append((rearrangement, (row,), outcome))


def _elements(view: View, dtype: str, raw: bytes | bytearray) -> Array:
    """Return a view's elements in the bytes of one row of its buffer."""
    item = STORAGE[dtype]
    return np.ndarray(view.shape, item, raw, view.offset * item.itemsize, [s * item.itemsize for s in view.strides])


@functools.cache
def _canaries(dtype: str) -> bytes:
    return bytes(cast(np.array([CANARY]), dtype).tobytes())
