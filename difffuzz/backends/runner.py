"""Runs cases on an adapter, inside a worker."""

from __future__ import annotations

import functools
import itertools
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from difffuzz.backends.adapter import Adapter, Kernel, Unsupported
from difffuzz.backends.program import Program, cotangent_of, spell, transport
from difffuzz.backends.recorder import Recorder, dtype_name
from difffuzz.backends.rows import run_rows, works
from difffuzz.backends.slips import NoArray, is_a_slip
from difffuzz.case.dtypes import ALL, HELD, STORAGE, Array
from difffuzz.case.model import Case, Outcome
from difffuzz.errors import described

SAME_ERRORS = 4  # If so many rows at the start all raise one error, the rest are not tried.
SMALL = 8192  # Elements. So small a call is cheap to repeat.


class Runner:
    def __init__(self, adapter: Adapter) -> None:
        self.adapter = adapter
        self.scope = {"np": np, **{name: value for scope in adapter.scopes for name, value in scope.items()}}
        self.scope.pop("__name__", None)  # torch.compile would look for a helper function in the module of that name.
        exec(adapter.imports, self.scope)
        self._numbers = itertools.count()
        self._last_good: Callable[[], object] | None = None  # Repeats something that has worked in this process.
        self.function = functools.lru_cache(8192)(self._define)
        self._fused = functools.lru_cache(1)(self._fuse)
        self._unloaders = {
            dtype: eval(f"lambda array: {transport(adapter, dtype)[1].format(array='array')}", self.scope)
            for dtype in (*HELD, "float32")
        }

    def run(self, case: Case) -> list[Outcome]:
        """Run a case after its earlier calls, and return the outcomes of its rows."""
        try:
            return self.run_programs([spell(self.adapter, each, literal=False) for each in (*case.earlier, case)])
        except Unsupported as reason:
            return [Outcome.skipped(case, str(reason))]

    def run_programs(self, programs: Sequence[Program]) -> list[Outcome]:
        """Run programs in turn, and return the last one's outcomes."""
        # What such a function compiles depends on its earlier calls, so only the same sequence may reuse it.
        history = tuple(map(_structure, programs)) if self.adapter.specializes else None
        try:
            return [self._run(each, self.function(each.definitions, history, each.function)) for each in programs][-1]
        except Unsupported as reason:
            return [Outcome.skipped(programs[-1].case, str(reason))]

    def run_to(self, stage: str, case: Case) -> list[Outcome]:
        """Run a case with a compiler that stops after this stage."""
        return Runner(replace(self.adapter, wrap=self.adapter.stages[stage])).run(case)

    def run_together(self, cases: Sequence[Case]) -> list[list[Outcome]] | None:
        """Compile cases of as many rows and one order of derivative into one graph. None if that graph fails.

        The last graph is called again if the cases have earlier ones, which were then its last arguments.
        """
        eager = Runner(replace(self.adapter, wrap=None))
        outcomes = [self._refusal(case) or eager.run(replace(case, earlier=())) for case in cases]
        fit = [i for i, each in enumerate(outcomes) if len(each) == 1 and each[0].status == "returned"]
        if any(outcome.status == "poisoned" for each in outcomes for outcome in each):
            return None
        # Spelt like this, a program hands back its arguments in place of a result.
        inert = replace(self.adapter, wrap="{function}", derivatives=("(lambda f, *arguments: arguments)",))
        programs = [spell(inert, cases[i]) for i in fit]
        if not cases[0].earlier:
            self._fused.cache_clear()
        try:
            for i, recorder in zip(fit, self._run_fused(programs) if fit else ()):
                outcomes[i] = recorder.outcomes()
        except Exception:
            return None
        return outcomes

    def _refusal(self, case: Case) -> list[Outcome]:
        try:
            spell(self.adapter, case)
        except Unsupported as reason:
            return [Outcome.skipped(case, str(reason))]
        return []

    def lacking(self, ops: Sequence[str]) -> tuple[str, ...]:
        """Return those of these operators that would go to the adapter's namespace, and are not in it."""
        namespace = eval(self.adapter.namespace, self.scope)
        return tuple(op for op in ops if op not in self.adapter.calls and not hasattr(namespace, op))

    def can_load(self, dtype: str) -> bool:
        return works(lambda: self.loader(dtype)(np.ones(2, STORAGE[dtype])))

    def cannot_unload(self, dtype: str) -> str:
        """Say why an array does not come back from the framework. Return "" if it does."""
        try:
            self.round_trip(np.ones(2, STORAGE[dtype]), dtype)
        except Unsupported:
            return "neither numpy.asarray nor DLPack gives its numbers"
        except Exception as error:
            return described(error)
        return ""

    def loader(self, dtype: str) -> Callable[[Array], Any]:
        source = transport(self.adapter, dtype)[0].format(data="data", dtype=self.adapter.spell_dtype(dtype))
        load: Callable[[Array], Any] = self.function(f"f = lambda data: {source}")
        return load

    def round_trip(self, data: Array, dtype: str) -> tuple[str, Array]:
        return self.unload(self.loader(dtype)(data))

    def _define(self, source: str, history: object = None, name: str = "f", **more: Any) -> Any:
        """Run source, and return what it calls `name`. Compilers tell functions apart by their file names."""
        defined: dict[str, Any] = {}
        code = compile(source, f"<case {next(self._numbers)}>", "exec")
        exec(code, {**self.scope, **more} if more else self.scope, defined)
        return defined.get(name)

    def trial(self, program: Program) -> Callable[..., Any]:
        """Make the function that runs one row, and returns what `Recorder.record` takes."""
        data = ", ".join(f"data_{i}" for i in range(len(program.feeds)))
        holders = "".join(f"{feed.holder}, " for feed in program.feeds)
        promotion = f"lambda: {program.promotion}" if program.promotion else None
        head = f"def trial(case_views, {program.function}, {data}):"
        loading, calling = program.lines[: -len(program.statements)], program.on_its_threads(program.statements)
        lines = [head, *loading, *calling, f"return result, ({holders}), {promotion}"]
        return functools.partial(self.function("\n    ".join(lines), None, "trial"), program.case.views)

    def of_operands(self, program: Program) -> Callable[..., Any]:
        """Make the function that gives a program's result from its operands, which have been loaded already."""
        names = ", ".join(feed.views[0][0] if feed.views else feed.holder for feed in program.feeds)
        lines = [
            f"def call({program.function}, {names}):",
            *program.on_its_threads(program.statements),
            "return result",
        ]
        call = self.function("\n    ".join(lines), None, "call")
        return functools.partial(call, self.function(program.definitions, None, program.function))

    def unload(self, array: Any) -> tuple[str, Array]:
        """Return the dtype and the values of one of the framework's arrays."""
        if (dtype := dtype_name(getattr(array, "dtype", None))) in HELD:
            return dtype, self._unloaders[dtype](array)
        try:
            values = self._unloaders["float32"](array)
        except (AttributeError, TypeError):
            values = None
        dtype = dtype_name(getattr(values, "dtype", None))
        if dtype not in ALL:
            raise Unsupported(f"the adapter gave {type(array).__name__}, which its `unload` makes no numeric array of")
        return dtype, values

    def _run(self, program: Program, function: Any) -> list[Outcome]:
        recorder, trial = Recorder(program, self.unload, self.round_trip), self.trial(program)
        if not self._last_good:
            loading = functools.partial(self.round_trip, np.ones(1, "float32"), "float32")
            self._last_good = loading if works(loading) else lambda: None
        cheap_to_repeat = 0 < program.case.elements <= SMALL
        of_a_kernel = isinstance(self.adapter.calls.get(program.case.op), Kernel)

        seconds = 0.0

        def run(row: int) -> None:
            nonlocal seconds
            start = time.perf_counter()
            try:
                result, holders, promote = trial(function, *recorder.rows[row])
            except TypeError as error:
                if program.case.call.out and "unexpected keyword argument 'out'" in str(error):
                    raise Unsupported("no out= form") from None
                raise
            finally:
                seconds += time.perf_counter() - start
            try:
                recorder.record(row, result, holders, promote)
            except Unsupported:  # An adapter's `unload` may be at fault, but a kernel's is ours.
                if of_a_kernel or result is None:
                    raise NoArray(f"the call gave {type(result).__name__}, which is no array of numbers") from None
                raise
            if cheap_to_repeat:
                self._last_good = functools.partial(self._repeat, program, function, row)

        failed = run_rows(
            len(recorder.rows), run, lambda: self._last_good and self._last_good(), SAME_ERRORS,
            fatal=(Unsupported,), may_be_meant=lambda error: not is_a_slip(error, of_a_kernel),
        )  # fmt: skip
        first, *others = *recorder.outcomes(), *failed
        return [replace(first, seconds=seconds), *others]

    def _repeat(self, program: Program, function: Any, row: int) -> None:
        recorder = Recorder(program._replace(case=program.case.take([row])), self.unload, self.round_trip)
        recorder.record(0, *self.trial(program)(function, *recorder.rows[0]))

    def _fuse(self, definitions: tuple[str, ...], counts: tuple[int, ...], gradient: bool, name: str) -> Any:
        """Compile one function that calls all these programs, each with so many of its arguments."""
        ends = list(itertools.accumulate(counts))
        calls = [f"f{i}(*a[{end - count}:{end}])" for i, (count, end) in enumerate(zip(counts, ends))]
        results = f"[{', '.join(calls)}]"
        if gradient:
            results = f"[each[0] if isinstance(each, tuple) else each for each in {results}]"
        source = f"def f(*a):\n    return {results}\nf = {str(self.adapter.wrap).format(function='f')}"
        return self._define(source, **{f"f{i}": self._define(each, name=name) for i, each in enumerate(definitions)})

    def _run_fused(self, programs: list[Program]) -> list[Recorder]:
        """Load each program's operands, pass them all to one compiled function, and deal its results back out."""
        recorders = [Recorder(each, self.unload, self.round_trip) for each in programs]
        trials = [*map(self.trial, programs)]
        gradient = bool(cotangent_of(programs[0].case))
        for row in range(programs[0].case.rows):
            loaded = [
                trial(_inert(p.case), *recorder.rows[row]) for p, trial, recorder in zip(programs, trials, recorders)
            ]
            calls: list[Any] = [c if gradient or p.case.written else (c,) for p, (c, _, _) in zip(programs, loaded)]
            counts = tuple(len(call[0]) for call in calls)
            function = self._fused(tuple(each.definitions for each in programs), counts, gradient, programs[0].function)
            args = [arg for call in calls for arg in call[0]]
            if gradient:
                starts = itertools.accumulate(counts, initial=0)
                positions = [start + position for start, call in zip(starts, calls) for position in call[1]]
                flat = iter(self.scope[self.adapter.derivatives[0]](function, args, positions, [c[2] for c in calls]))
                results: list[Any] = [[next(flat) for _ in call[1]] for call in calls]
            else:
                results = [
                    (*(result if p.case.returns else [result]), *call[1:]) if p.case.written else result
                    for p, result, call in zip(programs, function(*args), calls)
                ]
            for recorder, result, (_, holders, promote) in zip(recorders, results, loaded):
                recorder.record(row, result, holders, promote)
        return recorders


def _inert(case: Case) -> Callable[..., Any]:
    """Make a stand-in for a program's function that hands back its arguments, in a form that the caller can unpack."""
    return lambda *args: (args,) if case.written and case.returns else args


def _structure(program: Program) -> object:
    """Return all of a program that a compiler may specialize on."""
    case = program.case
    return program.lines, tuple((v, case.dtype_of(v), v.scalar and case.read(v).tobytes()) for v in case.views)
