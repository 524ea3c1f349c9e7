"""Runs cases on an adapter, inside a worker."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from difffuzz.backends.adapter import Adapter, Unsupported
from difffuzz.backends.program import Program, spell, transport
from difffuzz.case.dtypes import ALL, Array, bits
from difffuzz.case.model import Case, Data, Outcome, Stray, View

SAME_ERRORS = 4  # After so many rows in a row raise one error, and none has run, the rest are not tried.


@functools.cache
def dtype_name(dtype: Any) -> str:
    return str(dtype).rpartition(".")[2].lower()


class Runner:
    def __init__(self, adapter: Adapter) -> None:
        self.adapter = adapter
        self.scope = {"np": np, **{name: value for scope in adapter.scopes for name, value in scope.items()}}
        self.define = functools.lru_cache(1024)(self._define)
        self.unloaders = {
            dtype: eval(f"lambda array: {transport(adapter, dtype)[1].format(array='array')}", self.scope)
            for dtype in ("bfloat16", "")
        }

    def run(self, case: Case) -> list[Outcome]:
        for earlier in case.earlier:
            self.run(earlier)
        try:
            return self._run(spell(self.adapter, case))
        except Unsupported as reason:
            return [Outcome(tuple(range(case.rows)), "skipped", str(reason))]

    def _define(self, source: str, name: str) -> Any:
        defined: dict[str, Any] = {}
        exec(source, self.scope, defined)
        return defined.get(name)

    def _trial(self, program: Program) -> Callable[..., Any]:
        data = ", ".join(f"data_{i}" for i in range(len(program.feeds)))
        holders = "".join(f"{feed.holder}, " for feed in program.feeds)
        promotion = f"lambda: {program.promotion}" if program.promotion else None
        lines = [f"def trial(f, {data}):", *program.lines, f"return result, ({holders}), {promotion}"]
        return functools.partial(self.define("\n    ".join(lines), "trial"), self.define(program.definitions, "f"))

    def _unload(self, array: Any) -> tuple[str, Array]:
        bfloat16 = dtype_name(getattr(array, "dtype", None)) == "bfloat16"
        values = self.unloaders["bfloat16" if bfloat16 else ""](array)
        dtype = "bfloat16" if bfloat16 else dtype_name(getattr(values, "dtype", None))
        if dtype not in ALL:
            raise Unsupported(f"the adapter returned {type(array).__name__}, not an array of numbers")
        return dtype, values

    def _run(self, program: Program) -> list[Outcome]:
        case, trial = program.case, self._trial(program)
        memory = [values.copy() for _, values in case.buffers]
        returned: dict[Any, dict[int, list[tuple[str, Array]]]] = {}
        raised: dict[str, list[int]] = {}
        apart: list[int] | None = None
        for row, data in enumerate(zip(*(_feed(rows, feed.view) for rows, feed in zip(memory, program.feeds)))):
            try:
                result, holders, promote = trial(*data)
                outputs = [self._unload(each) for each in (result if isinstance(result, (tuple, list)) else (result,))]
            except Unsupported:
                raise
            except Exception as error:
                rows = raised.setdefault(f"{type(error).__name__}: {str(error).strip()}".splitlines()[0][:300], [])
                rows.append(row)
                if len(rows) == row + 1 == SAME_ERRORS:
                    rows += range(row + 1, case.rows)
                    break
                continue
            if apart is None:
                apart = self._held_apart(program, holders, data)
            for number in apart:
                memory[number][row] = self._unload(holders[number])[1].ravel()
            likeness = (promote and _promoted(promote), *[(dtype, values.shape) for dtype, values in outputs])
            returned.setdefault(likeness, {})[row] = outputs
        strays = _strays(case, memory)
        return [
            *(_returned(likeness[0], results, strays) for likeness, results in returned.items()),
            *(Outcome(tuple(rows), "raised", message) for message, rows in raised.items()),
        ]

    def _held_apart(self, program: Program, holders: tuple[Any, ...], data: tuple[Any, ...]) -> list[int]:
        """The buffers that the framework copied, and that must be read back to see what it wrote."""
        apart = []
        for number, (feed, buffer) in enumerate(zip(program.feeds, program.case.buffers)):
            if feed.view and (feed.view.scalar or feed.view == program.case.call.target):
                continue
            dtype, values = self._unload(holders[number])
            if dtype != buffer.dtype:
                raise Unsupported(f"{buffer.dtype} becomes {dtype} on the way in")
            if not np.may_share_memory(values, data[number]):
                apart.append(number)
        return apart


def _feed(rows: Array, view: View | None) -> Any:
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
    return name if name in ALL else None


def _returned(promoted: str | None, results: dict[int, list[tuple[str, Array]]], strays: list[Stray]) -> Outcome:
    outputs = tuple(Data(rows[0][0], np.array([values for _, values in rows])) for rows in zip(*results.values()))
    return Outcome(tuple(results), "returned", "", outputs, promoted, tuple(s for s in strays if s.row in results))


def _strays(case: Case, memory: list[Array]) -> list[Stray]:
    """The first element of each buffer that changed outside what the call may write."""
    writable = [case.call.target, *(call.args[position] for call in case.calls for position in call.updates)]
    strays = []
    for number, ((dtype, before), after) in enumerate(zip(case.buffers, memory)):
        changed = bits(before) != bits(after)
        if not changed.any():
            continue
        for view in writable:
            if isinstance(view, View) and view.buffer == number:
                view.over(changed)[...] = False
        if dtype == "bfloat16":  # Its NaNs need not keep their payload on the way through float32.
            changed &= ~(np.isnan(before) & np.isnan(after))
        for row, position in np.argwhere(changed)[:1].tolist():
            strays.append(Stray(row, number, position, before[row, position].item(), after[row, position].item()))
    return strays
