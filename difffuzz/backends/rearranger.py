"""Runs a case's rearrangements inside the worker, and keeps only the results that differ in some bit.

A call takes microseconds, so this loop builds no case for one, and loads an operand only once for each layout.
"""

from __future__ import annotations

import functools
import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from difffuzz.backends.adapter import Unsupported
from difffuzz.backends.bulk import Bulk
from difffuzz.backends.operands import Operand, OperandLoader
from difffuzz.backends.program import Program, spell
from difffuzz.backends.recorder import stray_writes
from difffuzz.backends.runner import Runner
from difffuzz.case.dtypes import STORAGE, Array
from difffuzz.case.model import Case, Data, Outcome
from difffuzz.case.quick import replace
from difffuzz.case.rearrangements import Rearranged, Rearrangement, Rearrangements, RearrangeRequest
from difffuzz.errors import described

MOST_SECONDS = 0.5  # For all of a case's rearrangements, so that a slow call is not taken for a hang.
MOST_REFUSALS = 6  # Then a form that has never worked for an operator and dtype is not tried again.
MOST_FUNCTIONS = 2**15

Bits = list[tuple[str, tuple[int, ...], bytes]]  # The dtype, shape and bytes of each output.
Function = Callable[..., Any]
Place = tuple[int, str]  # An array's place among the call's, and its layout.


class Rearranger:
    """What lasts from one case to the next."""

    def __init__(self, runner: Runner) -> None:
        self.runner, self.loader = runner, OperandLoader(runner)
        self.bulk = Bulk(runner) if runner.adapter.host else None
        self.refusals: Counter[tuple[str, str, str]] = Counter()  # By operator, dtype and form.
        self.taken: set[tuple[str, str, str]] = set()
        self._functions: dict[object, Function | None] = {}

    def run(self, case: Case, request: RearrangeRequest) -> list[Outcome]:
        """Run a case. If some rows give a result, their outcome also says what their rearrangements gave."""
        try:
            program = spell(self.runner.adapter, case, literal=False)
        except Unsupported as reason:
            return [Outcome.skipped(case, str(reason))]
        plain, *others = outcomes = (self.bulk and self.bulk.run(program)) or self.runner.run_programs([program])
        if plain.status != "returned" or any(each.corrupts_the_process for each in outcomes):
            return outcomes
        trials = _Trials(self, program, Rearrangements(program.case, plain.outputs, request.seed), plain, request)
        rearranged = trials.run()
        return [replace(plain, rearranged=rearranged, seconds=plain.seconds + trials.seconds), *others]

    def function(self, plain: Program, ways: Rearrangements, rearrangement: Rearrangement) -> Function | None:
        """Return the call as a function of its operands, or None if the backend lacks this form."""
        case, form = ways.case, rearrangement.form
        if self.refusals[case.op, case.dtype, form] >= MOST_REFUSALS and (case.op, case.dtype, form) not in self.taken:
            return None
        # The source of any other form follows from the plain one's, and none depends on the layouts.
        key = case.op, len(case.views), plain.statements, plain.definitions, form, rearrangement.threads
        if key not in self._functions:
            if len(self._functions) > MOST_FUNCTIONS:
                self._functions.clear()
            try:
                program = spell(self.runner.adapter, ways.apply(rearrangement, [0]), literal=False)
                self._functions[key] = self.runner.of_operands(program)
            except Unsupported:
                self._functions[key] = None
        return self._functions[key]


class _Trial(NamedTuple):
    rearrangement: Rearrangement
    function: Function
    places: list[Place]
    written: list[int]


class _Trials:
    """The rearrangements of one case."""

    def __init__(
        self,
        owner: Rearranger,
        program: Program,
        ways: Rearrangements,
        plain: Outcome,
        request: RearrangeRequest,
    ) -> None:
        self._request = request
        self.seconds = 0.0  # In the framework's calls.
        self._owner, self._program, self._ways, self._plain, self._case = owner, program, ways, plain, ways.case
        self._inputs = [self._case.read(view) for view in self._case.views]
        self._repeats = [0] * len(plain.rows)
        self._loaded: dict[Place, Operand] = {}
        # Those that differ: by rearrangement and their dtypes and shapes, and then by row.
        self._results: defaultdict[tuple[Rearrangement, object], dict[int, Bits]] = defaultdict(dict)
        self._failures: list[tuple[Rearrangement, tuple[int, ...], Outcome]] = []
        self._raising: set[Rearrangement] = set()
        self._refused_forms: set[str] = set()
        self._errors: set[str] = set()
        self._is_over, self._end = False, time.perf_counter() + MOST_SECONDS

    def run(self) -> Rearranged:
        """Run every rearrangement on the first rows, and on further rows while there is time."""
        request = self._request
        trials, count, end = self._trials(request), len(self._plain.rows), time.perf_counter() + request.seconds
        usual = [each for each in trials if not each.rearrangement.repeats_elements]
        first = [each for each in request.first_rows if each < count] or [0]
        others = (each % count for each in range(request.seed, request.seed + count))
        for done, position in enumerate([*dict.fromkeys([*first, *others])][: request.rows], 1):
            self._run_on_a_row(position, usual)
            usual = [each for each in usual if each.rearrangement not in self._raising] if self._raising else usual
            if self._is_over or (done >= len(first) and time.perf_counter() > end):
                break
        if self._plain.rows[-1] == self._case.rows - 1:
            self._run_on_a_row(count - 1, [each for each in trials if each.rearrangement.repeats_elements])
        worked = {each.rearrangement.form for each in usual} - self._refused_forms
        self._owner.taken.update((self._case.op, self._case.dtype, form) for form in worked)
        different = [(key[0], tuple(rows), self._outcome([*rows.values()])) for key, rows in self._results.items()]
        return Rearranged(request._replace(seconds=math.inf, rows=done), self._repeats, [*different, *self._failures])

    def _trials(self, request: RearrangeRequest) -> list[_Trial]:
        adapter, ways, trials = self._owner.runner.adapter, self._ways, []
        functions: dict[tuple[str, int], Function | None] = {}
        for each in ways.listed(bool(adapter.view), adapter.negative_strides, bool(adapter.threads))[request.taken]:
            layouts, form, out, threads = each
            if (form, threads) not in functions:
                functions[form, threads] = self._owner.function(self._program, ways, each)
            if function := functions[form, threads]:
                places = [*enumerate((*layouts, out) if out else layouts)]
                trials.append(_Trial(each, function, places, ways.written(each)))
        return trials

    def _run_on_a_row(self, position: int, trials: list[_Trial]) -> None:
        row, unload, clock = self._plain.rows[position], self._owner.runner.unload, time.perf_counter
        seen = [[(dtype, values.shape[1:], values[position].tobytes()) for dtype, values in self._plain.outputs]]
        loaded = self._loaded = dict(self._refilled(row))
        trials = self._not_settled_in_bulk(position, trials, seen[0])
        for rearrangement, function, places, written in trials:
            if self._is_over or rearrangement.form in self._refused_forms:
                continue
            try:
                operands = [loaded.get(each) or loaded.setdefault(each, self._operand(*each, row)) for each in places]
                start = clock()
                result = function(*[each.array for each in operands])
                now = clock()
                outputs = map(unload, result) if isinstance(result, (tuple, list)) else [unload(result)]
                bits = bits_of(outputs)
            except (Exception, SystemExit) as error:
                self._raised(rearrangement, row, error)
                loaded.clear()
                continue
            self.seconds += now - start
            self._is_over = now > self._end
            is_known = bits in seen
            if self._has_changed(operands, written):
                loaded.clear()
                if self._has_stray_writes(rearrangement, row, bits, operands):
                    continue
            for place in written:  # Such a call may have changed the array's shape too.
                if operands[place].copy is not None or not (is_known and self._case.elementwise):
                    loaded.pop(places[place], None)
            if is_known:
                self._repeats[position] += 1
            else:
                if not self._request.with_duplicates:
                    seen.append(bits)
                self._results[rearrangement, tuple(each[:2] for each in bits)][row] = bits

    def _refilled(self, row: int) -> Iterator[tuple[Place, Operand]]:
        """Yield the last row's operands that can take this row's values. Loading costs more than most calls."""
        for (place, layout), operand in self._loaded.items():
            if layout and self._owner.loader.works_on_our_memory(operand):
                if place < len(self._inputs):
                    operand.refill(self._inputs[place][row])
                yield (place, layout), operand

    def _not_settled_in_bulk(self, position: int, trials: list[_Trial], plain: Bits) -> list[_Trial]:
        """Run a row's trials all at once, and return those that give other bits, raise or make stray writes."""
        bulk, row = self._owner.bulk, self._plain.rows[position]
        if not bulk or self._is_over:
            return trials
        trials = [each for each in trials if each.rearrangement.form not in self._refused_forms]
        fresh = functools.partial(self._operand, row=row, loader=bulk.loader)
        shared, start = functools.cache(fresh), time.perf_counter()
        operands = [[(fresh if n in x.written else shared)(*at) for n, at in enumerate(x.places)] for x in trials]
        results, left = bulk.call([(trial.function, given) for trial, given in zip(trials, operands)]), []
        self.seconds += time.perf_counter() - start
        for trial, given, outputs in zip(trials, operands, results):
            if outputs and bits_of(outputs) == plain and not self._has_changed(given, trial.written):
                self._repeats[position] += 1
            else:
                left.append(trial)
        return left

    def _operand(self, place: int, layout: str, row: int, loader: OperandLoader | None = None) -> Operand:
        case, loader = self._case, loader or self._owner.loader
        if place == len(self._inputs):
            dtype, stale = self._ways.stale
            return loader.laid_out(self._ways.out(layout), dtype, stale[0], is_out=True)
        view = case.views[place]
        dtype, buffer = case.buffers[view.buffer]
        if layout:
            return loader.laid_out(self._ways.view(place, layout), dtype, self._inputs[place][row])
        return loader.load(view, dtype, bytearray(buffer[row].tobytes()))

    def _has_changed(self, operands: list[Operand], written: list[int]) -> bool:
        """Undo what a call was meant to write, and say whether any buffer still differs."""
        for each in operands:
            if each.copy is not None:
                self._owner.loader.read_back(each)
        for place in written:
            operands[place].undo_writes()
        return any(each.has_changed for each in operands)

    def _has_stray_writes(self, rearrangement: Rearrangement, row: int, bits: Bits, operands: list[Operand]) -> bool:
        """Note a call that changed its buffers, unless only in the payload of a NaN. No more calls can be trusted."""
        if strays := stray_writes(self._ways.apply(rearrangement, [row]), [each.memory[None] for each in operands]):
            self._failures.append((rearrangement, (row,), replace(self._outcome([bits]), side_effects=tuple(strays))))
            self._is_over = True
        return bool(strays)

    def _outcome(self, rows: list[Bits]) -> Outcome:
        outputs = []
        for parts in zip(*rows):
            (dtype, shape, _), raw = parts[0], bytearray().join(each[2] for each in parts)
            outputs.append(Data(dtype, np.ndarray((len(rows), *shape), STORAGE[dtype], raw)))
        return Outcome(tuple(range(len(rows))), "returned", "", tuple(outputs), self._plain.promoted)

    def _raised(self, rearrangement: Rearrangement, row: int, error: BaseException) -> None:
        """Note an exception, unless another rearrangement has raised it. The usual way of running tells its kind."""
        self._raising.add(rearrangement)
        if rearrangement.form and not any(rearrangement.layouts) and rearrangement.out in ("", "packed"):
            self._refused_forms.add(rearrangement.form)
            self._owner.refusals[self._case.op, self._case.dtype, rearrangement.form] += 1
        if (message := described(error)) not in self._errors:
            self._errors.add(message)
            (outcome,) = self._owner.runner.run(self._ways.apply(rearrangement, [row]))
            if outcome.status == "returned":
                outcome = Outcome((0,), "raised", message, refusal=False)
            self._failures.append((rearrangement, (row,), outcome))
            self._is_over = self._is_over or outcome.corrupts_the_process


def bits_of(outputs: Iterable[tuple[str, Array]]) -> Bits:
    return [(dtype, values.shape, values.tobytes()) for dtype, values in outputs]
