"""Feeds a program its rows, and gathers what comes back into outcomes."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from difffuzz.backends.program import Program
from difffuzz.case.contexts import CONTROL_FLOW
from difffuzz.case.dtypes import KNOWN, Array, bits
from difffuzz.case.model import Case, Data, Outcome, SideEffect, View

MOST_ROOM = 2**22  # Elements.
Unload = Callable[[Any], tuple[str, Array]]


@functools.cache
def dtype_name(dtype: Any) -> str:
    """Return our name for any framework's dtype."""
    return str(dtype).rpartition(".")[2].lower()


class Recorder:
    """Holds a copy of a case's buffers. `rows` has each row's arguments, and the calls may write to them."""

    def __init__(
        self,
        program: Program,
        unload: Unload,
        round_trip: Callable[[Array, str], tuple[str, Array]],
        address: Callable[[Any], int] | None = None,
    ) -> None:
        self._program = program
        self._address = None if program.case.nest else address
        self._aliases: frozenset[tuple[int, int]] | None = None
        self._unload = unload
        self._round_trip = round_trip
        self._damaged: dict[str, list[int]] = {}
        written = program.case.call.destination
        self._memory = [
            with_room_after(values, written) if written and written.buffer == number else values.copy()
            for number, (_, values) in enumerate(program.case.buffers)
        ]
        self._returned: dict[Any, dict[int, list[tuple[str, Array]]]] = {}
        self._copied: list[int] | None = None
        self.rows = list(zip(*(feed(rows, each.view) for rows, each in zip(self._memory, program.feeds))))

    def record(self, row: int, result: Any, holders: tuple[Any, ...], promote: Callable[[], Any] | None) -> None:
        """Keep a row's result, and read back the arrays that hold its operands."""
        results = result if isinstance(result, (tuple, list)) else [result]
        outputs = [*map(self._unload, results)]
        if self._copied is None:
            self._aliases = self._aliases_of(results, holders)
            self._copied = self._copied_buffers(holders, self.rows[row])
        for number in self._copied:
            dtype, values = self._program.case.buffers[number]
            sent = values[row]
            name, held = self._unload(holders[number])
            # A silent change on the way in must not be taken for an error of arithmetic, or for a stray write.
            if name != dtype or not (_same(sent, held) or _same(sent, self._round_trip(sent.copy(), dtype)[1])):
                change = f"cast to {name}" if name != dtype else "changed"
                self._damaged.setdefault(f"{dtype} values are silently {change} on the way in", []).append(row)
                return
            self._memory[number][row] = held.ravel()
        signature = (promote and _promoted(promote), *[(dtype, values.shape) for dtype, values in outputs])
        self._returned.setdefault(signature, {})[row] = outputs

    def outcomes(self) -> list[Outcome]:
        strays = stray_writes(self._program.case, self._memory)
        return [
            *(_outcome(key[0], results, strays, self._aliases) for key, results in self._returned.items()),
            *(Outcome(tuple(rows), "skipped", reason) for reason, rows in self._damaged.items()),
        ]

    def _aliases_of(self, results: Sequence[Any], holders: tuple[Any, ...]) -> frozenset[tuple[int, int]] | None:
        if not (address := self._address):
            return None
        buffers = {address(x): number for number, x in enumerate(holders) if _has_elements(x)}
        found = ((output, buffers.get(address(x))) for output, x in enumerate(results) if _has_elements(x))
        return frozenset((output, number) for output, number in found if number is not None)

    def _copied_buffers(self, holders: tuple[Any, ...], data: tuple[Any, ...]) -> list[int]:
        """Return the buffers that the framework copied, which must be read back to see what it wrote."""
        written = self._program.case.call.destination, *self._program.case.written
        return [
            number
            for number, each in enumerate(self._program.feeds)
            if not (each.view and (each.view.scalar or each.view in written))
            and not np.may_share_memory(self._unload(holders[number])[1], data[number])
        ]


def _has_elements(operand: Any) -> bool:
    return 0 not in getattr(operand, "shape", (0,)) and not isinstance(operand, np.generic)


def with_other_aliases(case: Case, compiled: list[Outcome], eager: list[Outcome]) -> list[Outcome]:
    """Add a side effect for a compiled result that lies in an input's memory, or does not, unlike the eager one."""
    ours, theirs = compiled[0].aliases, eager[0].aliases
    if ours is None or theirs is None or not set(case.contexts).isdisjoint(CONTROL_FLOW):  # That copies its results.
        return compiled
    row = compiled[0].rows[0]
    effects = [
        SideEffect(row, buffer, output, name="aliases-input" if (output, buffer) in ours else "copies-input")
        for output, buffer in sorted(ours ^ theirs)
    ]
    return [replace(compiled[0], side_effects=(*compiled[0].side_effects, *effects)), *compiled[1:]]


def with_room_after(values: Array, written: View | None) -> Array:
    """Copy a buffer into memory that goes on after it, so that a write past its end harms nothing of ours.

    A kernel that mistakes the strides of a `written` view may take the longest for each step. Unused memory is free.
    """
    room = min(written.size * written.span()[1], MOST_ROOM) if written and not written.packed else 0
    memory = np.empty(values.size + room, values.dtype)[: values.size].reshape(values.shape)
    memory[...] = values
    return memory


def _same(sent: Array, received: Array) -> bool:
    """Compare two arrays bit for bit, except that a NaN need not keep its payload."""
    if sent.tobytes() == received.tobytes():
        return True
    return bool(np.all((bits(sent) == bits(received.ravel())) | ((sent != sent) & (received != received).ravel())))


def feed(rows: Array, view: View | None) -> Any:
    """Give a buffer's rows the form in which the program takes them."""
    if view is None:
        return rows
    if view.scalar:
        return rows[:, 0].tolist() if view.scalar == "python" else rows[:, 0]
    return rows.reshape(len(rows), *view.shape) if view.shape else [row.reshape(()) for row in rows]


def _promoted(promote: Callable[[], Any]) -> str | None:
    try:
        name = dtype_name(promote())
    except Exception:  # The framework has no rule for this pair.
        return None
    return name if name in KNOWN else None


def _outcome(
    promoted: str | None,
    results: dict[int, list[tuple[str, Array]]],
    strays: list[SideEffect],
    aliases: frozenset[tuple[int, int]] | None,
) -> Outcome:
    outputs = tuple(Data(rows[0][0], np.array([values for _, values in rows])) for rows in zip(*results.values()))
    effects = tuple(each for each in strays if each.row in results)
    return Outcome(tuple(results), "returned", "", outputs, promoted, effects, aliases=aliases)


def stray_writes(case: Case, memory: list[Array]) -> list[SideEffect]:
    """Find in each buffer the first element that changed outside what the call may write."""
    writable = [case.call.destination, *case.written, *(arg for call in case.calls for arg in call.state)]
    strays = []
    for number, ((_, before), after) in enumerate(zip(case.buffers, memory)):
        if before.tobytes() == after.tobytes():
            continue
        changed = bits(before) != bits(after)
        for view in writable:
            if isinstance(view, View) and view.buffer == number:
                view.over(changed)[...] = False
        if not changed.any():
            continue
        changed &= (before == before) | (after == after)
        for row, position in np.argwhere(changed)[:1].tolist():
            strays.append(SideEffect(row, number, position, before[row, position].item(), after[row, position].item()))
    return strays
