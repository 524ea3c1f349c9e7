"""Runs cases on an adapter, inside a worker."""

from __future__ import annotations

import functools
import itertools
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from difffuzz.backends.adapter import Adapter, Kernel, Unsupported
from difffuzz.backends.program import Program, spell, transport
from difffuzz.backends.recorder import Recorder, dtype_name, with_other_aliases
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
        self._raised: Counter[object] = Counter()
        self._last_good: Callable[[], object] | None = None  # Repeats something that has worked in this process.
        self.function = functools.lru_cache(8192)(self._define)
        self._address = eval(f"lambda array: {adapter.address.format(array='array')}") if adapter.address else None
        self._unloaders = {
            dtype: eval(f"lambda array: {transport(adapter, dtype)[1].format(array='array')}", self.scope)
            for dtype in (*HELD, "float32")
        }

    def run(self, case: Case) -> list[Outcome]:
        """Run a case after its earlier calls, and return the outcomes of its rows."""
        try:
            outcomes = self.run_programs([spell(self.adapter, each, literal=False) for each in (*case.earlier, case)])
        except Unsupported as reason:
            return [Outcome.skipped(case, str(reason))]
        if self.adapter.wrap and outcomes[0].aliases is not None:
            return with_other_aliases(
                case, outcomes, self._eager.run(replace(case.take(outcomes[0].rows[:1]), earlier=()))
            )
        return outcomes

    def run_together(self, cases: Sequence[Case]) -> list[list[Outcome]] | None:
        """Run cases whose kernels are built at once. None if that build fails, after which this worker is of no use."""
        assert self.adapter.together
        try:
            outcomes: list[list[Outcome]] = self.adapter.together([functools.partial(self.run, x) for x in cases])
        except Exception:
            return None
        is_spoilt = any(outcome.corrupts_the_process for each in outcomes for outcome in each)
        return None if is_spoilt else outcomes

    @functools.cached_property
    def _eager(self) -> Runner:
        """The same library without its compiler."""
        return Runner(replace(self.adapter, wrap=None))

    def _recorder(self, program: Program) -> Recorder:
        return Recorder(program, self.unload, self.round_trip, self._address)

    def run_programs(self, programs: Sequence[Program]) -> list[Outcome]:
        """Run programs in turn, and return the last one's outcomes."""
        # What such a function compiles depends on its earlier calls, so only the same sequence may reuse it.
        history = tuple(map(_structure, programs)) if self.adapter.specializes else None
        key = history and (history, self._raised[history])
        try:
            outcomes = [self._run(each, self.function(each.definitions, key, each.function)) for each in programs][-1]
        except Unsupported as reason:
            return [Outcome.skipped(programs[-1].case, str(reason))]
        if history and any(each.status == "raised" for each in outcomes):
            self._raised[history] += 1  # A compiler learns from its failure, and would not repeat it.
        return outcomes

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

    def _define(self, source: str, history: object = None, name: str = "f") -> Any:
        """Run source, and return what it calls `name`. Compilers tell functions apart by their file names."""
        defined: dict[str, Any] = {}
        code = compile(source, f"<case {next(self._numbers)}>", "exec")
        exec(code, self.scope, defined)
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
        recorder, trial = self._recorder(program), self.trial(program)
        if not self._last_good:
            loading = functools.partial(self.round_trip, np.ones(1, "float32"), "float32")
            self._last_good = loading if works(loading) else lambda: None
        cheap_to_repeat = 0 < program.case.elements <= SMALL and not (self.adapter.specializes and program.case.nest)
        of_a_kernel = isinstance(self.adapter.calls.get(program.case.op), Kernel)

        seconds, uncompiled = 0.0, list[Exception]()

        def run(row: int) -> None:
            nonlocal seconds
            if uncompiled:  # No values change that, and a second compile might take another way.
                raise uncompiled[0]
            start = time.perf_counter()
            try:
                result, holders, promote = trial(function, *recorder.rows[row])
            except self.adapter.compile_errors as error:
                uncompiled.append(error)
                raise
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
        failed = [replace(each, uncompiled=each.message in map(described, uncompiled)) for each in failed]
        first, *others = *recorder.outcomes(), *failed
        return [replace(first, seconds=seconds), *others]

    def _repeat(self, program: Program, function: Any, row: int) -> None:
        recorder = self._recorder(program._replace(case=program.case.take([row])))
        recorder.record(0, *self.trial(program)(function, *recorder.rows[0]))


def _structure(program: Program) -> object:
    """Return all of a program that a compiler may specialize on."""
    case = program.case
    return program.lines, tuple((v, case.dtype_of(v), v.scalar and case.read(v).tobytes()) for v in case.views)
