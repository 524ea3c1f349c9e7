"""Runs many calls on a device with one transfer each way.

Processes take turns on a device, and each transfer waits for a turn. Whatever goes wrong here is run again call by
call, which says what it was.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from difffuzz.backends.operands import Operand, OperandLoader
from difffuzz.backends.program import Program, spell
from difffuzz.backends.recorder import Recorder
from difffuzz.backends.rows import works
from difffuzz.backends.runner import Runner
from difffuzz.case.dtypes import Array
from difffuzz.case.model import Outcome

Call = tuple[Callable[..., Any], Sequence[Operand]]


class Bulk:
    def __init__(self, runner: Runner) -> None:
        adapter = runner.adapter
        assert adapter.host and adapter.move
        self._runner, self._host, self._move = runner, Runner(adapter.host), adapter.move
        self._preloaded = replace(adapter, load="{data}", bfloat16=("{data}", ""), float8=("{data}", ""))
        self.loader = OperandLoader(self._host)

    def run(self, program: Program) -> list[Outcome] | None:
        """Run all rows of a case. Return None unless each gives a result."""
        try:
            return self._run(program)
        except Exception:
            self._require_a_working_device()
            return None

    def _run(self, program: Program) -> list[Outcome]:
        recorder, case = Recorder(program, self._host.unload, self._host.round_trip), program.case
        trial = self._runner.trial(spell(self._preloaded, case, literal=False))
        function = self._runner.function(program.definitions, None, program.function)
        scalars = [bool(feed.view and feed.view.scalar) for feed in program.feeds]
        loaders = [None if scalar else self._host.loader(data.dtype) for scalar, data in zip(scalars, case.buffers)]
        rows = [[load(data) if load else data for load, data in zip(loaders, row)] for row in recorder.rows]
        rows, start = self._moved(rows, self._runner.adapter.device), time.perf_counter()
        called = [trial(function, *row) for row in rows]
        seconds = time.perf_counter() - start
        fetched = self._moved([[*_outputs(result), *holders] for result, holders, _ in called], "cpu")
        for row, (arrays, (_, holders, promote)) in enumerate(zip(fetched, called)):
            recorder.record(row, arrays[: -len(holders)], tuple(arrays[-len(holders) :]), promote)
        first, *others = recorder.outcomes()
        return [replace(first, seconds=seconds), *others]

    def call(self, calls: Sequence[Call]) -> list[list[tuple[str, Array]]]:
        """Make calls on operands from `loader`, and return each one's outputs. One that raises has none.

        Each operand's `copy` is then its buffer as all the calls have left it.
        """
        operands = list({id(each): each for _, given in calls for each in given if not each.view.scalar}.values())
        try:
            (bases,) = self._moved([[each.base for each in operands]], self._runner.adapter.device)
            arrays = {id(each): self.loader.like(each, base) for each, base in zip(operands, bases)}
            results = [_attempt(call, [arrays.get(id(each), each.array) for each in given]) for call, given in calls]
            bases, *results = self._moved([bases, *results], "cpu")
            outputs = [[*map(self._host.unload, each)] for each in results]
        except Exception:
            self._require_a_working_device()
            return [[] for _ in calls]
        for each, base in zip(operands, bases):
            each.copy = base
        return outputs

    def _moved(self, lists: list[list[Any]], device: str) -> list[list[Any]]:
        moved = iter(self._move([x for each in lists for x in each if _is_an_array(x)], device))
        return [[next(moved) if _is_an_array(x) else x for x in each] for each in lists]

    def _require_a_working_device(self) -> None:
        """End a process that some call has spoilt. The client then sends the calls one by one."""
        if not works(lambda: self._runner.round_trip(np.ones(1, "float32"), "float32")):
            os._exit(1)


def _is_an_array(value: Any) -> bool:
    return hasattr(value, "device") and not isinstance(value, (np.generic, np.ndarray))


def _outputs(result: Any) -> list[Any]:
    return list(result) if isinstance(result, (tuple, list)) else [result]


def _attempt(call: Callable[..., Any], arrays: list[Any]) -> list[Any]:
    try:
        return _outputs(call(*arrays))
    except Exception:
        return []
