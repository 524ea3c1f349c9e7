"""Compiles several programs into one graph, inside a worker. They then share what each compile costs."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from difffuzz.backends.adapter import Unsupported
from difffuzz.backends.program import Program, cotangent_of, spell, wrappers, wrapping
from difffuzz.backends.recorder import Recorder, with_other_aliases
from difffuzz.backends.runner import Runner
from difffuzz.case.model import Case, Outcome


class Fuser:
    def __init__(self, runner: Runner) -> None:
        self._runner, adapter = runner, runner.adapter
        # Spelt like this, a program is not compiled, and hands back its arguments in place of a gradient.
        contexts = {name: each._replace(outside="{function}") for name, each in adapter.contexts.items()}
        gradients = "(lambda f, *arguments: arguments)"
        self._inert = replace(adapter, wrap="{function}", stages={}, contexts=contexts, derivatives=(gradients,))
        self._fused = functools.lru_cache(1)(self._fuse)

    def run(self, cases: Sequence[Case]) -> list[list[Outcome]] | None:
        """Run cases of as many rows and one order of derivative in one graph. None if there can be no such graph.

        The last graph is called again if the cases have earlier ones, which were then its last arguments.
        """
        runner = self._runner
        if len({tuple(wrappers(runner.adapter, case)[1]) for case in cases}) > 1:
            return None
        outcomes = [self._refusal(case) or runner.eager.run(replace(case, earlier=())) for case in cases]
        fit = [i for i, each in enumerate(outcomes) if len(each) == 1 and each[0].status == "returned"]
        if any(outcome.status == "poisoned" for each in outcomes for outcome in each):
            return None
        if not cases[0].earlier:
            self._fused.cache_clear()
        try:
            with eval(runner.adapter.batching, runner.scope) if runner.adapter.batching else contextlib.nullcontext():
                recorders = self._run_fused([spell(self._inert, cases[i]) for i in fit]) if fit else []
        except Exception:
            return None
        for i, recorder in zip(fit, recorders):
            outcomes[i] = with_other_aliases(cases[i], recorder.outcomes(), outcomes[i])
        return outcomes

    def _refusal(self, case: Case) -> list[Outcome]:
        try:
            spell(self._runner.adapter, case)
        except Unsupported as reason:
            return [Outcome.skipped(case, str(reason))]
        return []

    def _fuse(
        self, definitions: tuple[str, ...], counts: tuple[int, ...], gradient: bool, name: str, wraps: str
    ) -> Any:
        """Compile one function that calls all these programs, each with so many of its arguments."""
        ends, define = list(itertools.accumulate(counts)), self._runner.define
        calls = [f"f{i}(*a[{end - count}:{end}])" for i, (count, end) in enumerate(zip(counts, ends))]
        results = f"[{', '.join(calls)}]"
        if gradient:
            results = f"[each[0] if isinstance(each, tuple) else each for each in {results}]"
        source = f"def f(*a):\n    return {results}{wraps}"
        return define(source, **{f"f{i}": define(each, name=name) for i, each in enumerate(definitions)})

    def _run_fused(self, programs: list[Program]) -> list[Recorder]:
        """Load each program's operands, pass them all to one compiled function, and deal its results back out."""
        runner, first = self._runner, programs[0]
        recorders, trials = [*map(runner.recorder, programs)], [*map(runner.trial, programs)]
        gradient, wraps = bool(cotangent_of(first.case)), wrapping(wrappers(runner.adapter, first.case)[1], "f")
        for row in range(first.case.rows):
            loaded = [
                trial(_inert(p.case), *recorder.rows[row]) for p, trial, recorder in zip(programs, trials, recorders)
            ]
            calls: list[Any] = [c if gradient or p.case.written else (c,) for p, (c, _, _) in zip(programs, loaded)]
            counts = tuple(len(call[0]) for call in calls)
            function = self._fused(tuple(p.definitions for p in programs), counts, gradient, first.function, wraps)
            args = [arg for call in calls for arg in call[0]]
            if gradient:
                starts = itertools.accumulate(counts, initial=0)
                positions = [start + position for start, call in zip(starts, calls) for position in call[1]]
                gradients = runner.scope[runner.adapter.derivatives[0]]
                flat = iter(gradients(function, args, positions, [call[2] for call in calls]))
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
