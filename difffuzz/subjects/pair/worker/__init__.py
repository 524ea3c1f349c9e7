"""A pair's half of a worker: it runs the kernel as it is, and the reference with a measured noise."""

from __future__ import annotations

import functools
import sys
from collections.abc import Sequence
from dataclasses import replace
from types import ModuleType
from typing import Any

from difffuzz.backends.loader import use_full_precision
from difffuzz.backends.spec import Spec
from difffuzz.backends.worker import Requests, Worker
from difffuzz.case.model import Case, Data
from difffuzz.subjects.pair.domain import Domain, operands_of
from difffuzz.subjects.pair.record import pair_of
from difffuzz.subjects.pair.worker import definitions, frameworks
from difffuzz.subjects.pair.worker.discovery import discover, small_answer, varying
from difffuzz.subjects.pair.worker.example import as_it_is
from difffuzz.subjects.pair.worker.first_call import try_kernel
from difffuzz.subjects.pair.worker.intermediates import intermediates
from difffuzz.subjects.pair.worker.isolation import Measure, ReferenceFork, can_fork
from difffuzz.subjects.pair.worker.measuring import Measurer
from difffuzz.subjects.pair.worker.parts import Runners
from difffuzz.subjects.pair.worker.reading import read
from difffuzz.subjects.pair.worker.runner import PairRunner
from difffuzz.subjects.pair.worker.spoiling import Tripped
from difffuzz.subjects.pair.worker.state import differing


class PairWorker(Worker):
    def __init__(self, spec: Spec, file: ModuleType | None) -> None:
        self._file, self._names = file or definitions.imported(spec.source), dict(spec.names)
        self._tied, self._shrinking = spec.limits.tied, list[Any]()

    @staticmethod
    def claims(file: ModuleType) -> bool:
        return not hasattr(file, "adapter") and any(hasattr(file, each) for each in definitions.SIGNS)

    def requests(self) -> Requests:
        fork = ReferenceFork(self._measuring) if self._wants_a_fork() else None
        runners = self._runners = self._new_runners(with_kernel=True)
        measuring = functools.cache(lambda: self._measuring(runners))
        return {
            "loaded": lambda: [fork.pid] if fork else [],
            "traits": functools.partial(discover, runners.whole, bool(fork), self._tied),
            "small_answer": lambda domain: small_answer(runners.whole, domain),
            "start": lambda: None,  # Making the example has started its device.
            "try_kernel": functools.partial(try_kernel, runners.whole),
            "run": lambda case: runners.of(pair_of(case)).run(case),
            "measure": fork.measure if fork else lambda case, samples: measuring()(case, samples),
            "configurations": lambda case: runners.of(pair_of(case)).configurations(case),
            "most_configurations": lambda: max((len(each.configs) for each in runners.whole.tuners), default=0),
            "lacks": runners.lacks,
            "domain": self._domain,
            "children": runners.children,
            "layers": runners.layers,
            "source": runners.source,
            "intermediates": self._intermediates,
            "operators": lambda case: runners.of(pair_of(case)).operators(case),
            "draws": self._draws,
            "simpler": self._simpler,
        }

    def _new_runners(self, with_kernel: bool) -> Runners:
        reading = functools.partial(read, self._file, self._names, with_kernel)
        return Runners(PairRunner(reading()), reading)

    def _measuring(self, runners: Runners | None = None) -> Measure:
        if "torch" in sys.modules:  # The file may have allowed its kernel TF32, whose error is no noise.
            use_full_precision()
        return Measurer(runners or self._new_runners(with_kernel=False)).measure

    def _wants_a_fork(self) -> bool:
        """Say whether a fork would protect the reference. A kernel with its own file has been imported already."""
        names = self._names
        is_only_the_reference = "kernel" in names and names["kernel"] == names.get("reference")
        return can_fork() and not (is_only_the_reference or "problem" in names)

    def _domain(self, case: Case) -> Domain:
        """Return the domain of a smaller pair, with this case as its example."""
        runner = self._runners.with_example(case)
        domain = as_it_is(runner)
        args = tuple(arg._replace(example=values) for arg, (_, values) in zip(domain.args, operands_of(case)))
        domain = replace(domain, args=args, pair=pair_of(case), scaled=None)
        # The user's strategy may allow less than the reference does, but a submodule is given all sorts of inputs.
        try:
            domain = domain if domain.drawn else varying(runner, domain, self._tied)
        except Tripped as trip:  # It then holds only its example.
            return replace(domain, tripping=frozenset(trip.args))
        names = differing(runner.defined.reference, runner.defined.kernel)
        return replace(domain, state=domain.state._replace(differing=names))

    def _intermediates(self, case: Case, sizes: set[int]) -> list[Data]:
        runner = self._runners.whole
        try:
            return intermediates(runner.program(case, "kernel"), runner.loaded(case, "kernel")[1], sizes)
        except Exception:  # The finding then names no place.
            return []

    def _draws(self, seed: int) -> list[Domain]:
        defined = self._runners.whole.defined
        with definitions.blaming(defined.names, "`inputs` cannot be drawn: {}"):
            examples = frameworks.helper("drawing").draws(defined.inputs, seed)
        return [*map(self._runners.drawn, examples)]

    def _simpler(self, drawn: tuple[int, int], verdicts: Sequence[bool]) -> Domain | None:
        """Return the next candidate for a draw that fails. A fresh worker goes through the `verdicts` so far again."""
        if not any(each.drawn == drawn and each.verdicts == list(verdicts[:-1]) for each in self._shrinking):
            self._shrinking = [frameworks.helper("drawing").Shrinking(self._runners.whole.defined.inputs, *drawn)]
        example = self._shrinking[0].after(verdicts)
        return None if example is None else self._runners.drawn(example)


WORKER = PairWorker
